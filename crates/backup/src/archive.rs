//! One cluster's folder in a backup store: listing it, adding to it and pruning it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use kedger_engine::Failure;
use kedger_state::{BlobStore, Protection, Store};
use serde_json::Value;

use crate::state_copy::{CURRENT, READERS, is_state_copy, readers_file};
use crate::{
    Backup, Name, Packed, Reason, Result, StateCopy, from_state, parse, private_folder, to_json,
};

/// How many small requests are under way at once.
const AT_ONCE: usize = 16;
const DAY: SignedDuration = SignedDuration::from_hours(24);

/// The backups of one cluster.
#[derive(Clone, Debug)]
pub struct Archive {
    /// The store that holds it and other clusters' archives, if that is known.
    pub(crate) store: Option<Arc<dyn BlobStore>>,
    pub(crate) blob_store: Arc<dyn BlobStore>,
    pub(crate) cluster_id: String,
}

/// An archive's contents, judged by file names. Files with other names are not kedger's.
#[derive(Debug, Default)]
pub struct Catalogue {
    /// The backups that have their index, oldest first.
    pub complete: BTreeSet<Name>,
    /// The other files of each backup, complete or not.
    pub(crate) parts: BTreeMap<Name, Vec<String>>,
    states: Vec<String>,
    readers: Vec<String>,
}

impl Catalogue {
    /// Whether a copy of the state is kept.
    pub fn has_state(&self) -> bool {
        !self.states.is_empty()
    }

    /// The newest backup, apart from those taken just before a restore.
    pub fn latest(&self) -> Option<Name> {
        let mut complete = self.complete.iter().copied();
        complete.rfind(|name| name.reason != Reason::Restore)
    }

    fn names(&self) -> BTreeSet<Name> {
        (self.complete.iter().chain(self.parts.keys()).copied()).collect()
    }
}

impl Archive {
    /// The part of `store` for the cluster with that ID. It need not exist.
    pub fn new(store: Arc<dyn BlobStore>, cluster_id: &str) -> Self {
        Self {
            blob_store: store.below(cluster_id),
            store: Some(store),
            cluster_id: cluster_id.to_owned(),
        }
    }

    pub(crate) fn at(blob_store: Arc<dyn BlobStore>, cluster_id: &str) -> Self {
        Self {
            blob_store,
            store: None,
            cluster_id: cluster_id.to_owned(),
        }
    }

    /// Its folder.
    pub fn blob_store(&self) -> &dyn BlobStore {
        &*self.blob_store
    }

    /// Whether both are the same files, however their addresses are spelt.
    pub fn shares_place_with(&self, other: &Self) -> bool {
        self.blob_store.place() == other.blob_store.place()
    }

    /// Where its files are.
    pub fn address(&self) -> String {
        self.blob_store.address()
    }

    /// It takes one listing, and reads no file.
    pub async fn catalogue(&self) -> Result<Catalogue> {
        let mut catalogue = Catalogue::default();
        for file in self.blob_store.list().await.map_err(from_state)?.files {
            let (id, rest) = file.split_once('.').unwrap_or_default();
            match Name::parse(id) {
                Some(name) if rest == "json" => drop(catalogue.complete.insert(name)),
                Some(name) => catalogue.parts.entry(name).or_default().push(file),
                None if is_state_copy(&file) => catalogue.states.push(file),
                None if file.starts_with(READERS) => catalogue.readers.push(file),
                None => {}
            }
        }
        Ok(catalogue)
    }

    /// Every complete backup, oldest first, or what is wrong with its index.
    pub async fn backups(&self) -> Result<Vec<Result<Backup>>> {
        let names = self.catalogue().await?.complete;
        let indexes = stream::iter(names).map(|name| self.index(name));
        let indexes: Vec<_> = indexes.buffered(AT_ONCE).collect().await;
        Ok(indexes.into_iter().filter_map(Result::transpose).collect())
    }

