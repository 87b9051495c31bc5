//! Doing an operation under a cluster's lock.

use kedger_state::{ClusterStore, Locked};

use crate::{Error, Kedger};

impl Kedger {
    /// Takes the lock. The wait for another holder can be interrupted.
    pub(crate) async fn lock(&self, store: &ClusterStore, purpose: &str) -> Result<Locked, Error> {
        self.unless_interrupted(async { Ok(store.lock(purpose).await?) })
            .await
    }

    /// Runs `work` on a cluster that exists: with the lock if it is to `apply` anything.
    pub(crate) async fn holding_if<T, F: Future<Output = Result<T, Error>>>(
        &self,
        apply: bool,
        name: &str,
        purpose: &str,
        work: impl FnOnce(Option<Locked>) -> F,
    ) -> Result<T, Error> {
        let store = self.store.cluster(name)?;
        store.manifests().await?;
        match apply {
            true => {
                self.holding(&store, purpose, |locked| work(Some(locked)))
                    .await
            }
            false => Box::pin(work(None)).await,
        }
    }

    /// Runs `work` with the lock. If the lock is lost, the work is dropped at once, as if killed,
    /// since somebody else may be changing the cluster by then. After any other outcome, the copy
    /// of the state in the backup store is updated.
    pub(crate) async fn holding<T, F: Future<Output = Result<T, Error>>>(
        &self,
        store: &ClusterStore,
        purpose: &str,
        work: impl FnOnce(Locked) -> F,
    ) -> Result<T, Error> {
        let locked = self.lock(store, purpose).await?;
        let lost = locked.lost();
        let outcome = tokio::select! {
            biased;
            error = lost => return Err(error.into()),
            // Boxed, because operations are large futures that each layer would otherwise copy on the stack.
            outcome = Box::pin(work(locked)) => outcome,
        };
        Box::pin(self.keep_state_copy(store.name())).await;
        outcome
    }
}
