//! A cluster as the rest of kedger sees it: checked, with every default filled in.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use ipnet::{IpNet, Ipv4Net};
use serde::{Deserialize, Serialize};

use crate::{
    AddonOverride, AddonSettings, Autoscaler, Backups, Components, Customization, DataVolume,
    Distro, DistroConfig, EgressProxy, FirewallRule, GroupDistroConfig, Oidc, RollingUpdate,
    UpdatePolicy, UserChart, UserManifest,
};

/// What a cluster should be. Made by [`check`](crate::check()).
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub name: String,
    pub cloud: String,
    pub distribution: Distro,
    /// With the distribution's own build, as in `1.34.3+k3s1`.
    pub kubernetes_version: semver::Version,
    /// The release channel, if the manifest names one instead of a version. The version is then a
    /// guess until the channel has been queried.
    pub channel: Option<String>,
    #[serde(skip)]
    pub program_versions: ProgramVersions,
    #[serde(skip)]
    pub distro_config: DistroConfig,
    pub networking: Networking,
    /// The machines' network. An existing network of separate subnets need not state its range. This is
    /// then the smallest range that holds the subnets, or 0.0.0.0/0 if one of their ranges is unknown.
    pub network_cidr: Ipv4Net,
    /// Holds one /24 for each machine.
    pub pod_cidr: Ipv4Net,
    pub service_cidr: Ipv4Net,
    pub dns_domain: String,
    pub subnets: Vec<Subnet>,
    /// The ID of an existing network to use.
    pub network_id: Option<String>,
    pub api: Api,
    /// Who may reach the machines' SSH port.
    pub ssh_access: Vec<IpNet>,
    /// Who may reach the ports of NodePort Services.
    pub node_port_access: Vec<IpNet>,
    /// For all machines, besides their group's own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub firewall_rules: Vec<FirewallRule>,
    /// The way out of the private subnets, if the manifest says that it is the operator's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub egress: Option<Egress>,
    /// The operator's keys, one `authorized_keys` line each.
    pub ssh_public_keys: Vec<String>,
    /// In the manifest's order. One of them is `main`.
    pub etcd: Vec<EtcdCluster>,
    /// Sorted by name.
    pub groups: Vec<Group>,
    /// Whether kube-proxy runs. If not, the network plugin does its work.
    pub kube_proxy: bool,
    /// Whether metrics-server is installed.
    pub metrics_server: bool,
    /// The name of kube-prometheus-stack's Helm release, unless `spec.monitoring` is turned off.
    #[serde(skip)]
    pub monitoring: Option<String>,
    /// It is installed only while some group has [`Group::pool_sizes`].
    pub autoscaler: Option<Autoscaler>,
    /// The operator's own charts, in the manifest's order.
    pub charts: Vec<UserChart>,
    /// The operator's own Kubernetes objects, in the manifest's order.
    pub manifests: Vec<UserManifest>,
    /// By the add-on's name, which is not checked against those that exist.
    pub addon_overrides: BTreeMap<String, AddonOverride>,
    #[serde(skip)]
    pub addon_settings: AddonSettings,
    /// A mirror for downloads.
    pub file_repository: Option<String>,
    /// How long a new machine's first certificate is valid.
    pub join_window: Duration,
    /// See [`Spec::runs_pods_on_control_planes`].
    #[serde(skip)]
    pub schedule_on_control_planes: Option<bool>,
    /// Whether `delete cluster` refuses it.
    pub deletion_protection: bool,
    pub backups: Backups,
    pub oidc: Option<Oidc>,
    pub components: Components,
    pub egress_proxy: Option<EgressProxy>,
    /// Those of [`CloudRules::settings`](crate::CloudRules::settings) that are present, unchecked.
    pub settings: BTreeMap<String, serde_json::Value>,
}

/// The versions that the manifest names instead of kedger's pins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProgramVersions {
    pub containerd: Option<semver::Version>,
    pub runc: Option<semver::Version>,
    pub etcd: Option<semver::Version>,
}

impl Spec {
    /// The address of the cluster's DNS Service.
    pub fn dns_address(&self) -> Ipv4Addr {
        self.service_address(10)
    }

    /// The address of the `kubernetes` Service.
    pub fn api_service_address(&self) -> Ipv4Addr {
        self.service_address(1)
    }

    /// Whether a role's machines are reached at Services' node ports.
    pub fn serves_node_ports(&self, role: Role) -> bool {
        role == Role::Node || role == Role::ControlPlane && self.runs_pods_on_control_planes()
    }

    /// Whether ordinary pods run on control planes. By default they do while there is no worker.
    pub fn runs_pods_on_control_planes(&self) -> bool {
        self.schedule_on_control_planes
            .unwrap_or(!self.has_workers())
    }

    pub fn has_workers(&self) -> bool {
        self.groups
            .iter()
            .any(|group| group.role == Role::Node && group.min_size > 0)
    }

    /// Whether the pod network is the one that the distribution bundles.
    pub fn has_built_in_network(&self) -> bool {
        self.distribution.built_in_network() == Some(self.networking)
    }

    /// The pod range, if the cloud's network has to route it.
    pub fn routed_range(&self) -> Option<Ipv4Net> {
        (self.networking == Networking::Kubenet).then_some(self.pod_cidr)
    }

    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name == name)
    }

    /// The name of an etcd member's volume, as kOps gives it.
    pub fn volume_name(&self, etcd: &EtcdCluster, member: &EtcdMember) -> String {
        format!("{}.etcd-{}.{}", member.name, etcd.name, self.name)
    }

    fn service_address(&self, offset: u32) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.service_cidr.network().to_bits().saturating_add(offset))
    }
}

