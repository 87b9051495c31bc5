//! The kubelet and kube-proxy, and the labels and taints of Node objects.

use std::collections::BTreeMap;

use kedger_spec::{Effect, Group, Role, Spec, Taint};
use serde_json::{Value, json};

use super::credentials::{CA_FILE, kubeconfig};
use super::{Node, pool};
use crate::File;
use crate::customization::put;
use crate::defaults::kubelet as defaults;
use crate::quote::{fill, unit_arguments};
use crate::setup::{script, unit};

/// The label and the taint of control planes.
pub const CONTROL_PLANE_ROLE: &str = "node-role.kubernetes.io/control-plane";

const KUBECONFIG: &str = "/etc/kubernetes/kubelet.kubeconfig";

/// The labels of a group's nodes in one zone. The group's own win.
pub fn node_labels(spec: &Spec, group: &Group, zone: &str) -> BTreeMap<String, String> {
    let mut labels = vec![("kops.k8s.io/instancegroup", group.name.as_str())];
    if group.role == Role::ControlPlane {
        labels.push((CONTROL_PLANE_ROLE, ""));
        labels.extend((!spec.runs_pods_on_control_planes()).then_some((
            "node.kubernetes.io/exclude-from-external-load-balancers",
            "",
        )));
    } else {
        labels.push(("node-role.kubernetes.io/node", ""));
    }
    let topology = [
        ("topology.kubernetes.io/zone", zone),
        ("node.kubernetes.io/instance-type", &group.machine_type),
    ];
    // A cloud's names for zones and machine types are freer than Kubernetes' label values.
    labels.extend(
        topology
            .into_iter()
            .filter(|(_, value)| kedger_spec::is_label_word(value)),
    );
    let owned = labels
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value.to_owned()));
    owned.chain(group.labels.clone()).collect()
}

/// The taints of a group's nodes.
pub fn node_taints(spec: &Spec, group: &Group) -> Vec<Taint> {
    let mut taints = group.taints.clone();
    let has_own = taints
        .iter()
        .any(|taint| taint.key == CONTROL_PLANE_ROLE && taint.effect == Effect::NoSchedule);
    if group.role == Role::ControlPlane && !spec.runs_pods_on_control_planes() && !has_own {
        taints.push(Taint {
            key: CONTROL_PLANE_ROLE.to_owned(),
            value: None,
            effect: Effect::NoSchedule,
        });
    }
    taints
}

pub(super) fn files(node: &Node, api: &str) -> Vec<File> {
    // Labels and taints count here only until the Node exists, so a change needs no restart.
    let group = Group {
        role: Role::Node,
        labels: BTreeMap::new(),
        taints: Vec::new(),
        ..node.group.clone()
    };
    let unmarked = Node {
        group: &group,
        ..*node
    };
    let reserved = defaults::reserved_base(node);
    let pairs = marked_files(node, api, reserved)
        .into_iter()
        .zip(marked_files(&unmarked, api, reserved));
    pairs
        .map(|(file, unmarked)| file.standing_for(unmarked.essence()))
        .chain(crate::metrics::files(node))
        .collect()
}

fn marked_files(node: &Node, api: &str, reserved: &str) -> Vec<File> {
    let mut shared = vec![format!("--kubeconfig={KUBECONFIG}")];
    let template = if node.pool.is_some() {
        include_str!("units/kubelet-pool.service")
    } else {
        shared.push(format!("--hostname-override={}", node.name));
        include_str!("units/kubelet.service")
    };
    let kubelet = [&shared[..], &kubelet_arguments(node)].concat();
    let kubelet = node.group.customization.kubelet.over(kubelet);
    let proxy = [
        &shared[..],
        &[
            format!("--cluster-cidr={}", node.spec.pod_cidr),
            // Set explicitly, or a Kubernetes upgrade could change the mode.
            "--proxy-mode=iptables".to_owned(),
        ],
    ]
    .concat();
    let proxy = node.spec.components.proxy.over(proxy);
    let service = |name, template, arguments: &[String]| {
        let values = [
            ("arguments", &*unit_arguments(arguments)),
            ("reserved", reserved),
        ];
        unit(name, fill(template, &values)).for_root()
    };
    let mut files = vec![
        File::plain(CA_FILE, node.keys.kubernetes.bundle()),
        kubeconfig(
            KUBECONFIG,
            api,
            "/var/lib/kubelet/pki/kubelet-client-current.pem",
        ),
        script("credential", include_str!("scripts/credential.sh")),
        defaults::limits_script(),
        defaults::logind_config(node),
        File::json("/etc/kubernetes/kubelet.json", &config(node)).for_root(),
        File::json(
            "/etc/kubernetes/kubelet-in-container.json",
            &in_container(config(node)),
        )
        .for_root(),
        service("kubelet", template, &kubelet),
    ];
    files.extend(node.spec.kube_proxy.then(|| {
        service(
            "kube-proxy",
            include_str!("units/kube-proxy.service"),
            &proxy,
        )
    }));
    files
}

fn kubelet_arguments(node: &Node) -> Vec<String> {
    let mut arguments = Vec::new();
    if node.has_controller {
        arguments.push("--cloud-provider=external".to_owned());
    }
    if !node.at_least(27) {
        arguments
            .push("--container-runtime-endpoint=unix:///run/containerd/containerd.sock".to_owned());
    }
    let own = node
        .group
        .labels
        .iter()
        .filter(|(key, _)| !is_reserved(key));
    let mut labels: Vec<_> = own.map(|(key, value)| format!("{key}={value}")).collect();
    if let Some(pool) = node.pool {
        arguments.push(format!("--bootstrap-kubeconfig={}", pool::KUBECONFIG));
        labels = pool.label_words();
    }
    if !labels.is_empty() {
        arguments.push(format!("--node-labels={}", labels.join(",")));
    }
    arguments
}

/// A kubelet refuses to start with most labels in Kubernetes' namespaces, so kedger sets those.
fn is_reserved(key: &str) -> bool {
    let Some((namespace, _)) = key.split_once('/') else {
        return false;
    };
    let dotted = format!(".{namespace}");
    dotted.ends_with(".kubernetes.io") || dotted.ends_with(".k8s.io")
}

fn config(node: &Node) -> Value {
    let mut config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": { "anonymous": { "enabled": false }, "x509": { "clientCAFile": CA_FILE } },
        "authorization": { "mode": "Webhook" },
        "cgroupDriver": "systemd",
        "clusterDNS": node.spec.pod_nameservers(),
        "clusterDomain": node.spec.dns_domain,
        "failSwapOn": false,
        "registerWithTaints": node_taints(node.spec, node.group),
        "resolvConf": "/run/kedger/resolv.conf",
        "rotateCertificates": true,
        "serverTLSBootstrap": true,
    });
    if node.pool.is_some() {
        config["serverTLSBootstrap"] = false.into();
        config["tlsCertFile"] = pool::SERVING_CERTIFICATE.into();
        config["tlsPrivateKeyFile"] = pool::SERVING_KEY.into();
    }
    if node.at_least(35) {
        config["failCgroupV1"] = false.into();
    }
    for (path, value) in &defaults::config(node) {
        put(&mut config, path.split('.'), value);
    }
    config
}

/// The disk is the host's, so removing images and evicting pods here would not fix a full one.
fn in_container(mut config: Value) -> Value {
    config["imageGCHighThresholdPercent"] = 100.into();
    config["evictionHard"] = json!({ "memory.available": "100Mi" });
    config
}
