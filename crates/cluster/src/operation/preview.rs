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
        Box::pin(self.preview_taking(observation, pending, upgrade, None)).await
    }

    /// The same, if the `selected` machines are replaced or rebooted, and not the outdated ones.
    pub async fn preview_taking(
        &self,
        observation: FullObservation,
        pending: &Pending,
        upgrade: Option<&str>,
        selected: Option<&[String]>,
    ) -> Result<Outcome, Error> {
        let (copy, outcome) = (
            self.state.copy(),
            self.outcome_from(&observation.seen, pending, selected),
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
        let (pending, scope) = (Pending::default(), Scope::default());
        let outcome = self.outcome_from(&observation.seen, &pending, None);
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
    fn outcome_from<'s>(
        &'s self,
        seen: &Observation,
        pending: &'s Pending,
        selected: Option<&'s [String]>,
    ) -> Box<dyn FnOnce(Reconciled) -> Outcome + Send + 's> {
        let (outdated, was_founded) = (self.outdated(seen), self.state.read(|it| it.founded));
        let (api_host, uninspected) = (self.api_host(seen), seen.uninspected.clone());
        Box::new(move |reconciled| {
            let api_host = api_host.as_deref();
            let mut taken = BTreeSet::from_iter(outdated.iter().map(|it| it.machine.as_str()));
            let api_is_on_outdated = api_host.is_some_and(|it| taken.contains(it));
            if let Some(selected) = selected {
                taken = selected.iter().map(String::as_str).collect();
            }
            taken.extend(reconciled.interrupted.iter().map(String::as_str));
            let mut api_downtime = self.api_downtime(api_host, pending, &Vec::from_iter(taken));
            api_downtime.extend((reconciled.api_may_move).then(|| "its address may change".into()));
            api_downtime.retain(|_| was_founded);
            Outcome {
                keeps_address: reconciled.api_stays && !api_is_on_outdated,
                cost: reconciled.cost,
                works: reconciled.works,
                plan: reconciled.plan,
                manifests_digest: reconciled.manifests_digest,
                quotas: self.desired.preflight.quotas.clone(),
                outdated,
                api_downtime,
                uninspected,
            }
        })
    }

    /// The machine that has the API's address, unless a load balancer has it.
    fn api_host(&self, seen: &Observation) -> Option<String> {
        self.state.read(|record| {
            let api = record.api.as_ref()?.external.ip();
            let public = |name: &str| Some(seen.machine(name)?.public?.into());
            let mut names = record.machines.keys();
            names.find(|name| public(name) == Some(api)).cloned()
        })
    }

    /// See [`Outcome::api_downtime`]. The `taken` machines are replaced or rebooted.
    fn api_downtime(
        &self,
        api_host: Option<&str>,
        pending: &Pending,
        taken: &[&str],
    ) -> Vec<String> {
        let spec = &self.desired.cluster.spec;
        (self.state)
            .read(|record| kedger_plan::api_downtime(spec, record, pending, taken, api_host))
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
