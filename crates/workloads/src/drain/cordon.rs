//! Cordoning a node and excluding it from external load balancers, and undoing both.

use kedger_engine::Failure;
use kedger_remote::k8s_openapi::api::core::v1::Node;
use kedger_remote::kube::ResourceExt;
use kedger_remote::kube::api::{Api, Patch, PatchParams};
use kedger_remote::kubernetes::{Kube, KubeError};
use serde_json::{Value, json};

use crate::from_kube;

/// The annotation that lists kedger's changes, so that uncordoning leaves an operator's own cordon.
const DONE: &str = "kedger/cordoned";
const CORDON: &str = "cordon";
const EXCLUSION: &str = "exclusion";
const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

pub fn is_cordoned_by_kedger(node: &Node) -> bool {
    node.annotations().contains_key(DONE)
}

/// A node that is missing is no error.
pub async fn cordon(kube: &Kube, node: &str) -> Result<(), Failure> {
    change(kube, node, closing).await
}

pub async fn uncordon(kube: &Kube, node: &str) -> Result<(), Failure> {
    change(kube, node, opening).await
}

async fn change(kube: &Kube, name: &str, how: fn(&Node) -> Option<Value>) -> Result<(), Failure> {
    let nodes = Api::<Node>::all(kube.client());
    let node = nodes
        .get_opt(name)
        .await
        .map_err(|error| from_kube(error.into()))?;
    if let Some(patch) = node.as_ref().and_then(how) {
        let patching = nodes
            .patch(name, &PatchParams::default(), &Patch::Merge(patch))
            .await;
        match patching.map_err(KubeError::from) {
            Err(error) if !error.is_not_found() => return Err(from_kube(error)),
            _ => {}
        }
    }
    Ok(())
}

fn did(node: &Node, deed: &str) -> bool {
    let deeds = node.annotations().get(DONE);
    deeds.is_some_and(|deeds| deeds.split(',').any(|one| one == deed))
}

fn closing(node: &Node) -> Option<Value> {
    let is_cordoned = node.spec.as_ref().and_then(|spec| spec.unschedulable) == Some(true);
    let deeds = [
        (CORDON, is_cordoned),
        (EXCLUSION, node.labels().contains_key(EXCLUDED)),
    ];
    let own = deeds
        .iter()
        .filter(|(deed, is_so)| !is_so || did(node, deed));
    let own: Vec<_> = own.map(|(deed, _)| *deed).collect();
    let label = node.labels().get(EXCLUDED).cloned().unwrap_or_default();
    Some(json!({
        "metadata": { "labels": { EXCLUDED: label }, "annotations": { DONE: own.join(",") } },
        "spec": { "unschedulable": true },
    }))
}

fn opening(node: &Node) -> Option<Value> {
    let mut patch = json!({ "metadata": { "annotations": { DONE: null } } });
    if did(node, CORDON) {
        patch["spec"] = json!({ "unschedulable": null });
    }
    if did(node, EXCLUSION) {
        patch["metadata"]["labels"] = json!({ EXCLUDED: null });
    }
    is_cordoned_by_kedger(node).then_some(patch)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operators_own_cordon_stays_and_kedgers_goes_even_after_a_second_try() {
        let node = |value| serde_json::from_value::<Node>(value).unwrap();
        let round_trip = |before| {
            let once = node(closing(&node(before)).unwrap());
            opening(&node(closing(&once).unwrap())).unwrap()
        };
        let open = round_trip(json!({}));
        assert_eq!(open["spec"], json!({ "unschedulable": null }));
        assert_eq!(open["metadata"]["labels"], json!({ EXCLUDED: null }));
        assert!(
            round_trip(json!({ "spec": { "unschedulable": true } }))
                .get("spec")
                .is_none()
        );
        assert_eq!(
            opening(&node(json!({ "spec": { "unschedulable": true } }))),
            None
        );
    }
}
