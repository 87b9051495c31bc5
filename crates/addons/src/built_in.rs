//! kedger's values for the charts that are the same on every cloud.
//!
//! Every pod network is VXLAN between the nodes' internal addresses: clouds' private networks are
//! routed rather than switched, and their firewalls know no IPIP.

use kedger_cloud::{Addon, Chart};
use kedger_engine::Failure;
use kedger_release::{UpstreamChart, is_at_least};
use kedger_spec::{Networking, Role};
use serde_json::{Value, json};

use crate::Setting;

pub(crate) const METRICS_SERVER: &str = "metrics-server";
pub(crate) const CALICO: &str = "calico";
pub(crate) const FELIX: &str = "calico-felix";
const VXLAN_HEADER: u16 = 50;
const WIREGUARD_HEADER: u16 = 60;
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
    let mtu = own_mtu(setting).or(pod_mtu(setting).map(u64::from));
    let mtu = mtu.map_or_else(String::new, |mtu| format!(" with MTU {mtu}"));
    Some(Addon {
        name: spec.networking.to_string(),
        summary: format!("pods in {}, over VXLAN{mtu}", spec.pod_cidr),
        objects: Vec::new(),
        chart: Some(Chart::pinned(upstream, spec, namespace, values)),
    })
}

fn pod_mtu(setting: &Setting) -> Option<u16> {
    let wireguard = setting.spec.addon_settings.felix.get("wireguardEnabled");
    // Calico sends a packet through one of the two tunnels, never through both.
    let header = match wireguard.is_some_and(|it| *it == true) {
        true => WIREGUARD_HEADER,
        false => VXLAN_HEADER,
    };
    Some(setting.mtu?.saturating_sub(header))
}

/// An entry of Calico's network that a field sets.
fn own_calico<'a>(setting: &Setting<'a>, key: &str) -> Option<&'a Value> {
    let values = setting.spec.addon_settings.values.get(CALICO)?;
    values["installation"]["calicoNetwork"].get(key)
}

fn own_mtu(setting: &Setting) -> Option<u64> {
    own_calico(setting, "mtu")?.as_u64()
}

/// Refuses the fields that do not fit the cloud's network or the chart's version.
pub(crate) fn check_calico(setting: &Setting) -> Result<(), Failure> {
    if let (Some(own), Some(most)) = (own_mtu(setting), pod_mtu(setting))
        && own > most.into()
    {
        return Err(Failure::permanent(format!(
            "spec.networking.calico.mtu is {own}, but this network carries pods' packets of at most {most} bytes"
        ))
        .help("lower it, or remove it"));
    }
    let version = setting.version(CALICO, UpstreamChart::CALICO);
    let dataplane = own_calico(setting, "linuxDataplane");
    if dataplane.is_some_and(|it| it == "Nftables") && !is_at_least(&version, "3.29.0") {
        return Err(Failure::permanent(format!(
            "spec.networking.calico.nftablesMode needs Calico 3.29, and the cluster gets {version}"
        ))
        .help("remove it, or set spec.networking.calico.version"));
    }
    Ok(())
}

/// Calico creates this object by itself, and Helm takes over none that exists. So it is applied
/// beside the chart, which has a value for it only for new clusters.
pub(crate) fn felix(setting: &Setting) -> Option<Addon> {
    let settings = &setting.spec.addon_settings.felix;
    let keys = Vec::from_iter(settings.keys().map(String::as_str));
    (!settings.is_empty()).then(|| Addon {
        name: FELIX.to_owned(),
        summary: format!("sets {}", keys.join(", ")),
        objects: vec![json!({
            "apiVersion": "crd.projectcalico.org/v1",
            "kind": "FelixConfiguration",
            "metadata": { "name": "default" },
            "spec": settings,
        })],
        chart: None,
    })
}

/// Whether the add-on only turns Felix's switches off, which matters only if it once turned one on.
pub fn only_undoes(addon: &Addon) -> bool {
    let settings = addon.objects.iter().filter_map(|it| it["spec"].as_object());
    addon.name == FELIX && settings.flatten().all(|(_, value)| *value == false)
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
            },
        },
        "apiServer": { "enabled": false },
    });
    if let Some(mtu) = pod_mtu(setting) {
        values["installation"]["calicoNetwork"]["mtu"] = mtu.into();
    }
    // Left to itself, Calico takes the first interface, which is the public one. It takes only one method.
    let detection = "nodeAddressAutodetectionV4";
    if own_calico(setting, detection).is_none() {
        values["installation"]["calicoNetwork"][detection] =
            json!({ "kubernetes": "NodeInternalIP" });
    }
    if !setting.spec.kube_proxy {
        // Until Calico runs, the `kubernetes` Service's address is unreachable.
        let (host, port) = (setting.api.ip(), setting.api.port().to_string());
        values["kubernetesServiceEndpoint"] = json!({ "host": host, "port": port });
    }
    let version = setting.version(CALICO, UpstreamChart::CALICO);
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
    // The private interface's name differs from one type of machine to the next.
    let interface = format!("--iface-can-reach={gateway}");
    let mut arguments = vec!["--ip-masq", "--kube-subnet-mgr", &interface];
    let own = &setting.spec.addon_settings.flannel_arguments;
    arguments.extend(own.iter().map(String::as_str));
    let mut values = json!({
        "podCidr": setting.spec.pod_cidr,
        "flannel": { "backend": "vxlan", "args": arguments },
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
