//! What an apply will make of a cluster, and what it would refuse.

use std::sync::Arc;

use kedger_cluster::{Error, Outcome, the_cluster};
use kedger_engine::Action;
use kedger_spec::Document;
use kedger_state::terraform::{CREDENTIALS, PackedState, STATE};

use super::apply::{declare, resume};
use super::attributes::{
    self, CA_CRT, CLIENT_CERTIFICATE, CLIENT_CRT, CLIENT_KEY, DRIFT, HOST, KUBECONFIG, Settings,
    TOKEN, VERSION, configured, documents,
};
use super::read::{find_token, line, replacements};
use crate::plugin::{Change, Object, Planned};
use crate::resources::OF_IDENTITY;
use crate::resources::diagnostics::{Diagnostics, MANIFESTS};
use crate::resources::session::Session;

pub async fn plan(diagnostics: &Arc<Diagnostics>, change: Change) -> Planned {
    let mut state = change.proposed;
    let Some(prior) = change.prior else {
        diagnostics.check(plan_creation(diagnostics, &state, change.is_successor).await);
        return state.into();
    };
    // An imported cluster has no identity attribute yet, so setting it does not force a replacement.
    if prior.text(OF_IDENTITY).is_some() && !state.agrees(&prior, OF_IDENTITY) {
        let replaced_for = Some(OF_IDENTITY);
        return Planned {
            state,
            replaced_for,
        };
    }
    if prior.list(DRIFT).is_empty() && configured().all(|name| state.agrees(&prior, name)) {
        return state.into();
    }
    let mut lasting = StableAttributes::default();
    if configured().all(|name| state.is_known(name)) {
        let planned = plan_update(diagnostics, &prior, &state).await;
        lasting = diagnostics.check(planned).unwrap_or_default();
    }
    let keeps_certificate = state.agrees(&prior, CLIENT_CERTIFICATE)
        && state.flag(CLIENT_CERTIFICATE) == prior.text(CLIENT_CRT).is_some();
    let unknown = [
        (CLIENT_CRT, !keeps_certificate),
        (CLIENT_KEY, !keeps_certificate),
        (STATE, true),
        (VERSION, true),
        (HOST, !lasting.host),
        (CA_CRT, prior.text(CA_CRT).is_none()),
        (TOKEN, !lasting.token),
        (KUBECONFIG, !lasting.host || !lasting.token),
    ];
    for (name, _) in unknown.into_iter().filter(|(_, is_unknown)| *is_unknown) {
        state.set_unknown(name);
    }
    state.set_list(DRIFT, Vec::new());
    state.into()
}

/// What an update leaves as it is. Other providers can plan only with what is known.
#[derive(Default)]
struct StableAttributes {
    host: bool,
    token: bool,
}

async fn plan_creation(
    diagnostics: &Arc<Diagnostics>,
    state: &Object,
    is_successor: bool,
) -> Result<(), Error> {
    if !state.is_known(MANIFESTS) || !state.is_known(CREDENTIALS) {
        return Ok(());
    }
    let session = match state.text(OF_IDENTITY).filter(|_| !is_successor) {
        Some(word) => resume(diagnostics, Some(word), state).await?,
        None => stand_in(diagnostics, state, documents(state)?).await?,
    };
    declare(&session, state).await?;
    // A replacement is not previewed, since the old cluster's resources still have its names.
    if !is_successor {
        let preview = Settings::of(state)?.update(false);
        session.kedger.update(&session.name, preview).await?;
    }
    Ok(())
}

/// A temporary identity for a plan, in place of the one that the apply will create.
async fn stand_in(
    diagnostics: &Arc<Diagnostics>,
    state: &Object,
    mut documents: Vec<Document>,
) -> Result<Session, Error> {
    let cluster = the_cluster(&mut documents)?;
    let session = Session::new(diagnostics, PackedState::empty(cluster.name()), state);
    let cloud = cluster.value()["spec"]["cloudProvider"].as_str();
    (session.kedger)
        .create_identity(&session.name, cloud.unwrap_or_default())
        .await?;
    Ok(session)
}

async fn plan_update(
    diagnostics: &Arc<Diagnostics>,
    prior: &Object,
    state: &Object,
) -> Result<StableAttributes, Error> {
    let settings = Settings::of(state)?;
    let session = Session::unpack(diagnostics, prior.text(STATE), state)?;
    super::apply::adopt(&session, state).await?;
    let (token, works) = find_token(&session, &settings, prior).await;
    declare(&session, state).await?;
    let previewing = session.kedger.update(&session.name, settings.update(false));
    let outcome = previewing.await?;
    warn_of_disturbance(&session, &outcome, &settings);
    Ok(StableAttributes {
        host: outcome.keeps_address && prior.text(HOST).is_some(),
        token: works && token == attributes::token(prior),
    })
}

/// Warns of disruptive changes, since Terraform shows them all as one in-place update.
fn warn_of_disturbance(session: &Session, outcome: &Outcome, settings: &Settings) {
    let changes = outcome.plan.changes.iter();
    let grave = changes.filter(|change| {
        change.action == Action::Delete
            || change.action == Action::Update && change.name.is_machine()
    });
    let lines = Vec::from_iter(grave.map(line).chain(replacements(outcome, settings)));
    if !lines.is_empty() {
        let (name, lines) = (&session.name, lines.join("\n  "));
        (session.diagnostics).warn(format!(
            "this changes parts of {name} that are in use\n  {lines}"
        ));
    }
}
