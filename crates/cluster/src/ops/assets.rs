//! The files and images that a cluster's machines fetch.

use std::collections::BTreeSet;

use kedger_engine::Failure;
use kedger_release::{Component, NamedVersions, Pins, url_path};
use serde::Serialize;

use crate::desired::downloads::{LookupDepth, Order};
use crate::{Error, Kedger};

/// In the shape of kOps' JSON. Charts name their own images, which are not among these.
#[derive(Clone, Debug, Serialize)]
pub struct Assets {
    pub images: BTreeSet<Asset>,
    pub files: BTreeSet<Asset>,
    #[serde(skip)]
    pub version: semver::Version,
    /// The official programs whose versions are not their pins.
    #[serde(skip)]
    pub programs: BTreeSet<(Component, semver::Version)>,
    #[serde(skip)]
    pub architectures: Vec<kedger_release::Arch>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Asset {
    /// Where upstream publishes it.
    pub canonical: String,
    /// Where machines ask for it first.
    pub download: String,
    /// A file's SHA-256 sum, which is empty until a mirror or its host has been asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha: Option<String>,
}

impl Kedger {
    /// It needs only the store.
    pub async fn assets(&self, name: &str) -> Result<Assets, Error> {
        let (cluster, record) = self.open(name).await?;
        let (spec, download_source) = (&cluster.spec, self.download_source(&cluster)?);
        let preflight = cluster.provider.estimate(spec);
        let architectures: BTreeSet<_> = preflight.architectures.into_values().collect();
        let order = Order::of(spec);
        let releases = (download_source.plan(
            &order,
            LookupDepth::Offline,
            &architectures,
            &record.releases,
        ))
        .await?;
        let mirror = download_source.source().map(|mirror| mirror.to_string());
        let downloads = releases.values().flat_map(|release| release.downloads());
        let files = downloads.map(|file| {
            let canonical = file.official_url.as_ref().unwrap_or(&file.path).clone();
            let download = mirror.as_ref().map(|it| it.trim_end_matches('/'));
            let download = download.map(|it| format!("{it}/{}", url_path(&file.path)));
            Asset {
                download: download.unwrap_or_else(|| canonical.clone()),
                sha: Some(file.sha256.clone()),
                canonical,
            }
        });
        let references = releases.values().flat_map(|it| it.images.values());
        let images = references.map(|image| {
            let (registry, path) = image.reference.split_once('/').unwrap_or_default();
            let mut groups = spec
                .groups
                .iter()
                .map(|it| &it.customization.runtime.mirrors);
            let first = groups.find_map(|all| all.get(registry).or(all.get("*"))?.first());
            let place = first.and_then(|address| address.split_once("://"));
            let place = place.map(|(_, place)| place.replacen("/v2", "", 1));
            Asset {
                canonical: image.reference.clone(),
                download: format!("{}/{path}", place.as_deref().unwrap_or(registry)),
                sha: None,
            }
        });
        // The release that a mirror gets today has the pins, so other versions are stored apart.
        let pins = Pins::of(&order.version).map_err(Failure::permanent)?;
        let official = releases.values().flat_map(|release| &release.files);
        let programs = official.filter_map(|(component, file)| {
            let is_apart = NamedVersions::COMPONENTS.contains(component)
                && pins.version_of(*component) != Some(&file.version);
            let version = file.version.parse().ok()?;
            (is_apart && file.official_url.is_some()).then_some((*component, version))
        });
        Ok(Assets {
            images: images.collect(),
            files: files.collect(),
            architectures: Vec::from_iter(architectures),
            version: order.version,
            programs: programs.collect(),
        })
    }
}
