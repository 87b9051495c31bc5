use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::lease::{self, ObjectLease};
use super::lock::{self, Lock};
use super::probe::Probe;
use super::{Address, Conditions, Objects, WORKING_PREFIX};
use crate::{Backend, Holder, Lease, Result, Variables};

type Open = dyn Fn(&Address, &Variables) -> Result<Arc<dyn Objects>> + Send + Sync;

/// A state store in a bucket or a container.
pub struct ObjectBackend {
    address: Address,
    variables: Variables,
    open: Box<Open>,
    /// Opened on first use, since a command that only names the store needs no credentials.
    objects: OnceCell<Arc<dyn Objects>>,
    probe: OnceCell<Probe>,
}

impl ObjectBackend {
    pub fn new<T: Objects + 'static>(
        address: Address,
        variables: Variables,
        open: impl Fn(&Address, &Variables) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        Self {
            address,
            variables,
            open: Box::new(move |address, variables| Ok(Arc::new(open(address, variables)?))),
            objects: OnceCell::new(),
            probe: OnceCell::new(),
        }
    }

    async fn objects(&self) -> Result<&Arc<dyn Objects>> {
        let open = || async { (self.open)(&self.address, &self.variables) };
        self.objects.get_or_try_init(open).await
    }
}

#[async_trait]
impl Backend for ObjectBackend {
    fn address(&self) -> String {
        self.address.to_string()
    }

    async fn list(&self, cluster: Option<&str>) -> Result<Vec<String>> {
        let objects = self.objects().await?;
        // A plain file at the top of the store holds no cluster.
        let Some(cluster) = cluster else {
            return objects.folders().await;
        };
        let listing = objects.files(cluster).await?;
        let files = listing.files.into_iter();
        let files = files.filter(|name| !name.starts_with(WORKING_PREFIX));
        Ok(files.chain(listing.folders).collect())
    }

    async fn get(&self, cluster: &str, file: &str) -> Result<Option<Vec<u8>>> {
        let object = self.objects().await?.get(cluster, file).await?;
        Ok(object.map(|object| object.bytes))
    }

    async fn is_public(&self, cluster: &str, file: &str) -> bool {
        match self.objects().await {
            Ok(objects) => objects.is_public(cluster, file).await,
            Err(_) => false,
        }
    }

    async fn lock(&self, cluster: &str, holder: Holder) -> Result<Box<dyn Lease>> {
        let objects = self.objects().await?;
        let length = lease::length(&self.variables)?;
        let probe = self
            .probe
            .get_or_try_init(|| Probe::run(&**objects, cluster))
            .await?;
        let lock = Lock::new(
            Arc::clone(objects),
            cluster,
            probe.conditions,
            holder,
            length,
        )?;
        let written = match probe.conditions {
            Conditions::NotAtomic => lock.take_by_splitter(probe).await?,
            _ => lock.take(probe).await?,
        };
        Ok(Box::new(ObjectLease::keep(lock, written)?))
    }

    async fn holders(&self, cluster: &str) -> Result<Vec<Holder>> {
        let entries = lock::entries(&**self.objects().await?, cluster).await?;
        Ok(entries.iter().filter_map(lock::Entry::holder).collect())
    }

    async fn break_lock(&self, cluster: &str) -> Result<()> {
        let objects = self.objects().await?;
        for entry in lock::entries(&**objects, cluster).await? {
            objects.delete(cluster, &entry.file).await?;
        }
        Ok(())
    }
}
