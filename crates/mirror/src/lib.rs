//! Downloads, the cache and mirrors.
//!
//! A mirror is a folder laid out like the official downloads, with an index of the releases in
//! it; the cache is one such folder. [`fill`] puts a release there, from the official downloads,
//! from another mirror, or from Debian's and conda-forge's packages. [`resolve`] finds a
//! release's addresses and sums without downloading it, and [`verify`] hashes what is there.
//! A mirror also holds Helm and age ([`fill_tool`]), charts ([`store_chart`], [`fetch_chart`]), the images
//! that they name ([`images_of`], [`store_image`], [`find_image`]) and the channels of k3s and rke2
//! ([`store_channel`], [`channel`]).
//!
//! Which files make up a release is decided by `kedger-release`. Serving a folder to machines is
//! left to the caller.

mod archive;
mod channels;
mod charts;
mod checksum;
mod error;
mod fetch;
mod fill;
mod folder;
mod http;
mod image_check;
mod image_name;
mod images;
mod index;
mod location;
mod newest;
mod oci;
mod packages;
mod programs;
mod registry;
mod resolve;
mod sources;
#[cfg(test)]
mod tests;
mod tools;
mod unpack;
mod validate;
mod workloads;

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use kedger_release::{Arch, Download, Product, Release, Tool};
use semver::Version;

pub use error::Error;
pub use folder::verify;
pub use image_name::ImageName;
use images::Wanted;
pub use location::{Location, cache_folder};
pub use newest::{has_chart, newest_chart, newest_kubernetes};
pub use programs::Program;
use sources::Sources;
pub use unpack::unpack;
pub use workloads::{containers_of, images_of, pod_of};

type Result<T, E = Error> = std::result::Result<T, E>;

/// The source of the builds that fill a folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Builds {
    /// The official ones, or packages if the official hosts cannot be reached.
    #[default]
    Auto,
    /// Only the upstream projects' own builds.
    Official,
    /// Debian's and conda-forge's.
    Packages,
}

impl FromStr for Builds {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "auto" => Ok(Self::Auto),
            "official" => Ok(Self::Official),
            "packages" => Ok(Self::Packages),
            _ => Err(Error::UnknownBuilds(text.to_owned())),
        }
    }
}

/// Something to tell the user during a [`fill`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// Work has begun on the thing named, such as `kubelet 1.34.3`.
    Fetching(String),
    /// A sentence about something that the user may not expect.
    Warning(String),
}

/// Receives the events of a [`fill`].
pub type Report = Arc<dyn Fn(Event) + Send + Sync>;

/// Makes `folder` hold a whole release, images included, and returns it.
///
/// A release that is already there, every file with its recorded size, is returned without
/// network or hashing, unless it is official and behind the pins. Otherwise what is missing comes from `upstream` alone if there is one, and
/// else from where `builds` says. Dropping the future stops all work and keeps finished files.
pub async fn fill(
    folder: &Path,
    version: &Version,
    arch: Arch,
    upstream: Option<&Location>,
    builds: Builds,
    report: Report,
) -> Result<Release> {
    let order = fill::Order {
        version,
        arch,
        upstream,
        builds,
    };
    fill::fill(&Sources::default(), folder, order, &report).await
}

/// Finds the addresses and sums of a release, in `mirror` or else at the official hosts, without
/// downloading its files.
pub async fn resolve(mirror: Option<&Location>, version: &Version, arch: Arch) -> Result<Release> {
    resolve::resolve(&Sources::default(), mirror, version, arch).await
}

/// The version that a channel of `k3s` or `rke2` stands for, in `mirror` or else upstream.
pub async fn channel(mirror: Option<&Location>, product: &str, channel: &str) -> Result<Version> {
    channels::look_up(&Sources::default(), mirror, product.parse()?, channel).await
}

/// Makes a channel stand for `version` in the mirror `folder`.
pub async fn store_channel(
    folder: &Path,
    product: Product,
    channel: &str,
    version: &Version,
    report: Report,
) -> Result<()> {
    channels::store(
        &Sources::default(),
        folder,
        (product, channel),
        version,
        &report,
    )
    .await
}

