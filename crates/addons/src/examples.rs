//! kedger's values for one fixed cluster, and what the upstream charts must render from them.

use std::net::SocketAddr;

use kedger_cloud::Example;
use kedger_spec::{Distro, Networking, Spec};
use serde_json::{Value, json};

use crate::{PinnedVersions, Setting, built_in};

/// Each add-on for the spec's Kubernetes version and ranges, on a network whose MTU is 1450.
pub fn examples(spec: &Spec) -> Vec<Example> {
    let pods = spec.pod_cidr.to_string();
    let calico = vec![
        ("Installation", json!({ "mtu": 1400, "bgp": "Disabled" })),
        (
            "Installation",
            json!({ "cidr": pods, "encapsulation": "VXLAN" }),
        ),
        ("Installation", json!({ "kubernetes": "NodeInternalIP" })),
        ("Deployment", json!({ "hostNetwork": true })),
    ];
    let cilium = |replacement: &str| {
        let settings = json!({
            "mtu": "1450",
            "ipam": "kubernetes",
            "routing-mode": "tunnel",
            "tunnel-protocol": "vxlan",
            "enable-host-legacy-routing": "true",
            "kube-proxy-replacement": replacement,
        });
        ("ConfigMap", settings)
    };
    let cilium_beside = vec![
        cilium("false"),
        ("ConfigMap", json!({ "cni-chaining-mode": "portmap" })),
    ];
    let cilium_alone = vec![
        cilium("true"),
        (
            "DaemonSet",
            json!({ "name": "KUBERNETES_SERVICE_HOST", "value": "192.0.2.1" }),
        ),
        (
            "Deployment",
            json!({ "name": "KUBERNETES_SERVICE_PORT", "value": "443" }),
        ),
    ];
    let flannel = vec![
        ("ConfigMap", json!(format!(r#""Network": "{pods}""#))),
        ("ConfigMap", json!(r#""MTU": 1450"#)),
        ("ConfigMap", json!(r#""Type": "vxlan""#)),
        ("DaemonSet", json!("--iface-can-reach=")),
    ];
    let metrics = vec![(
        "Deployment",
        json!("--kubelet-preferred-address-types=InternalIP"),
    )];
    [
        (Networking::Calico, true, calico),
        (Networking::Cilium, true, cilium_beside),
        (Networking::Cilium, false, cilium_alone),
        (Networking::Flannel, true, flannel),
        (Networking::Kubenet, true, metrics),
    ]
    .map(|(networking, kube_proxy, expected)| {
        let spec = Spec {
            // Another distribution might bundle the pod network, and so have no chart for it.
            distribution: Distro::Kubernetes,
            networking,
            kube_proxy,
            addon_overrides: Default::default(),
            ..spec.clone()
        };
        let setting = Setting {
            spec: &spec,
            mtu: Some(1450),
            api: SocketAddr::from(([192, 0, 2, 1], 443)),
            pinned: &PinnedVersions::default(),
        };
        let addon =
            built_in::network(&setting).unwrap_or_else(|| built_in::metrics_server(&setting));
        Example { addon, expected }
    })
    .into()
}

/// The example's expectations that none of the rendered objects meets.
pub fn unmet(example: &Example, objects: &[Value]) -> Vec<String> {
    let is_met = |(kind, part): &&(&str, Value)| {
        let mut of_kind = objects.iter().filter(|object| object["kind"] == *kind);
        of_kind.any(|object| holds(object, part))
    };
    let unmet = example.expected.iter().filter(|expected| !is_met(expected));
    unmet
        .map(|(kind, part)| format!("no {kind} has {part}"))
        .collect()
}

fn holds(value: &Value, part: &Value) -> bool {
    match (value, part) {
        (Value::String(text), Value::String(part)) => text.contains(part),
        (Value::Object(map), Value::Object(part))
            if part
                .iter()
                .all(|(key, wanted)| map.get(key) == Some(wanted)) =>
        {
            true
        }
        (Value::Object(map), _) => map.values().any(|value| holds(value, part)),
        (Value::Array(list), _) => list.iter().any(|value| holds(value, part)),
        _ => false,
    }
}
