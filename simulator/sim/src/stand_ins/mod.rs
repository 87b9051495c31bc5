//! Stand-ins for the add-ons, and for k3s and rke2, where the download cache lacks the real ones.
//!
//! The charts have the real names and pinned versions and take kedger's values, and no upstream
//! software is in them. Those for pod networks give pods a network, those for cloud controllers look
//! after Nodes, that for node-local DNS answers queries, and the others only idle.

mod autoscale;
mod cache;
mod origins;
mod pack;
mod rancher;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use kedger_release::{ImageRole, PRODUCT_MINORS, UpstreamChart};
use semver::Version;
use serde_json::json;

pub(crate) use self::autoscale::autoscale;
use self::cache::Cache;
pub(crate) use self::origins::Origins;
use crate::arguments::Options;

type File = (&'static str, &'static str);

/// The annotation in a stand-in's `Chart.yaml`.
const STAND_IN: &str = "kedger/stand-in";

const IMAGE: File = ("templates/_image.tpl", include_str!("image.tpl"));
const NETWORK: &[File] = &[
    IMAGE,
    ("templates/network.yaml", include_str!("network.yaml")),
    ("network.py", include_str!("network.py")),
];
const CONTROLLER: &[File] = &[
    IMAGE,
    ("templates/controller.yaml", include_str!("controller.yaml")),
    ("controller.py", include_str!("controller.py")),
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
const DNS_CACHE: &[File] = &[
    IMAGE,
    ("templates/cache.yaml", include_str!("dns_cache.yaml")),
];
const DEFINITIONS: &[File] = &[("templates/definition.yaml", include_str!("definition.yaml"))];

/// Makes `folder` a mirror of the pinned charts, and of the k3s and rke2, that the cache lacks.
pub(crate) async fn lay(folder: &Path, options: &Options) -> Result<Origins> {
    let cache = Cache::read()?;
    lay_charts(folder, &cache, options.stand_in_add_ons).await?;
    rancher::lay(folder, &cache, &options.kubernetes_version.0)?;
    Ok(Origins::new(folder, options, cache))
}

async fn lay_charts(folder: &Path, cache: &Cache, all: bool) -> Result<()> {
    let [images, dns_images] =
        [ImageRole::Probe, ImageRole::CoreDns].map(|role| images(cache, role));
    let values = json!({ "standIn": { "images": images, "dnsImages": dns_images } }).to_string();
    let scratch = tempfile::NamedTempFile::new_in(folder)?;
    for upstream in UpstreamChart::ALL {
        let pin = |minor| upstream.pin(&Version::new(1, minor, 0));
        for version in PRODUCT_MINORS.map(pin).collect::<BTreeSet<_>>() {
            let is_cached = |name| cache.has_real_chart(name, version);
            if !all && upstream.parts(version).all(is_cached) {
                continue;
            }
            for name in upstream.parts(version) {
                std::fs::write(
                    &scratch,
                    archive(name, version, &values, files(upstream, name))?,
                )?;
                kedger_mirror::store_chart(folder, name, version, scratch.path(), Arc::new(drop))
                    .await?;
            }
        }
    }
    Ok(())
}

/// An image that nodes have, by Kubernetes' minor.
fn images(cache: &Cache, role: ImageRole) -> BTreeMap<u64, &str> {
    let images = PRODUCT_MINORS.filter_map(|minor| {
        let release = cache.nearest(&Version::new(1, minor, 0))?;
        let image = release.images.get(&role)?;
        Some((minor, image.reference.as_str()))
    });
    images.collect()
}

fn files(upstream: UpstreamChart, name: &str) -> &'static [File] {
    if name != upstream.name {
        DEFINITIONS
    } else if [
        UpstreamChart::CALICO,
        UpstreamChart::CILIUM,
        UpstreamChart::FLANNEL,
    ]
    .contains(&upstream)
    {
        NETWORK
    } else if [
        UpstreamChart::HCLOUD_CONTROLLER,
        UpstreamChart::OPENSTACK_CONTROLLER,
    ]
    .contains(&upstream)
    {
        CONTROLLER
    } else if upstream == UpstreamChart::CINDER_CSI {
        OPENSTACK
    } else if upstream == UpstreamChart::AUTOSCALER {
        AUTOSCALER
    } else if upstream == UpstreamChart::NODE_LOCAL_DNS {
        DNS_CACHE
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
        "annotations": { STAND_IN: "true" },
    })
    .to_string();
    let own = [("Chart.yaml", chart.as_str()), ("values.yaml", values)];
    let files = own.iter().chain(files);
    pack::tar_gz(
        0o644,
        files.map(|(path, text)| (format!("{name}/{path}"), text.as_bytes())),
    )
}
