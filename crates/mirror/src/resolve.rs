//! Finding a release's addresses and sums.

use futures::future::try_join_all;
use kedger_release::{Arch, Component, Download, Product, Release, upstream_version};
use semver::Version;

use crate::index::Index;
use crate::sources::Sources;
use crate::{Error, Location, Result, checksum, fetch};

pub(crate) async fn resolve(
    sources: &Sources,
    mirror: Option<&Location>,
    version: &Version,
    arch: Arch,
) -> Result<Release> {
    let outline = sources.outline(version, arch)?;
    let Some(mirror) = mirror else {
        let found = with_crictl(sources, None, outline).await;
        return found.map_err(|error| unreleased(error, version, arch));
    };
    let index = Index::read(sources, mirror).await?;
    let release = match &index {
        Some(index) => listed(index, mirror, version, arch)?,
        None => outline,
    };
    if let Location::Folder(folder) = mirror {
        std::fs::metadata(folder).map_err(Error::io("open the mirror", folder))?;
        let is_there = |file: &Download| match &index {
            Some(index) => index.holds(folder, file),
            None => folder.join(&file.path).is_file(),
        };
        if let Some(file) = release.downloads().find(|file| !is_there(file)) {
            let (mirror, path) = (mirror.to_string(), file.path.clone());
            return Err(Error::Incomplete {
                mirror,
                path,
                version: version.clone(),
                arch,
            });
        }
    }
    let release = match index {
        Some(_) => with_sums(sources, Some(mirror), release).await?,
        None => with_crictl(sources, Some(mirror), release).await?,
    };
    match release.outline_of_images() {
        Some(images)
            if index.is_none()
                && fetch::exists(&sources.http, &mirror.join(&images.path)).await? =>
        {
            with_image_archive(sources, Some(mirror), release).await
        }
        _ => Ok(release),
    }
}

/// Fills in the sums, and adds crictl if it can be found. It is released some weeks after each
/// Kubernetes minor, and no node needs it.
async fn with_crictl(
    sources: &Sources,
    mirror: Option<&Location>,
    release: Release,
) -> Result<Release> {
    let (arch, version) = (release.arch, format!("1.{}.0", release.kubernetes.minor));
    let is_upstream = Product::of(&release.kubernetes).is_none();
    let crictl = async {
        let mut file = is_upstream.then(|| Component::Crictl.official(&version, arch))?;
        let found = look_up(sources, mirror, Component::Crictl, arch, &mut file).await;
        Some((Component::Crictl, found.ok().map(|()| file)?))
    };
    let (mut release, crictl) = tokio::try_join!(with_sums(sources, mirror, release), async {
        Ok(crictl.await)
    })?;
    release.files.extend(crictl);
    Ok(release)
}

/// Adds the archive of rke2's images to a release of rke2 that lacks it.
pub(crate) async fn with_image_archive(
    sources: &Sources,
    mirror: Option<&Location>,
    mut release: Release,
) -> Result<Release> {
    if let Some(images) = release.outline_of_images() {
        release.files.entry(Component::Rke2Images).or_insert(images);
    }
    with_sums(sources, mirror, release).await
}

/// A product has no release where it, or the Kubernetes in it, has no checksum file.
fn unreleased(error: Error, version: &Version, arch: Arch) -> Error {
    let is_of_version =
        |address: &str| address.contains(&format!("/v{}", upstream_version(version)));
    match (Product::of(version), error) {
        (Some(product), Error::NotFound { address }) if is_of_version(&address) => {
            Error::NotReleased {
                product,
                version: version.clone(),
                arch,
            }
        }
        (_, error) => error,
    }
}

fn listed(index: &Index, mirror: &Location, version: &Version, arch: Arch) -> Result<Release> {
    let name = |release: &Release| format!("{} ({})", release.kubernetes, release.arch);
    index
        .find(version, arch)
        .cloned()
        .ok_or_else(|| Error::NotMirrored {
            mirror: mirror.to_string(),
            version: version.clone(),
            arch,
            present: index.releases().iter().map(name).collect(),
        })
}

/// Fills in the sums that are not known yet from the checksum files beside the downloads.
async fn with_sums(
    sources: &Sources,
    mirror: Option<&Location>,
    mut release: Release,
) -> Result<Release> {
    let mut lookups = Vec::new();
    for (component, file) in &mut release.files {
        if file.sha256.is_empty() {
            lookups.push(look_up(sources, mirror, *component, release.arch, file));
        }
    }
    try_join_all(lookups).await?;
    Ok(release)
}

pub(crate) async fn look_up(
    sources: &Sources,
    mirror: Option<&Location>,
    component: Component,
    arch: Arch,
    file: &mut Download,
) -> Result<()> {
    let address = match mirror {
        Some(mirror) => mirror.join(&component.checksum_file(&file.path, arch)),
        None => {
            let url = component.official_url(&file.version, arch);
            Location::Url(sources.official(&component.checksum_file(&url, arch))?)
        }
    };
    let listing = fetch::document(&sources.http, &address).await?;
    file.sha256 =
        checksum::find(&String::from_utf8_lossy(&listing), &file.path).ok_or_else(|| {
            let name = checksum::base_name(&file.path);
            Error::unusable(&address, format!("it gives no SHA-256 sum for {name}"))
        })?;
    Ok(())
}
