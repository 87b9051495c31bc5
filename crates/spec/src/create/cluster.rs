//! The Cluster manifest that the flags describe.

use serde_json::{Value, json};

use super::builder::Builder;
use super::layout::Layout;
use super::{Options, given, subnets};
use crate::check::{choose, chosen_distro};
use crate::{CloudRules, Distro, Kind, Problem};

/// The flag behind each path.
const FLAGS: [(&str, &str); 14] = [
    ("metadata.name", "--name"),
    ("spec.authorization", "--authorization"),
    ("spec.distribution", "--distribution"),
    ("spec.etcdClusters", "--etcd-clusters"),
    ("spec.kubeProxy", "--networking"),
    ("spec.kubernetesApiAccess", "--admin-access"),
    ("spec.kubernetesVersion", "--kubernetes-version"),
    ("spec.masterPublicName", "--api-public-name"),
    ("spec.networkCIDR", "--network-cidr"),
    ("spec.networkID", "--network-id"),
    ("spec.networking", "--networking"),
    ("spec.subnets", "--zones"),
    ("spec.topology.bastion", "--bastion"),
    ("spec.topology.dns", "--dns"),
];

pub(super) fn build(
    options: &Options,
    rules: &CloudRules,
    layout: &Layout,
    problems: &mut Vec<Problem>,
) -> Builder {
    let defaults = &rules.defaults;
    let mut word = |flag, text, words| one_of(flag, given(text), words, problems);
    let exposure = &options.api_loadbalancer_type;
    let exposure = word(
        "--api-loadbalancer-type",
        exposure,
        &["Public", "Internal", "None"],
    );
    let dns = word("--dns", &options.dns, &["None", "Public", "Private"]);
    let authorization = word(
        "--authorization",
        &options.authorization,
        &["rbac", "alwaysAllow"],
    );

    let distro = distro(options);
    let version = distro.default_channel();
    let version = version.unwrap_or_else(|| defaults.kubernetes_version.to_string());
    let networking = distro.built_in_network().unwrap_or(defaults.networking);
    let networking = networking.to_string();
    let networking = given(&options.networking).unwrap_or(&networking);
    // Where an existing network needs no range, the default is written only once it is known to apply.
    let network = defaults.network_cidr.filter(|_| !rules.separate_subnets);
    let network = network.map(|cidr| cidr.to_string());
    let subnets = subnets::list(options, rules, layout, problems);
    let api_access = list_or(&options.admin_access, &["0.0.0.0/0", "::/0"]);
    let bastion = (layout.bastion.is_some() && dns != "None")
        .then(|| json!({"bastionPublicName": format!("bastion.{}", options.name)}));
    let spec = json!({
        "api": {"loadBalancer": {"type": exposure}},
        "authorization": {authorization: {}},
        "channel": given(&options.channel).unwrap_or("stable"),
        "cloudProvider": rules.name,
        "distribution": given(&options.distribution).or((distro != Distro::default()).then(|| distro.name())),
        "etcdClusters": etcd_clusters(options, layout),
        "iam": {"allowContainerRegistry": true, "legacy": false},
        "kubeProxy": networking.starts_with("cilium").then(|| json!({"enabled": false})),
        "kubelet": {"anonymousAuth": false},
        "kubernetesApiAccess": api_access,
        "kubernetesVersion": given(&options.kubernetes_version).unwrap_or(&version),
        "masterPublicName": given(&options.api_public_name),
        "networkCIDR": given(&options.network_cidr).or(network.as_deref()),
        "networkID": given(&options.network_id),
        "networking": networking_block(networking),
        "nonMasqueradeCIDR": defaults.non_masquerade_cidr,
        "sshAccess": list_or(&options.ssh_access, &api_access),
        "subnets": subnets,
        "topology": {"bastion": bastion, "dns": {"type": dns}},
    });
    let mut cluster = Builder::new(Kind::Cluster, &options.name, &options.name, spec);
    blame_flags(&mut cluster, options, layout);
    subnets::blame_flags(&mut cluster, &subnets);
    cluster
}

