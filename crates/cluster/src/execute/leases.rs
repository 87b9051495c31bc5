//! The leader leases of a control plane's controllers. Left to expire, they keep every controller
//! from running for fifteen seconds.

use std::time::Duration;

use kedger_remote::k8s_openapi::api::coordination::v1::Lease;
use kedger_remote::kube::api::{Api, Patch, PatchParams};
use kedger_workloads::health::SYSTEM;
use serde_json::json;
use tokio::time::timeout;

use crate::observe::Connector;

/// A short timeout, since releasing leases only saves time.
const LIMIT: Duration = Duration::from_secs(3);
const LEASES: [&str; 2] = ["kube-controller-manager", "kube-scheduler"];

/// Each lease with its holder.
pub(super) struct Held(Vec<(&'static str, String)>);

fn leases(api: Connector<'_>) -> Option<Api<Lease>> {
    Some(Api::namespaced(api.kube().ok()?.client(), SYSTEM))
}

impl Held {
    pub async fn by(control_plane: &str, api: Connector<'_>) -> Self {
        let mut held = Vec::new();
        let Some(leases) = leases(api) else {
            return Self(held);
        };
        for name in LEASES {
            let lease = timeout(LIMIT, leases.get(name)).await.ok();
            let holder = lease.and_then(|lease| lease.ok()?.spec?.holder_identity);
            let own = holder.filter(|holder| holder.starts_with(&format!("{control_plane}_")));
            held.extend(own.map(|holder| (name, holder)));
        }
        Self(held)
    }

    /// Call it only once the holders have stopped.
    pub async fn release(self, api: Connector<'_>) {
        let Some(leases) = leases(api) else { return };
        for (name, holder) in self.0 {
            let releasing = async {
                let lease = leases.get(name).await?;
                if lease.spec.and_then(|spec| spec.holder_identity) == Some(holder) {
                    let patch = Patch::Merge(json!({
                        "metadata": { "resourceVersion": lease.metadata.resource_version },
                        "spec": { "holderIdentity": "" },
                    }));
                    leases.patch(name, &PatchParams::default(), &patch).await?;
                }
                Ok::<_, kedger_remote::kube::Error>(())
            };
            if !matches!(timeout(LIMIT, releasing).await, Ok(Ok(()))) {
                tracing::debug!("the lease {name} is left to expire");
            }
        }
    }
}
