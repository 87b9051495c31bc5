//! Stand-ins for the makers' charts, whose images a simulated cloud cannot pull.
//!
//! They have the real names and pinned versions and take kedger's values, and none of the makers'
//! software is in them. Those for pod networks give pods a network; the others only idle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use kedger_mirror::{Location, cache_folder};
use kedger_release::{Arch, ImageRole, MakersChart, PRODUCT_MINORS};
use semver::Version;
use serde_json::json;

type File = (&'static str, &'static str);

const IMAGE: File = ("templates/_image.tpl", include_str!("image.tpl"));
const NETWORK: &[File] = &[
    IMAGE,
    ("templates/network.yaml", include_str!("network.yaml")),
    ("network.py", include_str!("network.py")),
];
const IDLE: &[File] = &[IMAGE, ("templates/idle.yaml", include_str!("idle.yaml"))];
const OPENSTACK: &[File] = &[
    IMAGE,
    ("templates/idle.yaml", include_str!("openstack.yaml")),
];
const DEFINITIONS: &[File] = &[("templates/definition.yaml", include_str!("definition.yaml"))];

/// Makes `folder` a mirror of every pinned chart, for clusters of these versions in the cache.
pub(crate) async fn lay(folder: &Path, kubernetes: &[Version]) -> Result<()> {
    let values = json!({ "standIn": { "images": images(kubernetes).await? } }).to_string();
    let scratch = tempfile::NamedTempFile::new_in(folder)?;
    for maker in MakersChart::ALL {
        let pin = |minor| maker.pin(&Version::new(1, minor, 0));
        for version in PRODUCT_MINORS.map(pin).collect::<BTreeSet<_>>() {
            for name in maker.parts(version) {
                std::fs::write(
                    &scratch,
                    archive(name, version, &values, files(maker, name))?,
                )?;
                kedger_mirror::store_chart(folder, name, version, scratch.path(), Arc::new(drop))
                    .await?;
            }
        }
    }
    Ok(())
}

/// The BusyBox image that nodes have, by Kubernetes' minor.
async fn images(kubernetes: &[Version]) -> Result<BTreeMap<u64, String>> {
    let cache = Location::Folder(cache_folder()?);
    let mut images = BTreeMap::new();
    for version in kubernetes {
        let arch = Arch::host().context("Kubernetes does not run on this processor")?;
        let mut release = kedger_mirror::resolve(Some(&cache), version, arch).await?;
        let probe = release.images.remove(&ImageRole::Probe);
        images.extend(probe.map(|image| (version.minor, image.reference)));
    }
    Ok(images)
}

fn files(maker: MakersChart, name: &str) -> &'static [File] {
    if name != maker.name {
        DEFINITIONS
    } else if [
        MakersChart::CALICO,
        MakersChart::CILIUM,
        MakersChart::FLANNEL,
    ]
    .contains(&maker)
    {
        NETWORK
    } else if [MakersChart::OPENSTACK_CONTROLLER, MakersChart::CINDER_CSI].contains(&maker) {
        OPENSTACK
    } else {
        IDLE
    }
}

fn archive(name: &str, version: &str, values: &str, files: &[File]) -> Result<Vec<u8>> {
    let chart = json!({
        "apiVersion": "v2",
        "name": name,
        "version": version,
        "appVersion": "stand-in",
        "description": format!("kedger-sim's STAND-IN for {name}. It holds none of the real software."),
        "annotations": { "kedger/stand-in": "true" },
    })
    .to_string();
    let own = [("Chart.yaml", chart.as_str()), ("values.yaml", values)];
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, text) in own.iter().chain(files) {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(text.len() as u64);
        tar.append_data(&mut header, format!("{name}/{path}"), text.as_bytes())?;
    }
    Ok(tar.into_inner()?.finish()?)
}
