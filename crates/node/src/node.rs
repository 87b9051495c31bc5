//! The inputs from which a machine's files are rendered.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ipnet::Ipv4Net;
use jiff::Timestamp;
use kedger_pki::Keys;
use kedger_release::{Image, Release};
use kedger_spec::{Group, Spec};

/// One machine of a cluster.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub spec: &'a Spec,
    pub keys: &'a Keys,
    pub release: &'a Release,
    /// The add-ons' images that come from a mirror, for the release's architecture.
    pub addon_images: &'a [Image],
    pub group: &'a Group,
    pub name: &'a str,
    pub pod_range: Ipv4Net,
    pub mtu: u16,
    /// The MAC address prefix of its interface on the cluster's network, or empty to match any.
    pub mac_prefix: &'a str,
    /// Whether a cloud controller manager manages its node.
    pub has_controller: bool,
    /// Whether Kubernetes gives nodes their pod ranges, as it must once the cluster has had pools.
    /// If not, kedger does.
    pub allocates_ranges: bool,
    /// Set if this represents all the servers of an autoscaled pool. `name` is then the pool's,
    /// each server uses its host name, and `pod_range` is unused.
    pub pool: Option<Pool<'a>>,
    /// When its certificates are issued.
    pub now: Timestamp,
}

/// What the servers of an autoscaled pool configure themselves, since they boot without kedger.
#[derive(Clone, Copy)]
pub struct Pool<'a> {
    /// All of their nodes' labels. A kubelet may set each of them.
    pub labels: &'a BTreeMap<String, String>,
    /// The provider ID is this prefix followed by the server's instance ID from cloud-init.
    pub provider_prefix: &'a str,
}

impl Pool<'_> {
    /// Its labels, each as `key=value`.
    pub(crate) fn label_words(self) -> Vec<String> {
        let labels = self.labels.iter();
        labels
            .map(|(key, value)| format!("{key}={value}"))
            .collect()
    }
}

impl Node<'_> {
    pub(crate) fn at_least(&self, minor: u64) -> bool {
        self.spec.kubernetes_version.minor >= minor
    }
}

/// The addresses that a machine's user data holds.
#[derive(Clone, Debug)]
pub struct NodeEndpoints {
    /// The API load balancer.
    pub api: SocketAddr,
    /// A mirror that replaces the upstream download hosts.
    pub mirror: Option<String>,
    /// The default route and the resolvers of a machine that has no public address.
    pub gateway: Option<(Ipv4Addr, Vec<Ipv4Addr>)>,
}

/// The inputs for a control plane that are known only after the machines exist.
#[derive(Clone, Debug)]
pub struct Placement {
    /// Its own address.
    pub address: Ipv4Addr,
    /// Every control plane's address, by instance group.
    pub peers: BTreeMap<String, Ipv4Addr>,
    /// Its volumes' devices, by etcd cluster.
    pub devices: BTreeMap<String, String>,
    /// The addresses at which clients reach the API.
    pub api: Vec<IpAddr>,
    /// Whether etcd is being bootstrapped for the first time. If not, a member without data may only join.
    pub founding: bool,
}
