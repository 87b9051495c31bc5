//! What a manifest's fields say about the add-ons that kedger installs.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use serde_json::{Map, Value, json};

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
    /// The `spec` of Calico's default FelixConfiguration.
    pub felix: Map<String, Value>,
    /// Flags for flannel, beside kedger's own.
    pub flannel_arguments: Vec<String>,
    pub cloud_controller: CloudController,
    /// Whether the cloud's CSI driver comes without a StorageClass.
    pub omits_storage_class: bool,
}

/// `spec.cloudControllerManager`, for whichever controller the cloud has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CloudController {
    /// Without their dashes.
    pub flags: BTreeMap<&'static str, String>,
    /// A repository and a tag, instead of the chart's.
    pub image: Option<(String, String)>,
    pub cpu_request: Option<String>,
    /// Those of [`Self::CONTROLLERS`] that are not to run.
    pub disabled: Vec<&'static str>,
}

impl CloudController {
    /// Not `route`: kedger creates the routes, and that would delete those it does not know.
    pub const CONTROLLERS: [&str; 3] = ["cloud-node", "cloud-node-lifecycle", "service"];

    /// The controllers that are to run.
    pub fn controllers(&self) -> Vec<&'static str> {
        let all = Self::CONTROLLERS.into_iter();
        all.filter(|name| !self.disabled.contains(name)).collect()
    }

    /// Sets the image and the request, for which every controller's chart has the same values.
    pub fn set_pod_values(&self, values: &mut Value) {
        if let Some((repository, tag)) = &self.image {
            values["image"] = json!({ "repository": repository, "tag": tag });
        }
        if let Some(cpu) = &self.cpu_request {
            values["resources"] = json!({ "requests": { "cpu": cpu } });
        }
    }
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
