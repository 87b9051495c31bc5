//! Classifying why a pod is not ready.

use jiff::Timestamp;
use kedger_remote::k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kedger_remote::kube::ResourceExt;

/// The reasons for which a kubelet says that it cannot get an image.
const NO_IMAGE: [&str; 4] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
];

/// A pod that is not ready.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodFailure {
    pub namespace: String,
    pub pod: String,
    pub node: Option<String>,
    pub serves_dns: bool,
    /// Such a pod needs no other pod to reach the API.
    pub uses_host_network: bool,
    pub state: PodState,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum PodState {
    NoImage {
        image: String,
    },
    Crashing {
        container: String,
        exit_code: i32,
        /// Such as `Error` or `OOMKilled`.
        reason: String,
        /// When the run that crashed had started.
        started: Option<Timestamp>,
        restarts: i32,
    },
    /// It may only need more time.
    #[default]
    Pending,
}

impl PodFailure {
    pub fn of(pod: &Pod) -> Self {
        let (spec, status) = (pod.spec.as_ref(), pod.status.as_ref());
        let mut containers = status.into_iter().flat_map(|status| {
            (status
                .init_container_statuses
                .iter()
                .chain(&status.container_statuses))
            .flatten()
        });
        let state =
            containers.find_map(|container| no_image(container).or_else(|| crash(container)));
        Self {
            namespace: pod.namespace().unwrap_or_default(),
            pod: pod.name_any(),
            node: spec.and_then(|spec| spec.node_name.clone()),
            serves_dns: pod
                .labels()
                .get("k8s-app")
                .is_some_and(|app| app == "kube-dns"),
            uses_host_network: spec.is_some_and(|spec| spec.host_network == Some(true)),
            state: state.unwrap_or_default(),
        }
    }
}

fn no_image(container: &ContainerStatus) -> Option<PodState> {
    let reason = container
        .state
        .as_ref()?
        .waiting
        .as_ref()?
        .reason
        .as_deref()?;
    NO_IMAGE.contains(&reason).then(|| PodState::NoImage {
        image: container.image.clone(),
    })
}

/// Reads the last state too, since a pod in a crash loop is often seen while it is running.
fn crash(container: &ContainerStatus) -> Option<PodState> {
    let states = [&container.state, &container.last_state]
        .into_iter()
        .flatten();
    let end = states
        .filter_map(|state| state.terminated.as_ref())
        .next()?;
    (!container.ready && container.restart_count > 0).then(|| PodState::Crashing {
        container: container.name.clone(),
        exit_code: end.exit_code,
        restarts: container.restart_count,
        reason: end.reason.clone().unwrap_or_default(),
        started: end.started_at.as_ref().map(|time| time.0),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn state(restarts: u32, state: &Value) -> PodState {
        let last = json!({ "terminated": { "exitCode": 1 } });
        let container = json!({ "name": "c", "image": "i", "ready": false, "restartCount": restarts, "state": state, "lastState": last });
        let pod = json!({ "status": { "containerStatuses": [container] } });
        PodFailure::of(&serde_json::from_value(pod).unwrap()).state
    }

    #[test]
    fn an_image_that_is_being_pulled_is_told_from_one_that_cannot_be_and_from_a_crash() {
        let waiting = |reason| json!({ "waiting": { "reason": reason } });
        assert_eq!(state(0, &waiting("ContainerCreating")), PodState::Pending);
        assert!(matches!(
            state(0, &waiting("ErrImagePull")),
            PodState::NoImage { .. }
        ));
        for moment in [waiting("CrashLoopBackOff"), json!({ "running": {} })] {
            assert!(matches!(
                state(2, &moment),
                PodState::Crashing { exit_code: 1, .. }
            ));
        }
    }
}
