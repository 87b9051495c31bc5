//! What comes before an operation's first change and after its last. See [`crate::store::serial`].

use std::sync::atomic::{AtomicBool, Ordering};

use kedger_cloud::Inventory;
use kedger_engine::{AfterFailure, Graph, Name, Work};
use kedger_plan::blueprint;
use kedger_plan::state::ClusterRecord;

use super::Operation;
use crate::access::ssh_pool::SshPool;
use crate::store::{applied, journal, serial};
use crate::{Error, Phase};

/// For recording the serial, which is one request that may have to be repeated.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(150);

pub(super) struct SerialTracker {
    /// Whether the cloud has something that can carry the state's serial.
    has_resources: bool,
    /// Whether it lacks that serial.
    is_missing: bool,
    has_begun: AtomicBool,
}

impl SerialTracker {
    pub fn of(stored: &ClusterRecord, inventory: &dyn Inventory) -> Self {
        Self {
            has_resources: !inventory.volumes_besides(&[]).is_empty(),
            is_missing: (stored.journal.is_none() || stored.founded)
                && inventory
                    .serial()
                    .is_none_or(|it| it.value != stored.serial),
            has_begun: AtomicBool::new(false),
        }
    }

    /// Whether the operation has begun to change the cluster.
    pub fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::Relaxed)
    }
}

impl Operation<'_> {
    /// Whether even an update without changes has something to record.
    pub(super) fn has_unrecorded_changes(&self) -> bool {
        self.serial_tracker.is_missing
            || applied::news(&self.desired.cluster, &self.state).is_some()
    }

    /// From here on, every other copy of the state is behind the cluster.
    pub async fn begin_changes(&self) -> Result<(), Error> {
        if self.serial_tracker.has_begun.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        let store = self.kedger.store.cluster(&self.desired.cluster.spec.name)?;
        store.require_private().await?;
        if let Some((text, digest)) = applied::news(&self.desired.cluster, &self.state) {
            self.state.store_applied(&text, digest).await?;
        }
        self.advance_serial(self.serial_tracker.has_resources).await
    }

    async fn advance_serial(&self, has_resources: bool) -> Result<(), Error> {
        self.state
            .store(|record| record.serial = serial::next(record.serial))
            .await?;
        let (serial, is_kept) = self.state.read(|record| {
            // Until a control plane has the journal, Terraform may lose this state and keep an older one.
            (record.serial, record.journal.is_none() || record.founded)
        });
        if !has_resources || !is_kept {
            return Ok(());
        }
        let mut graph = Graph::new();
        let work = Work::new(move |(), _| self.cloud.set_serial(serial));
        graph.wait(
            Name::new("serial of", &self.desired.cluster.spec.name),
            (),
            work,
        );
        let deadline = crate::deadline(PATIENCE);
        self.kedger
            .quiet()
            .run(graph, deadline, AfterFailure::Stop)
            .await
    }

    /// If the operation has changed anything, however it has ended, the cloud and the control planes
    /// are told of the final state.
    pub async fn conclude<T>(&self, outcome: Result<T, Error>) -> Result<T, Error> {
        if !self.serial_tracker.has_begun() || matches!(outcome, Err(Error::Interrupted)) {
            return outcome;
        }
        let ending = async {
            self.advance_serial(true).await?;
            self.kedger
                .unless_interrupted(self.hand_out_journal())
                .await
        };
        // A cloud that has just failed the operation must not delay its error.
        let limit = if outcome.is_ok() {
            PATIENCE
        } else {
            crate::access::ssh_pool::BRIEF * 3
        };
        match tokio::time::timeout(limit, Box::pin(ending)).await {
            Ok(Err(Error::Failed(failures))) if outcome.is_ok() => failures.iter().for_each(|failure| {
                self.kedger.note(format!("the next update records this state in the cloud, since this one could not: {}", failure.message));
            }),
            _ => {}
        }
        outcome
    }

    async fn hand_out_journal(&self) -> Result<(), Error> {
        let (cluster, mut record) = (&self.desired.cluster, self.state.read(ClusterRecord::clone));
        // In Terraform's state, every change has gone to them already.
        if record.journal.is_some()
            || !record.founded
            || self.options.phase == Phase::Infrastructure
        {
            return Ok(());
        }
        let (copy, _) = self.kedger.copy_state(&cluster.spec.name, &record).await?;
        let sealed = journal::seed(&record, &cluster.keys).seal(&copy.to_text()?)?;
        let blueprint =
            blueprint::draw(&cluster.spec, &mut record, cluster.distribution.listeners())?;
        let ssh_pool = SshPool::new(&*self.cloud, &cluster.keys.ssh, &self.state);
        let shells = ssh_pool
            .control_planes(&blueprint, &ssh_pool.instances().await?)
            .await;
        journal::hand_to(&shells, record.serial, &sealed).await;
        Ok(())
    }
}
