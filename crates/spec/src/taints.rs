//! The taints of control planes, and the tolerations of the add-ons that must run there.

use serde_json::{Value, json};

use crate::components::config_texts;
use crate::{DistroConfig, Group, Role, Spec, Taint};

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

/// The taints that the manifests give a control plane group, each as `key[=value]:effect`: its own,
/// and those passed through to k3s or rke2.
pub(crate) fn control_plane_taints(group: &Group, distro_config: &DistroConfig) -> Vec<String> {
    let configs = [&distro_config.server, &group.distro_config.config].into_iter();
    let passed = configs.flat_map(|config| config_texts(config, "node-taint"));
    let own = group.taints.iter().map(Taint::to_string);
    own.chain(passed.map(str::to_owned)).collect()
}

impl Spec {
    /// The tolerations that let a pod run on every control plane, whatever its group's taints.
    pub fn control_plane_tolerations(&self) -> Vec<Value> {
        let mut tolerations = vec![json!({ "key": CONTROL_PLANE, "effect": "NoSchedule" })];
        let groups = (self.groups.iter()).filter(|group| group.role == Role::ControlPlane);
        for taint in groups.flat_map(|group| control_plane_taints(group, &self.distro_config)) {
            let key = taint.split(['=', ':']).next().unwrap_or_default();
            let toleration = json!({ "key": key, "operator": "Exists" });
            // Without a key it would tolerate everything, even a cordon.
            if !key.is_empty() && !tolerations.contains(&toleration) {
                tolerations.push(toleration);
            }
        }
        tolerations
    }
}
