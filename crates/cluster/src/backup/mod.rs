//! Backups: taking them, listing them, fetching one for a restore, and how other operations handle
//! them.

mod monitoring;
mod on_machines;
mod on_removal;
mod recover;
mod schedule;
mod state_copy;
mod take;

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use kedger_backup::{Archive, Opened, StateCopy};
pub use kedger_backup::{Backup, Reason};
use kedger_distro::Shell;
use kedger_engine::Failure;
use kedger_pki::Keys;
use kedger_plan::state::{ClusterRecord, KEYS};
use kedger_spec::Spec;
use kedger_state::Cipher;
use serde::Serialize;

pub use self::recover::Recovery;
pub(crate) use self::schedule::ScheduleSetup;
use crate::cluster::{Cluster, required};
use crate::error::from_state;
use crate::{Error, Kedger};

pub(crate) const SETTING: &str = "spec.etcdClusters[main].backups.backupStore";

/// A backup that has passed every check, on this computer until it is dropped.
pub(crate) struct Fetched {
    pub backup: Backup,
    /// The keys that the cluster had when it was taken.
    pub keys: Keys,
    /// By etcd cluster, as etcd gave them.
    pub snapshots: BTreeMap<String, Arc<File>>,
}

/// A row of `get backups`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedBackup {
    #[serde(flatten)]
    pub backup: Backup,
    /// The control plane that has it, if the backup store does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_on: Option<String>,
}

impl Kedger {
    /// The complete backups of a cluster, oldest first, and the address of the backup store. One whose
    /// index is damaged or another cluster's is reported and left out.
    pub async fn backups(&self, name: &str) -> Result<(Vec<ListedBackup>, String), Error> {
        let view = self.view(name).await?;
        let record = view.state.read(ClusterRecord::clone);
        let archive = self.archive(&view.cluster.spec, &record)?;
        let on_machines = async {
            let scheduled = record
                .machines
                .values()
                .filter(|it| it.schedule.is_some())
                .count();
            let shells = match scheduled {
                0 => Vec::new(),
                _ => view.control_planes().await,
            };
            if shells.len() < scheduled {
                self.note("not shown: the backups on control planes that do not answer over SSH");
            }
            let kept = on_machines::list(&shells, &record.id).await.into_iter();
            Vec::from_iter(kept.map(|(backup, shell)| (backup, Some(shell.machine().to_owned()))))
        };
        let listing = async { Ok(tokio::join!(archive.backups(), on_machines)) };
        let (indexes, on_machines) = self.unless_interrupted(listing).await?;
        let left_out = |failure: &Failure| self.note(format!("not shown: {}", failure.message));
        let stored = indexes?
            .into_iter()
            .filter_map(|index| Some((index.inspect_err(left_out).ok()?, None)));
        let all = stored
            .chain(on_machines)
            .map(|(backup, only_on)| ListedBackup { backup, only_on });
        let mut all: Vec<_> = all.collect();
        all.sort_by(|one, other| one.backup.id.cmp(&other.backup.id));
        all.dedup_by(|one, other| one.backup.id == other.backup.id);
        Ok((all, archive.address()))
    }

    /// Downloads the backup `id`, or else the latest, and refuses one that fails any check. With
    /// `keep`, one that only a control plane has is also put in the backup store.
    pub(crate) async fn fetch_backup(
        &self,
        (cluster, record): (&Cluster, &ClusterRecord),
        id: Option<&str>,
        control_planes: &[Shell],
        keep: bool,
    ) -> Result<Fetched, Error> {
        let archive = self.archive(&cluster.spec, record)?;
        let (present, _) = self.copy_state(&cluster.spec.name, record).await?;
        let (catalogue, mut kept) = tokio::join!(
            archive.catalogue(),
            on_machines::list(control_planes, &record.id)
        );
        let catalogue = catalogue?;
        kept.retain(|(backup, _)| match id {
            Some(id) => {
                backup.id == id && catalogue.complete.iter().all(|name| name.to_string() != id)
            }
            None => catalogue
                .latest()
                .is_none_or(|stored| stored.taken < backup.taken),
        });
        let Opened {
            backup,
            state,
            snapshots,
        } = match kept.iter().max_by_key(|(backup, _)| backup.taken) {
            None => archive.fetch(id, &present, &self.store).await?,
            Some((backup, shell)) => {
                let (own, _folder) = self.download(backup, shell).await?;
                let opened = own
                    .fetch_with_keys_in(&archive, Some(&backup.id), &present, &self.store)
                    .await?;
                if keep {
                    archive.keep_state(&present).await?;
                    own.copy_to(&archive).await?;
                }
                opened
            }
        };
        Ok(Fetched {
            keys: required(&state, KEYS).await?,
            backup,
            snapshots,
        })
    }

    pub(crate) fn archive(&self, spec: &Spec, record: &ClusterRecord) -> Result<Archive, Failure> {
        self.archive_at(spec.backups.store.as_deref(), &spec.name, &record.id)
    }

    fn archive_at(&self, store: Option<&str>, name: &str, id: &str) -> Result<Archive, Failure> {
        let blob_store = match store {
            Some(address) => self.store.blob_store(address, SETTING),
            None => self
                .store
                .cluster(name)
                .and_then(|state| state.blob_store()),
        };
        Ok(Archive::new(
            blob_store.map_err(|error| from_state(&error))?,
            id,
        ))
    }

    pub(crate) async fn copy_state(
        &self,
        name: &str,
        record: &ClusterRecord,
    ) -> Result<(StateCopy, Option<Cipher>), Failure> {
        StateCopy::of(&self.store, name, (&record.id, record.serial), KEYS).await
    }
}
