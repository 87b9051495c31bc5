//! The desired state: the manifests, and the builds, charts and images that were resolved for them.

pub(crate) mod chart_images;
mod chart_versions;
pub(crate) mod charts;
pub(crate) mod cloud_checks;
pub(crate) mod config;
pub(crate) mod downloads;
mod images;
pub(crate) mod immutable;
pub(crate) mod pools;
mod releases;
pub(crate) mod settings;
pub(crate) mod versions;

use kedger_addons::PinnedVersions;
use kedger_cloud::{Blueprint, Cloud, PreflightResult};
use kedger_engine::Failure;
use kedger_plan::blueprint;
use kedger_plan::state::{ClusterRecord, Releases};
use tokio::time::Instant;

pub(crate) use self::releases::release_changes;
use crate::Kedger;
use crate::cluster::Cluster;
use crate::desired::config::{ClusterConfig, addon_images};
use crate::desired::downloads::DownloadSource;
use crate::store::writer::StateWriter;

pub(crate) struct Desired {
    pub cluster: Cluster,
    pub preflight: PreflightResult,
    pub download_source: DownloadSource,
    /// The releases of the desired Kubernetes version.
    pub releases: Releases,
    /// The charts' versions that an upgrade has found.
    pub chart_pins: Option<PinnedVersions>,
    /// Whether programs or charts are to change their versions, even if Kubernetes keeps its own.
    pub has_patches: bool,
}

/// Resolves versions and downloads. What it finds for the running version is staged in `state`.
#[derive(Clone, Copy)]
pub(crate) struct Lookup<'a> {
    pub kedger: &'a Kedger,
    pub cloud: &'a dyn Cloud,
    pub state: &'a StateWriter,
    /// If false, nothing is downloaded.
    pub apply: bool,
    pub deadline: Instant,
}

impl Desired {
    /// Whether the cluster is to get versions that no machine has been given yet.
    pub fn awaits_upgrade(&self, record: &ClusterRecord) -> bool {
        let wanted = &self.cluster.spec.kubernetes_version;
        self.has_patches || record.version().is_some_and(|running| running < wanted)
    }

    /// Records the desired versions as the ones that machines are given from now on.
    pub fn adopt_versions(&self, record: &mut ClusterRecord) {
        record.adopt(&self.releases);
        if let Some(pins) = &self.chart_pins {
            record.chart_pins = pins.clone();
        }
    }

    pub fn config(&self, mut blueprint: Blueprint, record: &ClusterRecord) -> ClusterConfig {
        let releases = record.releases.values().chain(self.releases.values());
        blueprint.downloads = self.download_source.served(releases);
        let mut cluster = self.cluster.clone();
        cluster.spec = blueprint.spec.clone();
        ClusterConfig {
            addon_images: addon_images(record, &cluster.spec.kubernetes_version),
            cluster,
            blueprint,
            preflight: self.preflight.clone(),
            releases: record.releases.clone(),
            mirror: self.download_source.url(),
            allocates_ranges: record.has_had_pools,
        }
    }

    /// The config of the cluster after any pending upgrade. It updates `copy` to match.
    pub fn final_config(&self, copy: &mut ClusterRecord) -> Result<ClusterConfig, Failure> {
        self.adopt_versions(copy);
        let listeners = self.cluster.distribution.listeners();
        let blueprint = blueprint::draw(&self.cluster.spec, copy, listeners)?;
        Ok(self.config(blueprint, copy))
    }
}
