//! The inputs from which the files of a cluster's machines are rendered.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use jiff::Timestamp;
use kedger_cloud::{Api, Blueprint, BootstrapEndpoints, MachinePlan, NatRoute, PreflightResult};
use kedger_engine::Failure;
use kedger_node::{File, Login, Node, NodeConfig, NodeEndpoints, Placement};
use kedger_pki::SshKey;
use kedger_plan::state::{ClusterRecord, MachineRecord, Releases};
use kedger_release::{Arch, Download, Image, Release};
use kedger_spec::{Group, Role};

use crate::cluster::Cluster;

/// The MTU that is assumed until the network exists and reports its own.
const ETHERNET_MTU: u16 = 1500;

pub(crate) struct ClusterConfig {
    pub cluster: Cluster,
    pub blueprint: Blueprint,
    pub preflight: PreflightResult,
    pub releases: Releases,
    /// See [`Node::addon_images`].
    pub addon_images: BTreeMap<Arch, Vec<Image>>,
    /// The mirror that machines download from, unless their cloud serves them.
    pub mirror: Option<String>,
    /// See [`Node::allocates_ranges`].
    pub allocates_ranges: bool,
}

impl ClusterConfig {
    pub fn node<'a>(&'a self, machine: &'a MachinePlan) -> Result<Node<'a>, Failure> {
        self.node_on(machine, None)
    }

