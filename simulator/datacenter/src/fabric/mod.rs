//! Networks that their users assemble: layer 2 LANs with guarded ports, routers that translate
//! addresses, and balancers that sit on a port. These types do no I/O.

pub(crate) mod gateway;
mod guard;
pub(crate) mod switch;

use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::RangeInclusive;
use std::time::Duration;

use ipnet::Ipv4Net;

use crate::{Id, Probe, Route};

/// All LANs, and what is on them besides servers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fabric {
    /// The LANs.
    pub lans: Vec<Lan>,
    /// The ports that are in use.
    pub ports: Vec<Port>,
    /// The routers.
    pub routers: Vec<Router>,
    /// The balancers.
    pub balancers: Vec<Balancer>,
}

/// A layer 2 network for IPv4. It may carry several subnets, which only a router joins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lan {
    /// Its identity.
    pub id: Id,
    /// The largest packet that it carries.
    pub mtu: u16,
}

/// An interface on a LAN: its owner's `ens3`, `ens4` and so on. A change of addresses plugs it in anew.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    /// Its identity.
    pub id: Id,
    /// The LAN.
    pub lan: Id,
    /// Who has it.
    pub owner: Owner,
    /// Its hardware address, such as `fa:16:3e:00:00:01`.
    pub mac: String,
    /// At least one, each with its subnet's prefix. The first in a subnet is the one that is sent from.
    pub addresses: Vec<Ipv4Net>,
    /// Its owner's routes, the default one too. One whose next hop is not in its subnets is left out.
    pub routes: Vec<Route>,
    /// The name servers of a server that has this port when it is first listed.
    pub resolvers: Vec<Ipv4Addr>,
    /// Without one, everything passes.
    pub guard: Option<Guard>,
}

/// What a port belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    /// One of the world's servers.
    Server(Id),
    /// One of the fabric's routers.
    Router(Id),
    /// One of the fabric's balancers.
    Balancer(Id),
}

/// Stateful allow lists for all that crosses a port, enforced outside its owner. What is not allowed
/// is dropped, and a connection ends with the permit that allowed it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Guard {
    /// What it may send from, besides its own addresses.
    pub sources: Vec<Ipv4Net>,
    /// What may come in.
    pub inbound: Vec<Permit>,
    /// What may go out.
    pub outbound: Vec<Permit>,
}

/// Allows some connections.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permit {
    /// What is spoken.
    pub traffic: Traffic,
    /// The other side. Empty allows nothing.
    pub peers: Vec<Ipv4Net>,
}

/// A kind of traffic. Protocols go by their numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Traffic {
    /// Every protocol.
    Any,
    /// All of one protocol.
    Protocol(u8),
    /// Some destination ports of a protocol that has ports.
    Ports(u8, RangeInclusive<u16>),
    /// One type of ICMP, and perhaps only one code of it.
    Icmp(u8, Option<u8>),
}

/// Forwards between the subnets of its ports, and refuses what it has no route for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Router {
    /// Its identity.
    pub id: Id,
    /// One whose next hop is not in its subnets is left out.
    pub routes: Vec<Route>,
    /// Its way to the internet.
    pub uplink: Option<Uplink>,
}

/// A router's interface on the internet. Public addresses are from [`SERVER_RANGE`](crate::SERVER_RANGE).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Uplink {
    /// The router's own public address.
    pub address: Ipv4Addr,
    /// Whether its subnets go out under that address. What is behind its routes never does.
    pub source_nat: bool,
    /// They can be reached from inside too.
    pub floating: Vec<FloatingIp>,
}

/// Translates one address into another, both ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatingIp {
    /// The address on the internet.
    pub public: Ipv4Addr,
    /// The address in one of the router's subnets.
    pub private: Ipv4Addr,
}

/// A balancer that passes TCP on, from its ports' addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Balancer {
    /// Its identity.
    pub id: Id,
    /// What it listens for, on all of its addresses.
    pub listeners: Vec<Listener>,
}

/// One TCP port of a balancer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// The port.
    pub port: u16,
    /// How long a connection may be silent before it is closed.
    pub idle_timeout: Duration,
    /// Only members that pass it get connections. Without one, all do.
    pub monitor: Option<Monitor>,
    /// Where connections go.
    pub members: Vec<Member>,
}

/// How a listener judges its members.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Monitor {
    /// What is asked.
    pub probe: Probe,
    /// The members' port that is asked, if not the one that they serve on.
    pub port: Option<u16>,
    /// The HTTP statuses that pass, such as `200,202` or `200-204`, if not 2xx and 3xx.
    pub statuses: Option<String>,
    /// The time between checks.
    pub interval: Duration,
    /// The time that a member has to answer.
    pub timeout: Duration,
    /// How many checks in a row must pass to make a member healthy.
    pub rise: u32,
    /// How many must fail to make it unhealthy.
    pub fall: u32,
}

/// An address behind a listener.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// What its verdicts go by.
    pub id: Id,
    /// Where it serves.
    pub address: SocketAddrV4,
}

impl Fabric {
    pub(crate) fn ports_of<'a>(&'a self, owner: &'a Owner) -> impl Iterator<Item = &'a Port> {
        self.ports.iter().filter(move |port| port.owner == *owner)
    }
}

impl Uplink {
    pub(crate) fn addresses(&self) -> impl Iterator<Item = Ipv4Addr> {
        let floating = self.floating.iter().map(|floating| floating.public);
        floating.chain([self.address])
    }
}
