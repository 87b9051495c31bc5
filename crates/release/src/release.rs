//! A release and its downloads.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use semver::Version;
use serde::{Deserialize, Serialize};

use crate::{Arch, Component, Error, ImageRole, Pins, is_at_least, official};

/// Who built a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// The project that makes it.
    Official,
    /// Debian.
    Debian,
    /// conda-forge.
    CondaForge,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Official => "official",
            Self::Debian => "Debian",
            Self::CondaForge => "conda-forge",
        })
    }
}

/// One file that nodes download.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Download {
    /// The version of what it holds, without a leading `v`.
    pub version: String,
    /// Its place below a mirror. For an official file, the path of its address, but with `+`
    /// as it is: [`url_path`] escapes it.
    pub path: String,
    /// Where upstream publishes it. A file that only mirrors have has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub official_url: Option<String>,
    /// Lower-case hexadecimal. Empty only in an [outline](Release::outline).
    pub sha256: String,
    /// Who built it.
    pub origin: Origin,
    /// Empty if the file is used as it is. Otherwise the paths to install from the archive,
    /// exactly as `tar` lists them, each under its base name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<String>,
}

impl Download {
    /// Whether it holds a later version than `version`.
    pub fn is_newer_than(&self, version: &str) -> bool {
        !is_at_least(version, &self.version)
    }
}

/// A path below a mirror as it is written in an address. Some servers take a bare `+` for a space.
pub fn url_path(path: &str) -> String {
    path.replace('+', "%2B")
}

/// One container image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// Registry, repository and tag.
    pub reference: String,
    /// An OCI archive for `ctr images import` that names the image `reference`. Without one,
    /// nodes pull the image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archive: Option<Download>,
}

/// Everything that a node of one Kubernetes version and one architecture is made of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    /// The Kubernetes version, with the suffix of k3s or rke2 if it is theirs.
    pub kubernetes: Version,
    /// The architecture.
    pub arch: Arch,
    /// A download for each component that it [needs](Component::needed_by), and perhaps
    /// [`Component::Rke2Images`] or [`Component::Crictl`].
    pub files: BTreeMap<Component, Download>,
    /// An image for every role.
    pub images: BTreeMap<ImageRole, Image>,
    /// The files whose version a cluster's manifest chose.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub named: BTreeSet<Component>,
}

impl Release {
    /// Whether it is more than an [outline](Release::outline).
    pub fn has_sums(&self) -> bool {
        self.files.values().all(|file| !file.sha256.is_empty())
    }

    /// The official release as far as it is known without a network: a sum that is not pinned
    /// is empty.
    pub fn outline(kubernetes: &Version, arch: Arch) -> Result<Self, Error> {
        let pins = Pins::of(kubernetes)?;
        let file = |component| {
            (
                component,
                official::download(component, kubernetes, pins, arch),
            )
        };
        let image = |role| (role, official::image(role, pins));
        Ok(Self {
            kubernetes: kubernetes.clone(),
            arch,
            files: Component::needed_by(kubernetes)
                .into_iter()
                .map(file)
                .collect(),
            images: ImageRole::ALL.map(image).into(),
            named: BTreeSet::new(),
        })
    }

    /// The official archive of rke2's images, without its sum, if this is a release of rke2.
    pub fn outline_of_images(&self) -> Option<Download> {
        let pins = Pins::of(&self.kubernetes).ok()?;
        let images =
            || official::download(Component::Rke2Images, &self.kubernetes, pins, self.arch);
        self.files.contains_key(&Component::Rke2).then(images)
    }

    /// Every file, then every image archive.
    pub fn downloads(&self) -> impl Iterator<Item = &Download> {
        let archives = self
            .images
            .values()
            .filter_map(|image| image.archive.as_ref());
        self.files.values().chain(archives)
    }

    /// Whether it has official builds of which kedger now pins a later version.
    pub fn is_behind_pins(&self) -> bool {
        let pin = |component| Pins::of(&self.kubernetes).ok()?.version_of(component);
        let is_behind = |(component, file): (&Component, &Download)| {
            pin(*component).is_some_and(|pin| !is_at_least(&file.version, pin))
        };
        self.is_official() && self.files.iter().any(is_behind)
    }

    /// Each file and image that has another version in `next`: its name, and both versions.
    /// Kubernetes' own programs are left out.
    pub fn changes(&self, next: &Self) -> Vec<(String, String, String)> {
        let is_own =
            |component: Component| !component.is_kubernetes() && component.product().is_none();
        let files = self
            .files
            .iter()
            .filter(|(component, _)| is_own(**component));
        let files = files.filter_map(|(component, file)| {
            let next = &next.files.get(component)?.version;
            Some((component.to_string(), file.version.clone(), next.clone()))
        });
        let tag = |image: &Image| image.reference.rsplit(':').next().map(str::to_owned);
        let images = self.images.iter().filter_map(|(role, image)| {
            Some((role.to_string(), tag(image)?, tag(next.images.get(role)?)?))
        });
        files
            .chain(images)
            .filter(|(_, old, new)| old != new)
            .collect()
    }

    /// Whether everything in it was built by its upstream project.
    pub fn is_official(&self) -> bool {
        self.downloads()
            .all(|download| download.origin == Origin::Official)
    }
}
