//! Negotiating a microversion with Nova.

use kedger_engine::Failure;
use reqwest::Method;
use serde_json::Value;

use super::catalogue::split_version;
use super::http::Request;
use super::{Client, Service};

/// That of the Train release. Later ones add nothing that kedger needs.
const NEWEST_MINOR: u16 = 79;

impl Client {
    pub(super) async fn negotiate(&self) -> Result<u16, Failure> {
        let root = self.keystone.directory().await?.root(Service::Compute)?;
        let (base, version, _project) = split_version(root).unwrap_or((root, "", ""));
        let own = format!("{base}/{version}");
        let ask = |root| Request::new(Method::GET, Service::Compute, root, "");
        // Some gateways pass on only one of the two documents.
        let document = match self.send(&ask(&own)).await {
            Err(error) if matches!(error.status, Some(300..=404)) => {
                self.send(&ask(base)).await.map_err(|_| error)?
            }
            document => document?,
        };
        Ok(newest_minor(&document).min(NEWEST_MINOR))
    }
}

/// From the document of one version or of all. A Nova without microversions gives 0.
fn newest_minor(document: &Value) -> u16 {
    let all = &document["versions"];
    let listed = all.as_array().or(all["values"].as_array());
    let versions = listed.into_iter().flatten().chain([&document["version"]]);
    let newest = versions.flat_map(|one| [&one["version"], &one["max_version"]]);
    let minors = newest.filter_map(|text| text.as_str()?.strip_prefix("2.")?.parse().ok());
    minors.max().unwrap_or(0)
}
