//! Cluster deletion: its options, the resources that it keeps, and what blocks it.

use std::pin::Pin;

use kedger_engine::Failure;
use serde_json::Value;

/// A cluster's Services, or `None` if its API does not answer. Nothing is asked until it is awaited.
pub type Services<'a> = Pin<Box<dyn Future<Output = Option<Vec<Value>>> + Send + 'a>>;

/// What a deletion removes besides the cluster's infrastructure.
#[derive(Clone, Copy, Debug, Default)]
pub struct DeleteOptions {
    /// Also delete the volumes and snapshots that hold users' data.
    pub volumes: bool,
}

/// A resource that a deletion keeps on purpose: users' data, or one that may be someone else's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kept {
    pub kind: &'static str,
    pub name: String,
    /// Why it is kept, as a clause such as "it is a backup of a PersistentVolume".
    pub reason: String,
    /// Its monthly cost before tax: the currency, and the amount in cents.
    pub monthly: Option<(String, u64)>,
}

/// Fails permanently if resources outside the cluster (`foreign`) use one that is to be deleted. `how`
/// introduces them, as in "it is used by", and `reason` says why they do not count as the cluster's.
pub fn blocked(how: &str, foreign: &[String], reason: &str) -> Result<(), Failure> {
    if foreign.is_empty() {
        return Ok(());
    }
    let message = format!("{how} {}, {reason}", foreign.join(", "));
    Err(Failure::permanent(message).help("detach or delete that, and run this again"))
}