fn blame_flags(cluster: &mut Builder, options: &Options, layout: &Layout) {
    for (path, flag) in FLAGS {
        cluster.blame(path, flag);
    }
    // Only this part of such a spelling is without meaning.
    let (path, part) = match given(&options.networking) {
        Some("cilium-eni") => ("cilium.ipam", "--networking's `eni`"),
        Some("cilium-etcd") => ("cilium.etcdManaged", "--networking's `etcd`"),
        Some("flannel-udp") => ("flannel.backend", "--networking's `udp`"),
        _ => ("", ""),
    };
    if !path.is_empty() {
        cluster.blame(&format!("spec.networking.{path}"), part);
    }
    let own_ssh_access = options.ssh_access.iter().any(|range| !range.is_empty());
    cluster.blame(
        "spec.sshAccess",
        if own_ssh_access {
            "--ssh-access"
        } else {
            "--admin-access"
        },
    );
    let count_flag = match options.control_plane_count {
        Some(_) => "--control-plane-count",
        None => "--control-plane-zones",
    };
    for index in 0..etcd_names(options).len() {
        let members = format!("spec.etcdClusters[{index}].etcdMembers");
        cluster.blame(&members, count_flag);
        for member in 0..layout.control_planes.len() {
            cluster.blame(
                &format!("{members}[{member}].volumeType"),
                "--etcd-storage-type",
            );
        }
    }
}

/// The word that a flag chooses, in the manifest's spelling. The first is the default.
pub(super) fn one_of(
    flag: &str,
    text: Option<&str>,
    words: &[&'static str],
    problems: &mut Vec<Problem>,
) -> &'static str {
    let choices: Vec<_> = words.iter().map(|word| (*word, *word)).collect();
    choose(text.unwrap_or(words[0]), &choices).unwrap_or_else(|message| {
        problems.push(Problem::flag(flag, message));
        words[0]
    })
}

pub(super) fn list_or<'a>(list: &'a [String], default: &[&'a str]) -> Vec<&'a str> {
    let list: Vec<&str> = list
        .iter()
        .map(String::as_str)
        .filter(|item| !item.is_empty())
        .collect();
    if list.is_empty() {
        default.to_vec()
    } else {
        list
    }
}

fn networking_block(name: &str) -> Value {
    match name {
        "cilium" => json!({"cilium": {"enableNodePort": true}}),
        "flannel" | "flannel-vxlan" => json!({"flannel": {"backend": "vxlan"}}),
        "cilium-eni" => json!({"cilium": {"enableNodePort": true, "ipam": "eni"}}),
        "cilium-etcd" => json!({"cilium": {"enableNodePort": true, "etcdManaged": true}}),
        "flannel-udp" => json!({"flannel": {"backend": "udp"}}),
        "external" => json!({"cni": {}}),
        other => json!({other: {}}),
    }
}

fn etcd_names(options: &Options) -> Vec<&str> {
    list_or(&options.etcd_clusters, distro(options).default_etcd())
}

/// A wrong name is reported when the manifest is checked.
fn distro(options: &Options) -> Distro {
    let version = given(&options.kubernetes_version);
    chosen_distro(given(&options.distribution), version).unwrap_or_default()
}

fn etcd_clusters(options: &Options, layout: &Layout) -> Vec<Value> {
    let volume_type = given(&options.etcd_storage_type);
    let members = layout.control_planes.iter().zip(layout.member_names());
    let members: Vec<Value> = members
        .map(|(group, name)| json!({"instanceGroup": group.name, "name": name, "volumeType": volume_type}))
        .collect();
    let cluster = |name: &str| {
        json!({
            "cpuRequest": if name == "main" { "200m" } else { "100m" },
            "etcdMembers": members,
            "manager": {"backupRetentionDays": 90},
            "memoryRequest": "100Mi",
            "name": name,
        })
    };
    etcd_names(options).into_iter().map(cluster).collect()
}
