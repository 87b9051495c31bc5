//! The loop that update, rolling update, upgrade and restore share: observe, plan, execute.

mod begin;
mod preview;
mod stamp;

use std::sync::Arc;
use std::time::Duration;

use kedger_cloud::{Cloud, Inventory};
use kedger_plan::state::Record;
use kedger_plan::{Action, Depth, Facts, Planner, Scope};
use tokio::time::Instant;

use self::stamp::Stamp;
use crate::desired::{Desired, Lookup};
use crate::execute::{self, Courier, Memory, Steps};
use crate::ledger::Ledger;
use crate::observe::{Seen, Snapshot};
use crate::reconcile::{self, Reconciled};
use crate::{Care, Consent, Error, Kedger, Phase, Update};

/// One run of one operation on one cluster.
pub(crate) struct Operation<'k> {
    kedger: &'k Kedger,
    pub desired: Desired,
    pub ledger: Arc<Ledger>,
    cloud: Box<dyn Cloud>,
    courier: Courier,
    options: Options,
    stamp: Stamp,
    memory: Memory,
}

#[derive(Clone, Copy)]
pub(crate) struct Options {
    /// If not, nothing is stored or made.
    pub apply: bool,
    pub phase: Phase,
    pub care: Care,
    pub deadline: Instant,
    /// For an operation that lasts as long as its machines are many: the limit of each wait.
    pub each_wait: Option<Duration>,
}

impl Options {
    pub fn of_update(update: Update) -> Self {
        Self {
            apply: update.apply,
            phase: update.phase,
            care: Care::default(),
            deadline: crate::deadline(update.timeout),
            each_wait: None,
        }
    }

    pub fn without_deadline(apply: bool, care: Care) -> Self {
        Self {
            apply,
            phase: Phase::Cluster,
            care,
            deadline: crate::deadline(Duration::MAX),
            each_wait: Some(care.validation_timeout),
        }
    }
}

/// An observation with the cloud's whole inventory, which a reconciliation needs.
pub(crate) struct Sight {
    pub inventory: Box<dyn Inventory>,
    pub seen: Seen,
}

/// How a run has ended.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ending {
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
        consent: Option<&Consent>,
    ) -> Result<Ending, Error> {
        if !planner.pending().is_empty() {
            self.begin_changes().await?;
        }
        let mut ending = Ending::default();
        while !planner.is_finished() {
            Box::pin(self.step(&mut planner, consent, &mut ending)).await?;
        }
        Ok(ending)
    }

    /// Observes once, and executes what the planner makes of that.
    async fn step(
        &mut self,
        planner: &mut Planner,
        consent: Option<&Consent>,
        ending: &mut Ending,
    ) -> Result<(), Error> {
        let (desired, ledger) = (&self.desired, &*self.ledger);
        let (seen, access) = (self.observe().await?, (&*self.cloud, ledger));
        let snapshot = Snapshot::current(desired, access, seen, planner.scope())?;
        let record = ledger.read(Record::clone);
        let actions = planner.next(&Facts {
            spec: &desired.cluster.spec,
            held: &desired.cluster.held,
            record: &record,
            blueprint: &snapshot.recipe.blueprint,
            observed: &snapshot.seen,
            due: &snapshot.recipe.all_due(&record, &snapshot.seen)?,
        })?;
        let steps = Steps::new(self.kedger, self.options);
        for action in actions {
            match action {
                Action::Confirm(machines) => {
                    if !execute::confirm(self.kedger, consent, machines).await? {
                        ending.declined = true;
                        planner.decline();
                        break;
                    }
                }
                Action::Store(change) => execute::store(desired, ledger, &change).await?,
                Action::Reconcile(depth) => {
                    let sight = self.look().await?;
                    ending.works = match self.reconcile(sight, depth, planner.scope()).await {
                        Err(error @ Error::Failed(_)) if depth == Depth::Verified => {
                            steps.tolerate(Err(error), "the cluster is not well: ")?;
                            false
                        }
                        outcome => outcome?.works,
                    };
                }
                action => {
                    let tools = (steps, &snapshot, &self.courier);
                    Box::pin(execute::on_machines(&action, tools, &mut self.memory)).await?;
                }
            }
        }
        Ok(())
    }

    async fn reconcile(
        &self,
        sight: Sight,
        depth: Depth,
        scope: &Scope,
    ) -> Result<Reconciled, Error> {
        let access = (&*self.cloud, &*self.ledger);
        let mut snapshot = Snapshot::current(&self.desired, access, sight.seen, scope)?;
        if depth < self.last_depth() {
            snapshot.hold_back();
        }
        let request = reconcile::Request {
            steps: Steps::new(self.kedger, self.options),
            snapshot: &snapshot,
            inventory: &*sight.inventory,
            courier: &self.courier,
            scheduled: &scope.scheduled,
            depth,
            has_changed: self.stamp.has_begun(),
        };
        let has_news = self.has_news();
        let before_changes = async |has_changes: bool| match has_changes || has_news {
            true => self.begin_changes().await,
            false => Ok(()),
        };
        Box::pin(reconcile::run(request, before_changes)).await
    }

    /// The machines alone, which costs the cloud one request.
    pub async fn observe(&self) -> Result<Seen, Error> {
        let (cluster, record) = (&self.desired.cluster, self.ledger.read(Record::clone));
        let looking = async {
            let sightings = self.cloud.sightings().await?;
            Ok(Seen::look(cluster, &record, sightings, self.options.phase).await?)
        };
        self.kedger.unless_interrupted(looking).await
    }

    async fn look(&self) -> Result<Sight, Error> {
        let (cluster, record) = (&self.desired.cluster, self.ledger.read(Record::clone));
        let looking = async {
            let inventory = self.cloud.inventory().await?;
            let seen = Seen::look(cluster, &record, inventory.machines(), self.options.phase);
            let seen = seen.await?;
            Ok(Sight { inventory, seen })
        };
        self.kedger.unless_interrupted(looking).await
    }

    /// The cluster as it is now, for a check before the run.
    pub async fn snapshot(&self) -> Result<Snapshot<'_>, Error> {
        let (seen, access) = (self.observe().await?, (&*self.cloud, &*self.ledger));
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
            ledger: &self.ledger,
            apply: self.options.apply,
            deadline: self.options.deadline,
        };
        (lookup, &mut self.desired)
    }
}
