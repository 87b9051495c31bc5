//! Clusters' folders in a container. No listing decides which of a cluster's files exist.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use object_store::PutMode;
use tokio::sync::Mutex;

use super::Container;
use crate::objects::{Conditions, Object, Objects, WORKING_PREFIX};
use crate::{Listing, Result, Variables, layout};

const ALLOW_HTTP: &str = "KEDGER_SWIFT_ALLOW_HTTP";
/// How long a confirmed listing is used again, since confirming one takes a request for each file.
/// Under the lock nobody else writes, and without it a reader may be that much out of date anyway.
const REUSE: Duration = Duration::from_secs(3);

pub struct ClusterFolders {
    container: Container,
    allows_http: bool,
    confirmed: Mutex<BTreeMap<String, Confirmed>>,
    /// Counts the changes to working files. Taking a lock is one, so no listing from before a lock is
    /// used under it.
    epoch: AtomicU64,
}

struct Confirmed {
    listing: Listing,
    since: Instant,
    epoch: u64,
}

impl ClusterFolders {
    pub fn new(container: Container, variables: &Variables) -> Self {
        Self {
            container,
            allows_http: variables.word(ALLOW_HTTP).as_deref() == Some("true"),
            confirmed: Mutex::default(),
            epoch: AtomicU64::new(0),
        }
    }

    /// Makes a change, and keeps the confirmed listing true: `file` then `exists`, or does not.
    async fn change(
        &self,
        (cluster, file): (&str, &str),
        exists: bool,
        change: impl Future<Output = Result<bool>>,
    ) -> Result<bool> {
        // Without the mutex, since a lease must be renewed while its holder is busy.
        if file.starts_with(WORKING_PREFIX) {
            let outcome = change.await;
            self.epoch.fetch_add(1, Ordering::SeqCst);
            return outcome;
        }
        let mut confirmed = self.confirmed.lock().await;
        let before = confirmed.remove(cluster);
        let is_done = change.await?;
        if let Some(mut kept) = before.filter(|_| is_done) {
            kept.listing.files.retain(|other| other != file);
            kept.listing.files.extend(exists.then(|| file.to_owned()));
            confirmed.insert(cluster.to_owned(), kept);
        }
        Ok(is_done)
    }
}

#[async_trait]
impl Objects for ClusterFolders {
    fn address(&self) -> String {
        self.container.to_string()
    }

    async fn folders(&self) -> Result<Vec<String>> {
        Ok(self.container.list().await?.folders)
    }

    async fn files(&self, cluster: &str) -> Result<Listing> {
        let folder = self.container.below(cluster);
        // Only kOps has subfolders, and the names in them are not known beforehand.
        if cluster.contains('/') {
            return folder.list().await;
        }
        let mut confirmed = self.confirmed.lock().await;
        let epoch = self.epoch.load(Ordering::SeqCst);
        if let Some(kept) = confirmed.get(cluster)
            && kept.epoch == epoch
            && kept.since.elapsed() < REUSE
        {
            return Ok(kept.listing.clone());
        }
        let known = BTreeSet::from_iter(layout::known_files());
        let listing = folder.list_confirming(&known).await?;
        let kept = Confirmed {
            listing: listing.clone(),
            since: Instant::now(),
            epoch,
        };
        confirmed.insert(cluster.to_owned(), kept);
        Ok(listing)
    }

    async fn lock_files(&self, _: &str, usual: &str) -> Result<Vec<String>> {
        Ok(vec![usual.to_owned()])
    }

    async fn get(&self, cluster: &str, file: &str) -> Result<Option<Object>> {
        self.container.below(cluster).get(file).await
    }

    async fn put(&self, cluster: &str, file: &str, bytes: Vec<u8>, mode: PutMode) -> Result<bool> {
        let folder = self.container.below(cluster);
        let put = folder.put(file, bytes, mode == PutMode::Create);
        self.change((cluster, file), true, put).await
    }

    async fn delete(&self, cluster: &str, file: &str) -> Result<()> {
        let folder = self.container.below(cluster);
        let delete = async { folder.delete(file).await.map(|()| true) };
        self.change((cluster, file), false, delete).await.map(drop)
    }

    async fn is_public(&self, cluster: &str, file: &str) -> bool {
        self.container.below(cluster).is_public(file).await
    }

    fn conditions(&self) -> Option<Conditions> {
        Some(Conditions::NotAtomic)
    }

    fn is_versioned(&self) -> bool {
        self.container.is_versioned()
    }

    fn cleartext_switch(&self) -> Option<&'static str> {
        (!self.allows_http && self.container.is_cleartext()).then_some(ALLOW_HTTP)
    }
}
