//! Collects evidence from the Kubernetes API.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kedger_cloud::Api as Endpoint;
use kedger_diagnosis::evidence::Evidence;
use kedger_remote::k8s_openapi::api::core::v1::{Node, Pod};
use kedger_remote::kube::api::{Api, ListParams, LogParams};
use kedger_remote::{Kube, KubeError};
use kedger_workloads::health::{self, PodFailure, PodState, SYSTEM, Symptom};
use tokio::time::timeout;

use super::gather::{AT_ONCE, EvidenceCollector};
use crate::desired::pools::is_autoscaled;

const LIMIT: Duration = Duration::from_secs(3);
/// The timeout for requests that the API server proxies to a kubelet, which start once the API has answered.
const KUBELET_LIMIT: Duration = Duration::from_millis(2500);
const LOGGED_PODS: usize = 3;

#[derive(Default)]
pub(super) struct Inside {
    api: Option<(Endpoint, Result<(), KubeError>)>,
    nodes: Option<BTreeMap<String, Node>>,
    kubelet_errors: BTreeMap<String, KubeError>,
    symptoms: Vec<Symptom>,
    pod_logs: BTreeMap<String, String>,
    dns_pods: Vec<Pod>,
}

pub(super) async fn look(collector: &EvidenceCollector<'_>) -> Inside {
    let mut inside = Inside::default();
    let Some(endpoint) = collector.state.read(|record| record.api.clone()) else {
        return inside;
    };
    let kube = match collector.cluster.kube(&endpoint) {
        Ok(kube) => kube,
        Err(failure) => {
            inside.api = Some((endpoint, Err(KubeError::Invalid(failure.message))));
            return inside;
        }
    };
    let (ready, nodes) = tokio::join!(briefly(kube.ready()), briefly(health::list_nodes(&kube)));
    inside.api = Some((endpoint, ready));
    if let Ok(nodes) = nodes {
        (
            inside.kubelet_errors,
            (inside.symptoms, inside.pod_logs),
            inside.dns_pods,
        ) = tokio::join!(
            call_kubelets(collector, &kube, &nodes),
            addons(&kube),
            dns_pods(&kube),
        );
        inside.nodes = Some(nodes);
    }
    inside
}

impl Inside {
    pub fn add_to(mut self, evidence: &mut Evidence) {
        evidence.last_change = self.last_change().unwrap_or_default();
        evidence.nodes_listed = self.nodes.is_some();
        for machine in &mut evidence.machines {
            let node = self
                .nodes
                .as_mut()
                .and_then(|nodes| nodes.remove(&machine.name));
            let is_inherited = |node: &Node| {
                machine
                    .machine()
                    .is_some_and(|own| health::is_of_predecessor(node, own))
            };
            machine.node = node.filter(|node| !is_inherited(node));
            machine.kubelet_error = self.kubelet_errors.remove(&machine.name);
        }
        (evidence.api, evidence.symptoms, evidence.pod_logs) =
            (self.api, self.symptoms, self.pod_logs);
    }

    fn last_change(&self) -> Option<Timestamp> {
        let nodes = self.nodes.iter().flat_map(BTreeMap::values);
        let of_nodes = nodes.filter_map(|node| {
            health::condition(node, "Ready")?
                .last_transition_time
                .as_ref()
        });
        let of_pods = (self.dns_pods.iter())
            .filter_map(|pod| pod.status.as_ref()?.conditions.as_ref())
            .flatten()
            .filter(|condition| condition.type_ == "Ready" && condition.status == "True")
            .filter_map(|ready| ready.last_transition_time.as_ref());
        of_nodes.chain(of_pods).map(|time| time.0).max()
    }
}

/// Gives up on a request much sooner than a step would.
pub(super) async fn briefly<T>(
    request: impl Future<Output = Result<T, KubeError>>,
) -> Result<T, KubeError> {
    within(LIMIT, request).await
}

pub(super) async fn within<T>(
    limit: Duration,
    request: impl Future<Output = Result<T, KubeError>>,
) -> Result<T, KubeError> {
    timeout(limit, request)
        .await
        .unwrap_or(Err(KubeError::Timeout(limit)))
}

async fn call_kubelets(
    collector: &EvidenceCollector<'_>,
    kube: &Kube,
    nodes: &BTreeMap<String, Node>,
) -> BTreeMap<String, KubeError> {
    let answered = collector.memory().answered.clone();
    let autoscaled = nodes.iter();
    let autoscaled = autoscaled.filter(|(_, node)| collector.sees_pools && is_autoscaled(node));
    let names = collector.blueprint.nodes().map(|plan| plan.name.clone());
    let names = names.chain(autoscaled.map(|(name, _)| name.clone()));
    let calls: Vec<_> = names
        .filter(|name| nodes.contains_key(name) && !answered.contains(name))
        .map(|name| async {
            (
                within(KUBELET_LIMIT, health::kubelet_answers(kube, &name)).await,
                name,
            )
        })
        .collect();
    let outcomes: Vec<_> = stream::iter(calls)
        .buffer_unordered(AT_ONCE)
        .collect()
        .await;
    let mut errors = BTreeMap::new();
    for (outcome, name) in outcomes {
        match outcome {
            Ok(()) => collector.memory().answered.extend([name]),
            Err(error) => errors.extend([(name, error)]),
        }
    }
    errors
}

async fn addons(kube: &Kube) -> (Vec<Symptom>, BTreeMap<String, String>) {
    let mut symptoms = briefly(health::failing_addons(kube))
        .await
        .unwrap_or_default();
    // Without the events, those pods stay merely pending.
    _ = briefly(health::explain_pending(kube, &mut symptoms)).await;
    let crashing = (symptoms.iter().filter_map(Symptom::pod_failure))
        .filter(|pod| matches!(pod.state, PodState::Crashing { .. }));
    let reading: Vec<_> = crashing
        .take(LOGGED_PODS)
        .map(|pod| last_output(kube, pod))
        .collect();
    let logs = join_all(reading).await.into_iter().flatten().collect();
    (symptoms, logs)
}

async fn last_output(kube: &Kube, pod: &PodFailure) -> Option<(String, String)> {
    let PodState::Crashing { container, .. } = &pod.state else {
        return None;
    };
    let params = LogParams {
        container: Some(container.clone()),
        tail_lines: Some(5),
        ..LogParams::default()
    };
    let pods = Api::<Pod>::namespaced(kube.client(), &pod.namespace);
    let log = timeout(KUBELET_LIMIT, pods.logs(&pod.pod, &params)).await;
    Some((pod.pod.clone(), log.ok()?.ok()?))
}

async fn dns_pods(kube: &Kube) -> Vec<Pod> {
    let pods = Api::<Pod>::namespaced(kube.client(), SYSTEM);
    let listing = async {
        Ok(pods
            .list(&ListParams::default().labels("k8s-app=kube-dns"))
            .await?
            .items)
    };
    briefly(listing).await.unwrap_or_default()
}
