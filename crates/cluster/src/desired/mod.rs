//! What the manifests want, with the builds, charts and images that have been looked up for it.

mod chart_versions;
mod images;
mod releases;

use kedger_addons::Frozen;
use kedger_cloud::{Blueprint, Cloud, Offer};
use kedger_engine::Failure;
use kedger_plan::blueprint;
use kedger_plan::state::{Record, Releases};
use tokio::time::Instant;

pub(crate) use self::releases::release_changes;
use crate::Kedger;
use crate::cluster::Cluster;
use crate::downloads::Supply;
use crate::ledger::Ledger;
use crate::recipe::{Recipe, addon_images};

pub(crate) struct Desired {
    pub cluster: Cluster,
    pub offer: Offer,
    pub supply: Supply,
    /// Of the version that the manifests want.
    pub releases: Releases,
    /// The charts' versions that an upgrade has found.
    pub chart_pins: Option<Frozen>,
    /// Whether programs or charts are to change their versions, even if Kubernetes keeps its own.
    pub has_patches: bool,
}

/// Looks versions and downloads up. What it finds for the running version is staged in `ledger`.
#[derive(Clone, Copy)]
pub(crate) struct Lookup<'a> {
    pub kedger: &'a Kedger,
    pub cloud: &'a dyn Cloud,
    pub ledger: &'a Ledger,
    /// If not, it downloads nothing.
    pub apply: bool,
    pub deadline: Instant,
}

impl Desired {
    /// Whether the cluster is to get versions that no machine has been given yet.
    pub fn awaits_upgrade(&self, record: &Record) -> bool {
        let wanted = &self.cluster.spec.kubernetes_version;
        self.has_patches || record.version().is_some_and(|running| running < wanted)
    }

    /// Makes the versions that the cluster is to get those that machines are given.
    pub fn adopt_versions(&self, record: &mut Record) {
        record.adopt(&self.releases);
        if let Some(pins) = &self.chart_pins {
            record.chart_pins = pins.clone();
        }
    }

    pub fn recipe(&self, mut blueprint: Blueprint, record: &Record) -> Recipe {
        let releases = record.releases.values().chain(self.releases.values());
        blueprint.downloads = self.supply.served(releases);
        let mut cluster = self.cluster.clone();
        cluster.spec = blueprint.spec.clone();
        Recipe {
            addon_images: addon_images(record, &cluster.spec.kubernetes_version),
            cluster,
            blueprint,
            offer: self.offer.clone(),
            releases: record.releases.clone(),
            mirror: self.supply.url(),
            allocates_ranges: record.has_had_pools,
        }
    }

    /// For the cluster as it will be in the end. It changes `copy` to match.
    pub fn final_recipe(&self, copy: &mut Record) -> Result<Recipe, Failure> {
        self.adopt_versions(copy);
        let listeners = self.cluster.distribution.listeners();
        let blueprint = blueprint::draw(&self.cluster.spec, copy, listeners)?;
        Ok(self.recipe(blueprint, copy))
    }
}