/// How pods reach each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Networking {
    /// A bridge on each machine and a route to it.
    Kubenet,
    /// The operator installs a CNI plugin.
    Cni,
    Calico,
    Cilium,
    Flannel,
    /// rke2's own: flannel, with Calico's policies.
    Canal,
}

impl Networking {
    /// The options that every distribution supports.
    pub const COMMON: [Self; 5] = [
        Self::Kubenet,
        Self::Cni,
        Self::Calico,
        Self::Cilium,
        Self::Flannel,
    ];
}

impl fmt::Display for Networking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Kubenet => "kubenet",
            Self::Cni => "cni",
            Self::Calico => "calico",
            Self::Cilium => "cilium",
            Self::Flannel => "flannel",
            Self::Canal => "canal",
        })
    }
}

/// A part of the network, in one zone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Subnet {
    pub name: String,
    pub zone: String,
    pub kind: SubnetKind,
    /// Where subnets are separate, only existing subnets may lack it.
    pub cidr: Option<Ipv4Net>,
    /// The ID of an existing subnet to use.
    pub id: Option<String>,
}

/// Whether a subnet's machines can be reached from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum SubnetKind {
    Public,
    Private,
    /// The public companion of a private subnet.
    Utility,
}

/// A NAT gateway that is not the cluster's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Egress {
    /// The network has its default route already.
    External,
    /// The default route leads to this address.
    Gateway(Ipv4Addr),
}

/// How the Kubernetes API is reached.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Api {
    /// The load balancer, if the manifest asks for one.
    pub balancer: Option<Exposure>,
    /// Whether the manifest asks for none. Otherwise the cloud may add one.
    #[serde(skip)]
    pub declines_balancer: bool,
    /// Whether control planes may enforce `access` behind a load balancer that has no allow-list.
    #[serde(skip)]
    pub proxy_protocol: bool,
    pub public_name: Option<String>,
    /// More DNS names and addresses for the serving certificate.
    pub additional_sans: Vec<String>,
    /// Who may reach the API.
    pub access: Vec<IpNet>,
}

/// Whether a load balancer is public or internal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Exposure {
    Public,
    Internal,
}

/// An etcd cluster, with exactly one member on each control plane.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct EtcdCluster {
    /// `main`, `events`, `leases` or `cilium`.
    pub name: String,
    pub members: Vec<EtcdMember>,
    /// The operator's `ETCD_*` variables, except the one that `metrics_urls` holds.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
    /// Further URLs at which members serve their metrics, each with its address.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics_urls: BTreeMap<String, SocketAddr>,
}

/// An etcd member and its volume.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EtcdMember {
    pub name: String,
    /// The control-plane group whose one machine runs it.
    pub group: String,
    pub volume_size_gb: u32,
    pub volume_type: Option<String>,
}

/// An instance group: machines that are alike. It is stored, so a new field needs a default.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    pub name: String,
    pub role: Role,
    /// How many machines are made.
    pub min_size: u32,
    pub max_size: u32,
    /// Whether the autoscaler adds machines, up to `max_size`.
    #[serde(default)]
    pub autoscale: bool,
    pub machine_type: String,
    /// Fallbacks to try, in order, when `machine_type` is unavailable. It is not among them.
    pub alternative_types: Vec<String>,
    pub image: String,
    /// Names from [`Spec::subnets`]; never empty.
    pub subnets: Vec<String>,
    /// Never empty.
    pub zones: Vec<String>,
    /// Labels for the Node objects.
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// Its own, besides [`Spec::firewall_rules`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub firewall_rules: Vec<FirewallRule>,
    /// Only workers have any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<DataVolume>,
    pub rolling_update: RollingUpdate,
    pub update_policy: UpdatePolicy,
    #[serde(
        rename = "tuning",
        default,
        skip_serializing_if = "GroupDistroConfig::is_empty"
    )]
    pub distro_config: GroupDistroConfig,
    #[serde(
        rename = "fittings",
        default,
        skip_serializing_if = "Customization::is_empty"
    )]
    pub customization: Customization,
    /// Those of [`CloudRules::group_settings`](crate::CloudRules::group_settings) that are
    /// present, unchecked.
    pub settings: BTreeMap<String, serde_json::Value>,
    /// The annotations that the cloud reads, by their whole keys, unchecked.
    pub annotations: BTreeMap<String, serde_json::Value>,
}

impl Group {
    /// What its machines' names begin with. A dot would end a machine's host name.
    pub fn name_prefix(&self) -> String {
        self.name.replace('.', "-")
    }
}

/// What a group's machines are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Role {
    ControlPlane,
    Node,
    Bastion,
}

impl Role {
    /// The role that kOps' manifests or flags mean by a word, in any letter case.
    pub fn named(word: &str) -> Option<Self> {
        match word.to_ascii_lowercase().as_str() {
            "master" | "controlplane" | "control-plane" => Some(Self::ControlPlane),
            "node" => Some(Self::Node),
            "bastion" => Some(Self::Bastion),
            _ => None,
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::ControlPlane => "ControlPlane",
            Self::Node => "Node",
            Self::Bastion => "Bastion",
        })
    }
}

/// A taint for Node objects. Serializes as Kubernetes' own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    pub effect: Effect,
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Some(value) => write!(f, "{}={value}:{}", self.key, self.effect),
            None => write!(f, "{}:{}", self.key, self.effect),
        }
    }
}

/// What a taint does to pods that do not tolerate it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        })
    }
}
