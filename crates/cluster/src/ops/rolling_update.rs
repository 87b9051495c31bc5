//! Replacing or rebooting machines while the cluster keeps serving.
//!
//! A rolling update keeps no work list. What is left to do follows from the record and the spec, so
//! it resumes after any interruption, and rolls back when the spec is reverted.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use kedger_distro::power;
use kedger_engine::Failure;
use kedger_plan::state::ClusterRecord;
use kedger_plan::{
    Boot, Goal, GroupStatus, Intervals, Outdated, Rollout, Selected, Selection, Strategy,
};
use kedger_state::Locked;

use crate::diagnosis::AT_ONCE;
use crate::observe::Observation;
use crate::operation::{Operation, Options};
use crate::{Error, Kedger, Outcome, RollingUpdateOptions};

/// Called before each machine; `false` ends the rolling update. It may block.
pub type Confirmation = Arc<dyn Fn(&str) -> bool + Send + Sync>;

#[derive(Clone)]
pub struct RollingUpdateRequest {
    /// Whether to do it. If not, nothing is locked, stored or made.
    pub apply: bool,
    pub strategy: Strategy,
    pub selection: Selection,
    /// Whether a worker's replacement is created first even if its group allows no surge.
    pub surge: bool,
    pub rolling: RollingUpdateOptions,
    pub intervals: Intervals,
    pub confirmation: Option<Confirmation>,
}

/// What a rolling update did, or would do.
#[derive(Clone, Debug)]
pub struct RollingUpdateOutcome {
    /// The groups' status once the operation has ended.
    pub groups: Vec<GroupStatus>,
    pub machines: Vec<String>,
    /// The same, each with the reason for replacing it.
    pub replaced: Vec<Outdated>,
    /// The update that comes with it.
    pub update: Outcome,
    /// Whether the API's address has changed, as it can without a public load balancer.
    pub has_moved: bool,
    /// Whether it ended early because the user declined a confirmation.
    pub declined: bool,
}

impl RollingUpdateRequest {
    /// Replaces the outdated machines, with the default options.
    pub fn of_stale(apply: bool) -> Self {
        Self {
            apply,
            strategy: Strategy::Replace,
            selection: Selection::default(),
            surge: false,
            rolling: RollingUpdateOptions::default(),
            intervals: Intervals::default(),
            confirmation: None,
        }
    }
}

impl Kedger {
    /// Updates the cluster, and then replaces or reboots the selected machines that need it.
    pub async fn roll(
        &self,
        name: &str,
        roll: RollingUpdateRequest,
    ) -> Result<RollingUpdateOutcome, Error> {
        let work = |locked| self.roll_locked(name, &roll, locked);
        self.holding_if(roll.apply, name, "rolling-update cluster", work)
            .await
    }

