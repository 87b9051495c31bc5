//! The labels, taints and pod range of a Node object. A kubelet may set few of them itself.

use std::collections::BTreeSet;

use ipnet::Ipv4Net;
use kedger_cloud::Machine;
use kedger_distro::LabelsAndTaints;
use kedger_remote::k8s_openapi::api::core::v1::{Node, Taint};
use kedger_remote::kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// Lists what kedger set, so that it removes only that and leaves what others added.
const OWNED: &str = "kedger/owned";

/// kedger does a cloud controller's first job itself, because waiting for one is a classic hang.
const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";

/// A cloud controller copies each of these deprecated labels over the one that replaced it.
const DEPRECATED: [(&str, &str); 3] = [
    (
        "failure-domain.beta.kubernetes.io/zone",
        "topology.kubernetes.io/zone",
    ),
    (
        "failure-domain.beta.kubernetes.io/region",
        "topology.kubernetes.io/region",
    ),
    (
        "beta.kubernetes.io/instance-type",
        "node.kubernetes.io/instance-type",
    ),
];

#[derive(Default, Serialize, Deserialize)]
struct Owned {
    labels: BTreeSet<String>,
    taints: BTreeSet<String>,
}

/// The merge patch that brings the Node to its desired state, or `None` if it is there. Without a
/// `pod_range`, Kubernetes gives it one.
pub(super) fn patch(
    node: &Node,
    marks: &LabelsAndTaints,
    machine: &Machine,
    pod_range: Option<Ipv4Net>,
) -> Option<Value> {
    let mut wanted_labels = marks.labels.clone();
    wanted_labels.extend(machine.labels.clone());
    let wanted: Vec<_> = marks.taints.iter().map(as_taint).collect();
    let before: Owned = node
        .annotations()
        .get(OWNED)
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    let owned = Owned {
        labels: wanted_labels.keys().cloned().collect(),
        taints: wanted.iter().map(identity).collect(),
    };

    let conflicting = DEPRECATED.into_iter().filter_map(|(old, new)| {
        let conflicts = node.labels().get(old)? != wanted_labels.get(new)?;
        (conflicts && !wanted_labels.contains_key(old)).then(|| old.to_owned())
    });
    let dropped = (before.labels.difference(&owned.labels).cloned())
        .chain(conflicting)
        .map(|key| (key, Value::Null));
    let set = wanted_labels
        .iter()
        .filter(|(key, value)| node.labels().get(*key) != Some(value));
    let labels: Map<_, _> = dropped
        .chain(set.map(|(key, value)| (key.clone(), json!(value))))
        .collect();

    let spec = node.spec.clone().unwrap_or_default();
    let present = spec.taints.unwrap_or_default();
    let is_ours = |taint: &&Taint| {
        before.taints.contains(&identity(taint))
            || owned.taints.contains(&identity(taint))
            || taint.key == UNINITIALIZED
    };
    let (ours, others): (Vec<_>, Vec<_>) = present.iter().partition(is_ours);
    let value = |taint: &Taint| (identity(taint), taint.value.clone().unwrap_or_default());
    let taints_hold =
        ours.into_iter().map(value).collect::<BTreeSet<_>>() == wanted.iter().map(value).collect();

    let annotation = json!(owned).to_string();
    if labels.is_empty()
        && taints_hold
        && (spec.pod_cidr.is_some() || pod_range.is_none())
        && (machine.provider_id.is_none() || spec.provider_id == machine.provider_id)
        && node.annotations().get(OWNED) == Some(&annotation)
    {
        return None;
    }
    let mut patch = json!({
        // Taints are replaced as a whole, so one that a controller adds meanwhile must fail this.
        "metadata": { "resourceVersion": node.resource_version(), "labels": labels, "annotations": { OWNED: annotation } },
        "spec": { "taints": others.into_iter().chain(&wanted).collect::<Vec<_>>(), "providerID": spec.provider_id.or(machine.provider_id.clone()) },
    });
    // A node's range cannot change, and Kubernetes may have given it another.
    let pod_range = pod_range.map(|range| range.to_string());
    if let Some(range) = pod_range.map(|range| spec.pod_cidr.unwrap_or(range)) {
        patch["spec"]["podCIDR"] = json!(range);
        patch["spec"]["podCIDRs"] = json!([range]);
    }
    Some(patch)
}

