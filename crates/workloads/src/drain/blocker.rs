//! What keeps a pod on a node that is being drained.

use std::fmt;
use std::time::Duration;

use kedger_engine::Failure;
use kedger_remote::k8s_openapi::api::core::v1::Pod;
use kedger_remote::k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kedger_remote::kube::ResourceExt;
use kedger_remote::kube::api::{Api, ListParams};
use kedger_remote::kube::core::{Selector, SelectorExt};
use kedger_remote::kubernetes::{Kube, KubeError};

use crate::health::trouble;

pub(super) enum EvictionBlocker {
    /// The pod has been evicted, and is still terminating.
    Ending(String),
    Budget(BudgetViolation),
    /// The API refuses the eviction for a reason other than an exhausted PodDisruptionBudget.
    Refusal(String, String),
    /// The API does not answer.
    Api(String),
}

pub(super) struct BudgetViolation {
    pod: String,
    budget: String,
    healthy: i32,
    needed: i32,
    /// The PodDisruptionBudget's pods that are not ready, each with the reason.
    unready: Vec<(String, String)>,
}

impl EvictionBlocker {
    pub async fn of_refusal(kube: &Kube, pod: &Pod, error: &KubeError) -> Result<Self, KubeError> {
        let namespace = pod.namespace().unwrap_or_default();
        let name = format!("{namespace}/{}", pod.name_any());
        let budgets = Api::<PodDisruptionBudget>::namespaced(kube.client(), &namespace);
        let budgets = budgets.list(&ListParams::default()).await?;
        let own: Vec<_> = budgets
            .iter()
            .filter_map(|budget| {
                let selector = Selector::try_from(budget.spec.as_ref()?.selector.clone()?).ok()?;
                selector.matches(pod.labels()).then_some((budget, selector))
            })
            .collect();
        let (budget, selector) = match &own[..] {
            [only] if error.status() == Some(429) => only,
            [_, _, ..] => {
                let names: Vec<_> = own.iter().map(|(budget, _)| budget.name_any()).collect();
                let cause = format!(
                    "it falls under several PodDisruptionBudgets, {}",
                    names.join(" and ")
                );
                return Ok(Self::Refusal(name, cause));
            }
            _ => return Ok(Self::Refusal(name, error.to_string())),
        };
        let pods = Api::<Pod>::namespaced(kube.client(), &namespace);
        let pods = pods
            .list(&ListParams::default().labels_from(selector))
            .await?;
        let status = budget.status.clone().unwrap_or_default();
        Ok(Self::Budget(BudgetViolation {
            pod: name,
            budget: format!("{namespace}/{}", budget.name_any()),
            healthy: status.current_healthy,
            needed: status.desired_healthy,
            unready: (pods.iter())
                .filter_map(|pod| match pod.metadata.deletion_timestamp {
                    Some(_) => Some((pod.name_any(), "it is ending".to_owned())),
                    None => Some((pod.name_any(), trouble(pod)?)),
                })
                .collect(),
        }))
    }

    /// Whether a PodDisruptionBudget waits only for unschedulable pods, which need this node.
    pub fn is_for_want_of_room(&self) -> bool {
        let Self::Budget(BudgetViolation { unready, .. }) = self else {
            return false;
        };
        !unready.is_empty()
            && unready
                .iter()
                .all(|(_, why)| why.starts_with("Unschedulable"))
    }

    pub fn failure(&self, node: &str, timeout: Duration) -> Failure {
        let failure = Failure::permanent(format!("{node} was not drained in {timeout:?}: {self}"));
        let help = match self {
            Self::Budget(BudgetViolation { unready, .. }) if unready.is_empty() => {
                "the PodDisruptionBudget allows no eviction even with all its pods ready: add a replica, or loosen it"
            }
            _ if self.is_for_want_of_room() => {
                "make room for its pods with another node or with maxSurge, or loosen the PodDisruptionBudget"
            }
            Self::Budget(_) => "fix its other pods, or loosen the PodDisruptionBudget",
            Self::Ending(_) => "look at the pod's finalizers and its terminationGracePeriodSeconds",
            Self::Refusal(..) | Self::Api(_) => "`kedger diagnose cluster` may say more",
        };
        let unready = match self {
            Self::Budget(violation) => &violation.unready[..],
            _ => &[],
        };
        let lines: Vec<_> = unready
            .iter()
            .map(|(pod, why)| format!("{pod}: {why}"))
            .collect();
        failure
            .with("unready", lines.join("\n"))
            .help(format!("{help}; the same command then continues"))
    }
}

impl fmt::Display for EvictionBlocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ending(pod) => write!(f, "the pod {pod} has not ended"),
            Self::Budget(BudgetViolation {
                pod,
                budget,
                healthy,
                needed,
                ..
            }) => write!(
                f,
                "the PodDisruptionBudget {budget} keeps the pod {pod}, with {healthy} ready and {needed} needed"
            ),
            Self::Refusal(pod, cause) => write!(f, "the pod {pod} cannot be evicted: {cause}"),
            Self::Api(cause) => write!(f, "the API does not answer: {cause}"),
        }
    }
}
