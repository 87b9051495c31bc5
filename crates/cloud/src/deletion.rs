//! How far a deletion goes, what it leaves, and what stands in its way.

use std::pin::Pin;

use kedger_engine::Failure;
use serde_json::Value;

/// A cluster's Services, or `None` if its API does not answer. Nothing is asked until it is awaited.
pub type Services<'a> = Pin<Box<dyn Future<Output = Option<Vec<Value>>> + Send + 'a>>;

/// What a deletion takes besides what the cluster needs to run.
#[derive(Clone, Copy, Debug, Default)]
pub struct DeleteOptions {
    /// Also delete the volumes and snapshots that hold users' data.
    pub volumes: bool,
}

/// Something that a deletion leaves on purpose: users' data, or what may be someone else's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kept {
    pub kind: &'static str,
    pub name: String,
    /// Why it stays, as a clause such as "it holds the claim shop/orders".
    pub reason: String,
    /// What it goes on costing before tax: the currency, and hundredths of it.
    pub monthly: Option<(String, u64)>,
}

/// Fails for good if something that is to be deleted has users that are not the cluster's. `how`
/// leads up to them, as "it is used by" does, and `doubt` says why they count as strangers.
pub fn blocked(how: &str, strangers: &[String], doubt: &str) -> Result<(), Failure> {
    if strangers.is_empty() {
        return Ok(());
    }
    let message = format!("{how} {}, {doubt}", strangers.join(", "));
    Err(Failure::permanent(message).help("detach or delete that, and run this again"))
}
