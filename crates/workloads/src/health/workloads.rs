//! Checks of the pods that a cluster cannot do without.

use std::collections::BTreeSet;

use kedger_remote::k8s_openapi::api::core::v1::{Pod, PodSpec};
use kedger_remote::kube::ResourceExt;
use kedger_remote::kube::api::{Api, ListParams};
use kedger_remote::kubernetes::{Kube, KubeError};

use super::{PodFailure, SYSTEM, Symptom, SymptomKind};

/// Pods on the `ignored` nodes do not count.
pub(super) async fn every_critical_pod_is_ready(
    kube: &Kube,
    ignored: &BTreeSet<String>,
) -> Result<Vec<Symptom>, KubeError> {
    let unfinished = ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed");
    let pods = Api::<Pod>::namespaced(kube.client(), SYSTEM)
        .list(&unfinished)
        .await?;
    let is_ignored = |pod: &Pod| {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
        node.is_some_and(|node| ignored.contains(node))
    };
    let critical = pods
        .iter()
        .filter(|pod| !is_ignored(pod) && !is_optional_helm_job(pod))
        .filter(|pod| is_critical(pod.spec.as_ref()) && pod.metadata.deletion_timestamp.is_none());
    let symptom = |pod: &Pod| {
        let name = format!("{SYSTEM}/{}", pod.name_any());
        let message = format!("{name} is not ready: {}", trouble(pod)?);
        Some(Symptom::new("Pod", &name, message).with(SymptomKind::Pod(PodFailure::of(pod))))
    };
    Ok(critical.filter_map(symptom).collect())
}

/// k3s and rke2 mark the Job of every packaged chart as critical, though it may have no node to run
/// on, or fail until another chart is installed. The Jobs that bootstrap nodes use the host network.
fn is_optional_helm_job(pod: &Pod) -> bool {
    let host_network = pod.spec.as_ref().and_then(|spec| spec.host_network);
    pod.labels().contains_key("helmcharts.helm.cattle.io/chart") && host_network != Some(true)
}

pub(super) fn is_critical(pod: Option<&PodSpec>) -> bool {
    let class = pod.and_then(|pod| pod.priority_class_name.as_deref());
    matches!(
        class,
        Some("system-cluster-critical" | "system-node-critical")
    )
}

/// Why a pod is not ready, in Kubernetes' own words, if it is not.
pub fn trouble(pod: &Pod) -> Option<String> {
    let status = pod.status.clone().unwrap_or_default();
    let condition = |kind: &str| {
        status
            .conditions
            .iter()
            .flatten()
            .find(|condition| condition.type_ == kind)
    };
    if condition("Ready").is_some_and(|ready| ready.status == "True") {
        return None;
    }
    let words = |reason: &Option<String>, message: &Option<String>| {
        [reason, message]
            .into_iter()
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
            .join(": ")
    };
    let containers = status
        .init_container_statuses
        .iter()
        .chain(&status.container_statuses)
        .flatten();
    let waiting = containers
        .filter_map(|container| container.state.as_ref()?.waiting.as_ref())
        .next();
    let unscheduled = condition("PodScheduled").filter(|scheduled| scheduled.status != "True");
    Some(match (waiting, unscheduled) {
        (Some(waiting), _) => words(&waiting.reason, &waiting.message),
        (_, Some(unscheduled)) => words(&unscheduled.reason, &unscheduled.message),
        _ if status.phase.as_deref() == Some("Running") => {
            "it runs, but has not passed its readiness check".to_owned()
        }
        _ => format!("it is {}", status.phase.as_deref().unwrap_or("Pending")),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn of_the_packaged_charts_only_those_that_bring_nodes_up_are_waited_for() {
        let is_optional = |label: &str, host_network: bool| {
            let pod = json!({
                "metadata": { "labels": { label: "a" } },
                "spec": { "containers": [], "hostNetwork": host_network },
            });
            is_optional_helm_job(&serde_json::from_value(pod).unwrap())
        };
        assert!(is_optional("helmcharts.helm.cattle.io/chart", false));
        assert!(!is_optional("helmcharts.helm.cattle.io/chart", true));
        assert!(!is_optional("k8s-app", false));
    }
}
