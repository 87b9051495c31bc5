//! `kedger_checkpoint`: waiting until Terraform has saved an identity.
//!
//! During an apply, Terraform saves its state only when a resource is done, and then only if it has
//! not done so for a while. So a resource that takes that while has all before it saved.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use kedger_state::terraform::CHECKPOINT;

use super::OF_IDENTITY;
use crate::plugin::{Attribute, Call, Change, Diagnostic, Kind, Object, Planned, Resource};

/// Both programs' default, and the least that they take.
const USUAL_INTERVAL_SECONDS: u64 = 20;
const MARGIN: Duration = Duration::from_millis(250);
const POLL: Duration = Duration::from_millis(100);

#[rustfmt::skip]
const ATTRIBUTES: &[Attribute] = &[
    Attribute::required(OF_IDENTITY, Kind::Text, "The state of a kedger_identity, to be passed on to its kedger_cluster.").sensitive(),
];

pub struct Checkpoint;

#[async_trait(?Send)]
impl Resource for Checkpoint {
    fn name(&self) -> &'static str {
        CHECKPOINT
    }

    fn description(&self) -> &'static str {
        "Waits until Terraform has saved an identity, which takes up to 20 seconds."
    }

    fn attributes(&self) -> &'static [Attribute] {
        ATTRIBUTES
    }

    async fn plan(&self, _: &Call, change: Change) -> Planned {
        let is_another = |prior: &Object| !change.proposed.agrees(prior, OF_IDENTITY);
        Planned {
            replaced_for: (change.prior.as_ref().is_some_and(is_another)).then_some(OF_IDENTITY),
            state: change.proposed,
        }
    }

    async fn create(&self, call: &Call, planned: Object) -> Option<Object> {
        let identity = planned.text(OF_IDENTITY)?;
        let saved = tokio::time::timeout(interval().saturating_add(MARGIN), async {
            while !local_states().any(|state| state.contains(identity)) {
                tokio::time::sleep(POLL).await;
            }
        });
        if call.interrupt.run_until_cancelled(saved).await.is_none() {
            call.tell(Diagnostic::error("interrupted", "The next run carries on."));
            return None;
        }
        Some(planned)
    }
}

fn interval() -> Duration {
    let set = std::env::var("TF_STATE_PERSIST_INTERVAL").ok();
    let seconds = set.and_then(|seconds| seconds.parse().ok()).unwrap_or(0);
    Duration::from_secs(seconds.max(USUAL_INTERVAL_SECONDS))
}

/// Terraform writes these at once. A provider runs in the folder of the configuration.
fn local_states() -> impl Iterator<Item = String> {
    let workspaces = std::fs::read_dir("terraform.tfstate.d").into_iter();
    let folders = workspaces.flatten().flatten().map(|entry| entry.path());
    (folders.chain([PathBuf::new()]))
        .filter_map(|folder| std::fs::read_to_string(folder.join("terraform.tfstate")).ok())
}
