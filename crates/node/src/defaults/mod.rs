//! The settings that make a node fit for production, on every distribution.
//!
//! The operator's own settings override them.

pub(crate) mod audit;
pub(crate) mod etcd;
pub(crate) mod kubelet;

use std::slice;

use kedger_spec::{Config, Flags, Role};
use serde_json::Value;

use crate::Node;

/// The lifetime of the certificates that Kubernetes, k3s and rke2 issue. It equals that of a new CA.
pub(crate) const CERTIFICATE_DAYS: i64 = 3653;

/// The operator's entries for a k3s or rke2 node's `config.yaml`: the cluster's, then the group's.
pub(crate) fn own_configs<'a>(node: &Node<'a>) -> [&'a Config; 2] {
    let distro_config = &node.spec.distro_config;
    let clusters = match node.group.role {
        Role::ControlPlane => &distro_config.server,
        _ => &distro_config.agent,
    };
    [clusters, &node.group.distro_config.config]
}

/// The flags that the operator gives one component, each as `name=value`.
pub(crate) struct OwnFlags(Vec<String>);

impl OwnFlags {
    /// Those from kOps' fields, and those under `key` in k3s's or rke2's configuration.
    pub fn of(node: &Node, fields: &Flags, key: &str) -> Self {
        let lists = own_configs(node).into_iter().filter_map(|it| it.get(key));
        let items = lists.flat_map(|it| it.as_array().map_or(slice::from_ref(it), Vec::as_slice));
        let words = items.filter_map(Value::as_str);
        let words = words.map(|word| word.trim_start_matches('-').to_owned());
        Self(fields.words().into_iter().chain(words).collect())
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(move |word| {
            let (flag, value) = word.split_once('=').unwrap_or((word, ""));
            // k3s and rke2 take `name+` and `name-` to add to their own value.
            (flag.trim_end_matches(['+', '-']) == name).then_some(value)
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.values(name).next().is_some()
    }
}
