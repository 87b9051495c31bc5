//! Clusters whose files are an attribute in Terraform's state.
//!
//! The files are held in memory. In the provider, Terraform saves them when an operation ends, and
//! its own lock keeps others out. The CLI reads them from a state file and writes them back.

mod file;
mod packed_state;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};

use self::file::StateFile;
pub(crate) use self::file::is_state_file;
pub use self::packed_state::PackedState;
use crate::layout::KEYRING;
use crate::locate::Environment;
use crate::{Backend, ClusterStore, Duplicate, Error, Holder, Lease, Result, Store, Variables};

/// Where configurations find the provider. No registry has this host.
pub const PROVIDER_SOURCE: &str = "kedger.local/kedger/kedger";
/// The resource that holds a cluster's ID and first keys, in its attribute [`STATE`].
pub const IDENTITY: &str = "kedger_identity";
/// The resource that waits until Terraform has saved an identity, and holds it in the same way.
pub const CHECKPOINT: &str = "kedger_checkpoint";
/// The resource that holds all of a cluster's files, in its attribute [`STATE`].
pub const CLUSTER: &str = "kedger_cluster";
/// The attribute that holds a [`PackedState`].
pub const STATE: &str = "state";
/// The attribute that holds [`Credentials`].
pub const CREDENTIALS: &str = "credentials";

/// Variables for a cluster's cloud, which take precedence over the process's environment.
pub type Credentials = BTreeMap<String, SecretString>;

struct InMemoryCluster {
    files: Duplicate,
    credentials: Credentials,
}

struct Contents {
    clusters: BTreeMap<String, InMemoryCluster>,
    file: Option<StateFile>,
}

#[derive(Clone)]
pub(crate) struct Terraform {
    address: String,
    contents: Arc<Mutex<Contents>>,
}

impl Terraform {
    /// The clusters in a state file, or in what `terraform state pull` writes to a pipe.
    pub fn read(path: &Path) -> Result<Self> {
        let (file, clusters) = StateFile::read(path)?;
        Ok(Self::of(path.display().to_string(), clusters, Some(file)))
    }

