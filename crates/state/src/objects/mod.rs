//! What stores in S3 and in Swift have in common: the backend, and a lock that is a lease.

mod address;
mod backend;
mod lease;
mod lock;
pub mod network;
mod probe;
mod splitter;

use std::time::SystemTime;

use async_trait::async_trait;
use object_store::PutMode;

pub use self::address::Address;
pub use self::backend::ObjectBackend;
pub use self::probe::Conditions;
use crate::{Error, Listing, Result};

/// What the names of locks, probes and other working files start with.
pub const WORKING_PREFIX: &str = ".kedger-";

pub struct Object {
    pub bytes: Vec<u8>,
    pub tag: Option<String>,
    /// By the store's clock.
    pub written: SystemTime,
}

/// The objects below a store's address, one folder of them for each cluster.
#[async_trait]
pub trait Objects: Send + Sync {
    fn address(&self) -> String;

    /// The folders at the top of the store.
    async fn folders(&self) -> Result<Vec<String>>;

    /// A cluster's folder, corrected for a listing that lags.
    async fn files(&self, cluster: &str) -> Result<Listing>;

    /// The files in a cluster's folder that may be locks. `usual` is the name that most have.
    async fn lock_files(&self, cluster: &str, usual: &str) -> Result<Vec<String>>;

    async fn get(&self, cluster: &str, file: &str) -> Result<Option<Object>>;

    /// Writes an object, and returns false if the store refuses because of `mode`'s condition.
    async fn put(&self, cluster: &str, file: &str, bytes: Vec<u8>, mode: PutMode) -> Result<bool>;

    async fn delete(&self, cluster: &str, file: &str) -> Result<()>;

    /// Whether a request without credentials can read the object.
    async fn is_public(&self, cluster: &str, file: &str) -> bool;

    /// How conditional writes behave, if that is known without a probe.
    fn conditions(&self) -> Option<Conditions>;

    /// Whether an answer so far has shown that the store keeps old versions of its objects.
    fn is_versioned(&self) -> bool;

    /// See [`Lease::cleartext_switch`](crate::Lease::cleartext_switch).
    fn cleartext_switch(&self) -> Option<&'static str>;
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
