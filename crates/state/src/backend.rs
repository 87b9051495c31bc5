use std::pin::Pin;

use async_trait::async_trait;

use crate::terraform::Credentials;
use crate::{Duplicate, Error, Holder, Result};

/// Resolves, with the reason, once a lock is no longer held although nobody released it.
pub type Lost = Pin<Box<dyn Future<Output = Error> + Send>>;

/// A place that keeps files, one folder of them for each cluster. It knows nothing of what is in
/// them, and is given only names that have been checked.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Where the store is, as the operator would write it.
    fn address(&self) -> String;

    /// The names in a cluster's folder, or with `None` at the top of the store, in any order and
    /// without the backend's own working files. What does not exist is empty.
    async fn list(&self, cluster: Option<&str>) -> Result<Vec<String>>;

    /// A file's content, if it exists.
    async fn get(&self, cluster: &str, file: &str) -> Result<Option<Vec<u8>>>;

    /// Takes a cluster's lock, or fails at once with [`Error::Locked`](crate::Error::Locked).
    async fn lock(&self, cluster: &str, holder: Holder) -> Result<Box<dyn Lease>>;

    /// Who holds a cluster's lock, or held it and never released it.
    async fn holders(&self, cluster: &str) -> Result<Vec<Holder>>;

    /// Takes a cluster's lock away from whoever has it.
    async fn break_lock(&self, cluster: &str) -> Result<()>;

    /// Whether somebody without credentials can read that file.
    async fn is_public(&self, _cluster: &str, _file: &str) -> bool {
        false
    }

    /// The methods below matter only to a store whose writes are [`Capabilities::saves_at_end`].
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// The cloud credentials that the store was given for a cluster.
    fn credentials(&self, _cluster: &str) -> Credentials {
        Credentials::new()
    }

    /// The same, if all of its clusters were given the same ones.
    fn shared_credentials(&self) -> Credentials {
        Credentials::new()
    }

    /// Serves these files, which are a newer copy, instead of the cluster's own.
    fn catch_up(&self, _cluster: &str, _files: Duplicate) {}
}

/// How a store differs from a folder or a bucket. Terraform's state differs in all of these ways.
#[derive(Clone, Copy, Debug, Default)]
pub struct Capabilities {
    /// Writes are saved only when the operation ends. So a cluster's ID and keys are stored before
    /// its manifests, and the control planes keep a journal of everything after that.
    pub saves_at_end: bool,
    /// Manifests are stored only as they are applied, so no edit ever waits for an update.
    pub stores_only_applied: bool,
    /// The store may be encrypted externally, so keys are copied to this computer only on request.
    pub is_confidential: bool,
}

/// A held lock. Changes go through it, so that none can land after it has ended. Dropping it
/// releases the lock.
#[async_trait]
pub trait Lease: Send + Sync {
    /// Replaces a file durably. On failure it has its old content or the new, never a part.
    async fn put(&self, file: &str, bytes: Vec<u8>) -> Result<()>;

    /// Deletes a file durably, if it exists.
    async fn delete(&self, file: &str) -> Result<()>;

    /// See [`Lost`]. A lock that ends only with its process is never lost.
    fn lost(&self) -> Lost {
        Box::pin(std::future::pending())
    }

    /// A warning for the operator, if this lock is weaker than usual.
    fn caveat(&self) -> Option<String> {
        None
    }

    /// Whether the store keeps old versions of what is replaced or deleted.
    fn is_versioned(&self) -> bool {
        false
    }

    /// If files cross a network without TLS, and the operator has not allowed that, the variable
    /// that would.
    fn cleartext_switch(&self) -> Option<&'static str> {
        None
    }

    /// Releases the lock, and returns when another can take it.
    async fn release(self: Box<Self>) -> Result<()>;
}
