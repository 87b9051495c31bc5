//! Keeping the copies of the state, which are stored with the backups, in sync with the state.

use std::time::Duration;

use kedger_backup::Archive;
use kedger_engine::Failure;
use kedger_plan::state::{ClusterRecord, RECORD};
use kedger_state::{Change, Protection};

use crate::cluster::required;
use crate::{Error, Kedger};

/// How long a backup store may delay an operation that does not need it.
const PATIENCE: Duration = Duration::from_secs(20);

/// Where a stored cluster's backups are.
pub(crate) struct BackupLocations {
    pub record: ClusterRecord,
    /// In the store that its manifests name, if any.
    pub named: Option<Archive>,
    /// Beside its state, unless nothing is there and nothing is meant to be.
    pub beside: Option<Archive>,
}

impl BackupLocations {
    pub fn archives(&self) -> impl Iterator<Item = &Archive> {
        self.named.iter().chain(&self.beside)
    }
}

impl Kedger {
    /// Brings the copy of the state among the backups up to date. A failure is only reported.
    pub(crate) async fn keep_state_copy(&self, name: &str) {
        // A cluster that is gone has nothing to keep, and a damaged state must not replace a good copy.
        let is_whole = async { self.store.cluster(name)?.manifests().await };
        let (Ok(found), Ok(_)) = tokio::join!(self.backup_locations(name), is_whole) else {
            return;
        };
        for archive in found.archives() {
            let keeping = briefly(archive, async {
                let (state, _) = self.copy_state(name, &found.record).await?;
                archive.keep_state(&state).await
            });
            if let Some(Err(failure)) = self.interrupt.run_until_cancelled(keeping).await {
                self.note(format!(
                    "the copy of the state among the backups was not renewed: {}",
                    failure.message
                ));
            }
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
        let Ok(found) = self.backup_locations(name).await else {
            return Ok(protection);
        };
        if let Some(readers) = &protection {
            for archive in found.archives() {
                self.reseal(archive, readers).await?;
            }
        }
        self.renew_schedules(name).await?;
        Ok(protection)
    }

    async fn reseal(&self, archive: &Archive, readers: &Protection) -> Result<(), Error> {
        let sealing = async { Ok(archive.reseal(&self.store, readers).await) };
        for failure in self.unless_interrupted(sealing).await? {
            self.note(format!(
                "older backups keep their former readers until `kedger encrypt state` can open them: {}",
                failure.message
            ));
        }
        Ok(())
    }

    /// It needs no valid manifests, since a deletion does not. A cluster of which nothing
    /// has been made has no archives.
    pub(crate) async fn backup_locations(&self, name: &str) -> Result<BackupLocations, Error> {
        let store = self.store.cluster(name)?;
        let (manifests, record) =
            tokio::join!(store.manifests(), required::<ClusterRecord>(&store, RECORD));
        let address = match manifests {
            Err(kedger_state::Error::Damaged { .. } | kedger_state::Error::NotFound { .. }) => None,
            manifests => manifests?.backup_store().map(str::to_owned),
        };
        let record = record?;
        let (mut named, mut beside) = (None, None);
        if record.location.is_some() {
            let default = self.archive_at(None, name, &record.id)?;
            let chosen = self.archive_at(address.as_deref(), name, &record.id)?;
            named = Some(chosen).filter(|chosen| !chosen.shares_place_with(&default));
            // What was kept there before a store was named holds the cluster's keys all the same.
            // Terraform's state may be encrypted, so its keys reach this computer only with a backup.
            let provider = self.dependencies.provider(Some(&record.cloud), None)?;
            let is_meant =
                !self.store.capabilities().is_confidential || provider.is_on_this_computer();
            if named.is_none() && is_meant || default.catalogue().await?.has_state() {
                beside = Some(default);
            }
        }
        Ok(BackupLocations {
            record,
            named,
            beside,
        })
    }
}

/// Times out if an archive's store is too slow.
pub(super) async fn briefly<T>(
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