    fn of(
        address: String,
        clusters: BTreeMap<String, InMemoryCluster>,
        file: Option<StateFile>,
    ) -> Self {
        Self {
            address,
            contents: Arc::new(Mutex::new(Contents { clusters, file })),
        }
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Store {
    /// The store within Terraform's provider, which holds one cluster and is never written out.
    pub fn in_terraform(packed_state: PackedState, credentials: Credentials) -> Self {
        let files = packed_state.files;
        let clusters = [(packed_state.name, InMemoryCluster { files, credentials })].into();
        let backend = Terraform::of("terraform".to_owned(), clusters, None);
        Self::over(Arc::new(backend), Variables::of_this_process())
    }

    /// The names of its clusters, including those of which Terraform has saved only the identity.
    pub async fn identities(&self) -> Result<Vec<String>> {
        self.backend.list(None).await
    }

    /// The cloud credentials that it was given, if they are the same for all of its clusters.
    pub fn shared_credentials(&self) -> Credentials {
        self.backend.shared_credentials()
    }

    /// Terraform's state cannot hold backups, so they go to a folder on this computer.
    pub(crate) fn folder_beside_terraform(&self) -> Result<PathBuf> {
        let folder =
            crate::store::look(&self.variables, |found: Environment| found.default_folder())?;
        Ok(folder.with_file_name("kedger-terraform"))
    }
}

impl ClusterStore {
    /// The cloud credentials that the store was given for this cluster.
    pub fn credentials(&self) -> Credentials {
        self.store.backend.credentials(&self.name)
    }

    /// All its files as they are stored.
    pub async fn packed_state(&self) -> Result<PackedState> {
        Ok(PackedState {
            name: self.name.clone(),
            files: self.duplicate().await?,
        })
    }

    /// Reads from a later copy of its files from now on, if this is Terraform's state. The copy is
    /// saved along with the next change.
    pub fn catch_up(&self, later: PackedState) {
        self.store.backend.catch_up(&self.name, later.files);
    }
}

#[async_trait]
impl Backend for Terraform {
    fn address(&self) -> String {
        self.address.clone()
    }

    async fn list(&self, cluster: Option<&str>) -> Result<Vec<String>> {
        let clusters = &self.contents().clusters;
        Ok(match cluster {
            None => clusters.keys().cloned().collect(),
            Some(name) => clusters
                .get(name)
                .map_or_else(Vec::new, |one| one.files.names()),
        })
    }

    async fn get(&self, cluster: &str, file: &str) -> Result<Option<Vec<u8>>> {
        match self.contents().clusters.get(cluster) {
            Some(held) => held.files.get(file, &self.address),
            None => Ok(None),
        }
    }

    async fn lock(&self, cluster: &str, _: Holder) -> Result<Box<dyn Lease>> {
        let mut contents = self.contents();
        if !contents.clusters.contains_key(cluster) {
            return Err(Error::refused(
                format!("only Terraform can add {cluster} to {}", self.address),
                "keep it in another store; `kedger update cluster --target terraform` hands it over",
            ));
        }
        if let Some(file) = &mut contents.file {
            file.lock(cluster)?;
        }
        Ok(Box::new(TerraformLease {
            backend: self.clone(),
            cluster: cluster.to_owned(),
        }))
    }

    async fn holders(&self, _: &str) -> Result<Vec<Holder>> {
        Ok(Vec::new())
    }

    async fn break_lock(&self, _: &str) -> Result<()> {
        Ok(())
    }

    fn capabilities(&self) -> crate::Capabilities {
        crate::Capabilities {
            saves_at_end: true,
            stores_only_applied: true,
            is_confidential: true,
        }
    }

    fn credentials(&self, cluster: &str) -> Credentials {
        let contents = self.contents();
        let held = contents.clusters.get(cluster);
        held.map_or_else(Credentials::new, |one| one.credentials.clone())
    }

    fn shared_credentials(&self) -> Credentials {
        fn exposed(credentials: &Credentials) -> impl Iterator<Item = (&String, &str)> {
            (credentials.iter()).map(|(name, value)| (name, value.expose_secret()))
        }
        let contents = self.contents();
        let mut all = contents.clusters.values().map(|it| &it.credentials);
        let first = all.next();
        let shared = first.filter(|first| all.all(|other| exposed(first).eq(exposed(other))));
        shared.cloned().unwrap_or_default()
    }

    fn catch_up(&self, cluster: &str, files: Duplicate) {
        if let Some(held) = self.contents().clusters.get_mut(cluster) {
            held.files = files;
        }
    }
}

struct TerraformLease {
    backend: Terraform,
    cluster: String,
}

impl TerraformLease {
    fn change(&self, change: impl FnOnce(&mut Duplicate)) -> Result<()> {
        let Contents { clusters, file } = &mut *self.backend.contents();
        let Some(held) = clusters.get_mut(&self.cluster) else {
            return Ok(());
        };
        change(&mut held.files);
        file.as_mut().map_or(Ok(()), |file| {
            file.save(&PackedState {
                name: self.cluster.clone(),
                files: held.files.clone(),
            })
        })
    }
}

#[async_trait]
impl Lease for TerraformLease {
    async fn put(&self, file: &str, bytes: Vec<u8>) -> Result<()> {
        if file == KEYRING {
            return Err(Error::refused(
                "kedger does not encrypt what is in Terraform's state",
                "encrypt that state as a whole, in its backend or with OpenTofu",
            ));
        }
        self.change(|files| files.insert(file, &bytes))
    }

    async fn delete(&self, file: &str) -> Result<()> {
        self.change(|files| files.remove(file))
    }

    fn caveat(&self) -> Option<String> {
        self.backend.contents().file.as_ref()?.caveat()
    }

    async fn release(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

impl Drop for TerraformLease {
    fn drop(&mut self) {
        if let Some(file) = &mut self.backend.contents().file {
            file.unlock();
        }
    }
}
