//! What a manifest's fields say about the add-ons that kedger installs.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use serde_json::Value;

use crate::Spec;

/// An add-on that is the same on every cloud, and is installed only if the manifest asks for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OptionalAddon {
    CertManager,
    ExternalDns,
    NodeLocalDns,
    NodeProblemDetector,
    SnapshotController,
    Traefik,
}

impl OptionalAddon {
    pub const ALL: [Self; 6] = [
        Self::CertManager,
        Self::ExternalDns,
        Self::NodeLocalDns,
        Self::NodeProblemDetector,
        Self::SnapshotController,
        Self::Traefik,
    ];

    /// The name of the add-on, of its chart and of its Helm release.
    pub fn name(self) -> &'static str {
        match self {
            Self::CertManager => "cert-manager",
            Self::ExternalDns => "external-dns",
            Self::NodeLocalDns => "node-local-dns",
            Self::NodeProblemDetector => "node-problem-detector",
            Self::SnapshotController => "snapshot-controller",
            Self::Traefik => "traefik",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|addon| addon.name() == name)
    }

    /// The path of its block below `spec`, whose `enabled` is its switch.
    pub(crate) fn section(self) -> &'static str {
        match self {
            Self::CertManager => "certManager",
            Self::ExternalDns => "externalDns",
            Self::NodeLocalDns => "kubeDNS.nodeLocalDNS",
            Self::NodeProblemDetector => "nodeProblemDetector",
            Self::SnapshotController => "snapshotController",
            Self::Traefik => "ingressController",
        }
    }
}

/// The settings that lie between kedger's own values and `spec.addonOverrides`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AddonSettings {
    /// Those that their switch or their override turns on.
    pub enabled: BTreeSet<OptionalAddon>,
    /// Chart values, by the add-on's name. Each is a mapping.
    pub values: BTreeMap<&'static str, Value>,
    pub node_local_dns: NodeLocalDns,
}

/// The DNS cache on each node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeLocalDns {
    pub address: Ipv4Addr,
    /// Whether names outside the cluster go to CoreDNS too.
    pub forwards_all: bool,
    /// Replaces the default Corefile.
    pub corefile: Option<String>,
    /// Follows the default Corefile.
    pub more_config: Option<String>,
}

impl Default for NodeLocalDns {
    fn default() -> Self {
        Self {
            address: Ipv4Addr::new(169, 254, 20, 10),
            forwards_all: false,
            corefile: None,
            more_config: None,
        }
    }
}

impl Spec {
    /// The nameservers of pods. CoreDNS comes after the node's cache, so that a pod can still
    /// resolve names before the cache is installed and after it is removed.
    pub fn pod_nameservers(&self) -> Vec<Ipv4Addr> {
        let settings = &self.addon_settings;
        let has_cache = settings.enabled.contains(&OptionalAddon::NodeLocalDns);
        let cache = has_cache.then_some(settings.node_local_dns.address);
        cache.into_iter().chain([self.dns_address()]).collect()
    }
}
