//! `config.yaml`: kedger's own entries, and the operator's over them.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use kedger_pki::Secret;
use kedger_release::ImageRole;
use kedger_spec::{Config, Distro, Role, write_yaml};
use serde_json::{Value, json};

use super::{Layout, credentials};
use crate::defaults::{self, own_configs};
use crate::upstream::{node_taints, oidc_flags};
use crate::{File, Node, Placement};

/// Keys whose values are credentials. They go into a file that only root reads.
const SECRET_KEYS: [&str; 4] = [
    "etcd-s3-access-key",
    "etcd-s3-secret-key",
    "etcd-s3-session-token",
    "vpn-auth",
];

/// Holds the kubelet settings that have no flag.
pub(super) const KUBELET_CONFIG: &str = "/etc/kedger/kubelet.json";

/// The supervisor URL that a node joins through, for servers at that address.
pub(super) fn supervisor(layout: Layout, address: IpAddr) -> String {
    format!(
        "https://{}",
        SocketAddr::new(address, layout.supervisor_port())
    )
}

pub(super) fn of_agent(node: &Node, balancer: IpAddr) -> [File; 2] {
    files(node, common(node, Some(balancer)))
}

/// `api` are the addresses at which clients reach the API, beginning with the machines' own.
pub(super) fn of_server(node: &Node, address: Ipv4Addr, api: &[IpAddr]) -> [File; 2] {
    files(node, server(node, address, api, api.first().copied()))
}

/// Makes a server bootstrap the cluster. Its permanent configuration is set aside until it has done
/// so, and then takes over, so that it never bootstraps a second cluster.
pub(super) fn make_founder(node: &Node, placement: &Placement, all: &mut Vec<File>) {
    let mut config = server(node, placement.address, &placement.api, None);
    if node.spec.distribution == Distro::K3s {
        config.insert("cluster-init".to_owned(), true.into());
    }
    let [founding, _] = files(node, config);
    for lasting in all.iter_mut().filter(|file| file.path == founding.path) {
        "/var/lib/kedger/founding".clone_into(&mut lasting.path);
    }
    all.push(founding);
}

fn files(node: &Node, mut config: Config) -> [File; 2] {
    let layout = Layout::of(node);
    add_flags(node, &mut config);
    for (key, value) in own_configs(node).into_iter().flatten() {
        merge(&mut config, key, value.clone());
    }
    let secrets = SECRET_KEYS
        .iter()
        .filter_map(|key| config.remove_entry(*key));
    let secrets = Secret::new(write_yaml(&secrets.collect()));
    // Taints count only until the Node exists, so a change needs no restart. Labels are left to
    // kedger, since an agent would put old ones back whenever it starts.
    let essence = write_yaml(&json!(config));
    let taints = node_taints(node.spec, node.group).into_iter();
    let taints = taints.map(|taint| taint.to_string());
    merge(&mut config, "node-taint", taints.collect());
    [
        File::plain(layout.etc("config.yaml"), write_yaml(&json!(config))).standing_for(essence),
        File::secret(layout.etc("config.yaml.d/10-kedger-secrets.yaml"), secrets),
    ]
}

/// Adds kedger's default flags for the Kubernetes components, and those from kOps' fields.
fn add_flags(node: &Node, config: &mut Config) {
    let (components, customization) = (&node.spec.components, &node.group.customization);
    let mut all = vec![
        ("kubelet-arg", &customization.kubelet),
        ("kube-proxy-arg", &components.proxy),
    ];
    if node.group.role == Role::ControlPlane {
        let audit = defaults::audit::flags(node);
        merge(config, "kube-apiserver-arg", audit.into());
        for cluster in &node.spec.etcd {
            let arguments = defaults::etcd::arguments(node, cluster);
            merge(config, "etcd-arg", arguments.into());
        }
        all.extend([
            ("kube-apiserver-arg", &components.api_server),
            (
                "kube-controller-manager-arg",
                &components.controller_manager,
            ),
            ("kube-scheduler-arg", &components.scheduler),
        ]);
    }
    // The servers' `cluster-dns` stays CoreDNS's address, since all of them must agree on it.
    if let [cache, service] = node.spec.pod_nameservers()[..]
        && customization.kubelet.get("cluster-dns").is_none()
    {
        let argument = format!("cluster-dns={cache},{service}");
        merge(config, "kubelet-arg", json!([argument]));
    }
    for (key, flags) in all {
        merge(config, key, flags.words().into());
    }
    if !defaults::kubelet::config(node).is_empty() {
        merge(
            config,
            "kubelet-arg",
            json!([format!("config={KUBELET_CONFIG}")]),
        );
    }
    if let Some(image) = &customization.runtime.sandbox_image {
        merge(config, "pause-image", json!(image));
    }
}

