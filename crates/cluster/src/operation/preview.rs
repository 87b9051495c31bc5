//! What an operation would do, from the same facts that its planner starts from.

use std::collections::BTreeSet;

use kedger_plan::state::ClusterRecord;
use kedger_plan::{
    Depth, Facts, Goal, Outdated, Pending, Planner, Scope, Selected, Selection, Strategy, outdated,
};

use super::{FullObservation, Operation, Options};
use crate::desired::settings;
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
        let (copy, outcome) = (
            self.state.copy(),
            self.outcome_from(&observation.seen, pending),
        );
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
            Phase::Infrastructure if pending.is_empty() => {}
            Phase::Infrastructure => self.kedger.note(
                "machines in use are changed or removed only by an update without --phase infrastructure",
            ),
        }
        Ok(outcome)
    }

    /// With nothing pending, an update is one reconciliation, whose graph is its own preview.
    pub async fn reconcile_once(&self, observation: FullObservation) -> Result<Outcome, Error> {
        let outcome = self.outcome_from(&observation.seen, &Pending::default());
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
    fn outcome_from(
        &self,
        seen: &Observation,
        pending: &Pending,
    ) -> impl FnOnce(Reconciled) -> Outcome + use<> {
        let (outdated, was_founded) = (self.outdated(seen), self.state.read(|it| it.founded));
        let replaced = Vec::from_iter(outdated.iter().map(|it| it.machine.as_str()));
        let api_is_on_outdated = replaced.iter().any(|it| self.has_api_address(seen, it));
        let mut api_downtime = self.api_downtime(seen, pending, &replaced);
        let (quotas, uninspected) = (
            self.desired.preflight.quotas.clone(),
            seen.uninspected.clone(),
        );
        move |reconciled| {
            let may_move = was_founded && !reconciled.api_stays;
            api_downtime.extend(may_move.then(|| "its address may change".to_owned()));
            Outcome {
                keeps_address: reconciled.api_stays && !api_is_on_outdated,
                cost: reconciled.cost,
                works: reconciled.works,
                plan: reconciled.plan,
                manifests_digest: reconciled.manifests_digest,
                outdated,
                quotas,
                api_downtime,
                uninspected,
            }
        }
    }

    fn has_api_address(&self, seen: &Observation, machine: &str) -> bool {
        let api = self
            .state
            .read(|it| it.api.as_ref().map(|api| api.external.ip()));
        let public = seen.machine(machine).and_then(|it| it.public);
        public.is_some_and(|own| api == Some(own.into()))
    }

    /// See [`Outcome::api_downtime`]. A rolling update replaces or reboots the `taken` machines.
    pub fn api_downtime(
        &self,
        seen: &Observation,
        pending: &Pending,
        taken: &[&str],
    ) -> Vec<String> {
        let (spec, record) = (
            &self.desired.cluster.spec,
            self.state.read(ClusterRecord::clone),
        );
        kedger_plan::api_downtime(spec, &record, pending, taken, |it| {
            self.has_api_address(seen, it)
        })
    }

    /// The machines that only a rolling update can bring to the spec.
    pub fn outdated(&self, seen: &Observation) -> Vec<Outdated> {
        let cluster = &self.desired.cluster;
        self.state.read(|record| {
            let mut all = outdated(&cluster.spec, record, seen);
            for one in &mut all {
                if let Some(entry) = record.machines.get(&one.machine) {
                    one.detail = settings::describe(cluster, entry, &one.reasons);
                }
            }
            all
        })
    }

    /// The outdated machines among `selection`. It changes nothing in the state.
    pub fn select_outdated(
        &self,
        selection: &Selection,
        seen: &Observation,
    ) -> Result<Selected, Error> {
        let (spec, mut record) = (
            &self.desired.cluster.spec,
            self.state.read(ClusterRecord::clone),
        );
        Ok(selection.select(
            (Strategy::Replace, &Default::default()),
            spec,
            &mut record,
            seen,
        )?)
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
