//! `spec.networking.calico`, as values for the operator's chart and as settings for Felix.

use serde_json::{Map, Value, json};

use crate::check::chart_values::{quantity, registry, set, word};
use crate::check::field::Field;
use crate::problem::quoted;

const FELIX_SWITCHES: [&str; 4] = [
    "bpfKubeProxyIptablesCleanupEnabled",
    "prometheusGoMetricsEnabled",
    "prometheusProcessMetricsEnabled",
    "wireguardEnabled",
];
#[rustfmt::skip]
const FELIX_CHOICES: [(&str, &[&str]); 5] = [
    ("bpfExternalServiceMode", &["Tunnel", "DSR"]),
    ("bpfLogLevel", &["Off", "Info", "Debug"]),
    ("chainInsertMode", &["Insert", "Append"]),
    ("iptablesBackend", &["Auto", "Legacy", "NFT"]),
    ("logSeverityScreen", &["Debug", "Info", "Warning", "Error", "Fatal"]),
];
/// A switch, the field for its port, the default port, and the value that takes it.
#[rustfmt::skip]
const METRICS: [(&str, &str, u32, &str); 2] = [
    ("prometheusMetricsEnabled", "prometheusMetricsPort", 9091, "installation.nodeMetricsPort"),
    ("typhaPrometheusMetricsEnabled", "typhaPrometheusMetricsPort", 9093, "installation.typhaMetricsPort"),
];

pub(super) fn read(spec: &Field, kube_proxy: bool) -> (Value, Map<String, Value>) {
    let (block, mut values) = (spec.at("networking.calico"), json!({}));
    let mut network = |key: &str, value: Option<Value>| {
        let path = format!("installation.calicoNetwork.{key}");
        set(&mut values, &path, value);
    };
    let mtu = block.get("mtu").number(0, 65_535).filter(|mtu| *mtu > 0);
    network("mtu", mtu.map(Value::from));
    let forwards = block.get("allowIPForwarding").boolean() == Some(true);
    network("containerIPForwarding", forwards.then(|| "Enabled".into()));
    network(
        "linuxDataplane",
        dataplane(spec, &block, kube_proxy).map(Value::from),
    );
    let detection = address_detection(&block.get("ipv4AutoDetectionMethod"));
    network("nodeAddressAutodetectionV4", detection);
    for (switch, port, usual, path) in METRICS {
        let port = block.get(port).number(0, 65_535).filter(|port| *port > 0);
        let is_on = block.get(switch).boolean() == Some(true);
        set(&mut values, path, is_on.then_some(port.unwrap_or(usual)));
    }
    let cpu = block.get("cpuRequest").text_that(quantity);
    let node = cpu
        .map(|cpu| json!([{ "name": "calico-node", "resources": { "requests": { "cpu": cpu } } }]));
    let containers = "installation.calicoNodeDaemonSet.spec.template.spec.containers";
    set(&mut values, containers, node);
    let own = block.get("registry").parse(registry);
    set(
        &mut values,
        "installation.registry",
        own.as_ref().map(|it| format!("{it}/")),
    );
    set(&mut values, "tigeraOperator.registry", own);
    (values, felix(&block))
}

fn felix(block: &Field) -> Map<String, Value> {
    let switches = FELIX_SWITCHES.map(|key| (key, block.get(key).boolean().map(Value::from)));
    let choices = FELIX_CHOICES.map(|(key, words)| {
        let field = block.get(key);
        let is_off = *field.value() == false && words.contains(&"Off");
        let chosen = is_off.then_some("Off").or_else(|| word(&field, words));
        (key, chosen.map(Value::from))
    });
    let all = switches.into_iter().chain(choices);
    all.filter_map(|(key, value)| Some((key.to_owned(), value?)))
        .collect()
}

fn dataplane(spec: &Field, block: &Field, kube_proxy: bool) -> Option<&'static str> {
    let uses_nftables = match word(&block.get("nftablesMode"), &["Disabled", "Enabled", "Auto"]) {
        Some("Auto") => *spec.at("kubeProxy.proxyMode").value() == "nftables",
        mode => mode == Some("Enabled"),
    };
    let bpf = block.get("bpfEnabled");
    if bpf.boolean() != Some(true) {
        return uses_nftables.then_some("Nftables");
    }
    if kube_proxy {
        bpf.refuse_with(
            "replaces kube-proxy, whose health port it takes",
            "set spec.kubeProxy.enabled to false, which only a new cluster can have",
        );
    } else if uses_nftables {
        let help = "Calico's operator takes one dataplane, and bpfEnabled chooses eBPF";
        block.get("nftablesMode").warn("is not applied", help);
    }
    Some("BPF")
}

fn address_detection(field: &Field) -> Option<Value> {
    let text = field.plain()?;
    match text.split_once('=').unwrap_or((&text, "")) {
        ("kubernetes-internal-ip", "") => None,
        ("first-found", "") => {
            let help = "the first interface may be the public one, so Calico takes the node's internal address";
            field.warn("is not applied", help);
            None
        }
        ("can-reach", target) if !target.is_empty() => Some(json!({ "canReach": target })),
        ("interface", names) if !names.is_empty() => Some(json!({ "interface": names })),
        ("skip-interface", names) if !names.is_empty() => Some(json!({ "skipInterface": names })),
        ("cidr", ranges) if !ranges.is_empty() => {
            Some(json!({ "cidrs": Vec::from_iter(ranges.split(',')) }))
        }
        _ => {
            field.refuse_with(
                format!("{} is not one of Calico's methods", quoted(&text)),
                "write can-reach=ADDRESS, cidr=RANGE, interface=REGEX or skip-interface=REGEX",
            );
            None
        }
    }
}
