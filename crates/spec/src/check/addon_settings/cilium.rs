//! `spec.networking.cilium`: what the table's plain values leave to check and to add.

use serde_json::Value;

use crate::check::chart_values::{self, registry, set, word};
use crate::check::field::Field;
use crate::fields;

const SECTION: &str = "networking.cilium";

/// The agent does not start with any other word.
#[rustfmt::skip]
const CHOICES: [(&str, &[&str]); 7] = [
    ("bpfLBAlgorithm", &["random", "maglev"]),
    ("chainingMode", &["none", "portmap", "generic-veth"]),
    ("enablePolicy", &["default", "always", "never"]),
    ("encryptionType", &["ipsec", "wireguard"]),
    ("ingress.defaultLoadBalancerMode", &["shared", "dedicated"]),
    ("monitorAggregation", &["none", "low", "medium", "maximum"]),
    ("toFqdnsDnsRejectResponseCode", &["refused", "nameError"]),
];
/// As in kOps, each of these blocks is on if it is there, unless it says otherwise.
const BLOCKS: [(&str, &[&str]); 3] = [
    ("gatewayAPI", &["gatewayAPI.enabled"]),
    ("hubble", &["hubble.enabled", "hubble.relay.enabled"]),
    ("ingress", &["ingressController.enabled"]),
];
const IMAGES: [(&str, &str); 4] = [
    ("image.repository", "cilium"),
    ("envoy.image.repository", "cilium-envoy"),
    ("hubble.relay.image.repository", "hubble-relay"),
    ("operator.image.repository", "operator"),
];
/// The chart's switches that are on by default, beside Hubble's. All others that a field sets are off.
const ON_BY_DEFAULT: [&str; 6] = [
    "/cni/exclusive",
    "/endpointHealthChecking/enabled",
    "/gatewayAPI/secretsNamespace/sync",
    "/ingressController/enforceHttps",
    "/ingressController/secretsNamespace/sync",
    "/l7Proxy",
];

pub(super) fn read(spec: &Field, kube_proxy: bool) -> Value {
    let (block, mut values) = (spec.at(SECTION), chart_values::read(spec, SECTION));
    let table = fields::table(spec.document().kind());
    for (key, words) in CHOICES {
        if let Some(target) = table[&fields::join(SECTION, key)].target(key) {
            set(&mut values, &target, word(&block.at(key), words));
        }
    }
    for (key, paths) in BLOCKS {
        let field = block.get(key);
        let is_on = (!field.is_absent()).then(|| field.get("enabled").boolean() != Some(false));
        paths.iter().for_each(|path| set(&mut values, path, is_on));
    }
    let own = block.get("registry").parse(registry);
    for (path, name) in IMAGES {
        set(
            &mut values,
            path,
            own.as_ref().map(|it| format!("{it}/cilium/{name}")),
        );
    }
    let prefixes = block.at("ingress.loadBalancerAnnotationPrefixes").plain();
    let prefixes = (prefixes.as_ref()).map(|it| Vec::from_iter(it.split_whitespace()));
    set(
        &mut values,
        "ingressController.ingressLBAnnotationPrefixes",
        prefixes,
    );
    let has_routes = block.get("enableUnreachableRoutes").boolean() == Some(true);
    set(
        &mut values,
        "extraConfig.enable-unreachable-routes",
        has_routes.then_some("true"),
    );
    if kube_proxy {
        warn_about_node_ports(&block, &mut values);
    }
    drop_defaults(&mut values, "");
    values
}

/// A field that only repeats the chart's default must not upgrade the release of a cluster that
/// has had it all along.
fn drop_defaults(values: &mut Value, pointer: &str) {
    let Some(entries) = values.as_object_mut() else {
        return;
    };
    entries.retain(|key, value| {
        let pointer = format!("{pointer}/{key}");
        drop_defaults(value, &pointer);
        match (&*pointer, &*value) {
            ("/hubble/enabled", _) => true,
            ("/policyEnforcementMode", mode) => mode != "default",
            (_, Value::Bool(is_on)) => *is_on != ON_BY_DEFAULT.contains(&&*pointer),
            (_, Value::Object(inner)) => !inner.is_empty(),
            _ => true,
        }
    });
}

/// These need Cilium's own node ports, and the agent or its operator fails without them.
fn warn_about_node_ports(block: &Field, values: &mut Value) {
    for (key, pointer) in [
        ("enableBPFMasquerade", "/bpf/masquerade"),
        ("gatewayAPI", "/gatewayAPI/enabled"),
        ("ingress", "/ingressController/enabled"),
    ] {
        if let Some(switch) = values.pointer_mut(pointer).filter(|it| **it == true) {
            *switch = false.into();
            block.get(key).warn(
                "is left out, since it works only where Cilium replaces kube-proxy",
                "set spec.kubeProxy.enabled to false, which only a new cluster can have",
            );
        }
    }
}