    async fn roll_locked(
        &self,
        name: &str,
        roll: &RollingUpdateRequest,
        locked: Option<Locked>,
    ) -> Result<RollingUpdateOutcome, Error> {
        // Replacing named machines must not apply other pending edits.
        let (cluster, record) = match roll.selection.machines.is_empty() {
            true => self.open(name).await?,
            false => self.open_applied(name, None).await?,
        };
        let (api, options) = (
            cluster.api(&record)?,
            Options::without_deadline(roll.apply, roll.rolling),
        );
        let begun = Operation::begin(self, (cluster, record), locked, options);
        let (mut operation, observation) = begun.await?;
        let selected = self.select(&operation, roll, &observation.seen).await?;
        let (mut groups, machines) = (selected.groups.clone(), selected.names());
        // Only their Nodes tell which autoscaled machines are outdated.
        let may_take_any = !machines.is_empty() || observation.seen.autoscaled().next().is_some();
        let drains = roll.apply && may_take_any && !roll.rolling.cloud_only;
        if drains
            && !observation.seen.api_answers
            && !operation.state.read(ClusterRecord::is_rolling)
        {
            let message = format!("the API of {name} does not answer, so no node can be drained");
            let help = "`kedger diagnose cluster` says why; --cloudonly goes on without Kubernetes";
            return Err(Failure::permanent(message).help(help).into());
        }
        if roll.strategy == Strategy::Replace {
            operation.require_replacements(&selected.machines)?;
        }
        let needs_downloads = !selected.machines.is_empty();
        let goal = Goal::RollingUpdate(Rollout {
            strategy: roll.strategy,
            selected,
            surge: roll.surge,
            intervals: roll.intervals,
            is_interactive: roll.confirmation.is_some(),
        });
        let planner = operation.planner(
            goal,
            operation.pending(&observation.seen)?,
            &observation.seen,
        );
        let mut update = operation
            .preview_taking(
                observation,
                planner.pending(),
                None,
                Some(&Vec::from_iter(machines.iter().cloned())),
            )
            .await?;
        let why = |machine: &String| {
            let known = update.outdated.iter().find(|it| it.machine == *machine);
            known.cloned().unwrap_or_else(|| Outdated {
                machine: machine.clone(),
                reasons: Vec::new(),
                detail: "as asked".to_owned(),
            })
        };
        let (replaced, mut declined) = (machines.iter().map(why).collect(), false);
        if roll.apply {
            if needs_downloads {
                let (lookup, desired) = operation.lookup();
                lookup.secure_downloads(desired).await?;
            }
            let rolling = async {
                if !machines.is_empty() {
                    operation.begin_changes().await?;
                }
                let ending = operation.run(planner, roll.confirmation.as_ref()).await?;
                let seen = operation.observe().await?;
                update.outdated = operation.outdated(&seen);
                let unforced = Selection {
                    machines: Vec::new(),
                    force: false,
                    ..roll.selection.clone()
                };
                groups = operation.select_outdated(&unforced, &seen)?.groups;
                Ok(ending)
            };
            let ending = Box::pin(rolling).await;
            let ending = operation.conclude(ending).await?;
            (update.works, declined) = (ending.works, ending.declined);
        }
        let now = operation.state.read(|record| record.api.clone());
        Ok(RollingUpdateOutcome {
            groups,
            machines,
            replaced,
            update,
            has_moved: now.is_some_and(|now| now.external != api.external),
            declined,
        })
    }

    /// Selects the machines, and stages what is needed to resume an interrupted rolling update.
    async fn select(
        &self,
        operation: &Operation<'_>,
        roll: &RollingUpdateRequest,
        seen: &Observation,
    ) -> Result<Selected, Error> {
        let (spec, state) = (&operation.desired.cluster.spec, &operation.state);
        let mut boots = BTreeMap::new();
        if roll.strategy == Strategy::Reboot {
            let mut candidates = state.read(|it| roll.selection.candidates(spec, it, seen))?;
            candidates.retain(|(name, _)| seen.autoscaled().all(|(other, _)| other != name));
            let names = Vec::from_iter(candidates.into_iter().map(|(name, _)| name));
            boots = self.ask_boots(operation, &names).await?;
        }
        let select =
            |record: &mut _| (roll.selection).select((roll.strategy, &boots), spec, record, seen);
        Ok(state.stage(select)?)
    }

    async fn ask_boots(
        &self,
        operation: &Operation<'_>,
        machines: &[String],
    ) -> Result<BTreeMap<String, Boot>, Error> {
        let snapshot = &operation.snapshot().await?;
        let asking = machines.iter().map(|name| async move {
            let Some(shell) = snapshot.hosts().try_connect(name).await else {
                self.note(format!(
                    "{name} cannot be reached over SSH, and is left out"
                ));
                return Ok(None);
            };
            let boot = Boot {
                id: power::boot_id(&shell).await?,
                needs_reboot: power::wants_reboot(&shell).await?,
            };
            Ok::<_, Error>(Some((name.clone(), boot)))
        });
        let answers: Vec<_> = stream::iter(Vec::from_iter(asking))
            .buffered(AT_ONCE)
            .collect()
            .await;
        answers.into_iter().filter_map(Result::transpose).collect()
    }
}
