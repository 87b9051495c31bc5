use std::time::{Duration, Instant};

use kedger_spec::{Manifests, Source};
use serde::de::DeserializeOwned;

use crate::layout::{self, BACKUPS, FORMAT, KOPS_CONFIG, MANIFESTS, MARKS, VERSION};
use crate::{Error, Holder, Lease, Locked, Notice, Result, Store};

/// The interval between attempts to take a held lock.
const LOCK_POLL: Duration = Duration::from_secs(1);

/// One cluster's part of a store, for reading. Every method fails if the folder is kOps', is
/// somebody else's, or is in a newer format.
#[derive(Clone, Debug)]
pub struct ClusterStore {
    pub(crate) store: Store,
    pub(crate) name: String,
}

impl ClusterStore {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where the cluster's files are.
    pub fn address(&self) -> String {
        format!(
            "{}/{}",
            self.store.to_string().trim_end_matches('/'),
            self.name
        )
    }

    /// Whether the cluster has manifests.
    pub async fn exists(&self) -> Result<bool> {
        Ok(self.files().await?.iter().any(|file| file == MANIFESTS))
    }

    /// Whether any of the cluster's files exist, even if its manifests are missing or a file is
    /// damaged. The leftovers of an interrupted removal do not count.
    pub async fn has_files(&self) -> Result<bool> {
        let files = self.files().await?;
        let has = |is: &dyn Fn(&str) -> bool| files.iter().any(|file| is(file));
        Ok(has(&|file| file == MANIFESTS)
            || has(&layout::is_record) && !has(&|file| MARKS.contains(&file)))
    }

    /// Fails if the cluster's keys are in plain text, and anybody can read them.
    pub async fn require_private(&self) -> Result<()> {
        if !self.store.backend.is_public(&self.name, FORMAT).await
            || self.keyring().await?.is_some()
        {
            return Ok(());
        }
        Err(Error::refused(
            format!(
                "anybody can read {} without credentials, and the cluster's private keys would be there in plain text",
                self.address()
            ),
            "make the bucket private, or encrypt the state (KEDGER_STATE_PASSPHRASE); rotate any keys that have been there",
        ))
    }

    /// Fails with [`Error::NotFound`] unless the cluster exists. It needs no key.
    pub async fn require(&self) -> Result<()> {
        match self.exists().await? {
            true => Ok(()),
            false => Err(self.not_found().await),
        }
    }

    /// The error for a cluster that has its records and no manifests.
    pub fn lacks_manifests(&self) -> Error {
        self.damaged(MANIFESTS, "it is missing".to_owned())
    }

    async fn not_found(&self) -> Error {
        match self.store.clusters().await {
            Ok(clusters) => Error::NotFound {
                name: self.name.clone(),
                store: self.store.to_string(),
                clusters,
            },
            Err(error) => error,
        }
    }

    /// The stored manifests, or [`Error::NotFound`].
    pub async fn manifests(&self) -> Result<Manifests> {
        let Some(bytes) = self.get(MANIFESTS).await? else {
            return Err(self.not_found().await);
        };
        self.parse_manifests(bytes)
            .map_err(|reason| self.damaged(MANIFESTS, reason))
    }

    /// A record, if it has been written.
    pub async fn read<T: DeserializeOwned>(&self, record: &str) -> Result<Option<T>> {
        let file = layout::record_file(record)?;
        let Some(bytes) = self.get(&file).await? else {
            return Ok(None);
        };
        // The parser's own message quotes values, and records hold keys.
        serde_json::from_slice(&bytes).map(Some).map_err(|error| {
            let fault = if error.is_data() {
                "an unexpected value"
            } else {
                "broken JSON"
            };
            let place = format!("line {}, column {}", error.line(), error.column());
            self.damaged(&file, format!("{fault} at {place}"))
        })
    }

