//! Finding pods, and waiting for them.

use std::collections::BTreeSet;
use std::time::Duration;

use kedger_engine::{Failure, Progress};
use kedger_remote::k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kedger_remote::kube::ResourceExt;
use kedger_remote::kube::api::{Api, ListParams};
use kedger_remote::kubernetes::{Kube, KubeError};
use tokio::time::Instant;

use crate::from_kube;
use crate::health::trouble;

/// The ConfigMap with the CA bundle, which Kubernetes mounts in pods so that they can trust the API.
const CA_CONFIG_MAP: &str = "kube-root-ca.crt";
const POLL: Duration = Duration::from_millis(250);
/// How long after its start a kubelet may still find a running pod unready.
const SETTLING: Duration = Duration::from_secs(1);
/// A pod that is still unready after this is left to its owner and its PodDisruptionBudget.
const READY_PATIENCE: Duration = Duration::from_secs(120);
const PAGE: u32 = 500;

pub(super) async fn on_node(kube: &Kube, node: &str) -> Result<Vec<Pod>, KubeError> {
    let own = ListParams::default().fields(&format!("spec.nodeName={node}"));
    Ok(Api::<Pod>::all(kube.client()).list(&own).await?.items)
}

pub(super) fn has_ended(pod: &Pod) -> bool {
    let phase = pod
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

/// The UIDs of a node's pods that are ready.
pub async fn ready_pods(kube: &Kube, node: &str) -> Result<BTreeSet<String>, Failure> {
    let pods = on_node(kube, node).await.map_err(from_kube)?;
    let ready = pods.iter().filter(|pod| trouble(pod).is_none());
    Ok(ready.filter_map(Pod::uid).collect())
}

/// How many pods have no node.
pub async fn count_unscheduled(kube: &Kube) -> Result<usize, Failure> {
    let waiting = ListParams::default().fields("spec.nodeName=,status.phase=Pending");
    let pods = Api::<Pod>::all(kube.client()).list_metadata(&waiting).await;
    Ok(pods.map_err(|error| from_kube(error.into()))?.items.len())
}

/// Waits until the number of unscheduled pods is at most `before`.
pub async fn await_room(kube: &Kube, before: usize, progress: &Progress) -> Result<(), Failure> {
    loop {
        match count_unscheduled(kube).await?.saturating_sub(before) {
            0 => return Ok(()),
            more => progress.status(format!("{more} more pods wait for a node")),
        }
        progress.pause(POLL * 4).await?;
    }
}

/// Waits until those of `uids` that are still on the node are ready.
pub async fn await_ready(
    kube: &Kube,
    node: &str,
    uids: &BTreeSet<String>,
    progress: &Progress,
) -> Result<(), Failure> {
    let start = Instant::now();
    while !uids.is_empty() && start.elapsed() < READY_PATIENCE {
        match on_node(kube, node).await {
            Ok(pods) => {
                let mut own = pods.iter().filter(|pod| {
                    pod.uid().is_some_and(|uid| uids.contains(&uid))
                        && !has_ended(pod)
                        && pod.metadata.deletion_timestamp.is_none()
                });
                match own.find(|pod| trouble(pod).is_some()) {
                    Some(pod) => {
                        progress.status(format!("waiting for {} to be ready again", pod.name_any()))
                    }
                    None if start.elapsed() > SETTLING => break,
                    None => {}
                }
            }
            Err(error) => progress.status(error.to_string()),
        }
        progress.pause(POLL).await?;
    }
    Ok(())
}

/// Waits until every namespace's root CA ConfigMap holds this bundle.
pub async fn await_published(
    kube: &Kube,
    bundle: &str,
    progress: &Progress,
) -> Result<(), Failure> {
    let named = ListParams::default().fields(&format!("metadata.name={CA_CONFIG_MAP}"));
    let maps = Api::<ConfigMap>::all(kube.client());
    loop {
        let maps = maps
            .list(&named)
            .await
            .map_err(|error| from_kube(error.into()))?;
        let is_behind = |map: &&ConfigMap| {
            let has = map.data.as_ref().and_then(|data| data.get("ca.crt"));
            has.is_none_or(|has| has.trim() != bundle.trim())
        };
        let Some(map) = maps.iter().find(is_behind) else {
            return Ok(());
        };
        progress.status(format!(
            "waiting for the namespace {}",
            map.namespace().unwrap_or_default()
        ));
        progress.pause(POLL).await?;
    }
}

/// The UIDs of all pods that mount the CA bundle.
pub async fn pods_with_ca_bundle(kube: &Kube) -> Result<BTreeSet<String>, Failure> {
    let (pods, mut uids) = (Api::<Pod>::all(kube.client()), BTreeSet::new());
    let mut params = ListParams::default().limit(PAGE);
    loop {
        let page = pods
            .list(&params)
            .await
            .map_err(|error| from_kube(error.into()))?;
        uids.extend(
            page.iter()
                .filter(|pod| mounts_ca_bundle(pod))
                .filter_map(Pod::uid),
        );
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(uids);
        }
    }
}

fn mounts_ca_bundle(pod: &Pod) -> bool {
    let mut volumes = pod
        .spec
        .iter()
        .flat_map(|spec| spec.volumes.iter().flatten());
    volumes.any(|volume| {
        let sources = volume
            .projected
            .iter()
            .flat_map(|all| all.sources.iter().flatten());
        let projected = sources.filter_map(|source| Some(&source.config_map.as_ref()?.name));
        let mut names = projected.chain(volume.config_map.as_ref().map(|map| &map.name));
        names.any(|name| name == CA_CONFIG_MAP)
    })
}
