//! Checks of the pods that a cluster cannot do without.

use kedger_remote::k8s_openapi::api::apps::v1::Deployment;
use kedger_remote::k8s_openapi::api::core::v1::{Pod, PodSpec};
use kedger_remote::kube::ResourceExt;
use kedger_remote::kube::api::{Api, ListParams};
use kedger_remote::kubernetes::{Kube, KubeError};

use super::{Finding, SYSTEM};

pub(super) async fn every_critical_workload_is_ready(
    kube: &Kube,
) -> Result<Vec<Finding>, KubeError> {
    let unfinished = ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed");
    let pods = Api::<Pod>::namespaced(kube.client(), SYSTEM)
        .list(&unfinished)
        .await?;
    let critical = pods
        .iter()
        .filter(|pod| is_critical(pod.spec.as_ref()) && pod.metadata.deletion_timestamp.is_none());
    let findings: Vec<_> = critical
        .filter_map(|pod| Some(finding("Pod", &pod.name_any(), &trouble(pod)?)))
        .collect();
    if !findings.is_empty() {
        return Ok(findings);
    }
    let deployments = Api::<Deployment>::namespaced(kube.client(), SYSTEM)
        .list(&ListParams::default())
        .await?;
    Ok(deployments
        .iter()
        .filter_map(|deployment| {
            Some(finding(
                "Deployment",
                &deployment.name_any(),
                &shortfall(deployment)?,
            ))
        })
        .collect())
}

fn finding(kind: &'static str, name: &str, cause: &str) -> Finding {
    let name = format!("{SYSTEM}/{name}");
    Finding::new(kind, &name, format!("{name} is not ready: {cause}"))
}

fn is_critical(pod: Option<&PodSpec>) -> bool {
    let class = pod.and_then(|pod| pod.priority_class_name.as_deref());
    matches!(
        class,
        Some("system-cluster-critical" | "system-node-critical")
    )
}

fn shortfall(deployment: &Deployment) -> Option<String> {
    let spec = deployment
        .spec
        .as_ref()
        .filter(|spec| is_critical(spec.template.spec.as_ref()))?;
    let (wanted, ready) = (
        spec.replicas.unwrap_or(1),
        deployment
            .status
            .as_ref()
            .and_then(|status| status.ready_replicas)
            .unwrap_or(0),
    );
    (ready < wanted).then(|| format!("{ready} of {wanted} pods are"))
}

/// Why a pod is not ready, in Kubernetes' own words, if it is not.
pub(super) fn trouble(pod: &Pod) -> Option<String> {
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
