//! Removing a cluster. It needs neither Kubernetes, nor SSH, nor manifests that still check.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kedger_cloud::{Cloud, Sweep};
use kedger_engine::{AfterFailure, Failure, Graph, Plan};
use kedger_pki::{Keys, kubeconfig};
use kedger_state::{ClusterStore, Locked};

use crate::cluster::{open_cloud, required};
use crate::ledger::Ledger;
use crate::record::{KEYS, RECORD};
use crate::{Error, Kedger, clouds};

/// How often something new may turn up in the inventory after all before it was deleted.
const ROUNDS: usize = 5;

impl Kedger {
    /// What [`Kedger::delete`] would remove from the cloud.
    pub async fn plan_deletion(&self, name: &str) -> Result<Plan, Error> {
        let ledger = Ledger::new(required(&self.existing(name).await?, RECORD).await?, None);
        let Some(cloud) = cloud_of(name, &ledger)? else {
            return Ok(Plan::default());
        };
        let inventory = self
            .unless_interrupted(async { Ok(cloud.inventory().await?) })
            .await?;
        let mut graph = Graph::new();
        inventory.clear(&mut graph, Sweep::default());
        Ok(graph.plan())
    }

    /// Removes all that the cluster owns, then its entries in `kubeconfigs`, and last its state, so
    /// that whatever stops this leaves what is needed to carry on. It gives what it removed.
    pub async fn delete(
        &self,
        name: &str,
        kubeconfigs: &[PathBuf],
        timeout: Duration,
    ) -> Result<Plan, Error> {
        let store = self.existing(name).await?;
        let delete = |locked| self.delete_locked(locked, kubeconfigs, timeout);
        self.holding(&store, "delete cluster", delete).await
    }

    async fn delete_locked(
        &self,
        locked: Locked,
        kubeconfigs: &[PathBuf],
        timeout: Duration,
    ) -> Result<Plan, Error> {
        let store = locked.cluster().clone();
        let ledger = Ledger::new(required(&store, RECORD).await?, Some(locked));
        let removed = match cloud_of(store.name(), &ledger)? {
            Some(cloud) => self.clear(&*cloud, timeout).await?,
            None => Plan::default(),
        };
        if let Err(error) = forget(&store, kubeconfigs).await {
            self.note(format!("the kubeconfig was left as it is: {error}"));
        }
        let locked = ledger
            .into_locked()
            .ok_or_else(|| Failure::permanent("the state is still in use"))?;
        locked.remove().await?;
        Ok(removed)
    }

    async fn existing(&self, name: &str) -> Result<ClusterStore, Error> {
        let store = self.store.cluster(name)?;
        store.require().await?;
        Ok(store)
    }

    /// Only an inventory that is empty proves that everything is gone.
    async fn clear(&self, cloud: &dyn Cloud, timeout: Duration) -> Result<Plan, Error> {
        let deadline = crate::deadline(timeout);
        let mut removed = Plan::default();
        for _ in 0..ROUNDS {
            let inventory = cloud.inventory().await?;
            let mut graph = Graph::new();
            inventory.clear(&mut graph, Sweep::default());
            let changes = graph.plan().changes;
            if changes.is_empty() {
                return Ok(removed);
            }
            self.run(graph, deadline, AfterFailure::CarryOn).await?;
            removed.changes.extend(changes);
        }
        let last = removed
            .changes
            .last()
            .map(|change| change.name.to_string())
            .unwrap_or_default();
        Err(
            Failure::permanent(format!("{last} is back each time it is deleted"))
                .help("stop whatever makes it, and delete again")
                .into(),
        )
    }
}

/// The cluster's cloud, if anything was ever made in it.
fn cloud_of(name: &str, ledger: &Arc<Ledger>) -> Result<Option<Box<dyn Cloud>>, Error> {
    let (cloud, has_home) = ledger.read(|record| (record.cloud.clone(), record.home.is_some()));
    let provider = clouds::provider(Some(&cloud), None)?;
    Ok(has_home
        .then(|| open_cloud(provider, name, None, ledger))
        .transpose()?)
}

async fn forget(store: &ClusterStore, kubeconfigs: &[PathBuf]) -> Result<bool, Error> {
    let keys: Keys = required(store, KEYS).await?;
    Ok(kubeconfig::remove(
        kubeconfigs,
        store.name(),
        &keys.kubernetes.bundle(),
    )?)
}
