//! A store in an S3 or S3-compatible bucket.

mod blob_store;
mod bucket;
mod credentials;
mod explain;
mod http;
mod options;
mod profile;
mod settings;

pub use blob_store::BucketBlobStore;
pub use bucket::Bucket;
pub use options::RequestOptions;
pub use settings::checked_endpoint;

use crate::objects::Address;
use crate::objects::network::ENTRY_TIMEOUT;
use crate::{Result, Variables};

/// The settings, completed by what only the store can tell: its region, and its private CA.
pub async fn entry(address: &Address, variables: &Variables) -> Result<crate::Entry> {
    let mut entry = settings::Settings::read(address, variables)?.entry(variables)?;
    let bucket = Bucket::open(address, variables)?;
    let roots = async { kedger_http::private_roots_of(entry.endpoint.as_deref()?).await };
    let asking = async { tokio::join!(bucket.find_region(), roots) };
    let answers = tokio::time::timeout(ENTRY_TIMEOUT, asking).await;
    let (region, roots) = answers.unwrap_or_default();
    entry.is_reachable = region.is_some();
    entry.region = region.unwrap_or(entry.region);
    let bundles = entry.ca_bundle.into_iter().chain(roots);
    entry.ca_bundle = bundles.reduce(|given, found| format!("{given}\n{found}"));
    Ok(entry)
}
