//! What comes before an operation's first change and after its last. See [`crate::serial`].

use std::sync::atomic::{AtomicBool, Ordering};

use kedger_cloud::Inventory;
use kedger_engine::{AfterFailure, Graph, Name, Work};
use kedger_plan::blueprint;
use kedger_plan::state::Record;

use super::Operation;
use crate::fleet::Fleet;
use crate::{Error, Phase, applied, journal, serial};

/// For recording the serial, which is one request that may have to be repeated.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(150);

pub(super) struct Stamp {
    /// Whether the cloud has something that can carry the state's serial.
    has_resources: bool,
    /// Whether it lacks that serial.
    is_missing: bool,
    has_begun: AtomicBool,
}

impl Stamp {
    pub fn of(stored: &Record, inventory: &dyn Inventory) -> Self {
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
    pub(super) fn has_news(&self) -> bool {
        self.stamp.is_missing || applied::news(&self.desired.cluster, &self.ledger).is_some()
    }

    /// From here on, every other copy of the state is behind the cluster.
    pub async fn begin_changes(&self) -> Result<(), Error> {
        if self.stamp.has_begun.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        let store = self.kedger.store.cluster(&self.desired.cluster.spec.name)?;
        store.require_private().await?;
        if let Some((text, digest)) = applied::news(&self.desired.cluster, &self.ledger) {
            self.ledger.store_applied(&text, digest).await?;
        }
        self.stamp(self.stamp.has_resources).await
    }

    async fn stamp(&self, has_resources: bool) -> Result<(), Error> {
        self.ledger
            .store(|record| record.serial = serial::next(record.serial))
            .await?;
        let (serial, is_kept) = self.ledger.read(|record| {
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
    /// learn of the state that it leaves.
    pub async fn conclude<T>(&self, outcome: Result<T, Error>) -> Result<T, Error> {
        if !self.stamp.has_begun() || matches!(outcome, Err(Error::Interrupted)) {
            return outcome;
        }
        let ending = async {
            self.stamp(true).await?;
            self.kedger
                .unless_interrupted(self.hand_out_journal())
                .await
        };
        // A cloud that has just failed the operation must not hold up its error.
        let limit = if outcome.is_ok() {
            PATIENCE
        } else {
            crate::fleet::BRIEF * 3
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
        let (cluster, mut record) = (&self.desired.cluster, self.ledger.read(Record::clone));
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
        let fleet = Fleet::new(&*self.cloud, &cluster.keys.ssh, &self.ledger);
        let shells = fleet
            .control_planes(&blueprint, &fleet.sightings().await?)
            .await;
        journal::hand_to(&shells, record.serial, &sealed).await;
        Ok(())
    }
}
