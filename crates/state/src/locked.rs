use std::fmt;
use std::sync::Arc;

use kedger_spec::Manifests;
use serde::Serialize;
use tokio::sync::OnceCell;

use crate::encryption::{Keyring, is_encrypted};
use crate::layout::{self, FORMAT, KEYRING, MANIFESTS, MARKS, REMOVING, VERSION};
use crate::{ClusterStore, Error, Lease, Lost, Notice, Result};

/// A cluster's lock, and with it the right to write. Dropping it releases the lock.
pub struct Locked {
    cluster: ClusterStore,
    lease: Box<dyn Lease>,
    /// Whether the folder was empty when the lock was taken.
    is_new: bool,
    lacks_format: bool,
    lacks_manifests: bool,
    format_written: OnceCell<()>,
    is_private: OnceCell<()>,
    /// The keyring for writes, if any. It is loaded at the first write.
    pub(crate) keyring: OnceCell<Option<Arc<Keyring>>>,
}

impl Locked {
    pub(crate) async fn new(cluster: ClusterStore, lease: Box<dyn Lease>) -> Result<Self> {
        let mut files = cluster.files().await?;
        let mut locked = Self {
            cluster,
            lease,
            is_new: false,
            lacks_format: false,
            lacks_manifests: false,
            format_written: OnceCell::new(),
            is_private: OnceCell::new(),
            keyring: OnceCell::new(),
        };
        if let Some(mark) = files.iter().find(|file| MARKS.contains(&file.as_str())) {
            locked.settle(mark).await?;
            files = locked.cluster.files().await?;
        }
        locked.is_new = files.is_empty();
        locked.lacks_format = !files.iter().any(|file| file == FORMAT);
        locked.lacks_manifests = !files.iter().any(|file| file == MANIFESTS);
        Ok(locked)
    }

    /// Cleans up after an interrupted removal or copy, so that no new cluster inherits the old
    /// one's records.
    async fn settle(&self, mark: &str) -> Result<()> {
        // A listing that lags could still show manifests that are gone.
        if self.cluster.stored(MANIFESTS).await?.is_some() {
            self.lease.delete(mark).await
        } else {
            self.purge().await
        }
    }

    /// Resolves if the lock is broken or expires. Whatever relies on it must then stop.
    pub fn lost(&self) -> Lost {
        self.lease.lost()
    }

    /// The same cluster, for reading.
    pub fn cluster(&self) -> &ClusterStore {
        &self.cluster
    }

    /// Replaces a record.
    pub async fn write<T: Serialize + ?Sized>(&self, record: &str, value: &T) -> Result<()> {
        let file = layout::record_file(record)?;
        let mut bytes = serde_json::to_vec_pretty(value)
            .map_err(|_| self.unstorable(&file, "it has no form in JSON".to_owned()))?;
        bytes.push(b'\n');
        self.put(&file, bytes).await
    }

    /// Replaces all manifests at once. The cluster exists from then on, so a new one's records
    /// are to be written first.
    pub async fn write_manifests(&self, manifests: &Manifests) -> Result<()> {
        let bytes = kedger_spec::to_yaml(&manifests.documents()).into_bytes();
        // A cluster whose manifests do not read back could not even be deleted.
        self.cluster
            .parse_manifests(bytes.clone())
            .map_err(|reason| self.unstorable(MANIFESTS, reason))?;
        self.put(MANIFESTS, bytes).await
    }

    /// Removes the cluster from the store and releases the lock. Files that are not kedger's stay.
    pub async fn remove(self) -> Result<()> {
        self.store(REMOVING, Vec::new()).await?;
        self.lease.delete(MANIFESTS).await?;
        self.purge().await?;
        self.warn_of_old_versions();
        self.lease.release().await
    }

    /// Call this after a change that was meant to make the former files unreadable.
    pub(crate) fn warn_of_old_versions(&self) {
        if self.lease.is_versioned() {
            self.cluster.store.tell(Notice::Warning(format!(
                "the bucket keeps old versions, so the cluster's private keys can still be read \
                 as they were stored before; delete the old versions under {}/",
                self.cluster.address()
            )));
        }
    }

    /// Releases the lock. If a new cluster never got its manifests, its records are deleted.
    pub async fn release(self) -> Result<()> {
        if self.is_new && !self.cluster.exists().await? {
            self.purge().await?;
        }
        self.lease.release().await
    }

    /// Writes a file, encrypted if the cluster is.
    pub(crate) async fn put(&self, file: &str, bytes: Vec<u8>) -> Result<()> {
        match self.keyring.get_or_try_init(|| self.find_keyring()).await? {
            Some(keyring) => self.store(file, keyring.encrypt(&bytes)?).await,
            None => self.store(file, bytes).await,
        }
    }

    pub(crate) async fn delete(&self, file: &str) -> Result<()> {
        self.lease.delete(file).await
    }

    /// Writes a file as it is.
    pub(crate) async fn store(&self, file: &str, bytes: Vec<u8>) -> Result<()> {
        if let Some(switch) = self.lease.cleartext_switch()
            && layout::is_content(file)
            && !is_encrypted(&bytes)
        {
            self.check_cleartext(switch).await?;
        }
        if self.lacks_format {
            let write_format = || self.lease.put(FORMAT, format!("{VERSION}\n").into_bytes());
            self.format_written.get_or_try_init(write_format).await?;
        }
        // A cluster that is there already must still be able to store what its deletion needs.
        if self.lacks_manifests && layout::is_content(file) && !is_encrypted(&bytes) {
            self.is_private
                .get_or_try_init(|| self.cluster.require_private())
                .await?;
        }
        self.lease.put(file, bytes).await
    }

    /// A cluster that is there already only gets a warning, so that it can still be repaired,
    /// moved or deleted.
    async fn check_cleartext(&self, switch: &str) -> Result<()> {
        let help = format!(
            "use an https:// endpoint, encrypt the state (KEDGER_STATE_PASSPHRASE), \
             or accept the risk with {switch}=true"
        );
        let reason = format!(
            "the private keys in {} cross the network in plain text, over http://",
            self.cluster.address()
        );
        if !self.cluster.exists().await? {
            return Err(Error::refused(reason, help));
        }
        let warning = Notice::Warning(format!("{reason}; {help}"));
        self.cluster.store.tell(warning);
        Ok(())
    }

    /// Deletes what is left of a cluster that has no manifests.
    async fn purge(&self) -> Result<()> {
        let files = self.cluster.files().await?;
        for record in files.iter().filter(|file| layout::is_record(file)) {
            self.lease.delete(record).await?;
        }
        for file in [KEYRING].into_iter().chain(MARKS) {
            if files.iter().any(|listed| listed == file) {
                self.lease.delete(file).await?;
            }
        }
        // Without the format file, a folder with a stray file in it would block the name from reuse.
        if files.iter().all(|file| layout::is_ours(file)) {
            self.lease.delete(FORMAT).await?;
        }
        Ok(())
    }

    fn unstorable(&self, file: &str, reason: String) -> Error {
        Error::Unstorable {
            address: self.cluster.address_of(file),
            reason,
        }
    }
}

impl fmt::Debug for Locked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Locked({})", self.cluster.address())
    }
}
