//! A refresh, and an import.

use std::sync::Arc;

use kedger_cluster::{Error, Outcome, Phase};
use kedger_engine::Change;
use kedger_pki::Secret;
use kedger_state::terraform::{PackedState, STATE};

use super::attributes::{self, DRIFT, NEVER_FINISHED, Settings, UNFINISHED, describe, documents};
use crate::plugin::Object;
use crate::resources::OF_IDENTITY;
use crate::resources::diagnostics::{Diagnostics, MANIFESTS};
use crate::resources::session::{Session, source};

const UNSEEN: &str = "look again, since the refresh failed";
const NO_TOKEN: &str = "create token: it is gone, or the API does not answer";

/// A failed refresh is only a warning. It uses the credentials of the last apply, which may have
/// been revoked since, and must block neither new credentials nor a destroy.
pub async fn refresh(diagnostics: &Arc<Diagnostics>, mut state: Object) -> Option<Object> {
    // Just imported, it has no credentials yet. Its plan is an update in any case.
    if state.text(OF_IDENTITY).is_none() {
        return Some(state);
    }
    let mut marks = [UNFINISHED, NEVER_FINISHED].into_iter();
    let mark = marks.find(|mark| state.list(DRIFT).contains(mark));
    let mut drift = match look(diagnostics, &mut state).await {
        Ok(drift) => drift?,
        Err(error) => {
            diagnostics.warn(format!("the cluster could not be refreshed\n{error}"));
            vec![UNSEEN.to_owned()]
        }
    };
    drift.extend(mark.map(str::to_owned));
    state.set_list(DRIFT, drift);
    Some(state)
}

/// The drift, unless the `kedger` command has deleted the cluster.
async fn look(
    diagnostics: &Arc<Diagnostics>,
    state: &mut Object,
) -> Result<Option<Vec<String>>, Error> {
    let session = Session::unpack(diagnostics, state.text(STATE), state)?.quiet();
    if !session.store()?.exists().await? {
        return Ok(None);
    }
    let (kedger, name, settings) = (&session.kedger, &session.name, Settings::of(state)?);
    kedger.read_journal(name).await?;
    let (token, works) = find_token(&session, &settings, state).await;
    describe(&session, state, token).await?;
    // From here on, changes to the files are only a draft, and are not saved.
    kedger.declare(name, documents(state)?).await?;
    let outcome = kedger.update(name, settings.update(false)).await?;
    let mut drift = Vec::from_iter(outcome.plan.changes.iter().map(line));
    let unknown = outcome.plan.unknown.iter();
    drift.extend(unknown.map(|name| format!("check {name}, once the API answers")));
    drift.extend(replacements(&outcome, &settings));
    drift.extend((!works).then(|| NO_TOKEN.to_owned()));
    Ok(Some(drift))
}

/// The token to give out, and whether an apply would leave it as it is.
pub async fn find_token(
    session: &Session,
    settings: &Settings,
    state: &Object,
) -> (Option<Secret>, bool) {
    if settings.phase == Phase::Infrastructure {
        return (attributes::token(state), true);
    }
    let finding = (session.kedger).find_token(&session.name, &settings.token_version);
    match finding.await {
        Ok(Some(token)) => (Some(token), true),
        Ok(None) | Err(_) => (attributes::token(state), false),
    }
}

pub fn line(change: &Change) -> String {
    let line = format!("{} {}: {}", change.action, change.name, change.detail);
    line.trim_end_matches(": ").to_owned()
}

/// A line for each machine that an apply would replace.
pub fn replacements(outcome: &Outcome, settings: &Settings) -> Vec<String> {
    let outdated = outcome.outdated.iter();
    let replaced = outdated.filter(|_| settings.replaces_machines);
    (replaced.map(|one| {
        format!(
            "replace machine {}: {}",
            one.machine,
            one.reasons.join(", ")
        )
    }))
    .collect()
}

pub async fn import(diagnostics: &Arc<Diagnostics>, id: &str) -> Result<Object, Error> {
    let (source, mut state) = (source(id)?, Object::default());
    let session = Session::new(diagnostics, PackedState::empty(source.name()), &state);
    session.kedger.import(&source).await?;
    describe(&session, &mut state, None).await?;
    state.set_map(MANIFESTS, source.manifests().await?.files());
    Ok(state)
}
