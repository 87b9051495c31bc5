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

/// Terraform destroys what a failed creation leaves before it tries again. That is right only while
/// no control plane can hold data. From then on nothing is left to Terraform: the next run finds
/// the journal, and carries on.
pub async fn create(diagnostics: &Arc<Diagnostics>, mut state: Object) -> Option<Object> {
    let bench = diagnostics.check(Session::unpack(
        diagnostics,
        state.text(OF_IDENTITY),
        &state,
    ))?;
    diagnostics.check(bench.kedger.read_journal_as_new_owner(&bench.name).await)?;
    diagnostics.check(declare(&bench, &state).await)?;
    if converge(&bench, &mut state, None).await {
        return Some(state);
    }
    let summary = diagnostics.check(bench.kedger.summary(&bench.name).await)?;
    state.set_list(DRIFT, vec![NEVER_FINISHED.to_owned()]);
    (summary.is_built && !summary.has_begun).then_some(state)
}

/// `None` if nothing was begun.
pub async fn update(
    diagnostics: &Arc<Diagnostics>,
    prior: &Object,
    mut state: Object,
) -> Option<Object> {
    let bench = diagnostics.check(resume(diagnostics, prior.text(STATE), &state).await)?;
    diagnostics.check(adopt(&bench, &state).await)?;
    diagnostics.check(declare(&bench, &state).await)?;
    for name in [STATE, attributes::HOST, attributes::CA_CRT] {
        state.take(name, prior);
    }
    converge(&bench, &mut state, attributes::token(prior)).await;
    Some(state)
}

/// Gives what is left.
pub async fn delete(diagnostics: &Arc<Diagnostics>, mut state: Object) -> Option<Object> {
    let Some(bench) = diagnostics.check(Session::unpack(diagnostics, state.text(STATE), &state))
    else {
        return Some(state);
    };
    let deleting = async {
        // The command may have deleted it.
        if !bench.store()?.exists().await? {
            return Ok(());
        }
        // Under create_before_destroy, its successor has the same identity and all that it had.
        if bench.kedger.has_new_owner(&bench.name).await? {
            diagnostics.warn(format!(
                "{} was kept, since the resource that replaces this one has taken it over; to build it anew, destroy it first",
                bench.name
            ));
            return Ok(());
        }
        if state.list(DRIFT).contains(&NEVER_FINISHED)
            && bench.kedger.summary(&bench.name).await?.has_begun
        {
            return Ok(());
        }
        let timeout = Settings::of(&state)?.timeout;
        bench.purge(state.flag(DELETE_VOLUMES), timeout).await
    };
    diagnostics.check(deleting.await).is_none().then_some(())?;
    // What it has noted on the way may be the only proof that something is the cluster's.
    if let Some(word) = diagnostics.check(bench.pack().await) {
        state.set(STATE, &*word);
    }
    Some(state)
}

/// The files in `word`, or the later ones that a run which was cut off left on the control planes.
pub async fn resume(
    diagnostics: &Arc<Diagnostics>,
    word: Option<&str>,
    resource: &Object,
) -> Result<Session, Error> {
    let bench = Session::unpack(diagnostics, word, resource)?;
    bench.kedger.read_journal(&bench.name).await?;
    Ok(bench)
}

/// Joins a cluster with its identity, as is needed after both were imported.
pub async fn adopt(bench: &Session, resource: &Object) -> Result<(), Error> {
    let identity = Session::unpack(&bench.diagnostics, resource.text(OF_IDENTITY), resource)?;
    (bench.kedger)
        .adopt_journal(&bench.name, &identity.store()?)
        .await
}

pub async fn declare(bench: &Session, resource: &Object) -> Result<(), Error> {
    let declaring = bench.kedger.declare(&bench.name, documents(resource)?);
    for warning in declaring.await? {
        bench.diagnostics.warn(warning);
    }
    Ok(())
}

/// Brings the cluster to what is declared, and says whether that worked. Either way, `state` is
/// then as far as it got.
async fn converge(bench: &Session, state: &mut Object, token: Option<Secret>) -> bool {
    let issued = bench
        .diagnostics
        .check(Box::pin(carry_out(bench, state)).await);
    let is_done = issued.is_some();
    let described = describe(bench, state, issued.flatten().or(token)).await;
    let is_done = bench.diagnostics.check(described).is_some() && is_done;
    let drift = (!is_done).then(|| UNFINISHED.to_owned());
    state.set_list(DRIFT, Vec::from_iter(drift));
    is_done
}

/// Gives the token, unless the apply stops short of Kubernetes.
async fn carry_out(bench: &Session, state: &Object) -> Result<Option<Secret>, Error> {
    let (kedger, name, settings) = (&bench.kedger, &bench.name, Settings::of(state)?);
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
        bench.diagnostics.warn(note);
    }
    let issuing = kedger.issue_token(name, &settings.token_version);
    issuing.await.map(Some)
}
