//! A store in an S3 or S3-compatible bucket.

mod blob_store;
mod bucket;
mod credentials;
mod explain;
mod http;
mod lease;
mod lock;
mod options;
mod probe;
mod profile;
mod settings;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use object_store::path::Path;
use tokio::sync::OnceCell;

use crate::layout::{FORMAT, MANIFESTS};
use crate::{Backend, Error, Holder, Lease, Result, Variables};
pub use blob_store::BucketBlobStore;
use bucket::Bucket;
use lease::BucketLease;
use lock::Lock;
pub use options::RequestOptions;
use probe::Probe;
pub use settings::checked_endpoint;

/// What the names of locks and probes start with.
const WORKING_PREFIX: &str = ".kedger-";
/// The longest that an update waits to learn about the backup store.
const ENTRY_TIMEOUT: Duration = Duration::from_secs(5);

/// `s3://bucket/prefix`, or the same with `hos://`.
#[derive(Clone, Debug)]
pub struct Address {
    scheme: String,
    bucket: String,
    prefix: Path,
}

impl Address {
    /// The error quotes nothing, since a URL can hold a password.
    pub fn parse(scheme: &str, rest: &str) -> Result<Self, &'static str> {
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if !bucket.starts_with(|c: char| c.is_ascii_alphanumeric()) || !bucket.chars().all(is_plain)
        {
            return Err("it must start with a bucket's name, and hold no host or credential");
        }
        let prefix = Path::parse(prefix)
            .ok()
            .filter(|_| !prefix.contains(['?', '#']));
        Ok(Self {
            scheme: scheme.to_owned(),
            bucket: bucket.to_owned(),
            prefix: prefix.ok_or("what follows the bucket's name must be a plain path")?,
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme, self.bucket)?;
        self.prefix
            .parts()
            .try_for_each(|part| write!(f, "/{}", part.as_ref()))
    }
}

pub struct S3 {
    address: Address,
    variables: Variables,
    /// Made on first use, since a command that only names the store needs no credentials.
    bucket: OnceCell<Arc<Bucket>>,
    probe: OnceCell<Probe>,
}

impl S3 {
    pub fn new(address: Address, variables: Variables) -> Self {
        Self {
            address,
            variables,
            bucket: OnceCell::new(),
            probe: OnceCell::new(),
        }
    }

    async fn bucket(&self) -> Result<&Arc<Bucket>> {
        let open = || async { Bucket::open(&self.address, &self.variables).map(Arc::new) };
        self.bucket.get_or_try_init(open).await
    }
}

#[async_trait]
impl Backend for S3 {
    fn address(&self) -> String {
        self.address.to_string()
    }

    async fn list(&self, cluster: Option<&str>) -> Result<Vec<String>> {
        let bucket = self.bucket().await?;
        let listing = match cluster {
            // These two decide whether the cluster exists, and whether its keys may be deleted.
            Some(cluster) => bucket.list_checked(cluster, &[FORMAT, MANIFESTS]).await?,
            None => bucket.list(None).await?,
        };
        // A plain file at the top of the store holds no cluster.
        let files = listing.files.into_iter();
        let files = files.filter(|name| cluster.is_some() && !name.starts_with(WORKING_PREFIX));
        Ok(files.chain(listing.folders).collect())
    }

    async fn get(&self, cluster: &str, file: &str) -> Result<Option<Vec<u8>>> {
        let object = self.bucket().await?.get(cluster, file).await?;
        Ok(object.map(|object| object.bytes))
    }

    async fn is_public(&self, cluster: &str, file: &str) -> bool {
        match self.bucket().await {
            Ok(bucket) => bucket.is_public(cluster, file).await,
            Err(_) => false,
        }
    }

    async fn lock(&self, cluster: &str, holder: Holder) -> Result<Box<dyn Lease>> {
        let bucket = self.bucket().await?;
        let length = lease::length(&self.variables)?;
        let probe = self
            .probe
            .get_or_try_init(|| Probe::run(bucket, cluster))
            .await?;
        let lock = Lock::new(
            Arc::clone(bucket),
            cluster,
            probe.conditions,
            holder,
            length,
        )?;
        let written = lock.take(probe).await?;
        Ok(Box::new(BucketLease::keep(lock, written)?))
    }

    async fn holders(&self, cluster: &str) -> Result<Vec<Holder>> {
        let entries = lock::entries(self.bucket().await?, cluster).await?;
        Ok(entries.iter().filter_map(lock::Entry::holder).collect())
    }

    async fn break_lock(&self, cluster: &str) -> Result<()> {
        let bucket = self.bucket().await?;
        for entry in lock::entries(bucket, cluster).await? {
            bucket.delete(cluster, &entry.file).await?;
        }
        Ok(())
    }
}

/// The settings, completed by what only the store can tell: its region, and its private CA.
pub async fn entry(address: &Address, variables: &Variables) -> Result<crate::Entry> {
    let mut entry = settings::Settings::read(address, variables)?.entry(variables)?;
    let bucket = Bucket::open(address, variables)?;
    let roots = async { kedger_http::private_roots_of(entry.endpoint.as_deref()?).await };
    let asking = async { tokio::join!(bucket.find_region(), roots) };
    let answers = tokio::time::timeout(ENTRY_TIMEOUT, asking).await;
    let (region, roots) = answers.unwrap_or_default();
    entry.is_reachable = region.is_some();
    entry.region = region.unwrap_or(entry.region);
    let bundles = entry.ca_bundle.into_iter().chain(roots);
    entry.ca_bundle = bundles.reduce(|given, found| format!("{given}\n{found}"));
    Ok(entry)
}

fn random() -> Result<u64> {
    match ring::rand::generate(&ring::rand::SystemRandom::new()) {
        Ok(bytes) => Ok(u64::from_le_bytes(bytes.expose())),
        Err(_) => Err(Error::refused(
            "the operating system gives no random numbers",
            "allow this process the getrandom call",
        )),
    }
}
