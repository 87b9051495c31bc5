//! The desired infrastructure, in terms that fit every cloud.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use ipnet::Ipv4Net;
use kedger_release::Download;
use kedger_spec::{Networking, Role, Spec, VolumeMount};

use crate::Listeners;

/// Everything that a cluster should have in its cloud. Networks, load balancers and access rules
/// follow from the spec in each cloud's own way.
#[derive(Clone, Debug)]
pub struct Blueprint {
    pub spec: Spec,
    pub machines: Vec<MachinePlan>,
    /// etcd's. A volume that is not among them is removed.
    pub volumes: Vec<VolumePlan>,
    /// Workers'. These hold users' data, so one that is no longer among them is kept.
    pub data_volumes: Vec<VolumePlan>,
    /// The control planes that the load balancer must not send connections to.
    pub withdrawn: BTreeSet<String>,
    /// The port on which control planes and their load balancer serve the API.
    pub api_port: u16,
    /// The HTTPS path of a control plane's readiness check, which needs no authentication. Without
    /// one, the load balancer only checks that it accepts connections.
    pub api_health_path: Option<&'static str>,
    /// A second port at the API's address, through which machines join the cluster.
    pub join_port: Option<u16>,
    /// What to serve to machines, on a cloud that serves downloads.
    pub downloads: Option<Downloads>,
}

/// A mirror on this computer.
#[derive(Clone, Debug)]
pub struct Downloads {
    pub folder: PathBuf,
    /// The binaries in it. A machine that finds one unpacked in `cache/<its checksum>` uses it there.
    pub programs: Vec<Download>,
    pub cache: &'static str,
}

impl Blueprint {
    /// The names of its volumes of which `exists` is false.
    pub fn missing_volumes(&self, exists: impl Fn(&str) -> bool) -> BTreeSet<String> {
        let names = self.volumes.iter().map(|plan| plan.name.clone());
        names.filter(|name| !exists(name)).collect()
    }

    pub fn listeners(&self) -> Listeners {
        Listeners {
            api_port: self.api_port,
            api_health_path: self.api_health_path,
            join_port: self.join_port,
        }
    }

    /// The machines that run Kubernetes: all but bastions.
    pub fn nodes(&self) -> impl Iterator<Item = &MachinePlan> {
        self.machines
            .iter()
            .filter(|machine| machine.role != Role::Bastion)
    }

    /// The machines whose pod range the cloud must route to them. Overlays need no routes.
    pub fn routed(&self) -> impl Iterator<Item = &MachinePlan> {
        self.nodes()
            .filter(|_| self.spec.networking == Networking::Kubenet)
    }

    pub fn bastions(&self) -> impl Iterator<Item = &MachinePlan> {
        self.machines
            .iter()
            .filter(|machine| machine.role == Role::Bastion)
    }

    pub fn data_volumes_of(&self, machine: &str) -> impl Iterator<Item = &VolumePlan> {
        self.data_volumes
            .iter()
            .filter(move |it| it.machine == machine)
    }

    pub fn control_planes(&self) -> impl Iterator<Item = &MachinePlan> {
        self.machines
            .iter()
            .filter(|machine| machine.role == Role::ControlPlane)
    }
}

/// A machine that should exist. The cloud chooses its initial address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MachinePlan {
    pub name: String,
    /// A small number that is fixed for the machine's lifetime and unique in the cluster during it.
    pub slot: u32,
    pub group: String,
    pub role: Role,
    pub zone: String,
    pub machine_type: String,
    /// The types to try, in order, when `machine_type` is unavailable.
    pub alternative_types: Vec<String>,
    pub image: String,
    /// Its pod CIDR. Unused on a bastion.
    pub pod_range: Ipv4Net,
    /// The address that it had when it was last reached. A control plane's replacement needs the
    /// same, since etcd's members know each other by their addresses.
    pub address: Option<Ipv4Addr>,
    /// Whether its setup has completed, so that it has mounted its volumes and can be restarted.
    pub is_set_up: bool,
    /// Whether it will be removed once it is drained, so that nothing new should depend on it.
    pub leaving: bool,
}

/// A volume that should exist, attached to a machine in its zone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VolumePlan {
    pub name: String,
    pub size_gb: u32,
    pub volume_type: Option<String>,
    pub zone: String,
    pub machine: String,
    /// Where a data volume is mounted.
    pub mount: Option<VolumeMount>,
}

impl VolumePlan {
    /// The name of a data volume. It has the cluster's ID, since it outlives the cluster.
    pub fn data_name(
        ordinal: u32,
        volume: &str,
        group: &str,
        zone: &str,
        cluster_id: &str,
    ) -> String {
        format!("data.{ordinal}.{volume}.{group}.{zone}.{cluster_id}")
    }

    /// Whether a name is one that [`Self::data_name`] gives.
    pub fn is_data_name(name: &str) -> bool {
        (name.strip_prefix("data."))
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    }
}
