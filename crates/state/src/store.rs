use std::fmt;
use std::sync::Arc;

use kedger_spec::check_cluster_name;

use crate::folder::Folder;
use crate::locate::Environment;
use crate::{Backend, ClusterStore, Error, Result};

/// A place that holds clusters. It displays as its address.
#[derive(Clone)]
pub struct Store {
    pub(crate) backend: Arc<dyn Backend>,
}

impl Store {
    /// The store that the operator means. Nothing is created.
    ///
    /// The first of these counts: `flag`, `KEDGER_STATE_STORE`, `KOPS_STATE_STORE`,
    /// `kops_state_store` in `~/.kops.yaml` or `~/.kops/config`, and `kedger` under
    /// `XDG_STATE_HOME` or `~/.local/state`.
    pub fn locate(flag: Option<&str>) -> Result<Self> {
        let environment = Environment {
            home: std::env::home_dir(),
            variable: &|name| std::env::var_os(name),
            file: &|path| std::fs::read(path),
        };
        Ok(Self::new(Folder::new(&environment.locate(flag)?)?))
    }

    /// A store over any backend.
    pub fn new(backend: impl Backend + 'static) -> Self {
        Self {
            backend: Arc::new(backend),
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
                Ok(true) | Err(Error::NewerFormat { .. } | Error::Damaged { .. }) => {
                    clusters.push(name)
                }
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
