//! What a cloud says about itself, so that this crate need not know it.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use crate::{Assignment, Manifests, Networking, Options, Problem, Role, Spec};

/// What one cloud supports and prefers.
#[derive(Clone, Debug)]
pub struct CloudRules {
    /// Its `spec.cloudProvider`.
    pub name: &'static str,
    /// The defaults of a cluster that is created now.
    pub defaults: Defaults,
    /// The zone to use when `--zones` is not given.
    pub default_zone: Option<String>,
    /// The kinds of networking that it supports.
    pub networking: Vec<Networking>,
    /// The roles that it supports.
    pub roles: Vec<Role>,
    /// Whether machines on private subnets need a NAT gateway: a bastion, or the operator's own.
    pub needs_gateway: bool,
    /// Whether it has firewalls, and so takes `firewallRules`.
    pub firewalls: bool,
    /// Whether its load balancers lack an allow-list, and can send the PROXY protocol instead.
    pub proxy_protocol: bool,
    /// Paths under `spec` that the cloud reads itself, such as `cloudConfig.local.egress`.
    pub settings: Vec<&'static str>,
    /// Likewise, under an instance group's `spec`.
    pub group_settings: Vec<&'static str>,
    /// The prefix of the instance group annotations that it reads.
    pub annotation_prefix: Option<&'static str>,
    /// Whether each subnet is a resource with an ID and a range of its own, which serves every
    /// zone. A network is then only its subnets, so an existing one needs no `networkCIDR`.
    pub separate_subnets: bool,
    /// Whether a group can fall back on other machine types.
    pub alternative_types: bool,
    /// Whether the cluster autoscaler can make its machines.
    pub autoscaler: bool,
    /// Whether it has a cloud controller and a CSI driver.
    pub controllers: bool,
    /// Whether it takes only those `cloudLabels` that Kubernetes would take as labels.
    pub strict_labels: bool,
    /// Those of [`Options::cloud_flags`] that it reads.
    pub flags: Vec<&'static str>,
    /// What it adds to the Cluster manifest that flags describe.
    pub assignments: fn(&Options) -> Vec<Assignment>,
    /// Its own warnings about manifests that have no errors.
    pub warnings: fn(&Manifests, &Spec) -> Vec<Problem>,
}

impl CloudRules {
    /// A cloud with control planes, workers and `kubenet`, and nothing of its own.
    pub fn basic(name: &'static str) -> Self {
        Self {
            name,
            defaults: Defaults::kops(),
            default_zone: None,
            networking: vec![Networking::Kubenet],
            roles: vec![Role::ControlPlane, Role::Node],
            needs_gateway: false,
            firewalls: false,
            proxy_protocol: false,
            settings: Vec::new(),
            group_settings: Vec::new(),
            annotation_prefix: None,
            separate_subnets: false,
            alternative_types: false,
            autoscaler: false,
            controllers: true,
            strict_labels: true,
            flags: Vec::new(),
            assignments: |_| Vec::new(),
            warnings: |_, _| Vec::new(),
        }
    }
}

/// The values of fields that a manifest leaves out.
///
/// They are stored with a cluster when it is created, so that a newer kedger changes nothing. A
/// field added later therefore needs a `#[serde(default)]` that keeps the earlier behaviour.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Defaults {
    pub kubernetes_version: semver::Version,
    pub networking: Networking,
    pub image: Option<String>,
    pub machine_type: Option<String>,
    /// For a group in one of these zones, the type to use instead, and then its alternatives.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub machine_types_by_zone: BTreeMap<String, Vec<String>>,
    pub network_cidr: Option<Ipv4Net>,
    /// The pod range is its upper half.
    pub non_masquerade_cidr: Ipv4Net,
    /// Whether `kubenet` takes the pod range from the network instead, for a cloud that routes
    /// nothing else.
    #[serde(default)]
    pub pods_in_network: bool,
    pub service_cidr: Ipv4Net,
    pub dns_domain: String,
    pub etcd_volume_size_gb: u32,
    /// The `minSize` of a worker group.
    pub node_group_size: u32,
    /// The `minSize` of any other group.
    pub other_group_size: u32,
    pub join_window: Duration,
    /// Whether rke2's snapshot controller, RuntimeClasses and security responder are off. Turning
    /// them off in a built cluster deletes its VolumeSnapshots along with their CRDs.
    #[serde(default)]
    pub disables_rke2_extras: bool,
    /// `api.loadBalancer.proxyProtocol`. Turning it on can change the API's address.
    #[serde(default)]
    pub proxy_protocol: bool,
}

impl Defaults {
    /// The values that kOps uses. A cloud overrides what differs for it.
    pub fn kops() -> Self {
        const SHARED_SPACE: Ipv4Addr = Ipv4Addr::new(100, 64, 0, 0);
        Self {
            kubernetes_version: semver::Version::new(1, 36, 3),
            networking: Networking::Cilium,
            image: None,
            machine_type: None,
            machine_types_by_zone: BTreeMap::new(),
            network_cidr: None,
            non_masquerade_cidr: const { Ipv4Net::new_assert(SHARED_SPACE, 10) },
            pods_in_network: false,
            service_cidr: const { Ipv4Net::new_assert(SHARED_SPACE, 13) },
            dns_domain: "cluster.local".to_owned(),
            etcd_volume_size_gb: 20,
            node_group_size: 2,
            other_group_size: 1,
            join_window: Duration::from_secs(3600),
            disables_rke2_extras: true,
            proxy_protocol: true,
        }
    }
}
