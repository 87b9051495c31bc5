//! What the download cache holds for this computer's processor.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use kedger_release::{Arch, Product, Release, chart_path};
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const INDEX: &str = "kedger-index.json";
/// A smaller program is a stand-in, which a command in the simulator has put in the cache.
const SMALLEST_REAL_PROGRAM: u64 = 1 << 20;

pub(super) struct Cache {
    folder: PathBuf,
    index: Option<Index>,
}

#[derive(Clone, Deserialize, Serialize)]
struct Index {
    releases: Vec<Release>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Cache {
    pub fn read() -> Result<Self> {
        let folder = kedger_mirror::cache_folder()?;
        let path = folder.join(INDEX);
        let index = fs::read(&path)
            .ok()
            .map(|text| serde_json::from_slice(&text));
        let index = index
            .transpose()
            .with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { folder, index })
    }

    fn releases(&self) -> impl Iterator<Item = &Release> {
        let all = self.index.iter().flat_map(|index| &index.releases);
        all.filter(|release| Some(release.arch) == Arch::host())
    }

    /// The releases of upstream Kubernetes that are whole.
    pub fn upstream(&self) -> impl Iterator<Item = &Release> {
        self.releases().filter(|release| {
            Product::of(&release.kubernetes).is_none()
                && release.images.values().all(|image| image.archive.is_some())
                && release.downloads().all(|file| self.has_file(&file.path))
        })
    }

    /// Of those, the one most like `version`.
    pub fn nearest(&self, version: &Version) -> Option<&Release> {
        self.upstream().min_by_key(|release| {
            let Version { minor, patch, .. } = release.kubernetes;
            (minor.abs_diff(version.minor), patch.abs_diff(version.patch))
        })
    }

    pub fn has_file(&self, path: &str) -> bool {
        self.folder.join(path).is_file()
    }

    /// Whether it has the makers' own program of this version of k3s or rke2.
    pub fn has_real(&self, version: &Version) -> bool {
        let release = self.releases().find(|it| it.kubernetes == *version);
        let program = release.zip(Product::of(version));
        program
            .and_then(|(release, product)| release.files.get(&product.program()))
            .and_then(|file| fs::metadata(self.folder.join(&file.path)).ok())
            .is_some_and(|metadata| metadata.len() >= SMALLEST_REAL_PROGRAM)
    }

    pub fn has_any_real(&self, product: Product) -> bool {
        let mut versions = self.releases().map(|release| &release.kubernetes);
        versions.any(|version| Product::of(version) == Some(product) && self.has_real(version))
    }

    /// Whether it has the upstream chart. A command in the simulator may have put a stand-in there.
    pub fn has_real_chart(&self, name: &str, version: &str) -> bool {
        let description = chart_description(&self.folder.join(chart_path(name, version)));
        description.is_some_and(|text| !text.contains(super::STAND_IN))
    }

    /// Writes into `folder` an index of the cache's releases and of `more`, which win.
    pub fn lay_index(&self, folder: &Path, more: Vec<Release>) -> Result<()> {
        let Some(mut index) = self.index.clone() else {
            return Ok(());
        };
        let key = |release: &Release| (release.kubernetes.clone(), release.arch);
        index
            .releases
            .retain(|old| more.iter().all(|new| key(new) != key(old)));
        index.releases.extend(more);
        Ok(fs::write(folder.join(INDEX), serde_json::to_vec(&index)?)?)
    }
}

/// The `Chart.yaml` in a chart's archive.
fn chart_description(archive: &Path) -> Option<String> {
    let mut archive = tar::Archive::new(GzDecoder::new(fs::File::open(archive).ok()?));
    let is_it = |path: &Path| path.ends_with("Chart.yaml") && path.iter().count() == 2;
    let mut entries = archive.entries().ok()?.flatten();
    let entry = entries.find(|entry| entry.path().is_ok_and(|path| is_it(&path)))?;
    io::read_to_string(entry).ok()
}