    /// A backup's index, unless it has just been pruned.
    pub(crate) async fn index(&self, name: Name) -> Result<Option<Backup>> {
        let read = self.blob_store.read(&name.index_file()).await;
        let Some(bytes) = read.map_err(from_state)? else {
            return Ok(None);
        };
        let corrupt = |reason: &str| corrupt(name, &format!("its index {reason}"));
        let backup: Backup = parse(&bytes).map_err(|reason| corrupt(&reason))?;
        if backup.cluster_id != self.cluster_id {
            return Err(self.foreign(&backup));
        }
        match backup.fits(name) {
            true => Ok(Some(backup)),
            false => Err(corrupt("does not describe it")),
        }
    }

    pub(crate) fn foreign(&self, backup: &Backup) -> Failure {
        Failure::permanent(format!("the backup {} is another cluster's", backup.id))
            .with(
                "evidence",
                format!(
                    "it is of {} with the ID {}, and this cluster has the ID {}",
                    backup.cluster, backup.cluster_id, self.cluster_id
                ),
            )
            .help("`kedger get backups` lists this cluster's own")
    }

    /// A name for a backup that begins at `now`, which no other has or follows within its second.
    pub async fn next_name(&self, now: Timestamp, reason: Reason) -> Result<Name> {
        let names = self.catalogue().await?.names();
        let mut second = now.as_second();
        while names.iter().any(|name| name.taken.as_second() == second) {
            second += 1;
        }
        let taken = Timestamp::from_second(second).map_err(Failure::permanent)?;
        Ok(Name { taken, reason })
    }

    /// Brings the copy of the state up to date, and stops control planes that would still encrypt
    /// to another key than its own.
    pub async fn keep_state(&self, state: &StateCopy) -> Result<()> {
        let (catalogue, current) = tokio::join!(self.catalogue(), self.state());
        // Whatever is wrong with the stored one, writing either repairs it or says why not.
        let (present, current) = (catalogue?.readers, current.ok().flatten());
        if current
            .as_ref()
            .is_some_and(|kept| kept.serial > state.serial)
        {
            let message = format!(
                "{} holds a later state of {}",
                self.address(),
                state.cluster
            );
            return Err(Failure::permanent(message).help("`kedger recover state` brings it back"));
        }
        let wanted = readers_file(state.public_key.as_deref());
        for stale in present.iter().filter(|file| **file != wanted) {
            self.delete(stale).await?;
        }
        if !present.contains(&wanted) {
            let written = self.blob_store.write(&wanted, Vec::new()).await;
            written.map_err(from_state)?;
        }
        if state.public_key.is_none() && self.blob_store.is_public(&wanted).await {
            // Without this file, control planes store nothing either.
            self.delete(&wanted).await?;
            let message = format!(
                "anybody can read {} without credentials, and the backups of {} are not encrypted",
                self.address(),
                state.cluster
            );
            return Err(Failure::permanent(message)
                .help("make the bucket private, or run `kedger encrypt state`"));
        }
        state.write(&*self.blob_store, current).await
    }

    /// The latest copy of the state.
    pub async fn state(&self) -> Result<Option<StateCopy>> {
        StateCopy::read(&*self.blob_store, CURRENT).await
    }

    /// Applies `change` to one record in every copy of the state. It returns whether it changed anything.
    pub async fn edit_states(
        &self,
        store: &Store,
        record: &str,
        change: fn(&mut Value) -> bool,
    ) -> Result<()> {
        for file in self.catalogue().await?.states {
            let Some(copy) = StateCopy::read(&*self.blob_store, &file).await? else {
                continue;
            };
            if let Some(edited) = copy.edited(store, record, change).await? {
                let written = self.blob_store.write(&file, to_json(&edited)?).await;
                written.map_err(from_state)?;
            }
        }
        Ok(())
    }

    /// Stores a backup's snapshots, by etcd cluster, and then its index.
    pub async fn add(
        &self,
        mut backup: Backup,
        snapshots: BTreeMap<String, Packed>,
    ) -> Result<Backup> {
        let name = backup.name();
        for (etcd, packed) in snapshots {
            let file = name.snapshot_file(&etcd, backup.encrypted);
            let uploaded = self.blob_store.upload(&file, &packed.path()).await;
            uploaded.map_err(from_state)?;
            backup.snapshots.insert(etcd, packed.snapshot);
        }
        let (file, index) = (name.index_file(), to_json(&backup)?);
        self.blob_store
            .write(&file, index)
            .await
            .map_err(from_state)?;
        Ok(backup)
    }

