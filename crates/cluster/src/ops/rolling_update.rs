//! Replacing or rebooting machines while the cluster keeps serving.
//!
//! A roll keeps no list of its own. What is left to do follows from the record and the spec, so it
//! resumes after any interruption, and goes back when the spec does.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use kedger_distro::power;
use kedger_engine::Failure;
use kedger_plan::state::Record;
use kedger_plan::{
    Boot, Goal, GroupStatus, Intervals, Means, Rollout, Selected, Selection, outdated,
};
use kedger_state::Locked;

use crate::diagnosis::AT_ONCE;
use crate::observe::Seen;
use crate::operation::{Operation, Options};
use crate::{Care, Error, Kedger, Outcome};

/// Asked before each machine; `false` ends the roll. It may block.
pub type Consent = Arc<dyn Fn(&str) -> bool + Send + Sync>;

#[derive(Clone)]
pub struct Roll {
    /// Whether to do it. If not, nothing is locked, stored or made.
    pub apply: bool,
    pub means: Means,
    pub selection: Selection,
    /// Whether a worker's replacement comes first even where its group allows no surge.
    pub surge: bool,
    pub care: Care,
    pub intervals: Intervals,
    pub consent: Option<Consent>,
}

/// What a roll did, or would do.
#[derive(Clone, Debug)]
pub struct Rolled {
    /// As they were before.
    pub groups: Vec<GroupStatus>,
    pub machines: Vec<String>,
    /// The update that comes with it.
    pub update: Outcome,
    /// Whether the API has another address now, as it can without a public balancer.
    pub has_moved: bool,
    /// Whether it ended early for want of consent.
    pub declined: bool,
}

impl Roll {
    /// Replaces what is stale, with the usual care.
    pub fn of_stale(apply: bool) -> Self {
        Self {
            apply,
            means: Means::Replace,
            selection: Selection::default(),
            surge: false,
            care: Care::default(),
            intervals: Intervals::default(),
            consent: None,
        }
    }
}

impl Kedger {
    /// Updates the cluster, and then replaces or reboots the selected machines that need it.
    pub async fn roll(&self, name: &str, roll: Roll) -> Result<Rolled, Error> {
        let work = |locked| self.roll_locked(name, &roll, locked);
        self.holding_if(roll.apply, name, "rolling-update cluster", work)
            .await
    }

    async fn roll_locked(
        &self,
        name: &str,
        roll: &Roll,
        locked: Option<Locked>,
    ) -> Result<Rolled, Error> {
        // Replacing one machine is a job of its own.
        let (cluster, record) = match roll.selection.machines.is_empty() {
            true => self.open(name).await?,
            false => self.open_applied(name, None).await?,
        };
        let (api, options) = (
            cluster.api(&record)?,
            Options::without_deadline(roll.apply, roll.care),
        );
        let begun = Operation::begin(self, (cluster, record), locked, options);
        let (mut operation, sight) = begun.await?;
        let selected = self.select(&operation, roll, &sight.seen).await?;
        let (groups, machines) = (selected.groups.clone(), selected.names());
        let drains = roll.apply && !machines.is_empty() && !roll.care.cloud_only;
        if drains && !sight.seen.api_answers && !operation.ledger.read(Record::is_amid_roll) {
            let message = format!("the API of {name} does not answer, so no node can be drained");
            let help = "`kedger diagnose cluster` says why; --cloudonly goes on without Kubernetes";
            return Err(Failure::permanent(message).help(help).into());
        }
        if roll.means == Means::Replace {
            operation.require_replacements(&selected.machines)?;
        }
        let needs_downloads = !selected.machines.is_empty();
        let goal = Goal::RollingUpdate(Rollout {
            means: roll.means,
            selected,
            surge: roll.surge,
            intervals: roll.intervals,
            is_interactive: roll.consent.is_some(),
        });
        let planner = operation.planner(goal, operation.pending(&sight.seen)?, &sight.seen);
        let mut update = operation.preview(sight, planner.pending(), None).await?;
        let mut declined = false;
        if roll.apply {
            if needs_downloads {
                let (lookup, desired) = operation.lookup();
                lookup.secure_downloads(desired).await?;
            }
            let rolling = async {
                if !machines.is_empty() {
                    operation.begin_changes().await?;
                }
                let ending = operation.run(planner, roll.consent.as_ref()).await?;
                let (seen, spec) = (operation.observe().await?, &operation.desired.cluster.spec);
                update.outdated = operation.ledger.read(|it| outdated(spec, it, &seen));
                Ok(ending)
            };
            let ending = Box::pin(rolling).await;
            let ending = operation.conclude(ending).await?;
            (update.works, declined) = (ending.works, ending.declined);
        }
        let now = operation.ledger.read(|record| record.api.clone());
        Ok(Rolled {
            groups,
            machines,
            update,
            has_moved: now.is_some_and(|now| now.external != api.external),
            declined,
        })
    }

    /// Chooses the machines, and stages what must be remembered if the roll is cut off.
    async fn select(
        &self,
        operation: &Operation<'_>,
        roll: &Roll,
        seen: &Seen,
    ) -> Result<Selected, Error> {
        let (spec, ledger) = (&operation.desired.cluster.spec, &operation.ledger);
        let mut boots = BTreeMap::new();
        if roll.means == Means::Reboot {
            let mut candidates = ledger.read(|it| roll.selection.candidates(spec, it, seen))?;
            candidates.retain(|(name, _)| seen.autoscaled().all(|(other, _)| other != name));
            let names = Vec::from_iter(candidates.into_iter().map(|(name, _)| name));
            boots = self.ask_boots(operation, &names).await?;
        }
        let select =
            |record: &mut _| (roll.selection).select((roll.means, &boots), spec, record, seen);
        Ok(ledger.stage(select)?)
    }

    async fn ask_boots(
        &self,
        operation: &Operation<'_>,
        machines: &[String],
    ) -> Result<BTreeMap<String, Boot>, Error> {
        let snapshot = &operation.snapshot().await?;
        let asking = machines.iter().map(|name| async move {
            let Some(shell) = snapshot.hosts().knock(name).await else {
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
