//! The add-ons that come packaged with k3s and rke2, and which of them stay off.

use std::collections::BTreeSet;

use serde_json::Value;

use super::field::{Field, choose};
use crate::{Config, Defaults, Distro, DistroConfig};

/// An add-on's name in `enable`, and the manifests that belong to it.
type Addon = (&'static str, &'static [&'static str]);

const K3S: &[Addon] = &[
    ("local-storage", &["local-storage"]),
    ("metrics-server", &["metrics-server"]),
    ("servicelb", &["servicelb"]),
    ("traefik", &["traefik"]),
];
const RKE2: &[Addon] = &[
    ("rke2-metrics-server", &["rke2-metrics-server"]),
    ("rke2-ingress-nginx", &["rke2-ingress-nginx"]),
    ("rke2-traefik", &["rke2-traefik", "rke2-traefik-crd"]),
];
/// See [`Defaults::disables_rke2_extras`].
const RKE2_EXTRAS: &[Addon] = &[
    ("rke2-runtimeclasses", &["rke2-runtimeclasses"]),
    ("rke2-security-responder", &["rke2-security-responder"]),
    (
        "rke2-snapshot-controller",
        &[
            "rke2-snapshot-controller",
            "rke2-snapshot-controller-crd",
            "rke2-snapshot-validation-webhook",
        ],
    ),
];
/// rke2 installs only the ingress controllers that this key names.
const INGRESS_KEY: &str = "ingress-controller";
const INGRESS: [&str; 2] = ["rke2-ingress-nginx", "rke2-traefik"];

/// Reads `enable` from a cluster's `block`, and returns the manifests that kedger disables.
pub(super) fn disabled(
    block: &Field,
    distro: Distro,
    server: &mut Config,
    has_metrics_server: bool,
    defaults: &Defaults,
) -> Vec<&'static str> {
    let (dns, usual, extras) = match distro {
        Distro::Rke2 => ("rke2-coredns", RKE2, RKE2_EXTRAS),
        _ => ("coredns", K3S, &[][..]),
    };
    let addons = [usual, extras].concat();
    let named = words(server.get("disable"));
    let mut enabled = enabled(&block.get("enable"), &addons, &named, has_metrics_server);
    let ingress = INGRESS.iter().filter(|name| enabled.contains(*name));
    let ingress: Vec<_> = ingress.map(|it| it.trim_start_matches("rke2-")).collect();
    if server.contains_key(INGRESS_KEY) {
        enabled.extend(INGRESS);
    } else if !ingress.is_empty() {
        server.insert(INGRESS_KEY.to_owned(), ingress.into());
    }
    if !defaults.disables_rke2_extras {
        enabled.extend(extras.iter().map(|(name, _)| name));
    }
    let off = addons.iter().filter(|(name, _)| !enabled.contains(name));
    let off = off.flat_map(|(_, manifests)| manifests.iter().copied());
    // The packaged CoreDNS stays off, since kedger installs its own.
    let (needless, off): (Vec<_>, _) =
        ([dns].into_iter().chain(off)).partition(|name| named.contains(*name));
    if !needless.is_empty() {
        block.at("server.disable").warn(
            format!("need not name {}", needless.join(", ")),
            format!("packaged add-ons are off unless spec.{distro}.enable names them"),
        );
    }
    off
}

/// The packaged add-on that is the same software as kedger's add-on `name`, if it is installed.
pub(super) fn installed_twin(
    name: &str,
    distro: Distro,
    config: &DistroConfig,
) -> Option<&'static str> {
    let twin = match (distro, name) {
        (Distro::K3s, "traefik") => "traefik",
        (Distro::Rke2, "snapshot-controller") => "rke2-snapshot-controller",
        (Distro::Rke2, "traefik") if words(config.server.get(INGRESS_KEY)).contains(name) => {
            "rke2-traefik"
        }
        _ => return None,
    };
    let is_off =
        config.disabled.contains(&twin) || words(config.server.get("disable")).contains(twin);
    (!is_off).then_some(twin)
}

fn enabled(
    list: &Field,
    addons: &[Addon],
    disabled: &BTreeSet<String>,
    has_metrics_server: bool,
) -> BTreeSet<&'static str> {
    let choices: Vec<_> = addons.iter().map(|(name, _)| (*name, *name)).collect();
    // `--set` gives a text with commas.
    let items = match list.value().is_string() {
        true => vec![list.clone()],
        false => list.items(),
    };
    let mut enabled = BTreeSet::new();
    for item in items.into_iter().map(Field::required) {
        let read = |text: &str| text.split(',').map(|it| choose(it, &choices)).collect();
        let names: Vec<_> = item.parse(read).unwrap_or_default();
        for name in names {
            if disabled.contains(name) {
                let message = format!("{name} is also in server.disable");
                item.refuse_with(message, "remove it from one of the two lists");
            } else if has_metrics_server && name.ends_with("metrics-server") {
                item.refuse_with(
                    format!("{name} would replace the metrics-server that kedger installs"),
                    "remove it, or turn spec.metricsServer off",
                );
            }
            enabled.insert(name);
        }
    }
    enabled
}

/// The programs take a string or a list, and split each text at its commas.
fn words(value: Option<&Value>) -> BTreeSet<String> {
    let texts = value.into_iter().flat_map(|value| match value {
        Value::Array(items) => items.as_slice(),
        one => std::slice::from_ref(one),
    });
    let words = texts.filter_map(Value::as_str).flat_map(|it| it.split(','));
    words.map(|word| word.trim().to_owned()).collect()
}