/// Lists are concatenated, and any other value is replaced.
fn merge(config: &mut Config, key: &str, value: Value) {
    match (config.get_mut(key), value) {
        (_, Value::Array(none)) if none.is_empty() => {}
        (Some(Value::Array(list)), Value::Array(more)) => list.extend(more),
        (Some(Value::Array(list)), one) => list.push(one),
        (_, value) => drop(config.insert(key.to_owned(), value)),
    }
}

fn common(node: &Node, balancer: Option<IpAddr>) -> Config {
    let layout = Layout::of(node);
    let pause = node.release.images.get(&ImageRole::Pause);
    let mirrored = pause.filter(|image| image.archive.is_some());
    let labels = node.pool.map(|pool| pool.label_words());
    entries(json!({
        "server": balancer.map(|address| supervisor(layout, address)),
        "token-file": layout.etc(credentials::TOKEN),
        "node-name": node.pool.is_none().then_some(node.name),
        "node-label": labels,
        "pause-image": mirrored.map(|image| &image.reference),
        "kubelet-arg": node.has_controller.then_some(["cloud-provider=external"]),
    }))
}

fn server(node: &Node, address: Ipv4Addr, api: &[IpAddr], balancer: Option<IpAddr>) -> Config {
    let spec = node.spec;
    let names = spec.api.public_name.iter().chain(&spec.api.additional_sans);
    let mut names: Vec<_> = (api.iter().map(IpAddr::to_string))
        .chain(names.cloned())
        .collect();
    names.sort();
    names.dedup();
    let oidc = spec.oidc.as_ref().map(oidc_flags);
    let oidc = oidc.as_ref().map(|flags| {
        let bare = flags.iter().map(|flag| flag.trim_start_matches('-'));
        bare.collect::<Vec<_>>()
    });
    let mut config = common(node, balancer);
    config.extend(entries(json!({
        "agent-token-file": Layout::of(node).etc(credentials::AGENT_TOKEN),
        "advertise-address": address,
        "tls-san": names,
        "cluster-cidr": spec.pod_cidr,
        "service-cidr": spec.service_cidr,
        "cluster-dns": spec.dns_address(),
        "cluster-domain": spec.dns_domain,
        "disable": spec.distro_config.disabled,
        "disable-cloud-controller": true,
        "disable-kube-proxy": (!spec.kube_proxy).then_some(true),
        "kube-apiserver-arg": oidc,
        "kube-controller-manager-arg": (!node.allocates_ranges).then_some(["allocate-node-cidrs=false"]),
    })));
    config.extend(entries(
        match (spec.distribution, spec.has_built_in_network()) {
            (Distro::Rke2, true) => json!({ "cni": "canal" }),
            (Distro::Rke2, false) => json!({ "cni": "none" }),
            (_, true) => json!({ "secrets-encryption": true, "flannel-backend": "vxlan" }),
            (_, false) => json!({
                "secrets-encryption": true,
                "flannel-backend": "none",
                "disable-network-policy": true,
            }),
        },
    ));
    config
}

fn entries(mapping: Value) -> Config {
    let entries = mapping.as_object().into_iter().flatten();
    let present = entries.filter(|(_, value)| !value.is_null());
    present
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}