/// What a [`patch`] does to the Node, for the plan.
pub(super) fn describe(node: &Node, patch: &Value) -> String {
    let labels = patch["metadata"]["labels"]
        .as_object()
        .into_iter()
        .flatten();
    let mut parts = Vec::from_iter(labels.map(|(key, value)| match value.as_str() {
        Some(value) => format!("set the label {key}={value}"),
        None => format!("remove the label {key}"),
    }));
    let texts = |taints: Vec<Taint>| {
        BTreeSet::from_iter(taints.iter().map(|taint| match taint.value.as_deref() {
            Some(value) if !value.is_empty() => format!("{}={value}:{}", taint.key, taint.effect),
            _ => identity(taint),
        }))
    };
    let old = texts(
        node.spec
            .clone()
            .and_then(|it| it.taints)
            .unwrap_or_default(),
    );
    let new = texts(serde_json::from_value(patch["spec"]["taints"].clone()).unwrap_or_default());
    parts.extend(new.difference(&old).map(|it| format!("add the taint {it}")));
    parts.extend(
        old.difference(&new)
            .map(|it| format!("remove the taint {it}")),
    );
    match parts.is_empty() {
        true => "its pod range, provider ID and annotations".to_owned(),
        false => parts.join("; "),
    }
}

/// Keeps evicted pods off a machine that is about to go too.
pub(super) fn scheduled() -> kedger_spec::Taint {
    kedger_spec::Taint {
        key: "kops.k8s.io/scheduled-for-update".to_owned(),
        value: None,
        effect: kedger_spec::Effect::PreferNoSchedule,
    }
}

fn as_taint(taint: &kedger_spec::Taint) -> Taint {
    Taint {
        key: taint.key.clone(),
        value: taint.value.clone(),
        effect: taint.effect.to_string(),
        ..Taint::default()
    }
}

fn identity(taint: &Taint) -> String {
    format!("{}:{}", taint.key, taint.effect)
}

#[cfg(test)]
mod tests {
    use kedger_spec::Effect;

    use super::*;

    fn node(owned: &str) -> Node {
        let node = json!({
            "metadata": { "labels": { "ours": "1", "theirs": "2" }, "annotations": { OWNED: owned } },
            "spec": { "podCIDR": "192.0.2.0/24", "taints": [{ "key": "ours", "effect": "NoSchedule" }, { "key": "theirs", "effect": "NoExecute" }] },
        });
        serde_json::from_value(node).unwrap()
    }

    fn machine(provider_id: Option<&str>) -> Machine {
        Machine {
            address: [192, 0, 2, 1].into(),
            public: None,
            other_public: Vec::new(),
            provider_id: provider_id.map(str::to_owned),
            labels: Default::default(),
        }
    }

    #[test]
    fn a_node_gets_its_provider_id_and_loses_the_taint_that_waits_for_one() {
        let node =
            json!({ "spec": { "taints": [{ "key": UNINITIALIZED, "effect": "NoSchedule" }] } });
        let marks = LabelsAndTaints {
            labels: Default::default(),
            taints: Vec::new(),
        };
        let patch = patch(
            &serde_json::from_value(node).unwrap(),
            &marks,
            &machine(Some("x://1")),
            "192.0.2.0/24".parse().ok(),
        )
        .unwrap();
        assert_eq!(
            (&patch["spec"]["providerID"], &patch["spec"]["taints"]),
            (&json!("x://1"), &json!([]))
        );
    }

    #[test]
    fn a_deprecated_label_goes_if_the_controller_would_copy_it_over_kedgers() {
        let [(old_zone, zone), (old_region, region), _] = DEPRECATED;
        let labels =
            json!({ old_zone: "fsn1-dc14", zone: "fsn1-dc14", old_region: "fsn1", region: "fsn1" });
        let node = serde_json::from_value(json!({ "metadata": { "labels": labels } })).unwrap();
        let marks = LabelsAndTaints {
            labels: [zone, region]
                .map(|key| (key.to_owned(), "fsn1".to_owned()))
                .into(),
            taints: Vec::new(),
        };
        let patch = patch(&node, &marks, &machine(None), None).unwrap();
        assert_eq!(
            patch["metadata"]["labels"],
            json!({ old_zone: null, zone: "fsn1" })
        );
    }

    const OURS: &str = r#"{"labels":["ours"],"taints":["ours:NoSchedule"]}"#;

    #[test]
    fn a_node_that_says_what_it_should_is_left_alone() {
        let taint = kedger_spec::Taint {
            key: "ours".to_owned(),
            value: None,
            effect: Effect::NoSchedule,
        };
        let marks = LabelsAndTaints {
            labels: [("ours".to_owned(), "1".to_owned())].into(),
            taints: vec![taint],
        };
        assert_eq!(
            patch(
                &node(OURS),
                &marks,
                &machine(None),
                "192.0.2.0/24".parse().ok()
            ),
            None
        );
    }

    #[test]
    fn only_what_kedger_set_is_taken_back() {
        let marks = LabelsAndTaints {
            labels: [("new".to_owned(), String::new())].into(),
            taints: Vec::new(),
        };
        let patch = patch(
            &node(OURS),
            &marks,
            &machine(None),
            "192.0.2.0/24".parse().ok(),
        )
        .unwrap();
        assert_eq!(
            patch["metadata"]["labels"],
            json!({ "ours": null, "new": "" })
        );
        assert_eq!(
            patch["spec"]["taints"],
            json!([{ "key": "theirs", "effect": "NoExecute" }])
        );
    }
}
