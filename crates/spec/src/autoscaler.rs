//! The cluster autoscaler's settings, and the share of each group that it manages.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::Group;

/// The name of its add-on.
pub const AUTOSCALER: &str = "cluster-autoscaler";

/// `spec.clusterAutoscaler`, when it is enabled.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Autoscaler {
    /// The autoscaler's own flags, without their dashes.
    pub flags: BTreeMap<String, String>,
    /// A repository and a tag, instead of the pinned ones.
    pub image: Option<(String, String)>,
    /// Quantities, by `cpu` and `memory`.
    pub requests: BTreeMap<String, String>,
    pub pod_annotations: BTreeMap<String, String>,
    /// For the expander `priority`, unless the operator supplies its ConfigMap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priorities: Option<Priorities>,
}

/// Which pools grow first. The highest number wins.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Priorities {
    /// By the group's name. A group that is missing has 0.
    OfGroups(BTreeMap<String, u32>),
    /// Regular expressions for pools' names.
    Patterns(BTreeMap<u32, Vec<String>>),
}

impl Group {
    /// How many machines the autoscaler may add in each zone where it may add any. They are spread
    /// round-robin like the first `min_size` machines, so a full group is evenly spread.
    pub fn pool_sizes(&self) -> Vec<(&str, u32)> {
        let zones = u32::try_from(self.zones.len()).unwrap_or(u32::MAX);
        let sizes = self.zones.iter().zip(0..).map(|(zone, turn)| {
            let share = |machines: u32| machines.saturating_sub(turn).div_ceil(zones);
            let size = share(self.max_size).saturating_sub(share(self.min_size));
            (zone.as_str(), size)
        });
        sizes
            .filter(|(_, size)| self.autoscale && *size > 0)
            .collect()
    }
}

/// Whether a kubelet may set this label on its own node. It may not set most of Kubernetes' own.
pub fn is_own_to_set(label: &str) -> bool {
    const ALLOWED: [&str; 2] = [
        "topology.kubernetes.io/region",
        "topology.kubernetes.io/zone",
    ];
    let Some((namespace, _)) = label.split_once('/') else {
        return true;
    };
    let dotted = format!(".{namespace}");
    let is_in = |ends: [&str; 2]| ends.iter().any(|end| dotted.ends_with(end));
    !is_in([".kubernetes.io", ".k8s.io"])
        || is_in([".node.kubernetes.io", ".kubelet.kubernetes.io"])
        || ALLOWED.contains(&label)
}
