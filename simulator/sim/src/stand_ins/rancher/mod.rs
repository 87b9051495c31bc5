//! Releases of k3s and rke2 whose program is a stand-in: the Python package in this folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use kedger_datacenter::MIRROR;
use kedger_release::{Component, Download, ImageRole, Origin, Product, Release, upstream_version};
use ring::digest::{SHA256, digest};
use semver::Version;
use serde_json::json;

use super::cache::Cache;
use super::pack;

macro_rules! sources {
    ($($name:literal),* $(,)?) => {
        &[$((concat!("rancher/", $name), include_bytes!($name).as_slice())),*]
    };
}

#[rustfmt::skip]
const SOURCES: &[(&str, &[u8])] = sources![
    "__init__.py", "agent.py", "balancer.py",
    "bootstrap.py", "config.py", "containerd.toml",
    "control_plane.py", "controllers.py", "credentials.py",
    "datastore.py", "etcd.py", "front.cfg", "keys.py",
    "kube.py", "kubelet.py", "main.py", "overlay.py",
    "packaged.py", "pki.py",
    "processes.py", "product.py", "programs.py", "runtime.py",
    "server.py", "static_pods.py", "supervisor.py", "tokens.py",
    "web.py",
];
const HEAD: &str = "#!/usr/bin/python3 -u\n# kedger-sim's STAND-IN: a zip archive of Python.\n";
const MAIN: &str = "from rancher.main import main\nmain()\n";

const STABLE: Version = Version::new(1, 33, 4);
const LATEST: Version = Version::new(1, 34, 3);
/// The last release with etcd 3.5, through which an upgrade to [`LATEST`] must go.
const INTERMEDIATE: Version = Version::new(1, 33, 10);
/// What the users of `cktf/rke/hcloud` ran.
const OLD: [Version; 2] = [Version::new(1, 24, 3), Version::new(1, 24, 8)];

/// Lays into `folder` the channels, and each release that the cache does not have for real.
pub(super) fn lay(folder: &Path, cache: &Cache, asked: &[Version]) -> Result<()> {
    let mut versions = Vec::new();
    for product in Product::ALL {
        let cached = cache.upstream().map(|release| release.kubernetes.clone());
        for version in cached.chain(OLD).chain([STABLE, INTERMEDIATE, LATEST]) {
            versions.push(first_revision(product, &version)?);
        }
        for (channel, version) in [("stable", STABLE), ("latest", LATEST)] {
            let version = first_revision(product, &version)?;
            lay_channel(folder, cache, channel, &version)?;
        }
    }
    versions.extend(asked.iter().cloned());
    versions.sort();
    versions.dedup();
    let mut releases = Vec::new();
    for version in versions.iter().filter(|it| Product::of(it).is_some()) {
        // In order, so that a minor's channel ends at its last patch.
        lay_channel(folder, cache, &format!("v1.{}", version.minor), version)?;
        if let Some(base) = cache.nearest(version).filter(|_| !cache.has_real(version)) {
            releases.push(lay_release(folder, base, version)?);
        }
    }
    cache.lay_index(folder, releases)
}

fn first_revision(product: Product, version: &Version) -> Result<Version> {
    Ok(format!("{version}+{}1", product.suffix()).parse()?)
}

fn lay_channel(folder: &Path, cache: &Cache, channel: &str, version: &Version) -> Result<()> {
    let product = Product::of(version).context("only k3s and rke2 have channels")?;
    let path = product.channel_path(channel);
    match cache.has_file(&path) {
        true => Ok(()),
        false => write(folder, &path, format!("v{version}\n").as_bytes()),
    }
}

/// Everything but the stand-in is that of `base`, an upstream release.
fn lay_release(folder: &Path, base: &Release, version: &Version) -> Result<Release> {
    let mut release = Release::outline(version, base.arch)?;
    release.images.clone_from(&base.images);
    let images = release.outline_of_images();
    release
        .files
        .extend(images.map(|file| (Component::Rke2Images, file)));
    let mut sums = BTreeMap::<_, String>::new();
    for (component, file) in &mut release.files {
        let Some(product) = component.product() else {
            *file = borrowed(base, *component, version)?;
            continue;
        };
        let content = content(*component, &program(product, base, version)?)?;
        file.sha256 = hex::encode(digest(&SHA256, &content));
        write(folder, &file.path, &content)?;
        let name = file.path.rsplit('/').next().unwrap_or_default();
        let listing = sums.entry(component.checksum_file(&file.path, base.arch));
        *listing.or_default() += &format!("{}  {name}\n", file.sha256);
    }
    for (path, listing) in sums {
        write(folder, &path, listing.as_bytes())?;
    }
    Ok(release)
}

fn borrowed(base: &Release, component: Component, version: &Version) -> Result<Download> {
    let file = base.files.get(&component).cloned();
    let file = file.with_context(|| format!("Kubernetes {} lacks {component}", base.kubernetes))?;
    let version = upstream_version(version);
    if !component.is_kubernetes() || version == base.kubernetes {
        return Ok(file);
    }
    // Under another version's name, a file cannot pass for official.
    Ok(Download {
        version: version.to_string(),
        official_url: None,
        origin: Origin::CondaForge,
        ..file
    })
}

fn content(component: Component, program: &[u8]) -> Result<Vec<u8>> {
    let killall = include_bytes!("killall.sh");
    match component {
        Component::Rke2 => pack::tar_gz(
            0o755,
            [("bin/rke2", program), ("bin/rke2-killall.sh", killall)],
        ),
        Component::Rke2Images => pack::empty_zstd("kedger-sim's STAND-IN. It holds no image."),
        _ => Ok(program.to_vec()),
    }
}

fn program(product: Product, base: &Release, version: &Version) -> Result<Vec<u8>> {
    let pause = base.images.get(&ImageRole::Pause);
    let pause = pause.with_context(|| format!("Kubernetes {} lacks images", base.kubernetes))?;
    let mut files = serde_json::to_value(&base.files)?;
    files["pause"] = json!(pause.archive);
    let release = json!({
        "name": product.name(),
        "version": format!("v{version}"),
        "kubernetes": format!("v{}", base.kubernetes),
        "mirror": format!("http://{MIRROR}"),
        "files": files,
        "pause": pause.reference,
    })
    .to_string();
    let own = [
        ("__main__.py", MAIN.as_bytes()),
        ("network.py", include_bytes!("../network.py")),
        ("rancher/release.json", release.as_bytes()),
    ];
    pack::zip(HEAD, &[SOURCES, &own].concat())
}

fn write(folder: &Path, path: &str, content: &[u8]) -> Result<()> {
    let path = folder.join(path);
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))
}
