//! kedger's values for the charts that are the same on every cloud.
//!
//! Every pod network is VXLAN between the nodes' internal addresses: clouds' private networks are
//! routed rather than switched, and their firewalls know no IPIP.

use kedger_cloud::{Addon, Chart};
use kedger_release::{UpstreamChart, is_at_least};
use kedger_spec::{Networking, Role};
use serde_json::{Value, json};

use crate::Setting;

pub(crate) const METRICS_SERVER: &str = "metrics-server";
const VXLAN_HEADER: u16 = 50;
/// The chart's default, 8081, is used by etcd on control planes.
const FLANNEL_HEALTH_PORT: u16 = 8471;

/// The CNI add-on, unless the nodes themselves or the operator provide the pod network.
pub(crate) fn network(setting: &Setting) -> Option<Addon> {
    let (upstream, namespace, values) = match setting.spec.networking {
        Networking::Calico => (UpstreamChart::CALICO, "tigera-operator", calico(setting)),
        Networking::Cilium => (UpstreamChart::CILIUM, "kube-system", cilium(setting)),
        Networking::Flannel if !setting.spec.has_built_in_network() => {
            (UpstreamChart::FLANNEL, "kube-flannel", flannel(setting))
        }
        Networking::Kubenet | Networking::Cni | Networking::Flannel | Networking::Canal => {
            return None;
        }
    };
    let spec = setting.spec;
    let mtu = pod_mtu(setting).map_or_else(String::new, |mtu| format!(" with MTU {mtu}"));
    Some(Addon {
        name: spec.networking.to_string(),
        summary: format!("pods in {}, over VXLAN{mtu}", spec.pod_cidr),
        objects: Vec::new(),
        chart: Some(Chart::pinned(upstream, spec, namespace, values)),
    })
}

fn pod_mtu(setting: &Setting) -> Option<u16> {
    Some(setting.mtu?.saturating_sub(VXLAN_HEADER))
}

fn calico(setting: &Setting) -> Value {
    let mut values = json!({
        "installation": {
            "cni": { "type": "Calico" },
            "calicoNetwork": {
                "bgp": "Disabled",
                "ipPools": [{
                    "cidr": setting.spec.pod_cidr,
                    "encapsulation": "VXLAN",
                    "natOutgoing": "Enabled",
                }],
                // Left to itself, Calico takes the first interface, which is the public one.
                "nodeAddressAutodetectionV4": { "kubernetes": "NodeInternalIP" },
            },
        },
        "apiServer": { "enabled": false },
    });
    if let Some(mtu) = pod_mtu(setting) {
        values["installation"]["calicoNetwork"]["mtu"] = mtu.into();
    }
    let version = setting.version("calico", UpstreamChart::CALICO);
    if is_at_least(&version, "3.28.0") {
        values["priorityClassName"] = "system-cluster-critical".into();
    }
    if is_at_least(&version, "3.30.0") {
        // The flow log and its web page, which need the API server above.
        values["goldmane"] = json!({ "enabled": false });
        values["whisker"] = json!({ "enabled": false });
    }
    values
}

fn cilium(setting: &Setting) -> Value {
    let groups = setting.spec.groups.iter();
    let control_planes = groups.filter(|group| group.role == Role::ControlPlane);
    let mut values = json!({
        "ipam": { "mode": "kubernetes" },
        "routingMode": "tunnel",
        "tunnelProtocol": "vxlan",
        // Cilium subtracts the tunnel overhead itself, and 0 means the interface's MTU.
        "MTU": setting.mtu.unwrap_or(0),
        // BPF host routing would bypass the rule that keeps pods from the metadata address.
        "bpf": { "hostLegacyRouting": true },
        "kubeProxyReplacement": !setting.spec.kube_proxy,
        "rollOutCiliumPods": true,
        // Each replica needs a node of its own.
        "operator": { "replicas": control_planes.count().min(2), "rollOutPods": true },
    });
    if setting.spec.kube_proxy {
        // Cilium serves a pod's hostPort itself only instead of kube-proxy.
        values["cni"] = json!({ "chainingMode": "portmap" });
    } else {
        // Until Cilium runs, the `kubernetes` Service's address is unreachable.
        values["k8sServiceHost"] = setting.api.ip().to_string().into();
        values["k8sServicePort"] = setting.api.port().into();
    }
    values
}

fn flannel(setting: &Setting) -> Value {
    let network = setting.spec.network_cidr;
    let gateway = network.hosts().next().unwrap_or(network.network());
    let mut values = json!({
        "podCidr": setting.spec.pod_cidr,
        "flannel": {
            "backend": "vxlan",
            // The private interface's name differs from one type of machine to the next.
            "args": ["--ip-masq", "--kube-subnet-mgr", format!("--iface-can-reach={gateway}")],
        },
    });
    if is_at_least(
        &setting.version("flannel", UpstreamChart::FLANNEL),
        "0.28.9",
    ) {
        values["flannel"]["healthz"] = json!({ "port": FLANNEL_HEALTH_PORT });
    }
    if let Some(mtu) = setting.mtu {
        // flannel subtracts the tunnel overhead itself.
        values["flannel"]["mtu"] = mtu.into();
    }
    values
}

/// Kubelet certificates come from the cluster's CA, so TLS verification can stay on.
pub(crate) fn metrics_server(setting: &Setting) -> Addon {
    let values = json!({ "tolerations": setting.spec.control_plane_tolerations() });
    let chart = Chart::pinned(
        UpstreamChart::METRICS_SERVER,
        setting.spec,
        "kube-system",
        values,
    );
    Addon {
        name: METRICS_SERVER.to_owned(),
        summary: "figures for `kubectl top` and pod autoscalers".to_owned(),
        objects: Vec::new(),
        chart: Some(chart),
    }
}
