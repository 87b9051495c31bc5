//! The file in which a mirror records its releases.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use kedger_release::{AGE_VERSION, Arch, Download, HELM_VERSION, Release, Tool};
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::sources::Sources;
use crate::{Error, Location, Result, fetch, validate};

pub(crate) const INDEX_FILE: &str = "kedger-index.json";
const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Index {
    format: u64,
    /// One for each version and architecture, in order.
    releases: Vec<Release>,
    /// By version and platform, as in `4.2.0-linux-amd64`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    helm: BTreeMap<String, Download>,
    /// Keyed like `helm`, by the pinned version. A packaged build may have another.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    age: BTreeMap<String, Download>,
    /// Bytes by path, which tell a truncated file without hashing it.
    sizes: BTreeMap<String, u64>,
}

impl Default for Index {
    fn default() -> Self {
        Self {
            format: FORMAT,
            releases: Vec::new(),
            helm: BTreeMap::new(),
            age: BTreeMap::new(),
            sizes: BTreeMap::new(),
        }
    }
}

impl Index {
    /// The validated index of a mirror, if it has one.
    pub(crate) async fn read(sources: &Sources, mirror: &Location) -> Result<Option<Self>> {
        let address = mirror.join(INDEX_FILE);
        match fetch::document(&sources.http, &address).await {
            Ok(bytes) => Self::parse(sources, &bytes, address.to_string()).map(Some),
            // An S3 bucket that cannot be listed answers 403 for what it does not have.
            Err(Error::NotFound { .. } | Error::Status { status: 403, .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn parse(sources: &Sources, bytes: &[u8], address: String) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u64,
        }
        let bad = |cause| Error::BadIndex {
            address: address.clone(),
            cause,
        };
        let Header { format } = serde_json::from_slice(bytes).map_err(|e| bad(e.to_string()))?;
        if format > FORMAT {
            return Err(Error::NewerIndex { address, format });
        }
        let index: Self = serde_json::from_slice(bytes).map_err(|e| bad(e.to_string()))?;
        for release in &index.releases {
            validate::release(release, sources.pinned_sum).map_err(bad)?;
        }
        for file in index.helm.values() {
            validate::tool(("helm", &HELM_VERSION), file, sources.pinned_sum).map_err(bad)?;
        }
        for file in index.age.values() {
            validate::tool(("age", &AGE_VERSION), file, sources.pinned_sum).map_err(bad)?;
        }
        Ok(index)
    }

    pub(crate) fn releases(&self) -> &[Release] {
        &self.releases
    }

    pub(crate) fn find(&self, version: &Version, arch: Arch) -> Option<&Release> {
        self.releases
            .iter()
            .find(|release| release.kubernetes == *version && release.arch == arch)
    }

    pub(crate) fn tool(&self, tool: Tool) -> Option<&Download> {
        match tool {
            Tool::Helm(_) => self.helm.get(&tool_key(tool)),
            Tool::Age(_) => self.age.get(&tool_key(tool)),
        }
    }

    pub(crate) fn insert_tool(&mut self, tool: Tool, file: Download, size: u64) {
        self.sizes.insert(file.path.clone(), size);
        match tool {
            Tool::Helm(_) => self.helm.insert(tool_key(tool), file),
            Tool::Age(_) => self.age.insert(tool_key(tool), file),
        };
    }

    /// Whether this very file is recorded, and is in `folder` with the recorded size.
    pub(crate) fn holds(&self, folder: &Path, file: &Download) -> bool {
        let size = std::fs::metadata(folder.join(&file.path)).map(|metadata| metadata.len());
        size.is_ok_and(|size| self.sizes.get(&file.path) == Some(&size))
            && self
                .downloads()
                .any(|known| known.path == file.path && known.sha256 == file.sha256)
    }

    /// Forgets the releases that expect another sum at `path`, and says whether there were any.
    pub(crate) fn forget_others_at(&mut self, path: &str, sha256: &str) -> bool {
        let before = self.releases.len();
        let stale = |file: &Download| file.path == path && file.sha256 != sha256;
        self.releases
            .retain(|release| !release.downloads().any(stale));
        self.releases.len() < before
    }

    /// Records a release in place of any other of its version and architecture.
    pub(crate) fn insert(&mut self, release: Release, sizes: Vec<(String, u64)>) {
        let key = |release: &Release| (release.kubernetes.clone(), release.arch);
        self.releases.retain(|old| key(old) != key(&release));
        self.releases.push(release);
        self.releases.sort_by_key(key);
        self.sizes.extend(sizes);
        let used: BTreeSet<String> = self.downloads().map(|file| file.path.clone()).collect();
        self.sizes.retain(|path, _| used.contains(path));
    }

    fn downloads(&self) -> impl Iterator<Item = &Download> {
        let of_nodes = self.releases.iter().flat_map(Release::downloads);
        of_nodes.chain(self.helm.values()).chain(self.age.values())
    }
}

fn tool_key(tool: Tool) -> String {
    format!("{}-{}", tool.version(), tool.platform())
}
