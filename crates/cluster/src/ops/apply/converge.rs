//! An update and a rolling update as one operation, which stores its manifests just before it begins.

use kedger_plan::state::ClusterRecord;
use kedger_plan::{Goal, Rollout, Selected, Selection};
use kedger_state::Locked;

use crate::cluster::Cluster;
use crate::operation::{Operation, Options, RunOutcome};
use crate::{Error, Kedger, Outcome, Phase};

/// What an operation stores besides its own progress.
#[derive(Clone, Copy, Default)]
pub(super) struct Commit {
    /// Whether the cluster's manifests differ from the stored ones.
    pub stores_manifests: bool,
    /// Whether its success is that of the saved plan that the record names.
    pub completes_plan: bool,
}

impl Kedger {
    pub(super) async fn converge(
        &self,
        opened: (Cluster, ClusterRecord),
        locked: Option<Locked>,
        options: Options,
        commit: Commit,
    ) -> Result<Outcome, Error> {
        let (mut operation, observation) = Operation::begin(self, opened, locked, options).await?;
        let seen = &observation.seen;
        let selected = operation.select_outdated(&Selection::default(), seen)?;
        operation.require_replacements(&selected.machines)?;
        let is_rolling = operation.state.read(ClusterRecord::is_rolling);
        let replaces = options.phase == Phase::Cluster && !selected.names().is_empty();
        // No node can be drained without the API, which the update may bring back.
        let rolls_later =
            options.phase == Phase::Cluster && !seen.api_answers && !(replaces && is_rolling);
        let goal = match options.phase {
            Phase::Infrastructure => Goal::Infrastructure,
            Phase::Cluster if replaces && !rolls_later => rolling_update(selected),
            Phase::Cluster => Goal::Update,
        };
        let planner = operation.planner(goal, operation.pending(seen)?, seen);
        let mut outcome = operation
            .preview(observation, planner.pending(), None)
            .await?;
        if !options.apply {
            return Ok(outcome);
        }
        if replaces {
            let (lookup, desired) = operation.lookup();
            lookup.secure_downloads(desired).await?;
        }
        let manifests = operation.desired.cluster.manifests.as_ref();
        if let Some(manifests) = manifests.filter(|_| commit.stores_manifests) {
            operation.state.store_manifests(manifests).await?;
        }
        let running = async {
            if replaces {
                operation.begin_changes().await?;
            }
            let ending = operation.run(planner, None).await?;
            match rolls_later && replaces {
                true => roll(&mut operation).await,
                false => Ok(ending),
            }
        };
        let ending = Box::pin(running).await;
        outcome.works = operation.conclude(ending).await?.works;
        if commit.completes_plan {
            let complete = |record: &mut ClusterRecord| {
                record
                    .saved_plan
                    .iter_mut()
                    .for_each(|(_, is_done)| *is_done = true);
            };
            operation.state.store(complete).await?;
        }
        Ok(outcome)
    }
}

fn rolling_update(selected: Selected) -> Goal {
    Goal::RollingUpdate(Rollout {
        selected,
        ..Rollout::default()
    })
}

async fn roll(operation: &mut Operation<'_>) -> Result<RunOutcome, Error> {
    let seen = operation.observe().await?;
    let goal = rolling_update(operation.select_outdated(&Selection::default(), &seen)?);
    let planner = operation.planner(goal, operation.pending(&seen)?, &seen);
    operation.run(planner, None).await
}
