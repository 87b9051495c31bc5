//! `kedger_checkpoint`: waiting until Terraform has saved an identity.
//!
//! During an apply, Terraform saves its state only when a resource is done, and then only if it has
//! not saved for an interval. So a resource that waits that long gets all earlier ones saved.
//!
//! OpenTofu 1.11 is the exception when it begins a local state: its first save has only the resource
//! that triggered it. So a checkpoint holds the identity too, and can do all that an identity does.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use kedger_cluster::Error;
use kedger_state::terraform::{CHECKPOINT, CREDENTIALS, STATE};

use super::OF_IDENTITY;
use super::diagnostics::Diagnostics;
use super::identity::Identity;
use crate::plugin::{Attribute, Call, Change, Kind, Object, Planned, Resource};

/// The default in both Terraform and OpenTofu, and the minimum that they accept.
const USUAL_INTERVAL_SECONDS: u64 = 20;
const MARGIN: Duration = Duration::from_millis(250);
const POLL: Duration = Duration::from_millis(100);

#[rustfmt::skip]
const ATTRIBUTES: &[Attribute] = &[
    Attribute::required(OF_IDENTITY, Kind::Text, "The state of a kedger_identity.").sensitive(),
    Attribute::optional(CREDENTIALS, Kind::TextMap, "The same as the identity's.").sensitive(),
    Attribute::computed(STATE, Kind::Text, "The identity that it was made with, for a kedger_cluster.").sensitive(),
];

pub struct Checkpoint;

#[async_trait(?Send)]
impl Resource for Checkpoint {
    fn name(&self) -> &'static str {
        CHECKPOINT
    }

    fn description(&self) -> &'static str {
        "Waits until Terraform has saved an identity, which takes up to 20 seconds, and keeps a copy. Destroying it removes all that carries the ID."
    }

    fn attributes(&self) -> &'static [Attribute] {
        ATTRIBUTES
    }

    /// It keeps its first identity, since another may only stand in for one that was never saved.
    async fn plan(&self, _: &Call, change: Change) -> Planned {
        let mut state = change.proposed.clone();
        let is_new = change.prior.is_none() && !change.is_successor;
        if let Some(identity) = change.proposed.text(OF_IDENTITY).filter(|_| is_new) {
            state.set(STATE, identity);
        }
        state.into()
    }

    async fn create(&self, call: &Call, mut planned: Object) -> Option<Object> {
        let identity = planned.text(OF_IDENTITY)?.to_owned();
        let waiting = call.interrupt.run_until_cancelled(until_saved(&identity));
        if waiting.await.is_none() {
            Diagnostics::new(call, &planned).fail(&Error::Interrupted);
            return None;
        }
        planned.set(STATE, &*identity);
        Some(planned)
    }

    async fn delete(&self, call: &Call, state: Object) -> Option<Object> {
        Identity.delete(call, state).await
    }
}

/// Waits until the identity is saved, or until finishing this resource is sure to trigger a save.
async fn until_saved(identity: &str) {
    let (mut last, mut since) = (Vec::new(), Instant::now());
    while since.elapsed() < interval().saturating_add(MARGIN) {
        let states = Vec::from_iter(local_states());
        if states.iter().any(|state| state.contains(identity)) {
            return;
        }
        if states != last {
            (last, since) = (states, Instant::now());
        }
        tokio::time::sleep(POLL).await;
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
