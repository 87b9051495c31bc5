//! Removing a cluster. It needs neither Kubernetes, nor SSH, nor valid manifests.

mod external;
mod rounds;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kedger_cloud::{DeleteOptions, Kept};
use kedger_engine::{Failure, Plan};
use kedger_pki::{Keys, kubeconfig};
use kedger_plan::state::{ClusterRecord, KEYS, RECORD};
use kedger_state::{ClusterStore, Locked};
use serde_json::Value;

pub use self::external::External;
use crate::cluster::required;
use crate::store::writer::StateWriter;
use crate::{Error, Kedger};

/// How to delete.
#[derive(Clone, Copy, Debug)]
pub struct Delete {
    /// Whether to carry the plan out. If not, nothing is locked, stored or removed.
    pub apply: bool,
    pub delete_options: DeleteOptions,
    /// Whether its backups are deleted too.
    pub backups: bool,
    pub timeout: Duration,
}

/// What a deletion did in the cloud, or would do.
#[derive(Clone, Debug, Default)]
pub struct Deletion {
    pub plan: Plan,
    pub kept: Vec<Kept>,
}

impl Kedger {
    /// Removes all that the cluster owns, then its entries in `kubeconfigs`, and last its state, so
    /// that an interrupted deletion can be resumed.
    pub async fn delete(
        &self,
        name: &str,
        kubeconfigs: &[PathBuf],
        delete: Delete,
    ) -> Result<Deletion, Error> {
        let store = self.existing(name).await?;
        if !delete.apply {
            let state = StateWriter::new(record_to_delete(&store).await?, None);
            return self.clear_stored(&store, &state, delete).await;
        }
        let delete = |locked| self.delete_locked(locked, kubeconfigs, delete);
        self.holding(&store, "delete cluster", delete).await
    }

    /// Removes all that carries the ID of an identity, whether or not its manifests are stored.
    pub async fn purge(&self, name: &str, delete: Delete) -> Result<Deletion, Error> {
        let store = self.store.cluster(name)?;
        if store.exists().await? {
            return self.delete(name, &[], delete).await;
        }
        let state = StateWriter::new(required(&store, RECORD).await?, None);
        let cloud = self.cloud_of(name, None, &state)?;
        self.clear(name, &*cloud, delete).await
    }

    /// Removes a cluster's state and nothing else, or with `apply` off only checks that it could.
    /// It returns the backups that are kept.
    pub async fn unregister(&self, name: &str, apply: bool) -> Result<Vec<Kept>, Error> {
        let store = self.existing(name).await?;
        if !apply {
            unprotected(&store).await?;
            return self.leave_backups(name, false, false).await;
        }
        let remove = |locked: Locked| async move {
            unprotected(locked.cluster()).await?;
            // The cluster keeps running, so the copy of its state stays even without a backup.
            let kept = self.leave_backups(name, false, false).await?;
            locked.remove().await?;
            Ok(kept)
        };
        self.holding(&store, "delete cluster", remove).await
    }

    async fn delete_locked(
        &self,
        locked: Locked,
        kubeconfigs: &[PathBuf],
        delete: Delete,
    ) -> Result<Deletion, Error> {
        let store = locked.cluster().clone();
        let state = StateWriter::new(record_to_delete(&store).await?, Some(locked));
        let deletion = self.clear_stored(&store, &state, delete).await?;
        if let Err(error) = forget(&store, kubeconfigs).await {
            self.note(format!("the kubeconfig was left as it is: {error}"));
        }
        let locked = state
            .into_locked()
            .ok_or_else(|| Failure::permanent("the state is still in use"))?;
        locked.remove().await?;
        Ok(deletion)
    }

    async fn clear_stored(
        &self,
        store: &ClusterStore,
        state: &Arc<StateWriter>,
        delete: Delete,
    ) -> Result<Deletion, Error> {
        let name = store.name();
        unprotected(store).await?;
        // Always ask the cloud: a state with no cloud location may be only an old copy.
        let cloud = self.cloud_of(name, None, state)?;
        let reviewing = async {
            let reviewed = cloud.review_services(Box::pin(self.services(name))).await;
            Ok(reviewed.map_err(|failure| match state.read(|record| record.location.is_none()) {
                true => failure.with("note", format!("only the cloud can tell that {name} was never built; `kedger delete cluster --unregister` removes just its state")),
                false => failure,
            })?)
        };
        self.unless_interrupted(reviewing).await?;
        if delete.apply && !delete.backups {
            let taking = self
                .interrupt
                .run_until_cancelled(self.back_up_before_deletion(name));
            Box::pin(taking).await.ok_or(Error::Interrupted)?;
        }
        let outcome = self.clear(name, &*cloud, delete).await;
        if delete.apply && matches!(outcome, Err(Error::Failed(_))) {
            self.note(format!(
                "{name} is not wholly deleted, so its state is kept"
            ));
        }
        let mut deletion = outcome?;
        let backups = self.leave_backups(name, delete.backups, delete.apply);
        deletion.kept.extend(backups.await?);
        Ok(deletion)
    }

    /// The cluster's Services, if its API answers. Otherwise the deletion continues without them.
    async fn services(&self, name: &str) -> Option<Vec<Value>> {
        let (cluster, record) = self.open(name).await.ok()?;
        let kube = cluster.kube(record.api.as_ref()?).ok()?;
        let list = kube.get_text("/api/v1/services").await.ok()?;
        let mut list: Value = serde_json::from_str(&list).ok()?;
        serde_json::from_value(list.get_mut("items")?.take()).ok()
    }

    async fn existing(&self, name: &str) -> Result<ClusterStore, Error> {
        let store = self.store.cluster(name)?;
        if !store.has_files().await? {
            store.require().await?;
        }
        Ok(store)
    }
}

/// Only the record tells which resources are the cluster's.
async fn record_to_delete(store: &ClusterStore) -> Result<ClusterRecord, Error> {
    required(store, RECORD).await.map_err(|error| match error {
        Error::Failed(failures) => Error::Failed(Vec::from_iter(failures.into_iter().map(|failure| {
            failure.with("or", "`kedger delete cluster --external` deletes it by its labels or tags in the cloud, and --unregister then removes its state")
        }))),
        error => error,
    })
}

/// Fails if the stored manifests protect the cluster.
async fn unprotected(store: &ClusterStore) -> Result<(), Error> {
    match store.manifests().await {
        Ok(manifests) if manifests.is_protected() => {
            let help = "set spec.deletionProtection to false, run `kedger update cluster --phase infrastructure --yes`, and then this again";
            Err(protected(store.name()).help(help).into())
        }
        Ok(_) | Err(kedger_state::Error::Damaged { .. } | kedger_state::Error::NotFound { .. }) => {
            Ok(())
        }
        Err(error) => Err(error.into()),
    }
}

fn protected(name: &str) -> Failure {
    Failure::permanent(format!("{name} is protected against deletion"))
}

async fn forget(store: &ClusterStore, kubeconfigs: &[PathBuf]) -> Result<bool, Error> {
    if kubeconfigs.is_empty() {
        return Ok(false);
    }
    let keys: Keys = required(store, KEYS).await?;
    Ok(kubeconfig::remove(
        kubeconfigs,
        store.name(),
        &keys.kubernetes.bundle(),
    )?)
}