    /// Takes the cluster's lock, or fails with [`Error::Locked`] after the store's lock timeout.
    /// `purpose` is shown to those who are refused meanwhile. The cluster need not exist.
    pub async fn lock(&self, purpose: &str) -> Result<Locked> {
        // Not even a lock may be put in a folder that is not ours.
        self.files().await?;
        let lease = self.wait_for_lease(purpose).await?;
        if let Some(caveat) = lease.caveat() {
            self.store.tell(Notice::Warning(caveat));
        }
        Locked::new(self.clone(), lease).await
    }

    async fn wait_for_lease(&self, purpose: &str) -> Result<Box<dyn Lease>> {
        let start = Instant::now();
        loop {
            let holder = Holder::this_process(purpose);
            let outcome = self.store.backend.lock(&self.name, holder).await;
            let left = self.store.lock_timeout.saturating_sub(start.elapsed());
            match outcome {
                Err(held @ Error::Locked { .. }) if !left.is_zero() => {
                    self.store.tell(Notice::Note(format!("waiting: {held}")));
                    tokio::time::sleep(left.min(LOCK_POLL)).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// Who holds the lock, or held it and never released it.
    pub async fn holders(&self) -> Result<Vec<Holder>> {
        self.files().await?;
        self.store.backend.holders(&self.name).await
    }

    /// Breaks the lock, so that its holder's next write fails. A folder store refuses this.
    pub async fn break_lock(&self) -> Result<()> {
        self.files().await?;
        self.store.backend.break_lock(&self.name).await
    }

    /// The folder's files, if it is empty or ours to use.
    pub(crate) async fn files(&self) -> Result<Vec<String>> {
        let backend = &self.store.backend;
        let mut files = backend.list(Some(&self.name)).await?;
        files.retain(|file| file != BACKUPS);
        let has = |name| files.iter().any(|file| file == name);
        let address = self.address();
        if has(KOPS_CONFIG) {
            return Err(Error::Kops { address });
        }
        // No other program uses the records' file suffix.
        let has_records = files.iter().any(|file| layout::is_record(file));
        if !has(FORMAT) {
            return match files.is_empty() || has_records {
                true => Ok(files),
                false => Err(Error::Foreign { address }),
            };
        }
        // It is gone if the cluster has been removed since the listing.
        let Some(format) = backend.get(&self.name, FORMAT).await? else {
            return Ok(Vec::new());
        };
        match String::from_utf8_lossy(&format).trim().parse() {
            Ok(VERSION) => Ok(files),
            Ok(found) if found > VERSION => Err(Error::NewerFormat { address, found }),
            // Only the format file is damaged. A newer format would have left its version there.
            _ if has_records => Ok(files),
            _ => Err(Error::Foreign { address }),
        }
    }

    pub(crate) async fn get(&self, file: &str) -> Result<Option<Vec<u8>>> {
        // Concurrently, since each is a round trip to a bucket.
        let (files, stored) = tokio::join!(self.files(), self.stored(file));
        let files = files?;
        if files.is_empty() {
            return Ok(None);
        }
        match stored? {
            Some(stored) => self.reveal(file, stored, &files).await,
            None => Ok(None),
        }
    }

    /// A file as it is in the store, encrypted or not.
    pub(crate) async fn stored(&self, file: &str) -> Result<Option<Vec<u8>>> {
        self.store.backend.get(&self.name, file).await
    }

    /// Manifests of this cluster, from their YAML.
    pub fn parse_manifests(&self, bytes: Vec<u8>) -> Result<Manifests, String> {
        let source = Source {
            name: self.address_of(MANIFESTS),
            bytes,
        };
        let clusters = kedger_spec::read(&[source])
            .and_then(|documents| kedger_spec::gather(documents, |_| None))
            .map_err(|problems| problems.to_string())?;
        match <[Manifests; 1]>::try_from(clusters) {
            Ok([manifests]) if manifests.cluster.name() == self.name => Ok(manifests),
            _ => Err(format!(
                "it must describe the cluster {} and no other",
                self.name
            )),
        }
    }

    pub(crate) fn address_of(&self, file: &str) -> String {
        format!("{}/{file}", self.address())
    }

    pub(crate) fn damaged(&self, file: &str, reason: String) -> Error {
        Error::Damaged {
            address: self.address_of(file),
            reason,
        }
    }
}
