//! Hetzner's controllers, and what comes packaged with k3s.

use kedger_spec::{Field, Verbatim};
use serde_json::{Value, json};

use super::input::{Input, lacks};
use crate::sheet::Sheet;

const PINNED: &str = "kedger installs the upstream chart; spec.addonOverrides chooses its version";
const UPGRADES: &str = "`kedger upgrade cluster` needs no controller";

/// Every key that has held a manifest's URL in some release, and what replaces it.
#[rustfmt::skip]
const MANIFESTS: [(&str, &str); 14] = [
    ("addons.cloud_controller_manager.manifest_url", PINNED),
    ("addons.cluster_autoscaler.local_manifest_path", PINNED),
    ("addons.cluster_autoscaler.manifest_url", PINNED),
    ("addons.csi_driver.manifest_url", PINNED),
    ("addons.system_upgrade_controller.crd_manifest_url", UPGRADES),
    ("addons.system_upgrade_controller.deployment_manifest_url", UPGRADES),
    ("cloud_controller_manager_manifest_url", PINNED),
    ("csi_driver_manifest_url", PINNED),
    ("manifests.cloud_controller_manager_manifest_url", PINNED),
    ("manifests.cluster_autoscaler_manifest_url", PINNED),
    ("manifests.csi_driver_manifest_url", PINNED),
    ("manifests.system_upgrade_controller_crd_manifest_url", UPGRADES),
    ("manifests.system_upgrade_controller_deployment_manifest_url", UPGRADES),
    ("system_upgrade_controller_manifest_url", UPGRADES),
];

pub(super) fn convert(input: &Input, cluster: &mut Sheet) {
    for (keys, help) in MANIFESTS {
        lacks(&input.at(keys), help);
    }
    input.pass_over(&input.at("addons.system_upgrade_controller.enabled"));
    for (keys, name) in [
        ("addons.csi_driver.enabled", "hcloud-csi"),
        (
            "addons.cloud_controller_manager.enabled",
            "hcloud-cloud-controller-manager",
        ),
    ] {
        match input.at(keys).boolean() {
            Some(false) => cluster.set(&format!("addonOverrides.{name}.enabled"), false),
            _ => input.pass_over(&input.at(keys)),
        }
    }
    if let Some(is_on) = input.at("addons.metrics_server.enabled").boolean() {
        cluster.set("metricsServer.enabled", is_on);
    }
    packaged(input, cluster);
    mirror(input, cluster);
}

/// Each is off unless the manifest enables it.
fn packaged(input: &Input, cluster: &mut Sheet) {
    let storage = input.moved(
        "addons.local_path_storage_class.enabled",
        "local_path_storage_class.enabled",
    );
    let switches = [
        ("local-storage", storage),
        ("servicelb", input.at("addons.servicelb.enabled")),
        ("traefik", input.at("addons.traefik.enabled")),
    ];
    let mut enabled = Vec::new();
    for (name, switch) in switches {
        match switch.boolean() {
            Some(true) => enabled.push(name),
            _ => input.pass_over(&switch),
        }
    }
    if !enabled.is_empty() {
        cluster.set("k3s.enable", enabled);
    }
}

fn mirror(input: &Input, cluster: &mut Sheet) {
    let switch = input.moved(
        "addons.embedded_registry_mirror.enabled",
        "embedded_registry_mirror.enabled",
    );
    let is_on = switch.boolean().unwrap_or(!input.is_early);
    match is_on {
        true => cluster.set("k3s.server.embedded-registry", true),
        false => input.pass_over(&switch),
    }
    let field = input.at("addons.embedded_registry_mirror.private_registry_config");
    match field.parse(parse_registries) {
        Some(registries) => {
            cluster.put("k3s.registries", without_logins(registries, &field), &field)
        }
        None if is_on => cluster.set("k3s.registries", json!({"mirrors": {"*": {}}})),
        None => {}
    }
}

/// The `registries.yaml` that a file holds as text, or null.
pub(super) fn registries_in(file: &Value) -> Value {
    let text = &file["addons"]["embedded_registry_mirror"]["private_registry_config"];
    parse_registries(text.as_str().unwrap_or_default()).unwrap_or_default()
}

fn parse_registries(text: &str) -> Result<Value, String> {
    let parsed = Verbatim::parse("its text", text.as_bytes()).map_err(|mut problem| {
        problem.help = None;
        problem.to_string()
    });
    parsed.map(|file| file.value)
}

fn without_logins(mut registries: Value, field: &Field) -> Value {
    for (host, config) in hosts(&mut registries, "configs") {
        if config
            .as_object_mut()
            .and_then(|keys| keys.remove("auth"))
            .is_some()
        {
            field.warn(
                format!("the login for {host} is left out, since it is a secret"),
                "add it as auth under spec.k3s.registries.configs",
            );
        }
    }
    for (host, mirror) in hosts(&mut registries, "mirrors") {
        if let Some(Value::Array(endpoints)) = mirror.get_mut("endpoint") {
            let has_login = |one: &mut Value| one.as_str().is_some_and(|url| url.contains('@'));
            if endpoints.extract_if(.., has_login).count() > 0 {
                field.warn(
                    format!("an endpoint for {host} is left out, since it holds a login"),
                    "add it under spec.k3s.registries.mirrors",
                );
            }
        }
    }
    registries
}

/// A host without settings still counts, since the embedded mirror serves those that are listed.
fn hosts<'v>(registries: &'v mut Value, key: &str) -> Vec<(&'v String, &'v mut Value)> {
    let hosts = registries.get_mut(key).and_then(Value::as_object_mut);
    let mut hosts: Vec<_> = hosts.into_iter().flatten().collect();
    for (_, settings) in hosts.iter_mut().filter(|(_, settings)| settings.is_null()) {
        **settings = json!({});
    }
    hosts
}
