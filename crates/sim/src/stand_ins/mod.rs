//! Stand-ins for the makers' charts, whose images a simulated cloud cannot pull, and for k3s and
//! rke2.
//!
//! The charts have the real names and pinned versions and take kedger's values, and none of the makers'
//! software is in them. Those for pod networks give pods a network; the others only idle.

mod autoscale;
mod cache;
mod pack;
mod rancher;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use kedger_release::{ImageRole, MakersChart, PRODUCT_MINORS};
use semver::Version;
use serde_json::json;

pub(crate) use self::autoscale::autoscale;
use self::cache::Cache;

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
const AUTOSCALER: &[File] = &[
    IMAGE,
    ("templates/idle.yaml", include_str!("autoscaler.yaml")),
];
const DEFINITIONS: &[File] = &[("templates/definition.yaml", include_str!("definition.yaml"))];

/// Makes `folder` a mirror of every pinned chart, and of k3s and rke2, to go with the cache.
pub(crate) async fn lay(folder: &Path, asked: &[Version]) -> Result<()> {
    let cache = Cache::read()?;
    lay_charts(folder, &cache).await?;
    rancher::lay(folder, &cache, asked)
}

async fn lay_charts(folder: &Path, cache: &Cache) -> Result<()> {
    let values = json!({ "standIn": { "images": images(cache) } }).to_string();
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
fn images(cache: &Cache) -> BTreeMap<u64, &str> {
    let images = cache.upstream().filter_map(|release| {
        let probe = release.images.get(&ImageRole::Probe)?;
        Some((release.kubernetes.minor, probe.reference.as_str()))
    });
    images.collect()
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
    } else if maker == MakersChart::AUTOSCALER {
        AUTOSCALER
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
    let files = own.iter().chain(files);
    pack::tar_gz(
        0o644,
        files.map(|(path, text)| (format!("{name}/{path}"), text.as_bytes())),
    )
}