    /// A machine that exists keeps its architecture, whatever its group's type has become.
    fn node_on<'a>(
        &'a self,
        machine: &'a MachinePlan,
        arch: Option<Arch>,
    ) -> Result<Node<'a>, Failure> {
        Ok(Node {
            pod_range: machine.pod_range,
            ..self.node_of(self.cluster.group(machine)?, &machine.name, arch)?
        })
    }

    /// A node that has no pod range of its own yet.
    pub fn node_of<'a>(
        &'a self,
        group: &'a Group,
        name: &'a str,
        arch: Option<Arch>,
    ) -> Result<Node<'a>, Failure> {
        let arch = arch.or(self.preflight.architectures.get(&group.name).copied());
        let release = arch.and_then(|arch| self.releases.get(&arch));
        Ok(Node {
            spec: &self.cluster.spec,
            keys: &self.cluster.keys,
            release: release
                .ok_or_else(|| Failure::permanent(format!("no release fits {name}")))?,
            addon_images: (arch.and_then(|arch| self.addon_images.get(&arch)))
                .map_or(&[], Vec::as_slice),
            group,
            name,
            pod_range: self.cluster.spec.pod_cidr,
            mtu: self.preflight.mtu.unwrap_or(ETHERNET_MTU),
            mac_prefix: self.preflight.mac_prefix.unwrap_or_default(),
            has_controller: self.preflight.has_controller,
            allocates_ranges: self.allocates_ranges,
            pool: None,
            now: Timestamp::now(),
        })
    }

    /// All that any machine downloads.
    pub fn downloads(&self) -> impl Iterator<Item = &Download> {
        let images = self.addon_images.values().flatten();
        let archives = images.filter_map(|image| image.archive.as_ref());
        (self.releases.values().flat_map(Release::downloads)).chain(archives)
    }

    /// The files in a machine's user data.
    pub fn user_data_files(
        &self,
        machine: &MachinePlan,
        endpoints: &BootstrapEndpoints,
    ) -> Result<Vec<File>, Failure> {
        let node_endpoints = self.node_endpoints(endpoints);
        let mut node = self.node(machine)?;
        node.mtu = endpoints.mtu.unwrap_or(node.mtu);
        match machine.role {
            Role::Bastion => kedger_node::bastion::user_data_files(&node, &node_endpoints)
                .map_err(Failure::permanent),
            _ => self
                .cluster
                .distribution
                .user_data_files(&node, &node_endpoints),
        }
    }

    /// The files that a worker gets over SSH.
    pub fn worker_secret_files(
        &self,
        machine: &MachinePlan,
        endpoints: &BootstrapEndpoints,
    ) -> Result<Vec<File>, Failure> {
        let mut node = self.node(machine)?;
        node.mtu = endpoints.mtu.unwrap_or(node.mtu);
        (self.cluster.distribution).worker_secret_files(&node, &self.node_endpoints(endpoints))
    }

    /// The desired config of an existing machine. A control plane's own part needs `api`.
    pub fn node_config(
        &self,
        machine: &MachinePlan,
        entry: &MachineRecord,
        api: Option<&Api>,
    ) -> Result<NodeConfig, Failure> {
        let unmade = || Failure::permanent(format!("{} has not been made", machine.name));
        let endpoints = entry.endpoints.as_ref().ok_or_else(unmade)?;
        let node_endpoints = self.node_endpoints(endpoints);
        let mut node = self.node_on(machine, entry.arch)?;
        node.mtu = endpoints.mtu.unwrap_or(node.mtu);
        let api = api
            .filter(|_| machine.role == Role::ControlPlane)
            .map(|api| entry.addresses_for(api));
        let node_config = match machine.role {
            Role::Bastion => kedger_node::bastion::node_config(&node, &node_endpoints)
                .map_err(Failure::permanent),
            _ => (self.cluster.distribution).node_config(
                &node,
                &node_endpoints,
                entry.address.zip(api.as_deref()),
            ),
        };
        Ok(node_config?.admitting(&self.authorized_keys()))
    }

    pub fn node_endpoints(&self, endpoints: &BootstrapEndpoints) -> NodeEndpoints {
        NodeEndpoints {
            api: endpoints.api,
            mirror: endpoints.downloads.clone().or_else(|| self.mirror.clone()),
            gateway: (endpoints.nat_route.clone())
                .map(|nat_route| (nat_route.via, nat_route.resolvers)),
        }
    }

    fn authorized_keys(&self) -> Vec<&str> {
        let operators = self.cluster.spec.ssh_public_keys.iter().map(String::as_str);
        self.cluster
            .keys
            .ssh
            .public_keys()
            .chain(operators)
            .collect()
    }

    /// A machine's user data, which pins `host_key`.
    pub fn user_data(
        &self,
        machine: &MachinePlan,
        endpoints: &BootstrapEndpoints,
        host_key: &SshKey,
    ) -> Result<String, Failure> {
        let files = self.user_data_files(machine, endpoints)?;
        let own = kedger_node::cloud_config(&machine.name, &self.login(host_key), &files);
        let parts = &self.cluster.group(machine)?.customization.user_data;
        Ok(kedger_node::user_data(own, parts))
    }

    /// Refuses user data that cannot be written, or that the cloud would refuse, before anything is made.
    pub fn measure_user_data<'p>(
        &self,
        machines: impl Iterator<Item = &'p MachinePlan>,
    ) -> Result<(), Failure> {
        // The longest that each address can be.
        const LONG: Ipv4Addr = Ipv4Addr::BROADCAST;
        let nat_route = Some(NatRoute {
            via: LONG,
            resolvers: vec![LONG; 3],
        });
        let endpoints = BootstrapEndpoints {
            api: (LONG, u16::MAX).into(),
            downloads: (self.cluster.provider.serves_downloads()).then(|| format!("http://{LONG}")),
            nat_route,
            mtu: Some(u16::MAX),
        };
        let mut groups = BTreeSet::new();
        for plan in machines.filter(|plan| groups.insert(&plan.group)) {
            let user_data = self.user_data(plan, &endpoints, &self.cluster.keys.ssh)?;
            self.admit_user_data(&plan.group, user_data.len())?;
        }
        Ok(())
    }

    /// Refuses a group's user data of that size, if the cloud would.
    pub fn admit_user_data(&self, group: &str, size: usize) -> Result<(), Failure> {
        // Keys and certificates vary in length.
        const MARGIN: usize = 64;
        let size = size + MARGIN;
        let Some(limit) = self.preflight.user_data_limit.filter(|limit| size > *limit) else {
            return Ok(());
        };
        let failure = Failure::permanent(format!(
            "the user data of {group} would be {size} bytes, and the cloud takes {} KiB",
            limit / 1024
        ));
        Err(failure.help("it holds the group's additionalUserData, labels and SSH keys, and for an autoscaled pool its file assets and hooks; `kedger toolbox render` shows it"))
    }

    pub fn login<'a>(&'a self, host_key: &'a SshKey) -> Login<'a> {
        Login {
            host_key,
            authorized_keys: self.authorized_keys(),
        }
    }

    /// A control plane's volumes: the name of each, by etcd cluster.
    pub fn volumes(&self, machine: &MachinePlan) -> BTreeMap<String, String> {
        let spec = &self.cluster.spec;
        let volumes = spec.etcd.iter().filter_map(|etcd| {
            let member = etcd
                .members
                .iter()
                .find(|member| member.group == machine.group)?;
            Some((etcd.name.clone(), spec.volume_name(etcd, member)))
        });
        volumes.collect()
    }

    /// A control plane's placement, given the addresses of all control planes, in the blueprint's
    /// order, and the devices of its own [`ClusterConfig::volumes`].
    pub fn placement(
        &self,
        machine: &MachinePlan,
        addresses: Vec<Ipv4Addr>,
        devices: Vec<String>,
        api: &Api,
        founding: bool,
    ) -> Result<Placement, Failure> {
        let peers: BTreeMap<_, _> = self
            .blueprint
            .control_planes()
            .map(|peer| peer.group.clone())
            .zip(addresses)
            .collect();
        Ok(Placement {
            address: *peers.get(&machine.group).ok_or_else(|| {
                Failure::permanent(format!("{} is not a control plane", machine.name))
            })?,
            peers,
            devices: self.volumes(machine).into_keys().zip(devices).collect(),
            api: api.addresses(),
            founding,
        })
    }
}

/// Images have the same names on every architecture, so any release will do.
pub(crate) fn any_release(releases: &Releases) -> Result<&Release, Failure> {
    releases
        .values()
        .next()
        .ok_or_else(|| Failure::permanent("the cluster has no machines"))
}

/// What the nodes of each architecture import, under the names that containerd looks for.
pub(crate) fn addon_images(
    record: &ClusterRecord,
    kubernetes: &semver::Version,
) -> BTreeMap<Arch, Vec<Image>> {
    let mut images = BTreeMap::<_, Vec<_>>::new();
    for archive in record.images.archives(kubernetes) {
        let name = archive.reference.parse::<kedger_mirror::ImageName>();
        let image = Image {
            reference: name.map_or(archive.reference.clone(), |name| name.in_containerd()),
            archive: Some(archive.file.clone()),
        };
        let own = images.entry(archive.arch).or_default();
        if !own.contains(&image) {
            own.push(image);
        }
    }
    images
}
