//! The fields that switch kedger's own add-ons on and configure them.

mod calico;
mod cilium;
mod cloud_controller;
mod optional;

use std::collections::BTreeMap;

use semver::Version;
use serde_json::json;

use super::field::Field;
use super::network::Ranges;
use super::{Context, chart_values};
use crate::problem::quoted;
use crate::{AddonOverride, AddonSettings, Distro, DistroConfig, UserChart, UserManifest};

/// The other parts of a spec that decide whether an add-on can work.
pub(super) struct Surroundings<'s, 'r, 'a> {
    pub distribution: Distro,
    pub distro_config: &'s DistroConfig,
    pub version: Option<&'s Version>,
    pub kube_proxy: bool,
    pub ranges: &'s Ranges<'r, 'a>,
    pub charts: &'s [UserChart],
    pub manifests: &'s [UserManifest],
    pub overrides: &'s BTreeMap<String, AddonOverride>,
}

pub(super) fn read(spec: &Field, around: &Surroundings, cx: &Context) -> AddonSettings {
    let mut settings = AddonSettings::default();
    optional::read(spec, around, &mut settings);
    let (calico, felix) = calico::read(spec, around.kube_proxy);
    let mut metrics_server = json!({});
    chart_values::set_image(&mut metrics_server, &spec.get("metricsServer"));
    settings.values.extend([
        ("calico", calico),
        ("cilium", cilium::read(spec, around.kube_proxy)),
        ("metrics-server", metrics_server),
    ]);
    settings.felix = felix;
    settings.flannel_arguments = flannel_arguments(spec, around.distribution);
    if cx.rules.controllers {
        settings.cloud_controller = cloud_controller::read(&spec.get("cloudControllerManager"));
        let manages = spec.at("cloudConfig.manageStorageClasses").boolean();
        settings.omits_storage_class = manages == Some(false);
    }
    settings
}

/// Makes a pod network's `version` that of its chart, unless an override names another.
pub(super) fn add_versions(spec: &Field, overrides: &mut BTreeMap<String, AddonOverride>) {
    // Each with the oldest version that takes kedger's values, and what its charts' versions begin with.
    for (name, oldest, start) in [("calico", (3, 26), "v"), ("cilium", (1, 16), "")] {
        let field = spec.get("networking").get(name).get("version");
        let Some(version) = field.parse(|text| {
            let version = Version::parse(text.strip_prefix('v').unwrap_or(text));
            version.map_err(|_| format!("{} is not a version such as v1.2.3", quoted(text)))
        }) else {
            continue;
        };
        if (version.major, version.minor) < oldest {
            let (major, minor) = oldest;
            field.warn(
                format!(
                    "is older than {major}.{minor}, so the cluster gets kedger's pinned version"
                ),
                "remove it, or name a later one",
            );
            continue;
        }
        let changes = overrides.entry(name.to_owned()).or_insert(AddonOverride {
            enabled: None,
            version: None,
            values: json!({}),
        });
        changes.version.get_or_insert(format!("{start}{version}"));
    }
}

fn flannel_arguments(spec: &Field, distro: Distro) -> Vec<String> {
    let field = spec.at("networking.flannel.iptablesResyncSeconds");
    let seconds = field.number(1, u32::MAX);
    if seconds.is_some() && distro == Distro::K3s {
        field.warn(
            "has no meaning here",
            "k3s's own flannel has no such setting",
        );
    }
    Vec::from_iter(seconds.map(|seconds| format!("--iptables-resync={seconds}")))
}
