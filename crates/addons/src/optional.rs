//! kedger's values for the add-ons that a manifest can switch on.

use kedger_cloud::{Addon, Chart};
use kedger_release::UpstreamChart;
use kedger_spec::{OptionalAddon, Spec};
use serde_json::{Value, json};

use crate::node_local_dns;

const SYSTEM: &str = "kube-system";

pub(crate) fn addon(which: OptionalAddon, spec: &Spec) -> Addon {
    let cache = spec.addon_settings.node_local_dns.address;
    let (upstream, namespace, summary, values) = match which {
        OptionalAddon::CertManager => (
            UpstreamChart::CERT_MANAGER,
            "cert-manager",
            "issues and renews certificates",
            cert_manager(spec),
        ),
        OptionalAddon::ExternalDns => (
            UpstreamChart::EXTERNAL_DNS,
            "external-dns",
            "DNS records for Services and Ingresses",
            external_dns(spec),
        ),
        OptionalAddon::NodeLocalDns => (
            UpstreamChart::NODE_LOCAL_DNS,
            SYSTEM,
            &*format!("a DNS cache at {cache} on each node"),
            node_local_dns::values(spec),
        ),
        OptionalAddon::NodeProblemDetector => (
            UpstreamChart::NODE_PROBLEM_DETECTOR,
            SYSTEM,
            "reports the kernel's faults as conditions of Nodes",
            // The chart's third monitor is for Docker.
            json!({ "settings": {
                "log_monitors": ["/config/kernel-monitor.json", "/config/readonly-monitor.json"],
            } }),
        ),
        OptionalAddon::SnapshotController => (
            UpstreamChart::SNAPSHOT_CONTROLLER,
            SYSTEM,
            "VolumeSnapshots, for CSI drivers that can take them",
            json!({ "controller": { "tolerations": spec.control_plane_tolerations() } }),
        ),
        OptionalAddon::Traefik => (
            UpstreamChart::TRAEFIK,
            "traefik",
            "serves Ingresses; its Service asks for a load balancer, which is billed",
            traefik(),
        ),
    };
    Addon {
        name: which.name().to_owned(),
        summary: summary.to_owned(),
        objects: Vec::new(),
        chart: Some(Chart::pinned(upstream, spec, namespace, values)),
    }
}

fn cert_manager(spec: &Spec) -> Value {
    let tolerations = spec.control_plane_tolerations();
    let mut values = json!({
        "crds": { "enabled": true },
        // This hook would keep Helm waiting for a pod network that may be installed after it.
        "startupapicheck": { "enabled": false },
        "tolerations": tolerations,
        "cainjector": { "tolerations": tolerations },
        "webhook": { "tolerations": tolerations },
    });
    if let Some(env) = spec.proxy_env() {
        values["extraEnv"] = env;
    }
    values
}

fn external_dns(spec: &Spec) -> Value {
    let mut values = json!({
        // Two clusters that share a zone must not take each other's records for their own.
        "txtOwnerId": spec.name,
        "tolerations": spec.control_plane_tolerations(),
    });
    if let Some(env) = spec.proxy_env() {
        values["env"] = env;
    }
    values
}

fn traefik() -> Value {
    json!({
        // One of the two keeps serving while a node is drained.
        "deployment": { "replicas": 2 },
        "podDisruptionBudget": { "enabled": true, "maxUnavailable": 1 },
        "global": { "checkNewVersion": false },
    })
}
