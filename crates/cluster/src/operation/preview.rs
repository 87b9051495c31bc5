//! What an operation would do, from the same facts that its planner starts from.

use std::collections::BTreeSet;

use kedger_plan::state::ClusterRecord;
use kedger_plan::{Depth, Facts, Goal, Pending, Planner, Scope, outdated};

use super::{FullObservation, Operation, Options};
use crate::execute::Steps;
use crate::observe::{Observation, Snapshot};
use crate::reconcile::{self, Reconciled};
use crate::{Error, Outcome, Phase};

impl Operation<'_> {
    pub fn pending(&self, seen: &Observation) -> Result<Pending, Error> {
        let (cluster, record) = (&self.desired.cluster, self.state.read(ClusterRecord::clone));
        let is_upgrade = self.desired.awaits_upgrade(&record);
        if self.options.phase == Phase::Infrastructure {
            return Ok(Pending::of_infrastructure(&record, seen, is_upgrade));
        }
        let config = self.desired.final_config(&mut record.clone())?;
        let facts = Facts {
            spec: &cluster.spec,
            held: &cluster.held,
            record: &record,
            blueprint: &config.blueprint,
            observed: seen,
            due: &config.all_due(&record, seen)?,
        };
        Ok(Pending::of(&facts, is_upgrade))
    }

    pub fn planner(&self, goal: Goal, pending: Pending, seen: &Observation) -> Planner {
        let cloud_only = self.options.rolling.cloud_only;
        (self.state).read(|record| Planner::new(goal, pending, (record, seen), cloud_only))
    }

    /// The plan: the cloud's and the cluster's changes on the way to the final blueprint, and then
    /// `pending`. See [`Pending::changes`] for `upgrade`.
    pub async fn preview(
        &self,
        observation: FullObservation,
        pending: &Pending,
        upgrade: Option<&str>,
    ) -> Result<Outcome, Error> {
        let (copy, outcome) = (self.state.copy(), self.outcome_from(&observation.seen));
        let snapshot = Snapshot::at_goal(&self.desired, (&*self.cloud, &copy), observation.seen)?;
        let options = Options {
            apply: false,
            ..self.options
        };
        let request = reconcile::Request {
            steps: Steps::new(self.kedger, options),
            snapshot: &snapshot,
            inventory: &*observation.inventory,
            uploader: &self.uploader,
            scheduled: &BTreeSet::new(),
            depth: self.last_depth(),
            has_changed: false,
        };
        let mut outcome = outcome(Box::pin(reconcile::run(request, async |_| Ok(()))).await?);
        match self.options.phase {
            Phase::Cluster => outcome.plan.changes.extend(pending.changes(upgrade)),
            Phase::Infrastructure => self.kedger.note(
                "machines in use are changed or removed only by an update without --phase infrastructure",
            ),
        }
        Ok(outcome)
    }

    /// With nothing pending, an update is one reconciliation, whose graph is its own preview.
    pub async fn reconcile_once(&self, observation: FullObservation) -> Result<Outcome, Error> {
        let outcome = self.outcome_from(&observation.seen);
        let scope = Scope::default();
        Ok(outcome(
            self.reconcile(observation, self.last_depth(), &scope)
                .await?,
        ))
    }

    pub(super) fn last_depth(&self) -> Depth {
        match self.options.phase {
            Phase::Infrastructure => Depth::Infrastructure,
            Phase::Cluster => Depth::Verified,
        }
    }

    /// Returns a function that builds the outcome of a reconciliation starting from this observation.
    fn outcome_from(&self, seen: &Observation) -> impl FnOnce(Reconciled) -> Outcome + use<> {
        let (outdated, api) = self.state.read(|record| {
            let api = record.api.as_ref().map(|api| api.external.ip());
            (outdated(&self.desired.cluster.spec, record, seen), api)
        });
        let addresses = outdated.iter();
        let mut addresses = addresses.filter_map(|one| seen.machine(&one.machine)?.public);
        let api_is_on_outdated = addresses.any(|own| api == Some(own.into()));
        let quotas = self.desired.preflight.quotas.clone();
        move |reconciled| Outcome {
            keeps_address: reconciled.api_stays && !api_is_on_outdated,
            cost: reconciled.cost,
            works: reconciled.works,
            plan: reconciled.plan,
            outdated,
            quotas,
        }
    }

    /// Refuses to delete machines whose replacements could not be created.
    pub fn require_replacements(&self, machines: &BTreeSet<String>) -> Result<(), Error> {
        let config = (self.desired).final_config(&mut self.state.read(ClusterRecord::clone))?;
        let plans = config.blueprint.machines.iter();
        let plans = plans.filter(|plan| machines.contains(&plan.name));
        let groups = BTreeSet::from_iter(plans.clone().map(|plan| &plan.group));
        let obstacles = self.desired.preflight.obstacles.iter();
        let obstacles = obstacles.filter(|(group, _)| groups.contains(group));
        match Vec::from_iter(obstacles.map(|(_, failure)| failure.clone())) {
            none if none.is_empty() => Ok(config.measure_user_data(plans)?),
            failures => Err(Error::Failed(failures)),
        }
    }
}
