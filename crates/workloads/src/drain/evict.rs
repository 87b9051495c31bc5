//! Evicting a node's pods, as far as their PodDisruptionBudgets allow.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, stream};
use kedger_engine::{Failure, Progress};
use kedger_remote::k8s_openapi::api::core::v1::{Node, Pod};
use kedger_remote::kube::ResourceExt;
use kedger_remote::kube::api::{Api, DeleteParams, EvictParams, Preconditions};
use kedger_remote::kubernetes::{Kube, KubeError};
use tokio::time::Instant;

use super::blocker::EvictionBlocker;
use super::pods::{has_ended, on_node};
use crate::from_kube;
use crate::health::silence;

const POLL: Duration = Duration::from_millis(200);
const LONGEST_POLL: Duration = Duration::from_secs(3);
/// How long a pod must stay unschedulable before the scheduler is assumed to have no node for it.
const UNSCHEDULED_AFTER: Duration = Duration::from_secs(3);
/// This timeout is not an error, since deleting the machine detaches its volumes by force.
const DETACH_PATIENCE: Duration = Duration::from_secs(120);
const AT_ONCE: usize = 16;

#[derive(Clone, Copy)]
pub struct Eviction<'a> {
    pub timeout: Duration,
    /// Whether a pod may stay if its PodDisruptionBudget waits only for unschedulable pods.
    pub spares_unscheduled: bool,
    /// The UIDs of the pods to evict, which may be DaemonSet pods. `None` means all that a drain evicts.
    pub only: Option<&'a BTreeSet<String>>,
}

impl Eviction<'_> {
    fn takes(&self, pod: &Pod) -> bool {
        let is_mirror = pod
            .annotations()
            .contains_key("kubernetes.io/config.mirror");
        let mut owners = pod.owner_references().iter();
        let is_daemon =
            owners.any(|owner| owner.kind == "DaemonSet" && owner.controller == Some(true));
        let is_meant = match self.only {
            Some(uids) => pod.uid().is_some_and(|uid| uids.contains(&uid)),
            None => !is_daemon,
        };
        is_meant && !is_mirror && !has_ended(pod)
    }
}

/// Returns as soon as the pods are gone and their volumes detached.
pub async fn evict(
    kube: &Kube,
    node: &str,
    eviction: Eviction<'_>,
    progress: &Progress,
) -> Result<(), Failure> {
    let (start, mut unscheduled_since) = (Instant::now(), None);
    loop {
        let blocker = match round(kube, node, eviction).await {
            Ok(blockers) if blockers.is_empty() => break,
            Ok(mut blockers) => {
                if !(eviction.spares_unscheduled
                    && blockers.iter().all(EvictionBlocker::is_for_want_of_room))
                {
                    unscheduled_since = None;
                } else if unscheduled_since.get_or_insert_with(Instant::now).elapsed()
                    > UNSCHEDULED_AFTER
                {
                    return Ok(());
                }
                blockers.sort_by_key(|blocker| matches!(blocker, EvictionBlocker::Ending(_)));
                blockers.swap_remove(0)
            }
            Err(error) if error.is_transient() => EvictionBlocker::Api(error.to_string()),
            Err(error) => return Err(from_kube(error)),
        };
        if start.elapsed() > eviction.timeout {
            return Err(blocker.failure(node, eviction.timeout));
        }
        progress.status(blocker.to_string());
        progress
            .pause((start.elapsed() / 30).clamp(POLL, LONGEST_POLL))
            .await?;
    }
    match eviction.only {
        None => await_detachment(kube, node, progress).await,
        Some(_) => Ok(()),
    }
}

