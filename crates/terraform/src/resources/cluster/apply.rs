//! Making, updating and deleting a cluster.

use std::sync::Arc;

use kedger_cluster::{Error, Phase, RollingUpdateRequest};
use kedger_pki::Secret;
use kedger_state::terraform::STATE;

use super::attributes::{
    self, DELETE_VOLUMES, DRIFT, NEVER_FINISHED, Settings, UNFINISHED, describe, documents,
};
use crate::plugin::Object;
use crate::resources::OF_IDENTITY;
use crate::resources::diagnostics::Diagnostics;
use crate::resources::session::Session;

/// Terraform destroys what a failed creation leaves before it tries again. That is safe only while
/// no control plane can hold data. After that, a failure returns no state to Terraform: the next run
/// finds the journal, and continues.
pub async fn create(diagnostics: &Arc<Diagnostics>, mut state: Object) -> Option<Object> {
    let session = diagnostics.check(Session::unpack(
        diagnostics,
        state.text(OF_IDENTITY),
        &state,
    ))?;
    diagnostics.check(
        session
            .kedger
            .read_journal_as_new_owner(&session.name)
            .await,
    )?;
    diagnostics.check(declare(&session, &state).await)?;
    if converge(&session, &mut state, None).await {
        return Some(state);
    }
    let summary = diagnostics.check(session.kedger.summary(&session.name).await)?;
    state.set_list(DRIFT, vec![NEVER_FINISHED.to_owned()]);
    (summary.is_built && !summary.has_begun).then_some(state)
}

/// `None` if nothing was begun.
pub async fn update(
    diagnostics: &Arc<Diagnostics>,
    prior: &Object,
    mut state: Object,
) -> Option<Object> {
    let session = diagnostics.check(resume(diagnostics, prior.text(STATE), &state).await)?;
    diagnostics.check(adopt(&session, &state).await)?;
    diagnostics.check(declare(&session, &state).await)?;
    for name in [STATE, attributes::HOST, attributes::CA_CRT] {
        state.take(name, prior);
    }
    converge(&session, &mut state, attributes::token(prior)).await;
    Some(state)
}

/// Returns the remaining state if the deletion fails.
pub async fn delete(diagnostics: &Arc<Diagnostics>, mut state: Object) -> Option<Object> {
    let Some(session) = diagnostics.check(Session::unpack(diagnostics, state.text(STATE), &state))
    else {
        return Some(state);
    };
    let deleting = async {
        // The `kedger` command may have deleted it.
        if !session.store()?.exists().await? {
            return Ok(());
        }
        // Under create_before_destroy, the replacement has the same identity and has taken over its resources.
        if session.kedger.has_new_owner(&session.name).await? {
            diagnostics.warn(format!(
                "{} was kept, since the resource that replaces this one has taken it over; to rebuild it, destroy it first",
                session.name
            ));
            return Ok(());
        }
        if state.list(DRIFT).contains(&NEVER_FINISHED)
            && session.kedger.summary(&session.name).await?.has_begun
        {
            return Ok(());
        }
        let timeout = Settings::of(&state)?.timeout;
        session.purge(state.flag(DELETE_VOLUMES), timeout).await
    };
    diagnostics.check(deleting.await).is_none().then_some(())?;
    // The state written during the deletion may be the only proof that the cluster owns a resource.
    if let Some(word) = diagnostics.check(session.pack().await) {
        state.set(STATE, &*word);
    }
    Some(state)
}

/// The state packed in `word`, or the newer one that an interrupted run left on the control planes.
pub async fn resume(
    diagnostics: &Arc<Diagnostics>,
    word: Option<&str>,
    resource: &Object,
) -> Result<Session, Error> {
    let session = Session::unpack(diagnostics, word, resource)?;
    session.kedger.read_journal(&session.name).await?;
    Ok(session)
}

/// Joins a cluster with its identity, as is needed after both were imported.
pub async fn adopt(session: &Session, resource: &Object) -> Result<(), Error> {
    let identity = Session::unpack(&session.diagnostics, resource.text(OF_IDENTITY), resource)?;
    (session.kedger)
        .adopt_journal(&session.name, &identity.store()?)
        .await
}

pub async fn declare(session: &Session, resource: &Object) -> Result<(), Error> {
    let declaring = session.kedger.declare(&session.name, documents(resource)?);
    for warning in declaring.await? {
        session.diagnostics.warn(warning);
    }
    Ok(())
}

/// Applies the declared manifests, and returns whether that succeeded. Either way, `state` then
/// records how far it got.
async fn converge(session: &Session, state: &mut Object, token: Option<Secret>) -> bool {
    let issued = session
        .diagnostics
        .check(Box::pin(carry_out(session, state)).await);
    let is_done = issued.is_some();
    let described = describe(session, state, issued.flatten().or(token)).await;
    let is_done = session.diagnostics.check(described).is_some() && is_done;
    let drift = (!is_done).then(|| UNFINISHED.to_owned());
    state.set_list(DRIFT, Vec::from_iter(drift));
    is_done
}

/// Returns the token, unless the apply stops at the infrastructure phase.
async fn carry_out(session: &Session, state: &Object) -> Result<Option<Secret>, Error> {
    let (kedger, name, settings) = (&session.kedger, &session.name, Settings::of(state)?);
    let outcome = kedger.update(name, settings.update(true)).await?;
    if settings.phase == Phase::Infrastructure {
        return Ok(None);
    }
    if settings.replaces_machines && !outcome.outdated.is_empty() {
        kedger
            .roll(name, RollingUpdateRequest::of_stale(true))
            .await?;
    } else if !outcome.works {
        let note = format!("the nodes of {name} are not Ready until you install a pod network");
        session.diagnostics.warn(note);
    }
    let issuing = kedger.issue_token(name, &settings.token_version);
    issuing.await.map(Some)
}
