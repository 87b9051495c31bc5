//! Moving a cluster to another store. At every moment, at least one of the two has a complete copy.

use std::collections::BTreeMap;

use kedger_spec::Manifests;
use tokio::sync::OnceCell;

use crate::layout::{self, ARRIVING, FORMAT, KEYRING};
use crate::{ClusterStore, Error, Locked, Place, Result, Store};

const PURPOSE: &str = "move cluster";

/// All of a cluster: its records and keyring as they are stored, and its manifests.
struct Contents {
    files: BTreeMap<String, Vec<u8>>,
    manifests: Manifests,
}

impl ClusterStore {
    /// Fails if [`ClusterStore::move_to`] would refuse. It takes no lock and writes nothing.
    pub async fn check_move(&self, to: &Store) -> Result<()> {
        let target = self.target_in(to)?;
        let contents = self.contents_for(&target).await?;
        target.has_arrived(&contents).await.map(drop)
    }

    /// Copies the cluster, reads the copy back, and only then removes the original. After any
    /// failure, running it again continues the move.
    pub async fn move_to(&self, to: &Store) -> Result<()> {
        let target = self.target_in(to)?;
        if !self.exists().await? && !self.files().await?.is_empty() && target.exists().await? {
            return self.finish_leaving().await;
        }
        self.check_move(to).await?;
        let source = self.lock(PURPOSE).await?;
        let mut copy = target.lock(PURPOSE).await?;
        let contents = self.contents_for(&target).await?;
        if !target.has_arrived(&contents).await? {
            copy.keyring = OnceCell::from(self.keyring().await?);
            copy.receive(&contents).await?;
        }
        source.remove().await?;
        copy.release().await
    }

    /// Puts the cluster in a store that has none of its name, and leaves the original as it is.
    pub async fn copy_to(&self, to: &Store, purpose: &str) -> Result<()> {
        let target = self.target_in(to)?;
        let contents = self.contents_for(&target).await?;
        let mut copy = target.lock(purpose).await?;
        if !target.has_arrived(&contents).await? {
            copy.keyring = OnceCell::from(self.keyring().await?);
            copy.receive(&contents).await?;
        }
        copy.release().await
    }

    /// Overwrites the older or damaged copy in `target`. The record `last` is written last, so that
    /// until the end it shows that the copy is still the old one.
    pub async fn overwrite(&self, target: &mut Locked, last: &str) -> Result<()> {
        let (here, last) = (target.cluster().clone(), layout::record_file(last)?);
        let mut contents = self.contents_for(&here).await?;
        target.keyring = OnceCell::from(self.keyring().await?);
        let last_bytes = contents.files.remove(&last);
        for (file, bytes) in &contents.files {
            target.store(file, bytes.clone()).await?;
        }
        target.write_manifests(&contents.manifests).await?;
        for file in here.copied_files().await?.into_keys() {
            if file != last && !contents.files.contains_key(&file) {
                target.delete(&file).await?;
            }
        }
        match last_bytes {
            Some(bytes) => target.store(&last, bytes).await,
            None => Ok(()),
        }
    }

    /// Taking the lock finishes a removal that was interrupted, unless only its last file was left.
    async fn finish_leaving(&self) -> Result<()> {
        let locked = self.lock(PURPOSE).await?;
        if self.files().await? == [FORMAT] {
            locked.delete(FORMAT).await?;
        }
        locked.release().await
    }

    fn target_in(&self, to: &Store) -> Result<Self> {
        let target = to.cluster(&self.name)?;
        if target.address() == self.address() || self.shares_folder_with(&target) {
            return Err(Error::refused(
                format!("{to} is the store that {} is to be moved from", self.name),
                "name the old store with --state and the new one with --to",
            ));
        }
        Ok(target)
    }

    /// Whether both are the same files, however their addresses are spelt.
    fn shares_folder_with(&self, other: &Self) -> bool {
        let place = |cluster: &Self| {
            let blob_store = cluster
                .store
                .blob_store(&cluster.address(), "--state")
                .ok()?;
            Some(match blob_store.place() {
                Place::Folder(path) => Place::Folder(path.canonicalize().ok()?),
                bucket => bucket,
            })
        };
        place(self).is_some_and(|own| Some(own) == place(other))
    }

    /// The cluster as it would be at `target`.
    async fn contents_for(&self, target: &Self) -> Result<Contents> {
        let mut manifests = self.manifests().await?;
        manifests.cluster.set_config_base(&target.address());
        Ok(Contents {
            files: self.copied_files().await?,
            manifests,
        })
    }

    async fn copied_files(&self) -> Result<BTreeMap<String, Vec<u8>>> {
        let mut copied = BTreeMap::new();
        for file in self.files().await? {
            if (layout::is_record(&file) || file == KEYRING)
                && let Some(bytes) = self.stored(&file).await?
            {
                copied.insert(file, bytes);
            }
        }
        Ok(copied)
    }

    /// True if exactly `contents` are here, false if no cluster is here, and otherwise an error.
    async fn has_arrived(&self, contents: &Contents) -> Result<bool> {
        let (exists, files) = (self.exists().await?, self.copied_files().await?);
        let is_leftover = |file: &String| layout::MARKS.contains(&file.as_str());
        if !exists && (files.is_empty() || self.files().await?.iter().any(is_leftover)) {
            return Ok(false);
        }
        let text = |manifests: &Manifests| kedger_spec::to_yaml(&manifests.documents());
        if exists
            && files == contents.files
            && text(&self.manifests().await?) == text(&contents.manifests)
        {
            return Ok(true);
        }
        Err(Error::refused(
            format!(
                "{} holds a cluster that differs from this one",
                self.address()
            ),
            "choose another store; if it is an old copy of this cluster, `kedger recover state` \
             brings it up to date",
        ))
    }
}

impl Locked {
    async fn receive(&self, contents: &Contents) -> Result<()> {
        let here = self.cluster();
        let garbled = || Error::Unstorable {
            address: here.address(),
            reason: "it does not read back as it was written".to_owned(),
        };
        self.store(ARRIVING, Vec::new()).await?;
        for (file, bytes) in &contents.files {
            self.store(file, bytes.clone()).await?;
        }
        // Checked before the manifests make it a cluster that somebody could use.
        if here.copied_files().await? != contents.files {
            return Err(garbled());
        }
        self.write_manifests(&contents.manifests).await?;
        if !here.has_arrived(contents).await? {
            return Err(garbled());
        }
        self.delete(ARRIVING).await
    }
}
