//! The ports that a node's own programs listen on. A pod with host networking cannot use them.

use std::fmt;

use kedger_spec::{Distro, EtcdCluster, Flags, Role, Spec};

use crate::Error;
use crate::rancher::{self, Layout};
use crate::upstream::{self, etcd_ports};

const KUBELET: [u16; 2] = [10248, 10250];
pub(crate) const CONTROLLER_MANAGER: u16 = 10257;
pub(crate) const SCHEDULER: u16 = 10259;
const RANCHER_ETCD_HEALTH: u16 = 2381;

/// The protocol of a port. It prints as Kubernetes spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    Tcp,
    Udp,
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Tcp => "TCP",
            Self::Udp => "UDP",
        })
    }
}

/// A port on which a unit listens, on any address, loopback included.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostPort {
    pub number: u16,
    pub protocol: Protocol,
    /// Without `.service`. rke2's static pods count as its unit's.
    pub unit: String,
}

/// The ports of a machine with that role, in order. Ports that the kernel picks are left out, as
/// is sshd's.
pub fn host_ports(spec: &Spec, role: Role) -> Vec<HostPort> {
    let mut ports = without_etcd_metrics(spec, role);
    if role == Role::ControlPlane {
        ports.extend(spec.etcd.iter().flat_map(|it| etcd_metrics(spec, it)));
    }
    ports.sort();
    ports.dedup();
    ports
}

/// Refuses a port for etcd's metrics that is taken, since one of the two could not start.
pub(crate) fn check_etcd_metrics(spec: &Spec) -> Result<(), Error> {
    let mut taken = without_etcd_metrics(spec, Role::ControlPlane);
    taken.retain(|port| port.protocol == Protocol::Tcp);
    for cluster in &spec.etcd {
        for (url, address) in &cluster.metrics_urls {
            let is_health =
                address.port() == etcd_health_port(spec, cluster) && url.starts_with("http:");
            let holder = taken.iter().find(|port| port.number == address.port());
            if let Some(holder) = holder.filter(|_| !is_health) {
                return Err(Error::MetricsPort {
                    cluster: cluster.name.clone(),
                    url: url.clone(),
                    unit: holder.unit.clone(),
                });
            }
        }
        taken.extend(etcd_metrics(spec, cluster));
    }
    Ok(())
}

/// The loopback port of an etcd member's health endpoint.
pub(crate) fn etcd_health_port(spec: &Spec, cluster: &EtcdCluster) -> u16 {
    match spec.distribution {
        Distro::Kubernetes => etcd_ports(&cluster.name).health,
        _ => RANCHER_ETCD_HEALTH,
    }
}

fn etcd_metrics(spec: &Spec, cluster: &EtcdCluster) -> Vec<HostPort> {
    let unit = match spec.distribution {
        Distro::Kubernetes => format!("etcd-{}", cluster.name),
        other => Layout(other).unit(Role::ControlPlane),
    };
    tcp(&unit, cluster.metrics_urls.values().map(|it| it.port()))
}

fn without_etcd_metrics(spec: &Spec, role: Role) -> Vec<HostPort> {
    match (role, spec.distribution) {
        (Role::Bastion, _) => Vec::new(),
        (_, Distro::Kubernetes) => of_upstream(spec, role),
        _ => of_rancher(spec, role),
    }
}

fn of_upstream(spec: &Spec, role: Role) -> Vec<HostPort> {
    let mut ports = tcp("kubelet", kubelet(spec, role));
    ports.extend(tcp("kube-proxy", kube_proxy(spec)));
    if role == Role::ControlPlane {
        ports.extend(tcp("kube-apiserver", [upstream::API_PORT]));
        ports.extend(tcp("kube-controller-manager", [CONTROLLER_MANAGER]));
        ports.extend(tcp("kube-scheduler", [SCHEDULER]));
        for cluster in &spec.etcd {
            let (unit, own) = (format!("etcd-{}", cluster.name), etcd_ports(&cluster.name));
            ports.extend(tcp(&unit, [own.client, own.peer, own.health]));
        }
    }
    ports
}

fn of_rancher(spec: &Spec, role: Role) -> Vec<HostPort> {
    let layout = Layout(spec.distribution);
    let (unit, is_k3s) = (layout.unit(role), spec.distribution == Distro::K3s);
    // 10010 is containerd's, for exec and port forwarding. 6444 is an agent's own load balancer for
    // the servers, and on a k3s server the API server behind the supervisor.
    let mut numbers = [vec![6444, 10010], kubelet(spec, role), kube_proxy(spec)].concat();
    if role == Role::ControlPlane {
        numbers.extend([rancher::API_PORT, layout.supervisor_port()]);
        numbers.extend([CONTROLLER_MANAGER, SCHEDULER]);
        // etcd's, and those of the temporary etcd with which a server reads its data as it starts.
        numbers.extend([2379, 2380, RANCHER_ETCD_HEALTH, 2382, 2399, 2400]);
    } else if !is_k3s {
        // An rke2 agent has a second load balancer, for the API.
        numbers.push(rancher::API_PORT);
    }
    let mut ports = tcp(&unit, numbers);
    // rke2's Canal is a chart, and k3s's flannel is part of the unit.
    ports.extend((is_k3s && spec.has_built_in_network()).then_some(HostPort {
        number: 8472,
        protocol: Protocol::Udp,
        unit,
    }));
    ports
}

fn kubelet(spec: &Spec, role: Role) -> Vec<u16> {
    let groups = spec.groups.iter().filter(|group| group.role == role);
    let read_only = groups.filter_map(|group| port(&group.customization.kubelet, "read-only-port"));
    KUBELET.into_iter().chain(read_only).collect()
}

pub(crate) fn kube_proxy_metrics(spec: &Spec) -> u16 {
    port(&spec.components.proxy, "metrics-bind-address").unwrap_or(10249)
}

fn kube_proxy(spec: &Spec) -> Vec<u16> {
    match spec.kube_proxy {
        true => vec![kube_proxy_metrics(spec), 10256],
        false => Vec::new(),
    }
}

/// The port in a flag that holds a port, or an address and a port. 0 turns a listener off.
fn port(flags: &Flags, name: &str) -> Option<u16> {
    let value = flags.get(name)?;
    let with_address = value.parse::<std::net::SocketAddr>().map(|it| it.port());
    let port = with_address.ok().or_else(|| value.parse().ok());
    port.filter(|port| *port != 0)
}

fn tcp(unit: &str, numbers: impl IntoIterator<Item = u16>) -> Vec<HostPort> {
    let port = |number| HostPort {
        number,
        protocol: Protocol::Tcp,
        unit: unit.to_owned(),
    };
    numbers.into_iter().map(port).collect()
}
