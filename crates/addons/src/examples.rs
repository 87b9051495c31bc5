//! kedger's values for one fixed cluster, and what the upstream charts must render from them.

use std::net::SocketAddr;

use kedger_cloud::{Addon, Example};
use kedger_release::UpstreamChart;
use kedger_spec::{Distro, Networking, OptionalAddon, Spec};
use serde_json::{Value, json};

use crate::{PinnedVersions, Setting, built_in, optional};

const MTU: u16 = 1450;

fn setting<'a>(spec: &'a Spec, pinned: &'a PinnedVersions) -> Setting<'a> {
    Setting {
        spec,
        mtu: Some(MTU),
        api: SocketAddr::from(([192, 0, 2, 1], 443)),
        pinned,
    }
}

/// The pod network, metrics-server and the optional add-ons once more, with the values that the
/// spec's own fields stand for.
pub fn examples_of_fields(spec: &Spec) -> Vec<Example> {
    let pinned = PinnedVersions::default();
    let setting = setting(spec, &pinned);
    let mut network = built_in::network(&setting);
    if let Some((network, felix)) = network.as_mut().zip(built_in::felix(&setting)) {
        network.objects = felix.objects;
    }
    let enabled = spec.addon_settings.enabled.iter();
    let addons = (network.into_iter())
        .chain([built_in::metrics_server(&setting)])
        .chain(enabled.map(|which| optional::addon(*which, spec)));
    let example = |mut addon: Addon| {
        setting.add_fields(&addon.name, &mut addon.chart.as_mut()?.values);
        let expected = Vec::new();
        Some(Example { addon, expected })
    };
    addons.filter_map(example).collect()
}

/// Each add-on for the spec's Kubernetes version and ranges, on a network whose MTU is 1450.
pub fn examples(spec: &Spec) -> Vec<Example> {
    let spec = &Spec {
        addon_settings: Default::default(),
        ..spec.clone()
    };
    let optional = OptionalAddon::ALL.map(|which| of_optional(which, spec));
    let is_served = |example: &Example| {
        let upstream = UpstreamChart::named(&example.addon.name);
        upstream.is_some_and(|upstream| upstream.serves(&spec.kubernetes_version))
    };
    let optional = optional.into_iter().filter(is_served);
    of_built_in(spec).into_iter().chain(optional).collect()
}

fn of_optional(which: OptionalAddon, spec: &Spec) -> Example {
    let expected = match which {
        OptionalAddon::CertManager => vec![(
            "CustomResourceDefinition",
            json!({ "helm.sh/resource-policy": "keep" }),
        )],
        OptionalAddon::ExternalDns => {
            vec![("Deployment", json!(format!("--txt-owner-id={}", spec.name)))]
        }
        OptionalAddon::NodeLocalDns => vec![
            ("ConfigMap", json!("bind 169.254.20.10")),
            (
                "ConfigMap",
                json!(format!("forward . {}", spec.dns_address())),
            ),
            ("DaemonSet", json!({ "hostNetwork": true })),
            ("DaemonSet", json!("169.254.20.10,169.254.20.11")),
        ],
        OptionalAddon::NodeProblemDetector => vec![("DaemonSet", json!("kernel-monitor.json"))],
        OptionalAddon::SnapshotController => vec![(
            "CustomResourceDefinition",
            json!({ "kind": "VolumeSnapshot" }),
        )],
        OptionalAddon::Traefik => vec![
            ("Service", json!({ "type": "LoadBalancer" })),
            ("IngressClass", json!({ "name": "traefik" })),
            ("PodDisruptionBudget", json!({ "maxUnavailable": 1 })),
        ],
    };
    let addon = optional::addon(which, spec);
    Example { addon, expected }
}

fn of_built_in(spec: &Spec) -> Vec<Example> {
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
        let pinned = PinnedVersions::default();
        let setting = setting(&spec, &pinned);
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
