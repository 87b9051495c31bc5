//! Backups: taking them, listing them, fetching one for a restore, and what other operations owe
//! them.

mod keeping;
mod leaving;
mod oversight;
mod recover;
mod take;

use std::collections::BTreeMap;
use std::path::PathBuf;

use kedger_backup::{Archive, StateCopy};
pub use kedger_backup::{Backup, Reason};
use kedger_engine::Failure;
use kedger_pki::Keys;
use kedger_spec::Spec;
use kedger_state::Cipher;
use tempfile::TempDir;

pub(crate) use self::oversight::folder_is_out_of_reach;
pub use self::recover::Recovery;
use crate::cluster::{Cluster, required};
use crate::error::from_state;
use crate::record::{KEYS, Record};
use crate::{Error, Kedger};

pub(crate) const SETTING: &str = "spec.etcdClusters[main].backups.backupStore";

/// A backup that has passed every check, on this computer until it is dropped.
pub(crate) struct Fetched {
    pub backup: Backup,
    /// The keys that the cluster had when it was taken.
    pub keys: Keys,
    /// By etcd cluster, as etcd gave them.
    pub snapshots: BTreeMap<String, PathBuf>,
    _folder: TempDir,
}

impl Kedger {
    /// The complete backups of a cluster, oldest first, and where they are. One whose index is
    /// damaged or another cluster's is reported and left out.
    pub async fn backups(&self, name: &str) -> Result<(Vec<Backup>, String), Error> {
        let (cluster, record) = self.open(name).await?;
        let archive = self.archive(&cluster.spec, &record)?;
        let listing = self.unless_interrupted(async { Ok(archive.backups().await?) });
        let left_out = |failure: &Failure| self.note(format!("not shown: {}", failure.message));
        let indexes = listing.await?.into_iter();
        let backups = indexes.filter_map(|index| index.inspect_err(left_out).ok());
        Ok((backups.collect(), archive.address()))
    }

    /// Downloads the backup `id`, or else the latest, and refuses one that fails any check.
    pub(crate) async fn fetch_backup(
        &self,
        cluster: &Cluster,
        record: &Record,
        id: Option<&str>,
    ) -> Result<Fetched, Error> {
        let archive = self.archive(&cluster.spec, record)?;
        let (present, _) = self.copy_state(&cluster.spec.name, record).await?;
        let opened = archive.fetch(id, &present, &self.store).await?;
        Ok(Fetched {
            keys: required(&opened.state, KEYS).await?,
            backup: opened.backup,
            snapshots: opened.snapshots,
            _folder: opened.folder,
        })
    }

    pub(crate) fn archive(&self, spec: &Spec, record: &Record) -> Result<Archive, Failure> {
        self.archive_at(spec.backups.store.as_deref(), &spec.name, &record.id)
    }

    fn archive_at(&self, store: Option<&str>, name: &str, id: &str) -> Result<Archive, Failure> {
        let shelf = match store {
            Some(address) => self.store.shelf(address, SETTING),
            None => self.store.cluster(name).and_then(|state| state.shelf()),
        };
        Ok(Archive::new(shelf.map_err(|error| from_state(&error))?, id))
    }

    pub(crate) async fn copy_state(
        &self,
        name: &str,
        record: &Record,
    ) -> Result<(StateCopy, Option<Cipher>), Failure> {
        StateCopy::of(&self.store, name, &record.id, KEYS).await
    }
}
