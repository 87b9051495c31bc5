//! A manifest's settings for the Kubernetes components.

use std::collections::BTreeMap;
use std::slice;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Config, Spec};

/// Command-line flags by their names, without the dashes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flags(pub BTreeMap<String, FlagValue>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum FlagValue {
    One(String),
    /// The flag is given once for each.
    Repeated(Vec<String>),
    /// Written `key=value,key=value`.
    Pairs(BTreeMap<String, String>),
}

impl Flags {
    /// The value of a flag that has just one.
    pub fn get(&self, name: &str) -> Option<&str> {
        match self.0.get(name)? {
            FlagValue::One(value) => Some(value),
            _ => None,
        }
    }

    /// Each as `name=value`.
    pub fn words(&self) -> Vec<String> {
        let words = self.0.iter().flat_map(|(name, value)| {
            let values = match value {
                FlagValue::One(value) => vec![value.clone()],
                FlagValue::Repeated(values) => values.clone(),
                FlagValue::Pairs(pairs) => {
                    let pairs = pairs.iter().map(|(key, value)| format!("{key}={value}"));
                    vec![pairs.collect::<Vec<_>>().join(",")]
                }
            };
            values
                .into_iter()
                .map(move |value| format!("{name}={value}"))
        });
        words.collect()
    }

    /// A command line in which these flags replace those of the same names.
    pub fn over(&self, mut arguments: Vec<String>) -> Vec<String> {
        arguments.retain(|argument| {
            let name = argument.trim_start_matches('-').split('=').next();
            !name.is_some_and(|name| self.0.contains_key(name))
        });
        arguments.extend(self.words().iter().map(|word| format!("--{word}")));
        arguments
    }

    /// Merges in `later`'s flags. Pairs are merged key by key, as in kOps.
    pub(crate) fn merge(&mut self, later: &Self) {
        for (name, value) in &later.0 {
            match (self.0.get_mut(name), value) {
                (Some(FlagValue::Pairs(own)), FlagValue::Pairs(more)) => own.extend(more.clone()),
                _ => drop(self.0.insert(name.clone(), value.clone())),
            }
        }
    }
}

/// The settings that are the same on every machine. The kubelet's are in its group's
/// [`Customization`](crate::Customization).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Components {
    pub api_server: Flags,
    pub controller_manager: Flags,
    pub scheduler: Flags,
    /// A whole `KubeSchedulerConfiguration`.
    pub scheduler_config: Option<Value>,
    pub proxy: Flags,
    /// The first and the last port of NodePort Services.
    pub node_ports: (u16, u16),
    /// Whether authorization is `AlwaysAllow`: any authenticated user may do anything.
    pub always_allow: bool,
    /// Whether the stored secret `encryptionconfig` says how resources are encrypted.
    pub own_encryption: bool,
    /// Replaces the default Corefile.
    pub corefile: Option<String>,
    /// Used instead of the nodes' resolvers.
    pub upstream_resolvers: Vec<String>,
    #[serde(skip)]
    pub dns_pods: DnsPods,
}

/// What a manifest changes in CoreDNS's pods.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DnsPods {
    pub image: Option<String>,
    pub cpu_request: Option<String>,
    pub memory_request: Option<String>,
    pub memory_limit: Option<String>,
    /// A mapping of strings.
    pub annotations: Option<Value>,
    /// Beside kedger's own.
    pub tolerations: Vec<Value>,
    /// A mapping, as in a pod.
    pub affinity: Option<Value>,
}

impl DnsPods {
    /// The defaults.
    pub const MEMORY_REQUEST: &str = "70Mi";
    pub const MEMORY_LIMIT: &str = "170Mi";
}

impl Spec {
    /// Whether kube-proxy runs in IPVS mode on any node, by `kubeProxy` or by what is passed through
    /// to k3s or rke2.
    pub fn uses_ipvs(&self) -> bool {
        let configs = self.groups.iter().map(|group| &group.distro_config.config);
        let configs = configs.chain([&self.distro_config.server, &self.distro_config.agent]);
        let mut passed = configs.flat_map(|config| config_texts(config, "kube-proxy-arg"));
        self.components.proxy.get("proxy-mode") == Some("ipvs")
            || passed.any(|argument| argument.trim_start_matches('-') == "proxy-mode=ipvs")
    }
}

/// The strings of an entry of k3s's or rke2's configuration, which may be one text or a list.
pub(crate) fn config_texts<'a>(config: &'a Config, key: &str) -> impl Iterator<Item = &'a str> {
    let list = |entry: &'a Value| (entry.as_array()).map_or(slice::from_ref(entry), Vec::as_slice);
    (config.get(key).into_iter().flat_map(list)).filter_map(Value::as_str)
}
