//! The parts that a world is made of.
//!
//! Every part has a number, which it keeps from one plan to the next and which is never used again.
//! Links, folders and cgroups are named by it, so that IDs, names and addresses are free to come back.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use ipnet::Ipv4Net;
use kedger_machines::{ProxyCheck, ProxySpec};

use crate::fabric::{self, Listener, Monitor, Uplink};
use crate::{Balancer, Firewall, Id, Probe, Server, Service, Volume};

const IDLE_TIMEOUT: Duration = Duration::from_secs(12 * 3600);

pub(crate) type Number = u32;
pub(crate) type Parts<T> = BTreeMap<Number, T>;

/// The internet, or a private network.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Router {
    pub(crate) gateway: Ipv4Addr,
    pub(crate) mtu: u16,
    pub(crate) range: Ipv4Net,
    /// By the number of the plug in each.
    pub(crate) ports: Parts<Port>,
    /// The member that each destination is sent to.
    pub(crate) routes: BTreeMap<Ipv4Net, Ipv4Addr>,
    /// By port. Only the internet has any.
    pub(crate) firewalls: Option<Parts<Firewall>>,
}

/// The router's side of an interface.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Port {
    pub(crate) address: Ipv4Addr,
    pub(crate) mac: String,
}

/// The owner's side of an interface.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plug {
    pub(crate) owner: Number,
    pub(crate) name: String,
    pub(crate) port: Port,
    /// The router or switch that has the other side.
    pub(crate) router: Number,
    pub(crate) mtu: u16,
    pub(crate) lease: Lease,
}

/// What DHCP would tell an interface.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Lease {
    pub(crate) addresses: Vec<Ipv4Net>,
    /// Each destination with its next hop, unless it is on the link.
    pub(crate) routes: Vec<(Ipv4Net, Option<Ipv4Addr>)>,
}

/// A LAN of the fabric.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Switch {
    pub(crate) mtu: u16,
    /// By the number of the plug in each.
    pub(crate) ports: Parts<fabric::Port>,
}

/// A router of the fabric.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Gateway {
    pub(crate) plugs: Parts<Plug>,
    /// The subnets that it has an address in.
    pub(crate) subnets: Vec<Ipv4Net>,
    pub(crate) routes: BTreeMap<Ipv4Net, Ipv4Addr>,
    pub(crate) uplink: Option<Uplink>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Machine {
    pub(crate) server: Server,
    pub(crate) resolvers: Vec<Ipv4Addr>,
    pub(crate) plugs: Parts<Plug>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Disk {
    pub(crate) volume: Volume,
    pub(crate) machine: Option<Number>,
}

/// One service of a balancer.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Proxy {
    pub(crate) balancer: Id,
    pub(crate) namespace: Number,
    pub(crate) spec: ProxySpec,
    pub(crate) targets: Vec<(Id, SocketAddrV4)>,
}

impl Port {
    /// For an interface whose hardware address nobody chose.
    pub(crate) fn at(address: Ipv4Addr) -> Self {
        let [a, b, c, d] = address.octets();
        Self {
            address,
            mac: format!("96:00:{a:02x}:{b:02x}:{c:02x}:{d:02x}"),
        }
    }
}

impl Proxy {
    pub(crate) fn new(balancer: &Balancer, namespace: Number, service: &Service) -> Self {
        let check = &service.check;
        let members = balancer.targets.iter().map(|target| fabric::Member {
            id: target.server.clone(),
            address: SocketAddrV4::new(target.address, service.destination_port),
        });
        let listener = Listener {
            port: service.listen_port,
            idle_timeout: IDLE_TIMEOUT,
            monitor: Some(Monitor {
                probe: check.probe.clone(),
                port: Some(check.port),
                statuses: check.statuses.clone(),
                interval: check.interval,
                timeout: check.timeout,
                rise: check.retries,
                fall: check.retries,
            }),
            members: members.collect(),
        };
        let mut proxy = Self::of_listener(&balancer.id, namespace, &listener);
        proxy.spec.proxy_protocol = service.proxy_protocol;
        proxy
    }

    pub(crate) fn of_listener(balancer: &Id, namespace: Number, listener: &Listener) -> Self {
        let members = listener.members.iter();
        Self {
            balancer: balancer.clone(),
            namespace,
            spec: ProxySpec {
                port: listener.port,
                idle_timeout: listener.idle_timeout,
                proxy_protocol: false,
                check: listener.monitor.as_ref().map(check),
            },
            targets: members
                .map(|member| (member.id.clone(), member.address))
                .collect(),
        }
    }
}

fn check(monitor: &Monitor) -> ProxyCheck {
    ProxyCheck {
        port: monitor.port,
        path: match &monitor.probe {
            Probe::Tcp | Probe::Tls => None,
            Probe::Http { path } | Probe::Https { path } => Some(path.clone()),
        },
        statuses: monitor.statuses.clone(),
        tls: matches!(monitor.probe, Probe::Tls | Probe::Https { .. }),
        interval: monitor.interval,
        timeout: monitor.timeout,
        rise: monitor.rise,
        fall: monitor.fall,
    }
}
