//! Kubernetes' events, which alone tell why a pod was not created or has no sandbox.

use kedger_remote::k8s_openapi::api::core::v1::Event;
use kedger_remote::kube::api::{Api, ListParams};
use kedger_remote::kubernetes::{Kube, KubeError};

/// A controller could not create a pod: a webhook, PodSecurity or a quota has refused it.
pub(super) const FAILED_CREATE: &str = "FailedCreate";
pub(super) const FAILED_SANDBOX: &str = "FailedCreatePodSandBox";

/// The message of the latest event with that reason about an object, or about a Deployment's ReplicaSets.
pub(super) async fn latest(
    kube: &Kube,
    reason: &str,
    namespace: &str,
    name: &str,
) -> Result<Option<String>, KubeError> {
    let events = Api::<Event>::namespaced(kube.client(), namespace);
    let events = events
        .list(&ListParams::default().fields(&format!("reason={reason}")))
        .await?;
    let is_about = |event: &Event| {
        let object = &event.involved_object;
        let own = object.name.as_deref().unwrap_or_default();
        own == name
            || object.kind.as_deref() == Some("ReplicaSet")
                && own.rsplit_once('-').is_some_and(|(owner, _)| owner == name)
    };
    let latest = events
        .into_iter()
        .filter(is_about)
        .max_by_key(|event| event.last_timestamp.clone());
    Ok(latest.and_then(|event| event.message))
}
