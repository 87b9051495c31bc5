//! What a manifest puts on a group's machines besides Kubernetes: the cluster's settings,
//! overridden by the group's.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Flags, Role, Spec};

/// It may hold passwords. It is stored, so a new field needs a default.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Customization {
    pub kubelet: Flags,
    /// Settings that have no flag, by their dotted paths in the kubelet's configuration.
    pub kubelet_config: BTreeMap<String, Value>,
    pub runtime: Runtime,
    /// By their paths.
    pub files: BTreeMap<String, FileAsset>,
    /// By their full unit names, including the suffix.
    pub hooks: BTreeMap<String, Hook>,
    pub sysctls: BTreeMap<String, String>,
    pub packages: Vec<String>,
    pub user_data: Vec<UserDataPart>,
}

/// containerd's settings.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Runtime {
    /// The mirrors to try first, by registry. `*` stands for all other registries.
    pub mirrors: BTreeMap<String, Vec<String>>,
    /// Values for its configuration, each under its keys. Later ones win.
    pub additions: Vec<(Vec<String>, Value)>,
    /// Replaces containerd's whole configuration.
    pub replacement: Option<String>,
    pub sandbox_image: Option<String>,
}

impl Spec {
    /// The registries, possibly including `*`, for which the operator gives every node a mirror.
    pub fn mirrored_registries(&self) -> BTreeSet<&str> {
        let nodes = || self.groups.iter().filter(|it| it.role != Role::Bastion);
        let lists = || nodes().map(|group| &group.customization.runtime.mirrors);
        let of_groups = lists().flat_map(BTreeMap::keys).filter(|registry| {
            lists().all(|list| list.contains_key(*registry) || list.contains_key("*"))
        });
        let own = (self.distro_config.registries.iter()).filter_map(|it| it["mirrors"].as_object());
        // An entry without an endpoint only makes nodes share their images with each other.
        let own = own
            .flatten()
            .filter(|(_, it)| it["endpoint"][0].is_string());
        let all = of_groups.chain(own.map(|(registry, _)| registry));
        all.map(String::as_str).collect()
    }

    /// Whether every node pulls the images of `host` from one of the operator's mirrors.
    pub fn has_registry_for(&self, host: &str) -> bool {
        let registries = self.mirrored_registries();
        registries.contains(host) || registries.contains("*")
    }
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileAsset {
    pub content: String,
    /// Whether `content` is Base64. It is left encoded only if it does not decode to text.
    pub is_binary: bool,
    pub mode: u32,
}

/// One of the operator's systemd units.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Hook {
    /// A unit from the machine image that must not run.
    Disabled,
    /// The whole text of the unit.
    Raw(String),
    Service {
        requires: Vec<String>,
        before: Vec<String>,
        action: HookAction,
    },
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum HookAction {
    /// The lines of the unit's `[Service]`.
    Section(String),
    Container {
        /// With its registry and its tag.
        image: String,
        command: Vec<String>,
        environment: BTreeMap<String, String>,
    },
}

/// An additional part of the cloud-init user data.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UserDataPart {
    pub name: String,
    pub media_type: String,
    pub content: String,
}

/// The HTTP proxy through which machines reach the internet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct EgressProxy {
    pub url: String,
    /// The operator's additions to `NO_PROXY`.
    pub excludes: Vec<String>,
}

impl Customization {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The text of the file asset at that path.
    pub fn text_of(&self, path: &str) -> Option<&str> {
        let file = self.files.get(path).filter(|file| !file.is_binary)?;
        Some(&file.content)
    }
}

impl crate::Spec {
    /// The environment variables that make a program use the proxy, except within the cluster.
    pub fn proxy_variables(&self) -> BTreeMap<String, String> {
        let Some(proxy) = &self.egress_proxy else {
            return BTreeMap::new();
        };
        let local = ["localhost", "127.0.0.1", "169.254.169.254", ".svc"].map(str::to_owned);
        // An existing network's range may be unknown, and is then 0.0.0.0/0.
        let ranges = [self.network_cidr, self.pod_cidr, self.service_cidr].into_iter();
        let ranges = ranges.filter(|range| range.prefix_len() > 0);
        let direct: Vec<_> = (local.into_iter())
            .chain([format!(".{}", self.dns_domain)])
            .chain(ranges.map(|range| range.to_string()))
            .chain(proxy.excludes.iter().cloned())
            .collect();
        let values = [
            ("http_proxy", proxy.url.clone()),
            ("https_proxy", proxy.url.clone()),
            ("no_proxy", direct.join(",")),
        ];
        let both_cases = |(name, value): (&str, String)| {
            [
                (name.to_uppercase(), value.clone()),
                (name.to_owned(), value),
            ]
        };
        values.into_iter().flat_map(both_cases).collect()
    }

    /// The same as a container's `env`, if there is a proxy.
    pub fn proxy_env(&self) -> Option<Value> {
        let variable = |(name, value)| serde_json::json!({ "name": name, "value": value });
        let variables = self.proxy_variables().into_iter();
        self.egress_proxy
            .as_ref()
            .map(|_| variables.map(variable).collect())
    }
}

impl fmt::Debug for Customization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Customization").finish_non_exhaustive()
    }
}
