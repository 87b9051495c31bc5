//! etcd's quota, and the operator's `manager.env`.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use kedger_spec::{Distro, EtcdCluster, Flags};

use super::OwnFlags;
use crate::Node;
use crate::ports::etcd_health_port;

const GIB: u64 = 1 << 30;
/// etcd's default quota.
const USUAL_QUOTA: u64 = 2 * GIB;
/// The most that etcd's documentation advises.
const LARGEST_QUOTA: u64 = 8 * GIB;

/// The quota in bytes of the member on this node, or etcd's usual one if it has none there.
pub(crate) fn quota(node: &Node, cluster: &EtcdCluster) -> u64 {
    let mut members = cluster.members.iter();
    let Some(own) = members.find(|member| member.group == node.group.name) else {
        return USUAL_QUOTA;
    };
    let volume = u64::from(own.volume_size_gb) * GIB;
    // During a restore the volume holds the current data, the previous data, the snapshot, and the data
    // restored from it. k3s and rke2 keep five snapshots of their own there, and write a sixth.
    let copies = match node.spec.distribution {
        Distro::Kubernetes => 4,
        Distro::K3s | Distro::Rke2 => 8,
    };
    // A database that has grown under the usual quota must stay writable.
    (volume / copies).clamp(USUAL_QUOTA.min(volume / 2), LARGEST_QUOTA)
}

/// Where a member serves its health and its metrics: on loopback for kedger, and wherever the
/// operator asks.
pub(crate) fn metrics_urls(node: &Node, cluster: &EtcdCluster) -> String {
    let (loopback, port) = (Ipv4Addr::LOCALHOST, etcd_health_port(node.spec, cluster));
    let is_covered = cluster.metrics_urls.values().any(|address| {
        address.port() == port && (address.ip().is_unspecified() || address.ip() == loopback)
    });
    let own = (!is_covered).then(|| format!("http://{loopback}:{port}"));
    let urls = own.into_iter().chain(cluster.metrics_urls.keys().cloned());
    urls.collect::<Vec<_>>().join(",")
}

/// The same and the operator's variables for k3s's and rke2's `etcd-arg`, each as `name=value`.
pub(crate) fn arguments(node: &Node, cluster: &EtcdCluster) -> Vec<String> {
    let quota = quota(node, cluster).to_string();
    let mut flags = BTreeMap::from([("quota-backend-bytes".to_owned(), quota)]);
    for (variable, value) in &cluster.variables {
        let name = variable.trim_start_matches("ETCD_").replace('_', "-");
        flags.insert(name.to_lowercase(), value.clone());
    }
    if !cluster.metrics_urls.is_empty() {
        let urls = metrics_urls(node, cluster);
        flags.insert("listen-metrics-urls".to_owned(), urls);
    }
    let own = OwnFlags::of(node, &Flags::default(), "etcd-arg");
    let left = flags.into_iter().filter(|(name, _)| !own.has(name));
    left.map(|(name, value)| format!("{name}={value}"))
        .collect()
}
