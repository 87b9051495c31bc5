//! A release made from Debian's and conda-forge's packages, for where the official hosts cannot
//! be reached.

mod conda;
mod debian;
mod images;
mod repack;
mod tool;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use kedger_release::{Component, Download, ImageRole, Origin, Product, Release, Tool};

use crate::fill::Filling;
use crate::{Error, Result};

/// A package's origin and name.
type Name = (Origin, &'static str);

/// An unpacked package.
struct Package {
    name: Name,
    /// The version of the software in it.
    version: String,
    /// The packager's own version, which tells one build from another.
    build: String,
    /// Where its files are.
    root: PathBuf,
}

fn package_of_file(component: Component) -> Option<Name> {
    Some(match component {
        Component::Kubelet | Component::KubeProxy => (Origin::CondaForge, "kubernetes-node"),
        Component::Kubectl => (Origin::CondaForge, "kubernetes-client"),
        Component::KubeApiserver | Component::KubeControllerManager | Component::KubeScheduler => {
            (Origin::CondaForge, "kubernetes-server")
        }
        Component::CniPlugins => (Origin::CondaForge, "cni-plugins"),
        Component::Etcd => (Origin::Debian, "etcd-server"),
        Component::Containerd => (Origin::Debian, "containerd"),
        Component::Runc => (Origin::Debian, "runc"),
        Component::K3s | Component::Rke2 | Component::Rke2Images | Component::Crictl => {
            return None;
        }
    })
}

fn package_of_image(role: ImageRole) -> Name {
    match role {
        ImageRole::Pause => (Origin::Debian, "catatonit"),
        ImageRole::CoreDns => (Origin::CondaForge, "coredns"),
        ImageRole::Probe => (Origin::Debian, "busybox-static"),
    }
}

/// Puts into the folder whatever it lacks of the release.
pub(crate) async fn fill(filling: &Filling<'_>) -> Result<Release> {
    if let Some(product) = Product::of(filling.order.version) {
        return Err(Error::OnlyOfficial(product));
    }
    let mut release = already_there(filling).await;
    let mut files = Component::UPSTREAM.to_vec();
    files.retain(|component| !release.files.contains_key(component));
    let mut images = ImageRole::ALL.to_vec();
    images.retain(|role| !release.images.contains_key(role));

    let packages = unpack(filling, &files, &images).await?;
    let package = |name: Name| {
        let found = packages.iter().find(|package| package.name == name);
        found.ok_or_else(|| Error::unusable(name.1, format!("{} did not deliver it", name.0)))
    };
    for (component, name) in files
        .iter()
        .filter_map(|it| Some((*it, package_of_file(*it)?)))
    {
        let file = repack::file(filling, component, package(name)?).await?;
        release.files.insert(component, file);
    }
    for role in images {
        let image = repack::image(filling, role, package(package_of_image(role))?).await?;
        release.images.insert(role, image);
    }
    Ok(release)
}

/// Puts Helm or age into the folder. The order's version is the tool's.
pub(crate) async fn tool(filling: &Filling<'_>, tool: Tool) -> Result<Download> {
    let package = match tool {
        Tool::Helm(_) => conda::unpack(filling, &["kubernetes-helm"]).await?.pop(),
        Tool::Age(_) => debian::unpack(filling, &["age"]).await?.pop(),
    };
    let package = package.ok_or_else(|| Error::unusable(tool, "its package was not delivered"))?;
    repack::program(filling, &package, tool.program(), tool.program()).await
}

/// The parts of the release that the folder has, as its own or shared with another version.
async fn already_there(filling: &Filling<'_>) -> Release {
    let (version, arch) = (filling.order.version, filling.order.arch);
    let index = filling.folder.index().await;
    let usable = |file: &Download| {
        file.origin != Origin::Official && index.holds(filling.folder.root(), file)
    };
    let (mut files, mut images) = (BTreeMap::new(), BTreeMap::new());
    // Its own record comes last and so wins: clusters hold those sums.
    let others = index.releases().iter().filter(|other| other.arch == arch);
    for other in others.chain(index.find(version, arch)) {
        for (component, file) in &other.files {
            if usable(file) && (!component.is_kubernetes() || other.kubernetes == *version) {
                files.insert(*component, file.clone());
            }
        }
        for (role, image) in &other.images {
            if image.archive.as_ref().is_some_and(usable) {
                images.insert(*role, image.clone());
            }
        }
    }
    Release {
        kubernetes: version.clone(),
        arch,
        files,
        images,
        named: BTreeSet::new(),
    }
}

/// Downloads and unpacks the packages for these files and images.
async fn unpack(
    filling: &Filling<'_>,
    files: &[Component],
    images: &[ImageRole],
) -> Result<Vec<Package>> {
    let mut names: Vec<Name> = files.iter().copied().filter_map(package_of_file).collect();
    names.extend(images.iter().copied().map(package_of_image));
    if files.contains(&Component::Etcd) {
        names.push((Origin::Debian, "etcd-client"));
    }
    names.sort_unstable();
    names.dedup();
    let from = |origin| {
        names
            .iter()
            .filter(|name| name.0 == origin)
            .map(|name| name.1)
            .collect::<Vec<_>>()
    };
    let (of_conda, of_debian) = (from(Origin::CondaForge), from(Origin::Debian));
    let (mut packages, more) = tokio::try_join!(
        conda::unpack(filling, &of_conda),
        debian::unpack(filling, &of_debian)
    )?;
    packages.extend(more);
    Ok(packages)
}

/// The names of the files in a folder.
fn file_names(folder: &Path) -> Result<Vec<String>> {
    let entries = std::fs::read_dir(folder).map_err(Error::io("read", folder))?;
    Ok(entries
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect())
}
