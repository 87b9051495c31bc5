//! What becomes of backups when the state changes, moves or goes.

use std::time::Duration;

use kedger_backup::Archive;
use kedger_cloud::Kept;
use kedger_engine::Failure;
use kedger_state::{Change, Protection, Store};

use crate::cluster::required;
use crate::record::{RECORD, Record};
use crate::{Error, Kedger};

/// How long a backup store may hold up an operation that can do without it.
const PATIENCE: Duration = Duration::from_secs(20);

/// Where a stored cluster's backups are.
struct Whereabouts {
    archive: Archive,
    record: Record,
    is_beside_state: bool,
}

impl Kedger {
    /// Brings the copy of the state beside the backups up to date. A failure is only reported.
    pub(crate) async fn keep_state_copy(&self, name: &str) {
        // A cluster that is gone, or was never begun, has nothing to keep.
        let found = self.whereabouts(name).await.ok();
        let Some(found) = found.filter(|found| found.record.home.is_some()) else {
            return;
        };
        let keeping = async {
            let (state, _) = self.copy_state(name, &found.record).await?;
            found.archive.keep_state(&state).await
        };
        let keeping = self
            .interrupt
            .run_until_cancelled(briefly(&found.archive, keeping));
        if let Some(Err(failure)) = keeping.await {
            self.note(format!(
                "the copy of the state among the backups is out of date: {}",
                failure.message
            ));
        }
    }

    /// Changes a cluster's encryption, and with it who can open the keys of its backups.
    pub async fn change_encryption(
        &self,
        name: &str,
        change: &Change,
    ) -> Result<Option<Protection>, Error> {
        let store = self.store.cluster(name)?;
        let changing = async { Ok(store.change_encryption(change).await?) };
        let protection = self.unless_interrupted(changing).await?;
        self.keep_state_copy(name).await;
        let Ok(Whereabouts {
            archive, record, ..
        }) = self.whereabouts(name).await
        else {
            return Ok(protection);
        };
        if let Some(readers) = protection.as_ref().filter(|_| record.home.is_some()) {
            let sealing = async { Ok(archive.reseal(&self.store, readers).await) };
            for failure in self.unless_interrupted(sealing).await? {
                self.note(format!(
                    "older backups keep their former readers: {}",
                    failure.message
                ));
            }
        }
        let is_scheduled = record
            .machines
            .values()
            .any(|entry| entry.schedule.is_some());
        if is_scheduled && !matches!(change, Change::Add(_)) {
            self.note(format!(
                "scheduled backups pause until `kedger update cluster --name {name} --yes` has told the control planes"
            ));
        }
        Ok(protection)
    }

    /// Moves a cluster's state to another store, and the backups that are beside it. Run again
    /// after any failure, it carries on.
    pub async fn move_cluster(&self, name: &str, to: &Store) -> Result<(), Error> {
        let there = Self {
            store: to.clone(),
            ..self.clone()
        };
        let moving = async {
            let source = self.store.cluster(name)?;
            let moved = source.move_to(to).await;
            let left = match there.whereabouts(name).await {
                Ok(new) if new.is_beside_state && !source.exists().await? => {
                    Some((self.archive_at(None, name, &new.record.id)?, new.archive))
                }
                _ => None,
            };
            match left {
                Some((old, new)) if old.catalogue().await?.has_state() => {
                    old.copy_to(&new).await?;
                    self.clear_backups(name, &old, true).await?;
                    // The lock removes the cluster's folder as it goes, now that nothing is in it.
                    source.lock("move cluster").await?.release().await?;
                }
                _ => moved?,
            }
            there.keep_state_copy(name).await;
            Ok(())
        };
        self.unless_interrupted(moving).await
    }

    /// Sees to the backups of a cluster whose state is about to go, and gives them if they stay.
    /// Unless they are to be deleted, their store cannot stop a deletion.
    pub(crate) async fn leave_backups(
        &self,
        name: &str,
        delete: bool,
        apply: bool,
    ) -> Result<Option<Kept>, Error> {
        let found = match self.whereabouts(name).await {
            Ok(found) if found.record.home.is_some() => found,
            Err(error) if delete => return Err(error),
            _ => return Ok(None),
        };
        let archive = &found.archive;
        let clear = || self.clear_backups(name, archive, found.is_beside_state);
        if delete {
            let count = archive.catalogue().await?.complete.len();
            if apply {
                clear().await?;
            }
            let verb = if apply { "deleted" } else { "to be deleted" };
            self.note(format!(
                "{verb}: {} in {}",
                backups(count),
                archive.address()
            ));
            return Ok(None);
        }
        let counting = async {
            let count = archive.catalogue().await?.complete.len();
            // A copy of the state is of no use without a snapshot.
            if count == 0 && apply {
                clear().await?;
            }
            Ok(count)
        };
        let reason = match briefly(archive, counting).await {
            Ok(0) => return Ok(None),
            Ok(count) => format!(
                "{}, with the cluster's keys; --delete-backups deletes them",
                backups(count)
            ),
            Err(failure) => failure.message,
        };
        Ok(Some(Kept {
            kind: "backups",
            name: archive.address(),
            reason,
            monthly: None,
        }))
    }

    async fn clear_backups(
        &self,
        name: &str,
        archive: &Archive,
        is_beside_state: bool,
    ) -> Result<(), Failure> {
        archive.clear().await?;
        if let (true, Ok(shelf)) = (
            is_beside_state,
            self.store.cluster(name).and_then(|state| state.shelf()),
        ) {
            shelf.tidy().await;
        }
        Ok(())
    }

    /// It needs no manifests that still check, since a deletion does not.
    async fn whereabouts(&self, name: &str) -> Result<Whereabouts, Error> {
        let store = self.store.cluster(name)?;
        let (manifests, record) =
            tokio::join!(store.manifests(), required::<Record>(&store, RECORD));
        let address = match manifests {
            Err(kedger_state::Error::Damaged { .. }) => None,
            manifests => manifests?.backup_store().map(str::to_owned),
        };
        let record = record?;
        Ok(Whereabouts {
            archive: self.archive_at(address.as_deref(), name, &record.id)?,
            record,
            is_beside_state: address.is_none(),
        })
    }
}

/// Gives up on work that takes an archive's store too long.
pub(crate) async fn briefly<T>(
    archive: &Archive,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let late = |_| {
        Failure::permanent(format!(
            "{} gave no answer in {PATIENCE:?}",
            archive.address()
        ))
    };
    tokio::time::timeout(PATIENCE, work).await.map_err(late)?
}

fn backups(count: usize) -> String {
    format!("{count} backup{}", if count == 1 { "" } else { "s" })
}
