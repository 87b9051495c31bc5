//! Getting a backup out of its archive, with every check on the way.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use kedger_engine::Failure;
use kedger_state::{Cipher, ClusterStore, Store};

use crate::archive::corrupt;
use crate::snapshot::{Unpacking, unpack};
use crate::state_copy::generation_file;
use crate::{
    Archive, Backup, Catalogue, Name, Result, StateCopy, blocking, from_state, no_room,
    private_folder,
};

/// How many backups an error names.
const NAMED: usize = 10;

/// A backup that has passed every check.
#[derive(Debug)]
pub struct Opened {
    pub backup: Backup,
    /// The state with the keys of the backup's time.
    pub state: ClusterStore,
    /// As etcd gave them, by etcd cluster. The files have no names, so they end with this process.
    pub snapshots: BTreeMap<String, Arc<File>>,
}

impl Archive {
    /// Downloads, decrypts and checks the backup `id`, or else the latest. `present` is the
    /// cluster's state as it is now, and `store` has the operator's keys.
    pub async fn fetch(
        &self,
        id: Option<&str>,
        present: &StateCopy,
        store: &Store,
    ) -> Result<Opened> {
        self.fetch_with_keys_in(self, id, present, store).await
    }

    /// The same, for an archive whose copies of the state are in another.
    pub async fn fetch_with_keys_in(
        &self,
        keys: &Self,
        id: Option<&str>,
        present: &StateCopy,
        store: &Store,
    ) -> Result<Opened> {
        let backup = self.find(id).await?;
        let state = match backup.generation == present.generation {
            true => present.open(store)?,
            false => keys.state_of(&backup).await?.open(store)?,
        };
        let cipher = state.cipher().await.map_err(from_state)?;
        // The keys of a plain backup may have been encrypted since.
        let cipher = cipher.filter(|_| backup.encrypted);
        if cipher.is_none() && backup.encrypted {
            let reason = "its index says that it is encrypted, and it has no key";
            return Err(corrupt(backup.name(), reason));
        }
        let mut snapshots = BTreeMap::new();
        for etcd in backup.snapshots.keys() {
            let file = self.get(&backup, etcd, cipher.clone()).await?;
            snapshots.insert(etcd.clone(), Arc::new(file));
        }
        Ok(Opened {
            backup,
            state,
            snapshots,
        })
    }

    async fn find(&self, id: Option<&str>) -> Result<Backup> {
        let catalogue = self.catalogue().await?;
        let name = match id {
            Some(id) => Name::parse(id),
            None => catalogue.latest(),
        };
        if let Some(name) = name {
            if let Some(backup) = self.index(name).await? {
                return Ok(backup);
            } else if catalogue.parts.contains_key(&name) {
                return Err(incomplete(name, "it has no index"));
            } else if let Some(other) = self.among_neighbours(name).await {
                return Err(self.foreign(&other));
            }
        }
        Err(self.unknown(id, &catalogue))
    }

    /// A backup of another cluster in the same store, such as an earlier one of the same name.
    async fn among_neighbours(&self, name: Name) -> Option<Backup> {
        let store = self.store.as_ref()?;
        for id in store.list().await.ok()?.folders {
            if let Ok(Some(backup)) = Self::new(store.clone(), &id).index(name).await {
                return Some(backup);
            }
        }
        None
    }

    fn unknown(&self, id: Option<&str>, catalogue: &Catalogue) -> Failure {
        let which = id.map(|id| format!(" {id:?}")).unwrap_or_default();
        let failure =
            Failure::permanent(format!("there is no backup{which} in {}", self.address()));
        let newest = catalogue.complete.iter().rev().take(NAMED);
        let newest: Vec<_> = newest.map(Name::to_string).collect();
        match newest.is_empty() {
            true => failure.help("`kedger create backup` takes one"),
            false => (failure.with("newest", newest.join("\n")))
                .help("`kedger get backups` lists them all"),
        }
    }

    async fn state_of(&self, backup: &Backup) -> Result<StateCopy> {
        let file = generation_file(&backup.generation);
        let copy = StateCopy::read(&*self.blob_store, &file).await?;
        let lacking = format!("{file}, which holds its keys, is missing");
        (copy.filter(|copy| copy.cluster_id == self.cluster_id))
            .ok_or_else(|| incomplete(backup.name(), &lacking))
    }

    async fn get(&self, backup: &Backup, etcd: &str, cipher: Option<Cipher>) -> Result<File> {
        let (name, expected) = (backup.name(), backup.snapshots[etcd].clone());
        let file = name.snapshot_file(etcd, backup.encrypted);
        let folder = private_folder()?;
        let stored = folder.path().join("stored");
        let found = self.blob_store.download(&file, &stored).await;
        if !found.map_err(from_state)? {
            return Err(incomplete(name, &format!("{file} is missing")));
        }
        let unpacked = blocking(move || unpack(&stored, &expected, cipher.as_ref()));
        unpacked.await?.map_err(|why| match why {
            Unpacking::Damaged(reason) => corrupt(name, &format!("{file} {reason}")),
            Unpacking::Local(cause) => no_room(cause),
        })
    }
}

fn incomplete(name: Name, reason: &str) -> Failure {
    Failure::permanent(format!("the backup {name} is incomplete: {reason}"))
        .help("choose another; `kedger get backups` lists them")
}
