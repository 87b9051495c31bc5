//! The pod network.

use kedger_spec::Field;
use serde_json::{Value, json};

use super::input::{Input, NO_EQUIVALENT, lacks};
use crate::sheet::Sheet;

const VALUES: &str = "addonOverrides.cilium.values";
const METRICS: &str = "dns,drop,tcp,flow,port-distribution,icmp,http";

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Flannel,
    Cilium,
}

pub(super) fn convert(input: &Input, cluster: &mut Sheet) {
    let cni = input.at("networking.cni");
    let switch = input.either(cni.get("enabled"), input.at("disable_flannel"));
    let is_inverse = switch.path() == "disable_flannel";
    let is_enabled = switch.boolean().is_none_or(|value| value != is_inverse);

    let former = input.moved("enable_encryption", "enable_ipsec_encryption");
    let encryption = input.either(cni.get("encryption"), former);
    let encrypts = encryption.boolean().unwrap_or(!input.is_early);

    let modes = [("flannel", Mode::Flannel), ("cilium", Mode::Cilium)];
    let mode = is_enabled.then(|| cni.get("mode").choice(&modes).unwrap_or(Mode::Flannel));
    let no_proxy = cni.at("flannel.disable_kube_proxy");
    let wants_proxy = no_proxy.boolean() != Some(true);
    match mode {
        Some(Mode::Flannel) => {
            cluster.set("networking.flannel", json!({}));
            let backend = if encrypts {
                "wireguard-native"
            } else {
                "vxlan"
            };
            cluster.set("k3s.server.flannel-backend", backend);
        }
        Some(Mode::Cilium) => {
            cluster.set("networking.cilium.enableNodePort", true);
            cluster.set("kubeProxy.enabled", false);
            cilium(input, &cni, encrypts, cluster);
        }
        None => {
            cluster.set("networking.cni", json!({}));
            cluster.set("kubeProxy.enabled", wants_proxy);
            input.pass_over(&cni.get("mode"));
            input.pass_over(&encryption);
        }
    }
    // hetzner-k3s acts on these only in the one mode.
    if mode.is_some() {
        input.pass_over(&no_proxy);
    }
    if mode != Some(Mode::Cilium) {
        input.pass_over(&cni.get("cilium"));
        input.pass_over(&cni.get("cilium_egress_gateway"));
    }
}

fn cilium(input: &Input, cni: &Field, encrypts: bool, cluster: &mut Sheet) {
    let settings = cni.get("cilium");
    cluster.copy(
        "addonOverrides.cilium.version",
        &settings.get("chart_version"),
    );
    let mut set = |keys: &str, value: Option<Value>| {
        if let Some(value) = value {
            cluster.set(&format!("{VALUES}.{keys}"), value);
        }
    };
    let text = |key| settings.get(key).text().map(Value::from);
    let is_on = |key| Some(settings.get(key).boolean().unwrap_or(true).into());

    let kind = text("encryption_type").unwrap_or_else(|| "wireguard".into());
    let encryption = json!({"enabled": true, "nodeEncryption": true, "type": kind});
    set("encryption", encrypts.then_some(encryption));
    if !encrypts {
        input.pass_over(&settings.get("encryption_type"));
    }
    set("tunnelProtocol", text("tunnel_protocol"));

    let metrics = settings.get("hubble_metrics").text();
    let metrics = metrics.as_deref().unwrap_or(METRICS);
    let metrics = metrics
        .split(['{', '}', ' ', ','])
        .filter(|one| !one.is_empty());
    let has_hubble = settings.get("hubble_enabled").boolean().unwrap_or(true);
    set("hubble.enabled", Some(has_hubble.into()));
    if has_hubble {
        set("hubble.metrics.enabled", Some(metrics.collect()));
        set("hubble.relay.enabled", is_on("hubble_relay_enabled"));
        set("hubble.ui.enabled", is_on("hubble_ui_enabled"));
    } else {
        for key in [
            "hubble_metrics",
            "hubble_relay_enabled",
            "hubble_ui_enabled",
        ] {
            input.pass_over(&settings.get(key));
        }
    }

    let replicas = settings.get("operator_replicas").number(1, 5000);
    set("operator.replicas", replicas.map(Value::from));
    set(
        "operator.resources.requests.memory",
        text("operator_memory_request"),
    );
    set("resources.requests.memory", text("agent_memory_request"));
    let has_gateway = cni.get("cilium_egress_gateway").boolean().map(Value::from);
    set("egressGateway.enabled", has_gateway.clone());
    set("bpf.masquerade", has_gateway);

    let routing = settings.get("routing_mode");
    match routing.text().as_deref() {
        None | Some("tunnel") => input.pass_over(&routing),
        Some(_) => routing.warn(NO_EQUIVALENT, "pods' packets go through a tunnel"),
    }
    for key in ["k8s_service_host", "k8s_service_port"] {
        lacks(
            &settings.get(key),
            "Cilium reaches the API at its load balancer",
        );
    }
    lacks(
        &settings.get("helm_values_path"),
        &format!("copy what you need of that file to spec.{VALUES}"),
    );
}