    /// Removes the backups that are more than `days` older than `good`, which has just been
    /// verified, and what is left of any that was interrupted more than a day before it.
    pub async fn prune(&self, good: &Backup, days: u32) -> Result<()> {
        let catalogue = self.catalogue().await?;
        let retention = DAY.saturating_mul(days.try_into().unwrap_or(i32::MAX));
        let is_due = |name: &Name| {
            let is_complete = catalogue.complete.contains(name);
            good.taken.duration_since(name.taken) > if is_complete { retention } else { DAY }
        };
        let due: Vec<_> = catalogue.names().into_iter().filter(is_due).collect();
        self.remove(&catalogue, due).await
    }

    /// Lets `readers`, and nobody else, open the earlier copies of the state, and with them the
    /// backups of their time. It returns the failures, if any.
    pub async fn reseal(&self, store: &Store, readers: &Protection) -> Vec<Failure> {
        let (catalogue, current) = tokio::join!(self.catalogue(), self.state());
        let (files, current) = match (catalogue, current) {
            (Ok(catalogue), Ok(current)) => (catalogue.states, current.map(|copy| copy.generation)),
            (Err(failure), _) | (_, Err(failure)) => return vec![failure],
        };
        let mut failures = Vec::new();
        for file in files {
            let resealing = async {
                let copy = StateCopy::read(&*self.blob_store, &file).await?;
                let Some(copy) = copy.filter(|copy| Some(&copy.generation) != current.as_ref())
                else {
                    return Ok(());
                };
                let bytes = to_json(&copy.for_readers(store, readers).await?)?;
                self.blob_store
                    .write(&file, bytes)
                    .await
                    .map_err(from_state)
            };
            failures.extend(resealing.await.err());
        }
        failures
    }

    /// Removes every backup, and then the copies of the state.
    pub async fn clear(&self) -> Result<()> {
        let catalogue = self.catalogue().await?;
        let all = catalogue.names().into_iter().collect();
        self.remove(&catalogue, all).await?;
        for file in catalogue.readers.iter().chain(&catalogue.states) {
            self.delete(file).await?;
        }
        self.blob_store.clean_up().await;
        Ok(())
    }

    /// Copies to another archive the files that it lacks.
    pub async fn copy_to(&self, other: &Self) -> Result<()> {
        let (here, there) = (self.catalogue().await?, other.catalogue().await?);
        let mut files = [here.states.clone(), here.readers.clone()].concat();
        for name in here.complete.difference(&there.complete) {
            files.extend(here.parts.get(name).into_iter().flatten().cloned());
            files.push(name.index_file());
        }
        let folder = private_folder()?;
        let local = folder.path().join("file");
        for file in files {
            let found = self.blob_store.download(&file, &local).await;
            if found.map_err(from_state)? {
                let copied = other.blob_store.upload(&file, &local).await;
                copied.map_err(from_state)?;
            }
        }
        Ok(())
    }

    /// The index goes first, so that a partly deleted backup never looks complete.
    async fn remove(&self, catalogue: &Catalogue, names: Vec<Name>) -> Result<()> {
        let remove = |name: Name| async move {
            self.delete(&name.index_file()).await?;
            for file in catalogue.parts.get(&name).into_iter().flatten() {
                self.delete(file).await?;
            }
            Ok(())
        };
        let removals = stream::iter(names).map(remove);
        removals.buffer_unordered(AT_ONCE).try_collect().await
    }

    async fn delete(&self, file: &str) -> Result<()> {
        self.blob_store.delete(file).await.map_err(from_state)
    }
}

pub(crate) fn corrupt(name: Name, reason: &str) -> Failure {
    Failure::permanent(format!("the backup {name} is corrupt: {reason}"))
        .help("choose another; `kedger get backups` lists them")
}
