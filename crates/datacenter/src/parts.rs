//! The parts that a world is made of.
//!
//! Every part has a number, which it keeps from one plan to the next and which is never used again.
//! Links, folders and cgroups are named by it, so that IDs, names and addresses are free to come back.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddrV4};

use ipnet::Ipv4Net;
use kedger_machines::ProxySpec;

use crate::{Balancer, Firewall, Id, Probe, Server, Service, Volume};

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
    pub(crate) router: Number,
    pub(crate) gateway: Ipv4Addr,
    pub(crate) mtu: u16,
    pub(crate) range: Ipv4Net,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Machine {
    pub(crate) server: Server,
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
        let spec = ProxySpec {
            port: service.listen_port,
            check_port: check.port,
            check_path: match &check.probe {
                Probe::Tcp => None,
                Probe::Http { path } | Probe::Https { path } => Some(path.clone()),
            },
            check_tls: matches!(check.probe, Probe::Https { .. }),
            interval: check.interval,
            timeout: check.timeout,
            retries: check.retries,
        };
        let targets = balancer.targets.iter().map(|target| {
            (
                target.server.clone(),
                SocketAddrV4::new(target.address, service.destination_port),
            )
        });
        Self {
            balancer: balancer.id.clone(),
            namespace,
            spec,
            targets: targets.collect(),
        }
    }
}
