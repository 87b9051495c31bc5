//! Shares the cluster's record among the steps that change it, and stores it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use kedger_cloud::ProviderState;
use kedger_distro::{Shell, journal};
use kedger_engine::Failure;
use kedger_plan::state::{APPLIED, ClusterRecord, MachineRecord, RECORD};
use kedger_spec::Manifests;
use kedger_state::Locked;

use crate::error::from_state;
use crate::store::journal::{JournalHosts, seal};

/// Lets many steps store their progress. Changes made during one write are batched into the next.
pub(crate) struct StateWriter {
    current: Mutex<ClusterRecord>,
    stored: tokio::sync::Mutex<ClusterRecord>,
    /// A preview has no lock and stores nothing.
    locked: Option<Locked>,
    journal_hosts: JournalHosts,
}

impl StateWriter {
    pub fn new(record: ClusterRecord, locked: Option<Locked>) -> Arc<Self> {
        Arc::new(Self {
            current: Mutex::new(record.clone()),
            stored: tokio::sync::Mutex::new(record),
            locked,
            journal_hosts: JournalHosts::default(),
        })
    }

    pub fn read<T>(&self, read: impl FnOnce(&ClusterRecord) -> T) -> T {
        read(&self.current())
    }

    /// A copy with the same record, whose changes are never stored.
    pub fn copy(&self) -> Arc<Self> {
        Self::new(self.read(ClusterRecord::clone), None)
    }

    /// A machine's entry. An autoscaled machine has an empty one.
    pub fn machine(&self, name: &str) -> MachineRecord {
        (self.read(|record| record.machines.get(name).cloned())).unwrap_or_default()
    }

    /// Changes a machine's entry, if it has one, and stores that.
    pub async fn store_machine(
        &self,
        name: &str,
        change: impl FnOnce(&mut MachineRecord),
    ) -> Result<(), Failure> {
        self.store(|record| record.machine(name, change)).await
    }

    /// Changes the record for this run. The next [`StateWriter::store`] stores that too.
    pub fn stage<T>(&self, change: impl FnOnce(&mut ClusterRecord) -> T) -> T {
        change(&mut self.current())
    }

    /// Changes the record, and returns once the change is in the store.
    pub async fn store(&self, change: impl FnOnce(&mut ClusterRecord)) -> Result<(), Failure> {
        self.stage(change);
        let mut stored = self.stored.lock().await;
        let Some(locked) = &self.locked else {
            return Ok(());
        };
        let changed = self.stage(|current| {
            (*current != *stored).then(|| {
                current
                    .journal
                    .iter_mut()
                    .for_each(|it| it.advance(jiff::Timestamp::now()));
                current.clone()
            })
        });
        let Some(current) = changed else {
            return Ok(());
        };
        locked
            .write(RECORD, &current)
            .await
            .map_err(|error| from_state(&error))?;
        *stored = current;
        self.journal_hosts.hand_out(&stored, locked.cluster()).await
    }

    /// Has the machine keep the journal from now on, if it should. `shell` goes through `jump_host`.
    pub fn add_journal_host(&self, shell: &Shell, jump_host: Option<&Shell>) {
        if self.locked.is_some() {
            self.read(|record| {
                self.journal_hosts
                    .add_journal_host(record, shell, jump_host)
            });
        }
    }

    /// Returns once that control plane has the journal, if the cluster has one.
    pub async fn send_journal(&self, shell: &Shell) -> Result<(), Failure> {
        let stored = self.stored.lock().await;
        match stored.journal.as_ref().zip(self.locked.as_ref()) {
            Some((own, locked)) => {
                journal::write(shell, stored.serial, &seal(own, locked.cluster()).await?).await
            }
            None => Ok(()),
        }
    }

    /// Stores the manifests that are being applied. The next [`StateWriter::store`] commits them.
    pub async fn store_applied(&self, text: &str, digest: String) -> Result<(), Failure> {
        if let Some(locked) = &self.locked {
            let written = locked.write(APPLIED, text).await;
            written.map_err(|error| from_state(&error))?;
        }
        self.stage(|record| record.applied = Some(digest));
        Ok(())
    }

    pub async fn store_manifests(&self, manifests: &Manifests) -> Result<(), kedger_state::Error> {
        match &self.locked {
            Some(locked) => locked.write_manifests(manifests).await,
            None => Ok(()),
        }
    }

    /// Returns the lock, once nothing else uses this writer.
    pub fn into_locked(self: Arc<Self>) -> Option<Locked> {
        Arc::into_inner(self)?.locked
    }

    fn current(&self) -> MutexGuard<'_, ClusterRecord> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl ProviderState for StateWriter {
    fn notes(&self) -> BTreeSet<String> {
        self.read(|record| record.notes.clone())
    }

    async fn note(&self, note: String) -> Result<(), Failure> {
        self.store(|record| record.notes.extend([note])).await
    }

    async fn remove_note(&self, note: &str) -> Result<(), Failure> {
        self.store(|record| record.notes.retain(|kept| kept != note))
            .await
    }

    fn is_provisional(&self) -> bool {
        self.read(|record| record.journal.is_some())
    }
}