/// Requests the eviction of each remaining pod, and returns what blocks each one.
async fn round(
    kube: &Kube,
    node: &str,
    eviction: Eviction<'_>,
) -> Result<Vec<EvictionBlocker>, KubeError> {
    let mut pods = on_node(kube, node).await?;
    pods.retain(|pod| eviction.takes(pod));
    let is_ending = |pod: &Pod| pod.metadata.deletion_timestamp.is_some();
    if pods.iter().any(is_ending) && is_silent(kube, node).await? {
        // The kubelet is down, so it will never confirm that they have terminated.
        pods.retain(|pod| !is_ending(pod));
    }
    let asking: Vec<_> = pods.iter().map(|pod| ask(kube, pod)).collect();
    let answers: Vec<_> = stream::iter(asking).buffered(AT_ONCE).collect().await;
    answers.into_iter().collect()
}

async fn ask(kube: &Kube, pod: &Pod) -> Result<EvictionBlocker, KubeError> {
    let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
    let ending = EvictionBlocker::Ending(format!("{namespace}/{name}"));
    if pod.metadata.deletion_timestamp.is_some() {
        return Ok(ending);
    }
    // A StatefulSet's next pod has the same name.
    let preconditions = Preconditions {
        uid: pod.uid(),
        resource_version: None,
    };
    let params = EvictParams {
        delete_options: Some(DeleteParams::default().preconditions(preconditions)),
        ..EvictParams::default()
    };
    let pods = Api::<Pod>::namespaced(kube.client(), &namespace);
    match pods.evict(&name, &params).await.map_err(KubeError::from) {
        Ok(_) => Ok(ending),
        Err(error) if matches!(error.status(), Some(404 | 409)) => Ok(ending),
        // A PodDisruptionBudget, several of them, a webhook, or a namespace that is being deleted.
        Err(error) if error.status().is_some() => {
            EvictionBlocker::of_refusal(kube, pod, &error).await
        }
        Err(error) => Err(error),
    }
}

async fn is_silent(kube: &Kube, node: &str) -> Result<bool, KubeError> {
    let node = Api::<Node>::all(kube.client()).get_opt(node).await?;
    Ok(node.is_none_or(|node| silence(&node).is_some()))
}

/// Volumes that the kubelet still uses belong to pods that stay.
async fn await_detachment(kube: &Kube, name: &str, progress: &Progress) -> Result<(), Failure> {
    let (nodes, start) = (Api::<Node>::all(kube.client()), Instant::now());
    while start.elapsed() < DETACH_PATIENCE {
        let node = nodes
            .get_opt(name)
            .await
            .map_err(|error| from_kube(error.into()))?;
        let status = node
            .filter(|node| silence(node).is_none())
            .and_then(|node| node.status);
        let status = status.unwrap_or_default();
        let mut attached = status.volumes_attached.iter().flatten();
        let Some(volume) = attached.next() else { break };
        let pods = on_node(kube, name).await.map_err(from_kube)?;
        let volumes = pods
            .iter()
            .filter(|pod| !has_ended(pod))
            .flat_map(|pod| pod.spec.iter());
        let mut volumes = volumes.flat_map(|spec| spec.volumes.iter().flatten());
        if volumes.any(|one| one.persistent_volume_claim.is_some() || one.ephemeral.is_some()) {
            break;
        }
        progress.status(format!("waiting for {} to be detached", volume.name));
        progress.pause(POLL * 5).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_drain_leaves_daemons_mirrors_and_what_has_ended() {
        let takes = |only, pod: Value| {
            let eviction = Eviction {
                timeout: POLL,
                spares_unscheduled: false,
                only,
            };
            eviction.takes(&serde_json::from_value(pod).unwrap())
        };
        let owner = json!({ "apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "2", "controller": true });
        let daemon = json!({ "metadata": { "uid": "1", "ownerReferences": [owner] } });
        assert!(takes(None, json!({})));
        assert!(!takes(None, daemon.clone()));
        assert!(!takes(None, json!({ "status": { "phase": "Succeeded" } })));
        assert!(!takes(
            None,
            json!({ "metadata": { "annotations": { "kubernetes.io/config.mirror": "" } } })
        ));
        let listed = BTreeSet::from(["1".to_owned()]);
        assert!(takes(Some(&listed), daemon));
        assert!(!takes(Some(&listed), json!({ "metadata": { "uid": "3" } })));
    }
}
