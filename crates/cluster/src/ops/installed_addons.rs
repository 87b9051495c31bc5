//! The installed add-ons and the last kedger version, as recorded in the state.

use kedger_plan::state::{ClusterRecord, RECORD};
use serde::Serialize;

use crate::cluster::required;
use crate::{Error, Kedger};

/// An add-on that kedger has installed.
#[derive(Clone, Debug, Serialize)]
pub struct InstalledAddon {
    pub name: String,
    /// The namespace of its Helm release, if it has one.
    pub namespace: Option<String>,
    /// How many objects kedger has made for it, besides the release's.
    pub objects: usize,
}

impl Kedger {
    /// The version of kedger that last changed a cluster, if any has.
    pub async fn applied_by(&self, name: &str) -> Result<Option<String>, Error> {
        Ok(self.record(name).await?.applied_by)
    }

    pub async fn installed_addons(&self, name: &str) -> Result<Vec<InstalledAddon>, Error> {
        let installed_addons = self.record(name).await?.addons.0.into_iter();
        let addons = installed_addons.map(|(name, holding)| InstalledAddon {
            name,
            namespace: holding.release_in,
            objects: holding.objects.len(),
        });
        Ok(addons.collect())
    }

    async fn record(&self, name: &str) -> Result<ClusterRecord, Error> {
        let store = self.store.cluster(name)?;
        store.require().await?;
        required(&store, RECORD).await
    }
}
