//! What comes before an operation's first change and after its last. See [`crate::serial`].

use kedger_engine::{AfterFailure, Graph, Name, Work};

use super::Phase;
use super::campaign::Campaign;
use crate::fleet::Fleet;
use crate::record::Record;
use crate::{Error, applied, blueprint, journal, serial};

/// For recording the serial, which is one request that may have to be repeated.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(150);

impl Campaign<'_> {
    /// Whether even an update without changes has something to record.
    pub(super) fn has_news(&self) -> bool {
        self.notes().is_unstamped || applied::news(&self.cluster, &self.ledger).is_some()
    }

    /// From here on, every other copy of the state is behind the cluster.
    pub(super) async fn begin_changes(&self) -> Result<(), Error> {
        if std::mem::replace(&mut self.notes().has_begun, true) {
            return Ok(());
        }
        let store = self.kedger.store.cluster(&self.cluster.spec.name)?;
        store.require_private().await?;
        if let Some((text, digest)) = applied::news(&self.cluster, &self.ledger) {
            self.ledger.store_applied(&text, digest).await?;
        }
        let has_resources = self.notes().has_resources;
        self.stamp(has_resources).await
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
        graph.wait(Name::new("serial of", &self.cluster.spec.name), (), work);
        let deadline = crate::deadline(PATIENCE);
        self.kedger
            .quiet()
            .run(graph, deadline, AfterFailure::Stop)
            .await
    }

    /// Runs an operation. If it has changed anything, however it ends, the cloud and the control
    /// planes then learn of the state that it leaves.
    pub(super) async fn conclude<T>(
        &self,
        operation: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let outcome = Box::pin(operation).await;
        if !self.notes().has_begun || matches!(outcome, Err(Error::Interrupted)) {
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
        let (cluster, mut record) = (&self.cluster, self.ledger.read(Record::clone));
        // In Terraform's state, every change has gone to them already.
        if record.journal.is_some() || !record.founded || self.update.phase == Phase::Infrastructure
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
