//! A pod whose sandbox image cannot be pulled only looks pending. Its events say why.

use jiff::Timestamp;
use kedger_remote::k8s_openapi::api::core::v1::Event;
use kedger_remote::kube::api::{Api, ListParams};
use kedger_remote::kubernetes::{Kube, KubeError};

use super::events::FAILED_SANDBOX;
use super::{PodState, Symptom, SymptomKind};

/// Marks each pending pod whose latest event is such a failure with the image and the event's message.
pub async fn explain_pending(kube: &Kube, symptoms: &mut [Symptom]) -> Result<(), KubeError> {
    if !symptoms.iter().any(is_pending_on_a_node) {
        return Ok(());
    }
    let api = Api::<Event>::all(kube.client());
    let of_reason = |reason| ListParams::default().fields(&format!("reason={reason}"));
    let mut events = api.list(&of_reason(FAILED_SANDBOX)).await?.items;
    if events.iter().any(|event| sandbox_image(event).is_some()) {
        // A kubelet reports one of these as soon as the pod has its sandbox.
        for reason in ["Pulling", "Pulled"] {
            events.extend(api.list(&of_reason(reason)).await?);
        }
        explain(symptoms, &events);
    }
    Ok(())
}

fn is_pending_on_a_node(symptom: &Symptom) -> bool {
    (symptom.pod_failure()).is_some_and(|pod| pod.state == PodState::Pending && pod.node.is_some())
}

fn explain(symptoms: &mut [Symptom], events: &[Event]) {
    for symptom in symptoms {
        let SymptomKind::Pod(pod) = &mut symptom.sign else {
            continue;
        };
        let own = events.iter().filter(|event| {
            let object = &event.involved_object;
            object.namespace.as_ref() == Some(&pod.namespace)
                && object.name.as_ref() == Some(&pod.pod)
        });
        let latest = own.max_by_key(|event| time(event));
        let failure = latest.and_then(|event| sandbox_image(event).zip(event.message.as_ref()));
        if let (PodState::Pending, Some((image, message))) = (&pod.state, failure) {
            pod.state = PodState::NoImage {
                image: image.to_owned(),
            };
            symptom.message += &format!(": {message}");
        }
    }
}

fn time(event: &Event) -> Option<Timestamp> {
    Some(event.last_timestamp.as_ref()?.0)
}

/// The image that containerd could not get for a sandbox.
fn sandbox_image(event: &Event) -> Option<&str> {
    let (_, rest) = event
        .message
        .as_ref()?
        .split_once("failed to get sandbox image \"")?;
    Some(rest.split_once('"')?.0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::health::PodFailure;

    const REFUSED: &str = r#"Failed to create pod sandbox: rpc error: code = Unknown desc = failed to get sandbox image "registry.k8s.io/pause:3.10": failed to pull image: 403 Forbidden"#;

    /// A pending pod's state after these events, each of a pod at some second.
    fn state(events: &[(&str, u8, &str)]) -> PodState {
        let event = |(pod, second, message): &(&str, u8, &str)| {
            let event = json!({
                "metadata": {},
                "involvedObject": { "namespace": "", "name": pod },
                "lastTimestamp": format!("2026-01-01T00:00:0{second}Z"),
                "message": message,
            });
            serde_json::from_value(event).unwrap()
        };
        let pod = PodFailure {
            pod: "own".to_owned(),
            ..PodFailure::default()
        };
        let mut symptoms = [Symptom::new("Pod", "own", String::new()).with(SymptomKind::Pod(pod))];
        explain(&mut symptoms, &Vec::from_iter(events.iter().map(event)));
        symptoms[0].pod_failure().unwrap().state.clone()
    }

    #[test]
    fn only_a_pods_own_latest_event_counts() {
        let image = "registry.k8s.io/pause:3.10".to_owned();
        assert_eq!(
            state(&[("own", 1, "Pulled"), ("own", 2, REFUSED)]),
            PodState::NoImage { image }
        );
        assert_eq!(
            state(&[("own", 1, REFUSED), ("own", 2, "Pulling")]),
            PodState::Pending
        );
        assert_eq!(state(&[("other", 1, REFUSED)]), PodState::Pending);
        assert_eq!(
            state(&[("own", 1, "failed to setup network")]),
            PodState::Pending
        );
    }
}
