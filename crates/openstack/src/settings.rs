//! OpenStack-specific settings in manifests: `cloudConfig.openstack`, and a group's own settings.
//!
//! Throughout, an empty string counts as absent. [`check`](crate::check) runs the same readers on
//! the manifests, so reading the settings cannot fail for manifests that pass it.

pub(crate) mod cluster;
pub(crate) mod group;
mod values;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use kedger_engine::Failure;
use kedger_spec::{Group, Spec};

/// A cluster's settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub router: Router,
    /// The `loadbalancer` block. Without it the API gets no load balancer.
    pub balancer: Option<Balancer>,
    pub block_storage: BlockStorage,
    pub monitor: Option<Monitor>,
    pub network: Network,
    /// Whether servers get their user data on a drive, if the manifest says.
    pub config_drive: Option<bool>,
    /// Whether the cloud's certificates go unverified.
    pub insecure: bool,
    /// An existing keypair.
    pub ssh_key_name: Option<String>,
    /// Metadata for every server, with keys as Nova takes them.
    pub cloud_labels: BTreeMap<String, String>,
    /// Whether the add-ons get an application credential of the cluster's own.
    pub own_credential: bool,
}

impl Settings {
    /// The settings of a cluster whose manifests have been checked.
    pub fn of(spec: &Spec) -> Result<Self, Failure> {
        spec.read_settings(cluster::read)
            .map_err(Failure::permanent)
    }

    /// A drive is the default, since it needs neither DHCP nor a router that is ready in time.
    pub fn uses_config_drive(&self) -> bool {
        self.config_drive != Some(false)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            router: Router::default(),
            balancer: None,
            block_storage: BlockStorage::default(),
            monitor: None,
            network: Network::default(),
            config_drive: None,
            insecure: false,
            ssh_key_name: None,
            cloud_labels: BTreeMap::new(),
            own_credential: true,
        }
    }
}

/// The router for egress from the cluster's network.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Router {
    pub external_network: Option<String>,
    pub external_subnet: Option<String>,
    /// For the subnets that are created: distinct, and all IPv4.
    pub dns_servers: Vec<IpAddr>,
    pub availability_zone_hints: Vec<String>,
}

/// How load balancers are created: the API's, and those of Services.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Balancer {
    pub floating_network: Option<String>,
    pub floating_network_id: Option<String>,
    pub floating_subnet: Option<String>,
    pub subnet_id: Option<String>,
    pub flavor_id: Option<String>,
    /// Octavia's provider. kOps' `haproxy` is none of them, and counts as absent.
    pub provider: Option<String>,
    /// One of Octavia's algorithms, in capitals. For `ovn` it is always `SOURCE_IP_PORT`.
    pub method: Option<String>,
    pub use_octavia: Option<bool>,
    pub manage_security_groups: Option<bool>,
    pub enable_ingress_hostname: Option<bool>,
    pub ingress_hostname_suffix: Option<String>,
}

/// Volumes, and the driver that gives them to pods.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BlockStorage {
    /// Whether volumes can be attached to servers in any zone.
    pub ignore_volume_az: Option<bool>,
    /// The storage zone of etcd's volumes.
    pub override_volume_az: Option<String>,
    pub create_storage_class: Option<bool>,
    pub ignore_volume_microversion: Option<bool>,
    pub csi_topology_support: Option<bool>,
    pub csi_plugin_image: Option<String>,
    pub metrics_enabled: Option<bool>,
}

/// How a load balancer checks its members. The durations are whole seconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Monitor {
    pub delay: Duration,
    pub timeout: Duration,
    pub max_retries: u32,
}

impl Default for Monitor {
    /// What kOps writes into a new manifest.
    fn default() -> Self {
        Self {
            delay: Duration::from_secs(15),
            timeout: Duration::from_secs(10),
            max_retries: 3,
        }
    }
}

/// The cluster's network, and how the cloud controller tells a node's addresses apart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Network {
    pub availability_zone_hints: Vec<String>,
    pub internal_network_names: Vec<String>,
    pub public_network_names: Vec<String>,
    /// Address ranges, joined by commas.
    pub address_sort_order: Option<String>,
    pub ipv6_support_disabled: Option<bool>,
}

/// An instance group's settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupSettings {
    /// Whether servers boot from a volume. Unless it is stated, they do if the volume has a size
    /// or their flavor has no disk.
    pub volume_boot: Option<bool>,
    pub boot_volume: BootVolume,
    /// `affinity`, `anti-affinity`, `soft-affinity` or `soft-anti-affinity`.
    pub server_group_policy: Option<String>,
    /// Groups with one name share a server group, and have one policy.
    pub server_group_name: Option<String>,
    /// Sorted and distinct.
    pub address_pairs: Vec<AddressPair>,
    pub associate_public_ip: Option<bool>,
    /// Names or IDs of existing security groups.
    pub additional_security_groups: Vec<String>,
    /// Metadata for its servers, on top of the cluster's.
    pub cloud_labels: BTreeMap<String, String>,
}

impl GroupSettings {
    /// The settings of a group whose manifest has been checked.
    pub fn of(group: &Group) -> Result<Self, Failure> {
        let failure = |problems| Failure::permanent(format!("{}: {problems}", group.name));
        group.read_settings(group::read).map_err(failure)
    }
}

/// The volume that a server boots from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BootVolume {
    pub size_gb: Option<u32>,
    pub volume_type: Option<String>,
}

/// Further source addresses that a server's port lets through.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AddressPair {
    /// An address or a range.
    pub ip: String,
    /// In lower case, with colons, as Neutron reports it.
    pub mac: Option<String>,
}
