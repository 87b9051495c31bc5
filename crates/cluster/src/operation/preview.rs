//! What an operation would do, from the same facts that its planner starts from.

use std::collections::BTreeSet;

use kedger_plan::state::Record;
use kedger_plan::{Depth, Facts, Goal, Pending, Planner, Scope, outdated};

use super::{Operation, Options, Sight};
use crate::execute::Steps;
use crate::observe::{Seen, Snapshot};
use crate::reconcile::{self, Reconciled};
use crate::{Error, Outcome, Phase};

impl Operation<'_> {
    pub fn pending(&self, seen: &Seen) -> Result<Pending, Error> {
        let (cluster, record) = (&self.desired.cluster, self.ledger.read(Record::clone));
        let is_upgrade = self.desired.awaits_upgrade(&record);
        if self.options.phase == Phase::Infrastructure {
            return Ok(Pending::of_infrastructure(&record, seen, is_upgrade));
        }
        let recipe = self.desired.final_recipe(&mut record.clone())?;
        let facts = Facts {
            spec: &cluster.spec,
            held: &cluster.held,
            record: &record,
            blueprint: &recipe.blueprint,
            observed: seen,
            due: &recipe.all_due(&record, seen)?,
        };
        Ok(Pending::of(&facts, is_upgrade))
    }

    pub fn planner(&self, goal: Goal, pending: Pending, seen: &Seen) -> Planner {
        let cloud_only = self.options.care.cloud_only;
        (self.ledger).read(|record| Planner::new(goal, pending, (record, seen), cloud_only))
    }

    /// The plan: the cloud's and the cluster's changes on the way to the final blueprint, and then
    /// `pending`. See [`Pending::changes`] for `upgrade`.
    pub async fn preview(
        &self,
        sight: Sight,
        pending: &Pending,
        upgrade: Option<&str>,
    ) -> Result<Outcome, Error> {
        let (copy, outcome) = (self.ledger.copy(), self.outcome_from(&sight.seen));
        let snapshot = Snapshot::at_goal(&self.desired, (&*self.cloud, &copy), sight.seen)?;
        let options = Options {
            apply: false,
            ..self.options
        };
        let request = reconcile::Request {
            steps: Steps::new(self.kedger, options),
            snapshot: &snapshot,
            inventory: &*sight.inventory,
            courier: &self.courier,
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
    pub async fn reconcile_once(&self, sight: Sight) -> Result<Outcome, Error> {
        let outcome = self.outcome_from(&sight.seen);
        let scope = Scope::default();
        Ok(outcome(
            self.reconcile(sight, self.last_depth(), &scope).await?,
        ))
    }

    pub(super) fn last_depth(&self) -> Depth {
        match self.options.phase {
            Phase::Infrastructure => Depth::Infrastructure,
            Phase::Cluster => Depth::Verified,
        }
    }

    /// What makes an outcome of a reconciliation that starts from this observation.
    fn outcome_from(&self, seen: &Seen) -> impl FnOnce(Reconciled) -> Outcome + use<> {
        let (outdated, api) = self.ledger.read(|record| {
            let api = record.api.as_ref().map(|api| api.external.ip());
            (outdated(&self.desired.cluster.spec, record, seen), api)
        });
        let addresses = outdated.iter();
        let mut addresses = addresses.filter_map(|one| seen.machine(&one.machine)?.public);
        let api_is_on_outdated = addresses.any(|own| api == Some(own.into()));
        let quotas = self.desired.offer.quotas.clone();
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
        let recipe = (self.desired).final_recipe(&mut self.ledger.read(Record::clone))?;
        let plans = recipe.blueprint.machines.iter();
        let plans = plans.filter(|plan| machines.contains(&plan.name));
        let groups = BTreeSet::from_iter(plans.clone().map(|plan| &plan.group));
        let obstacles = self.desired.offer.obstacles.iter();
        let obstacles = obstacles.filter(|(group, _)| groups.contains(group));
        match Vec::from_iter(obstacles.map(|(_, failure)| failure.clone())) {
            none if none.is_empty() => Ok(recipe.measure_user_data(plans)?),
            failures => Err(Error::Failed(failures)),
        }
    }
}