/// Makes `folder` hold a build of Helm or age, as [`fill`] does with a release.
pub async fn fill_tool(
    folder: &Path,
    tool: Tool,
    upstream: Option<&Location>,
    builds: Builds,
    report: Report,
) -> Result<Download> {
    tools::fill(&Sources::default(), folder, tool, upstream, builds, &report).await
}

/// Puts a build of Helm or age into the cache, unpacks it, and returns the program's path.
pub async fn cached_tool(tool: Tool, mirror: Option<&Location>, report: Report) -> Result<PathBuf> {
    let cache = cache_folder()?;
    let download = fill_tool(&cache, tool, mirror, Builds::Auto, report).await?;
    let programs = cache.with_file_name("programs");
    unpack(&cache, &download, &programs).await?;
    Ok(programs.join(download.sha256).join(tool.program()))
}

/// Puts a chart's archive into the mirror `folder`.
pub async fn store_chart(
    folder: &Path,
    name: &str,
    version: &str,
    archive: &Path,
    report: Report,
) -> Result<()> {
    charts::store(
        &Sources::default(),
        folder,
        (name, version),
        archive,
        &report,
    )
    .await
}

/// Copies a chart's archive from a mirror to the file `to`, and checks its sum.
pub async fn fetch_chart(mirror: &Location, name: &str, version: &str, to: &Path) -> Result<()> {
    charts::fetch(&Sources::default(), mirror, (name, version), to).await
}

/// Whether `kedger mirror` has filled it. A plain copy of the official layout has no images.
pub async fn has_index(mirror: &Location) -> Result<bool> {
    Ok(index::Index::read(&Sources::default(), mirror)
        .await?
        .is_some())
}

/// Makes the mirror `folder` hold an image, from `upstream` or else from its registry. An archive
/// that is there with its checksum file stays, unless it is not that image.
pub async fn store_image(
    folder: &Path,
    name: &ImageName,
    arch: Arch,
    upstream: Option<&Location>,
    report: Report,
) -> Result<Download> {
    Wanted::official(name, arch)
        .store(folder, upstream, &report)
        .await
}

/// Makes `folder` hold the very archive of an image that `mirror` has, and checks it.
pub async fn copy_image(
    mirror: &Location,
    folder: &Path,
    name: &ImageName,
    arch: Arch,
    report: Report,
) -> Result<Download> {
    Wanted::official(name, arch)
        .copy(mirror, folder, &report)
        .await
}

/// Finds an image's archive in a mirror and, unless it is among those `checked` before, does
/// [`check_image`].
pub async fn find_image(
    mirror: &Location,
    name: &ImageName,
    arch: Arch,
    checked: &[Download],
) -> Result<Download> {
    Wanted::official(name, arch).find(mirror, checked).await
}

/// Reads an archive in a mirror, and fails unless its sum, its image's name, architecture and
/// digest, and every blob are what they should be.
pub async fn check_image(
    mirror: &Location,
    name: &ImageName,
    arch: Arch,
    archive: &Download,
) -> Result<()> {
    Wanted::official(name, arch).check(mirror, archive).await
}

/// Pulls an image from its registry into an archive at `to`.
pub async fn pull_image(name: &ImageName, arch: Arch, to: &Path) -> Result<()> {
    registry::pull(Wanted::official(name, arch), to)
        .await
        .map(drop)
}

/// Reads a file of at most `limit` bytes that has no sum, from an absolute path or from an `http`
/// or `https` address.
pub async fn read(address: &str, limit: usize) -> Result<Vec<u8>> {
    let from = match url::Url::parse(address) {
        Ok(url) => Location::Url(url),
        Err(_) => Location::Folder(address.into()),
    };
    fetch::at_most(&Sources::default().http, &from, limit).await
}

/// Copies one of a release's files to `to`, from `mirror` or else from the official host, and checks its sum.
pub async fn fetch_download(
    mirror: Option<&Location>,
    download: &Download,
    to: &Path,
) -> Result<()> {
    let from = match (mirror, &download.official_url) {
        (Some(mirror), _) => mirror.join(&download.path),
        (None, Some(url)) => Location::parse(url)?,
        (None, None) => return Err(Error::unusable(&download.path, "only mirrors have it")),
    };
    fetch::file(&Sources::default().http, &from, to, &download.sha256).await
}
