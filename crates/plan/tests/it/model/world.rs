//! What really exists, whatever the state says: servers, volumes, Nodes and the load balancer.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::rc::Rc;

use kedger_distro::etcd::DataDirectory;
use kedger_node::{ConfigHashes, NodeComponent};
use kedger_spec::Role;
use semver::Version;

use super::BAD;
use super::etcd::{Peer, Volume};

/// How many autoscaled machines the pods need.
pub const DEMAND: usize = 2;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct World {
    /// They are shared between copies of the world, since one is made for every change.
    pub servers: BTreeMap<String, Rc<Server>>,
    /// Whether each Node is cordoned. A drained one is.
    pub nodes: BTreeMap<String, bool>,
    /// By the group of their control planes.
    pub volumes: BTreeMap<String, Volume>,
    pub members: Vec<Peer>,
    /// The control planes to which the load balancer sends nothing.
    pub deregistered: BTreeSet<String>,
    pub has_backup: bool,
    pub is_fragmented: bool,
    /// Whether servers can be reached only through a bastion.
    pub is_private: bool,
    /// The server that the autoscaler has been told to create.
    pub pool_template: Option<Rc<Server>>,
    /// Counts boots, those of new servers included.
    pub boots: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub group: String,
    pub role: Role,
    pub address: Ipv4Addr,
    pub machine_type: String,
    pub first_boot: u32,
    pub boot: u32,
    pub is_on: bool,
    /// Its set-up waits for them, so no unit runs before.
    pub has_secrets: bool,
    pub version: Version,
    pub downloaded: Version,
    /// Change them with [`Server::write_files`].
    pub files: ConfigHashes,
    /// A bit for each unit that has a bad file.
    pub crashing: u8,
    pub stopped: BTreeSet<Unit>,
    /// Whether its kubelet has been started, and nobody has waited for it yet.
    pub is_starting: bool,
    pub pods_trust: BTreeSet<String>,
    pub is_autoscaled: bool,
    pub has_node_defaults: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Kubelet,
    Etcd,
    ApiServer,
}

/// The ways to lose a machine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    PoweredOff,
    Deleted,
    DeletedWithVolume,
}

impl Unit {
    pub const ALL: [Self; 3] = [Self::Kubelet, Self::Etcd, Self::ApiServer];

    fn bit(self) -> u8 {
        1 << self as u8
    }

    /// The unit that reads these files.
    pub fn of(part: NodeComponent) -> Option<Self> {
        match part {
            NodeComponent::Runtime | NodeComponent::Agent => Some(Self::Kubelet),
            NodeComponent::Etcd => Some(Self::Etcd),
            NodeComponent::Api => Some(Self::ApiServer),
            _ => None,
        }
    }
}

impl Server {
    pub fn crashes(&self, unit: Unit) -> bool {
        self.crashing & unit.bit() != 0
    }

    pub fn write_files(&mut self, files: impl IntoIterator<Item = (NodeComponent, String)>) {
        self.files.extend(files);
        let bad = self.files.iter().filter(|(_, text)| text.starts_with(BAD));
        let units = bad.filter_map(|(part, _)| Unit::of(*part));
        self.crashing = units.fold(0, |all, unit| all | unit.bit());
    }

    pub fn runs(&self, unit: Unit) -> bool {
        let has_it = match unit {
            Unit::Kubelet => self.role != Role::Bastion,
            Unit::Etcd | Unit::ApiServer => self.role == Role::ControlPlane,
        };
        has_it
            && self.is_on
            && self.has_secrets
            && !self.stopped.contains(&unit)
            && !self.crashes(unit)
    }
}

impl World {
    pub fn server(&mut self, name: &str) -> &mut Server {
        Rc::make_mut(self.servers.get_mut(name).expect("a server that exists"))
    }

    pub fn servers_mut(&mut self) -> impl Iterator<Item = &mut Server> {
        self.servers.values_mut().map(Rc::make_mut)
    }

    pub fn add_server(&mut self, name: String, mut server: Server) {
        self.boots += 1;
        (server.first_boot, server.boot) = (self.boots, self.boots);
        self.servers.insert(name, Rc::new(server));
    }

    pub fn boot(&mut self, name: &str) {
        self.boots += 1;
        let boot = self.boots;
        let server = self.server(name);
        (server.is_on, server.is_starting, server.boot) = (true, true, boot);
        server.stopped.clear();
    }

    pub fn answers_ssh(&self, name: &str) -> bool {
        let mut servers = self.servers.values();
        self.servers.get(name).is_some_and(|server| server.is_on)
            && (!self.is_private || servers.any(|it| it.role == Role::Bastion && it.is_on))
    }

    /// Whether a control plane's own API server is ready.
    pub fn serves_api(&self, server: &Server) -> bool {
        server.runs(Unit::ApiServer)
            && self.runs_member(server)
            && self.volumes[&server.group].store == DataDirectory::Filled
            && self.has_quorum()
    }

    pub fn api_answers(&self) -> bool {
        let mut servers = self.servers.iter();
        servers.any(|(name, server)| self.serves_api(server) && !self.deregistered.contains(name))
    }

    pub fn is_ready(&self, name: &str) -> bool {
        self.nodes.contains_key(name)
            && (self.servers.get(name)).is_some_and(|server| server.runs(Unit::Kubelet))
    }

    /// Whether pods can run on a server.
    pub fn is_available(&self, name: &str, server: &Server) -> bool {
        !server.is_starting && server.runs(Unit::Kubelet) && self.nodes.get(name) == Some(&false)
    }

    pub fn set_cordon(&mut self, name: &str, is_cordoned: bool) {
        if let Some(node) = self.nodes.get_mut(name) {
            *node = is_cordoned;
        }
    }

    /// The kubelets that run register and report, if the API answers.
    pub fn await_kubelets(&mut self) {
        if !self.api_answers() {
            return;
        }
        for (name, server) in &mut self.servers {
            if server.is_starting {
                Rc::make_mut(server).is_starting = false;
            }
            if !self.nodes.contains_key(name) && server.runs(Unit::Kubelet) {
                self.nodes.insert(name.clone(), false);
            }
        }
    }

    /// What happens by itself, given time. The autoscaler deletes dead machines and meets the demand.
    pub fn pass_time(&mut self) {
        if let Some(template) = self.pool_template.clone().filter(|_| self.api_answers()) {
            self.servers.retain(|_, it| !it.is_autoscaled || it.is_on);
            let count = self.servers.values().filter(|it| it.is_autoscaled).count();
            for _ in count..DEMAND {
                self.add_server(format!("pool-{:02}", self.boots), Server::clone(&template));
            }
        }
        self.await_kubelets();
    }

    /// Every loss of one machine that a cluster can survive without a restore.
    pub fn possible_losses(&self) -> Vec<(String, Loss)> {
        let mut losses = Vec::new();
        for (name, server) in &self.servers {
            losses.extend([Loss::PoweredOff, Loss::Deleted].map(|loss| (name.clone(), loss)));
            if server.role == Role::ControlPlane && self.copies_besides(&server.group) >= 2 {
                losses.push((name.clone(), Loss::DeletedWithVolume));
            }
        }
        losses
    }

    pub fn lose(&mut self, name: &str, loss: Loss) {
        self.server(name).is_on = false;
        if loss == Loss::DeletedWithVolume {
            self.volumes.remove(&self.servers[name].group);
        }
        if loss != Loss::PoweredOff {
            self.servers.remove(name);
        }
    }
}
