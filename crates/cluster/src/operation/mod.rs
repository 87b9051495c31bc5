//! The loop that update, rolling update, upgrade and restore share: observe, plan, execute.

mod begin;
mod preview;
mod serial_tracker;

use std::sync::Arc;
use std::time::Duration;

use kedger_cloud::{Cloud, Inventory};
use kedger_plan::state::ClusterRecord;
use kedger_plan::{Action, Depth, Facts, Planner, Scope};
use tokio::time::Instant;

use self::serial_tracker::SerialTracker;
use crate::desired::{Desired, Lookup};
use crate::execute::{self, Memory, Steps, Uploader};
use crate::observe::{Observation, Snapshot};
use crate::reconcile::{self, Reconciled};
use crate::store::writer::StateWriter;
use crate::{Confirmation, Error, Kedger, Phase, RollingUpdateOptions, Update};

/// One run of one operation on one cluster.
pub(crate) struct Operation<'k> {
    kedger: &'k Kedger,
    pub desired: Desired,
    pub state: Arc<StateWriter>,
    cloud: Box<dyn Cloud>,
    uploader: Uploader,
    options: Options,
    serial_tracker: SerialTracker,
    memory: Memory,
}

#[derive(Clone, Copy)]
pub(crate) struct Options {
    /// If false, nothing is stored or created.
    pub apply: bool,
    pub phase: Phase,
    pub rolling: RollingUpdateOptions,
    pub deadline: Instant,
    /// The timeout of each wait, for an operation whose duration grows with the number of machines.
    pub each_wait: Option<Duration>,
}

impl Options {
    pub fn of_update(update: Update) -> Self {
        Self {
            apply: update.apply,
            phase: update.phase,
            rolling: RollingUpdateOptions::default(),
            deadline: crate::deadline(update.timeout),
            each_wait: None,
        }
    }

    pub fn without_deadline(apply: bool, rolling: RollingUpdateOptions) -> Self {
        Self {
            apply,
            phase: Phase::Cluster,
            rolling,
            deadline: crate::deadline(Duration::MAX),
            each_wait: Some(rolling.validation_timeout),
        }
    }
}

/// An observation with the cloud's whole inventory, which a reconciliation needs.
pub(crate) struct FullObservation {
    pub inventory: Box<dyn Inventory>,
    pub seen: Observation,
}

/// How a run has ended.
#[derive(Clone, Copy, Default)]
pub(crate) struct RunOutcome {
    /// Whether the cluster was seen to work.
    pub works: bool,
    /// Whether the operator did not confirm a machine.
    pub declined: bool,
}

impl Operation<'_> {
    /// Takes steps until the planner has none left.
    pub async fn run(
        &mut self,
        mut planner: Planner,
        confirmation: Option<&Confirmation>,
    ) -> Result<RunOutcome, Error> {
        if !planner.pending().is_empty() {
            self.begin_changes().await?;
        }
        let mut ending = RunOutcome::default();
        while !planner.is_finished() {
            Box::pin(self.step(&mut planner, confirmation, &mut ending)).await?;
        }
        Ok(ending)
    }

    /// Observes once, and executes the planner's next actions.
    async fn step(
        &mut self,
        planner: &mut Planner,
        confirmation: Option<&Confirmation>,
        ending: &mut RunOutcome,
    ) -> Result<(), Error> {
        let (desired, state) = (&self.desired, &*self.state);
        let (seen, access) = (self.observe().await?, (&*self.cloud, state));
        let snapshot = Snapshot::current(desired, access, seen, planner.scope())?;
        let record = state.read(ClusterRecord::clone);
        let actions = planner.next(&Facts {
            spec: &desired.cluster.spec,
            held: &desired.cluster.held,
            record: &record,
            blueprint: &snapshot.config.blueprint,
            observed: &snapshot.seen,
            due: &snapshot.config.all_due(&record, &snapshot.seen)?,
        })?;
        let steps = Steps::new(self.kedger, self.options);
        for action in actions {
            match action {
                Action::Confirm(machines) => {
                    if !execute::confirm(self.kedger, confirmation, machines).await? {
                        ending.declined = true;
                        planner.decline();
                        break;
                    }
                }
                Action::Store(change) => execute::store(desired, state, &change).await?,
                Action::Reconcile(depth) => {
                    let observation = self.look().await?;
                    ending.works = match self.reconcile(observation, depth, planner.scope()).await {
                        Err(error @ Error::Failed(_))
                            if depth == Depth::Verified && planner.is_rolling_update() =>
                        {
                            steps.tolerate(Err(error), "the cluster is not healthy: ")?;
                            false
                        }
                        outcome => outcome?.works,
                    };
                }
                action => {
                    let tools = (steps, &snapshot, &self.uploader);
                    Box::pin(execute::on_machines(&action, tools, &mut self.memory)).await?;
                }
            }
        }
        Ok(())
    }

    async fn reconcile(
        &self,
        observation: FullObservation,
        depth: Depth,
        scope: &Scope,
    ) -> Result<Reconciled, Error> {
        let access = (&*self.cloud, &*self.state);
        let mut snapshot = Snapshot::current(&self.desired, access, observation.seen, scope)?;
        if depth < Depth::Verified {
            snapshot.hold_back();
        }
        let request = reconcile::Request {
            steps: Steps::new(self.kedger, self.options),
            snapshot: &snapshot,
            inventory: &*observation.inventory,
            uploader: &self.uploader,
            scheduled: &scope.scheduled,
            depth,
            has_changed: self.serial_tracker.has_begun(),
        };
        let has_unrecorded_changes = self.has_unrecorded_changes();
        let before_changes = async |has_changes: bool| match has_changes || has_unrecorded_changes {
            true => self.begin_changes().await,
            false => Ok(()),
        };
        Box::pin(reconcile::run(request, before_changes)).await
    }

    /// Observes only the machines, which takes one request to the cloud.
    pub async fn observe(&self) -> Result<Observation, Error> {
        let (cluster, record) = (&self.desired.cluster, self.state.read(ClusterRecord::clone));
        let looking = async {
            let instances = self.cloud.instances().await?;
            Ok(Observation::look(cluster, &record, instances, self.options.phase).await?)
        };
        self.kedger.unless_interrupted(looking).await
    }

    async fn look(&self) -> Result<FullObservation, Error> {
        let (cluster, record) = (&self.desired.cluster, self.state.read(ClusterRecord::clone));
        let looking = async {
            let inventory = self.cloud.inventory().await?;
            let seen =
                Observation::look(cluster, &record, inventory.machines(), self.options.phase);
            let seen = seen.await?;
            Ok(FullObservation { inventory, seen })
        };
        self.kedger.unless_interrupted(looking).await
    }

    /// The cluster as it is now, for a check before the run.
    pub async fn snapshot(&self) -> Result<Snapshot<'_>, Error> {
        let (seen, access) = (self.observe().await?, (&*self.cloud, &*self.state));
        Ok(Snapshot::current(
            &self.desired,
            access,
            seen,
            &Scope::default(),
        )?)
    }

    pub fn lookup(&mut self) -> (Lookup<'_>, &mut Desired) {
        let lookup = Lookup {
            kedger: self.kedger,
            cloud: &*self.cloud,
            state: &self.state,
            apply: self.options.apply,
            deadline: self.options.deadline,
        };
        (lookup, &mut self.desired)
    }
}
