//! What is stored about the images that nodes get from a mirror for the built-in charts.

use std::collections::{BTreeMap, BTreeSet};

use kedger_release::{Arch, Download};
use semver::Version;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AddonImages {
    /// By the minor version of Kubernetes, and then by add-on. An upgrade has two minors.
    pub charts: BTreeMap<u64, BTreeMap<String, ChartImages>>,
    /// Those that every autoscaled machine is known to have.
    pub on_pool_servers: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChartImages {
    /// A digest of all that went into rendering the chart. A preview renders none, and leaves it empty.
    pub rendered_from: String,
    pub archives: Vec<ImageArchive>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageArchive {
    /// As the chart names it, normalized.
    pub reference: String,
    pub arch: Arch,
    pub file: Download,
}

impl AddonImages {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn of_addon(&self, kubernetes: &Version, addon: &str) -> Option<&ChartImages> {
        self.charts.get(&kubernetes.minor)?.get(addon)
    }

    /// Those of every version.
    pub fn files(&self) -> impl Iterator<Item = &Download> {
        let charts = self.charts.values().flat_map(BTreeMap::values);
        charts.flat_map(|chart| &chart.archives).map(|it| &it.file)
    }

    pub fn archives(&self, kubernetes: &Version) -> impl Iterator<Item = &ImageArchive> {
        let charts = self.charts.get(&kubernetes.minor).into_iter().flatten();
        charts.flat_map(|(_, chart)| &chart.archives)
    }

    pub fn references(&self, kubernetes: &Version) -> BTreeSet<String> {
        let archives = self.archives(kubernetes);
        archives.map(|it| it.reference.clone()).collect()
    }

    pub fn are_on_pool_servers(&self, kubernetes: &Version) -> bool {
        self.references(kubernetes).is_subset(&self.on_pool_servers)
    }
}
