//! What kedger does through the Kubernetes API alone: it checks a cluster's health, and drains nodes.
//!
//! Every function takes its client. Nothing here knows a state store, a cloud's API or SSH.

pub mod drain;
pub mod health;

use kedger_engine::{Failure, FailureKind};
use kedger_remote::KubeError;

pub fn from_kube(error: KubeError) -> Failure {
    // An API server that has only just started may not have loaded its RBAC rules yet.
    let early = matches!(error.status(), Some(403 | 404));
    Failure::new(
        if error.is_transient() || early {
            FailureKind::Transient
        } else {
            FailureKind::Permanent
        },
        error,
    )
    .with_code("kubernetes-api")
}
