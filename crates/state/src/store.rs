use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use kedger_spec::check_cluster_name;

use crate::encryption::Keychain;
use crate::folder::Folder;
use crate::locate::{Environment, Location};
use crate::objects::ObjectBackend;
use crate::s3::Bucket;
use crate::swift::{ClusterFolders, Container, SharedLogin};
use crate::terraform::{Terraform, is_state_file};
use crate::{Backend, ClusterStore, Error, Result, Variables};

/// A place that holds clusters. It displays as its address.
#[derive(Clone)]
pub struct Store {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) keychain: Arc<Keychain>,
    pub(crate) lock_timeout: Duration,
    pub(crate) variables: Variables,
    pub(crate) swift: SharedLogin,
    is_default: bool,
    listener: Arc<dyn Fn(Notice) + Send + Sync>,
    said: Arc<Mutex<BTreeSet<Notice>>>,
}

/// A notice from the store to the operator. Each is shown once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Notice {
    Warning(String),
    Note(String),
}

impl Store {
    /// The store that the operator means. Nothing is created, and no credential is needed yet.
    ///
    /// The first of these counts: `flag`, `KEDGER_STATE_STORE`, `KOPS_STATE_STORE`,
    /// `kops_state_store` in `~/.kops.yaml` or `~/.kops/config`, and `kedger` under
    /// `XDG_STATE_HOME` or `~/.local/state`.
    pub fn locate(flag: Option<&str>) -> Result<Self> {
        Self::locate_with(flag, Variables::of_this_process())
    }

    /// As [`Store::locate`], with `variables` instead of the process's environment.
    pub fn locate_with(flag: Option<&str>, variables: Variables) -> Result<Self> {
        let location = look(&variables, |environment| environment.locate(flag))?;
        Self::at(location, variables)
    }

    /// As [`Store::locate`], with kOps' settings in the file `settings` instead of the usual ones.
    pub fn locate_by(flag: Option<&str>, settings: &Path) -> Result<Self> {
        let variables = Variables::of_this_process();
        let location = look(&variables, |environment| {
            environment.locate_by(flag, Some(settings))
        })?;
        Self::at(location, variables)
    }

    fn at(location: Location, variables: Variables) -> Result<Self> {
        let swift = SharedLogin::default();
        Ok(Self {
            is_default: matches!(location, Location::Default(_)),
            swift: swift.clone(),
            ..Self::over(backend_at(location, &variables, &swift)?, variables)
        })
    }

    /// A store over any backend. It has no keys, so it encrypts nothing.
    pub fn new(backend: impl Backend + 'static) -> Self {
        Self::over(Arc::new(backend), Variables::default())
    }

    pub(crate) fn over(backend: Arc<dyn Backend>, variables: Variables) -> Self {
        Self {
            backend,
            keychain: Arc::new(Keychain::new(variables.clone())),
            lock_timeout: Duration::ZERO,
            variables,
            swift: SharedLogin::default(),
            is_default: false,
            listener: Arc::new(drop),
            said: Arc::default(),
        }
    }

    /// The store at `address`, with this one's settings and keys. `origin` is where the address came from.
    pub fn another(&self, address: &str, origin: &str) -> Result<Self> {
        Ok(Self {
            backend: backend_at(self.parse(address, origin)?, &self.variables, &self.swift)?,
            is_default: false,
            ..self.clone()
        })
    }

    pub(crate) fn parse(&self, address: &str, origin: &str) -> Result<Location> {
        look(&self.variables, |environment| {
            environment.parse(address.into(), origin)
        })
    }

    pub fn capabilities(&self) -> crate::Capabilities {
        self.backend.capabilities()
    }

    /// One of the variables that the store was opened with.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.variables.get(name)
    }

    /// Sets how long [`ClusterStore::lock`] waits for another holder. By default it does not wait.
    pub fn with_lock_timeout(mut self, timeout: Duration) -> Self {
        self.lock_timeout = timeout;
        self
    }

    /// Sets the listener for the store's notices. By default there is none.
    pub fn with_listener(mut self, listener: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        self.listener = Arc::new(listener);
        self
    }

    /// Whether this is the folder on this computer that is used when no store is named.
    pub fn is_default(&self) -> bool {
        self.is_default
    }

    pub(crate) fn tell(&self, notice: Notice) {
        let mut said = self.said.lock().unwrap_or_else(PoisonError::into_inner);
        let is_news = said.insert(notice.clone());
        drop(said);
        if is_news {
            (self.listener)(notice);
        }
    }

    /// The names of our clusters, sorted. One in a newer format is among them.
    pub async fn clusters(&self) -> Result<Vec<String>> {
        let mut clusters = Vec::new();
        for name in self.backend.list(None).await? {
            let Ok(cluster) = self.cluster(&name) else {
                continue;
            };
            match cluster.exists().await {
                Ok(true) | Err(Error::NewerFormat { .. }) => clusters.push(name),
                Ok(false) | Err(Error::Kops { .. } | Error::Foreign { .. }) => {}
                Err(other) => return Err(other),
            }
        }
        clusters.sort();
        Ok(clusters)
    }

    /// The part of the store for the cluster `name`, which need not exist.
    pub fn cluster(&self, name: &str) -> Result<ClusterStore> {
        check_cluster_name(name).map_err(|reason| Error::BadName {
            of: "cluster",
            name: name.to_owned(),
            reason,
        })?;
        Ok(ClusterStore {
            store: self.clone(),
            name: name.to_owned(),
        })
    }
}

pub(crate) fn look<T>(variables: &Variables, look: impl FnOnce(Environment) -> T) -> T {
    look(Environment {
        home: variables.home(),
        variable: &|name| variables.raw(name),
        file: &|path| std::fs::read(path),
    })
}

fn backend_at(
    location: Location,
    variables: &Variables,
    swift: &SharedLogin,
) -> Result<Arc<dyn Backend>> {
    Ok(match location {
        Location::Folder(path) if is_state_file(&path) => Arc::new(Terraform::read(&path)?),
        Location::Folder(path) | Location::Default(path) => Arc::new(Folder::new(&path)?),
        Location::Bucket(address) => {
            Arc::new(ObjectBackend::new(address, variables.clone(), Bucket::open))
        }
        Location::Container(address) => {
            let container = Container::new(&address, swift.clone());
            Arc::new(ObjectBackend::new(
                address,
                variables.clone(),
                move |_, variables| Ok(ClusterFolders::new(container.clone(), variables)),
            ))
        }
    })
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.backend.address())
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Store({self})")
    }
}
