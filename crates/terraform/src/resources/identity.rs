//! `kedger_identity`: a cluster's ID and keys.

use std::sync::Arc;

use async_trait::async_trait;
use kedger_cluster::Error;
use kedger_state::terraform::{CREDENTIALS, IDENTITY, PackedState, STATE};

use super::diagnostics::Diagnostics;
use super::session::{DELETE_TIMEOUT, Session, source};
use super::{ID, NAME};
use crate::plugin::{Attribute, Call, Change, Diagnostic, Kind, Object, Planned, Resource};

const CLOUD: &str = "cloud";

#[rustfmt::skip]
const ATTRIBUTES: &[Attribute] = &[
    Attribute::required(NAME, Kind::Text, "The cluster's name, as in its manifests."),
    Attribute::required(CLOUD, Kind::Text, "Its cloud, as in spec.cloudProvider."),
    Attribute::optional(CREDENTIALS, Kind::TextMap, "The cloud's variables, such as HCLOUD_TOKEN. They come before the environment's.").sensitive(),
    Attribute::computed(ID, Kind::Text, "Random, and on everything that the cluster owns."),
    Attribute::computed(STATE, Kind::Text, "The ID and the keys, for a kedger_checkpoint.").sensitive(),
];

pub struct Identity;

#[async_trait(?Send)]
impl Resource for Identity {
    fn name(&self) -> &'static str {
        IDENTITY
    }

    fn description(&self) -> &'static str {
        "A cluster's ID and keys. Making it asks no cloud; destroying it removes all that carries the ID."
    }

    fn attributes(&self) -> &'static [Attribute] {
        ATTRIBUTES
    }

    fn validate(&self, call: &Call, config: &Object) {
        if let Some(Err(reason)) = config.text(NAME).map(kedger_spec::check_cluster_name) {
            call.tell(Diagnostic::error("name is not a cluster's name", reason).about(NAME));
        }
    }

    async fn plan(&self, call: &Call, change: Change) -> Planned {
        let Change {
            prior, proposed, ..
        } = change;
        let differs = |name: &&str| prior.as_ref().is_some_and(|it| !proposed.agrees(it, name));
        if prior.is_none() && proposed.is_known(NAME) && proposed.is_known(CLOUD) {
            // Creating an identity only affects memory, and shows what would be refused.
            self.create(call, proposed.clone()).await;
        }
        Planned {
            replaced_for: [NAME, CLOUD].into_iter().find(differs),
            state: proposed,
        }
    }

    async fn create(&self, call: &Call, planned: Object) -> Option<Object> {
        let diagnostics = Arc::new(Diagnostics::new(call, &planned));
        let session = Session::new(
            &diagnostics,
            PackedState::empty(planned.text(NAME)?),
            &planned,
        );
        let cloud = planned.text(CLOUD)?;
        diagnostics.check(session.kedger.create_identity(&session.name, cloud).await)?;
        diagnostics.check(describe(&session, planned).await)
    }

    /// If Terraform has already destroyed the cluster, this finds nothing left.
    async fn delete(&self, call: &Call, state: Object) -> Option<Object> {
        let diagnostics = Arc::new(Diagnostics::new(call, &state));
        let purging = async {
            let session = Session::unpack(&diagnostics, state.text(STATE), &state)?;
            session.purge(false, DELETE_TIMEOUT).await
        };
        diagnostics.check(purging.await).is_none().then_some(state)
    }

    async fn import(&self, call: &Call, id: &str) -> Option<Object> {
        let state = Object::default();
        let diagnostics = Arc::new(Diagnostics::new(call, &state));
        let source = diagnostics.check(source(id))?;
        let session = Session::new(&diagnostics, PackedState::empty(source.name()), &state);
        diagnostics.check(session.kedger.import_identity(&source).await)?;
        diagnostics.check(describe(&session, state).await)
    }
}

async fn describe(session: &Session, mut state: Object) -> Result<Object, Error> {
    let summary = session.kedger.summary(&session.name).await?;
    state.set(NAME, &*session.name);
    state.set(CLOUD, &*summary.cloud);
    state.set(ID, &*summary.id);
    state.set(STATE, &*session.pack().await?);
    Ok(state)
}
