//! What should exist. These types do no I/O.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::time::Duration;

use ipnet::Ipv4Net;

use crate::fabric::Fabric;

/// Tells a thing from the others of its kind. Any text will do.
pub type Id = String;

/// Everything that should exist. Whatever is not listed is removed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct World {
    /// The private networks.
    pub networks: Vec<Network>,
    /// The servers, powered or not.
    pub servers: Vec<Server>,
    /// The volumes, attached or not.
    pub volumes: Vec<Volume>,
    /// The balancers.
    pub balancers: Vec<Balancer>,
    /// The layer 2 networks, and what joins them.
    pub fabric: Fabric,
}

/// A private layer 3 network. Networks are isolated from each other, and may overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Network {
    /// Its identity.
    pub id: Id,
    /// What its members send to the gateway.
    pub range: Ipv4Net,
    /// The address of the router that all its traffic crosses.
    pub gateway: Ipv4Addr,
    /// The largest packet that it carries.
    pub mtu: u16,
    /// Where the gateway sends what is not for a member.
    pub routes: Vec<Route>,
}

/// Makes `destination` reachable through a member, which may then also send from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    /// May be `0.0.0.0/0`.
    pub destination: Ipv4Net,
    /// A member's address. While no member has it, the route leads nowhere.
    pub via: Ipv4Addr,
}

/// A server. Its name, user data and keys are read once, when it is first listed.
#[derive(Clone, PartialEq, Eq)]
pub struct Server {
    /// Its identity, and cloud-init's instance ID. A new one means a new disk.
    pub id: Id,
    /// Its host name: up to 63 characters.
    pub name: String,
    /// What cloud-init is given.
    pub user_data: String,
    /// Public keys in OpenSSH's format that may log in.
    pub ssh_keys: Vec<String>,
    /// Whom they log in as.
    pub login: Login,
    /// Whether it has power. Losing it is abrupt, and keeps the disk.
    pub powered: bool,
    /// Any change resets a powered server.
    pub boots: u64,
    /// Its `eth0`. Without one, only a port of the fabric gives it a default route.
    pub public: Option<Public>,
    /// Its `enp7s0`, `enp8s0` and so on. Each keeps its name for as long as it is attached.
    pub interfaces: Vec<Interface>,
    /// What it gets from port 80 of [`METADATA`](crate::METADATA), by path. This may change.
    pub metadata: BTreeMap<String, String>,
}

/// The user that a server's keys are given to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Login {
    /// Root, who is the only user.
    Root,
    /// The image's default user, `debian`, who may use sudo.
    DefaultUser,
}

/// User data may hold secrets.
impl std::fmt::Debug for Server {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("Server")
            .field("id", &self.id)
            .field("name", &self.name)
            .field("powered", &self.powered)
            .field("boots", &self.boots)
            .field("public", &self.public)
            .field("interfaces", &self.interfaces)
            .finish_non_exhaustive()
    }
}

/// A server's interface on the internet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Public {
    /// From [`SERVER_RANGE`](crate::SERVER_RANGE).
    pub address: Ipv4Addr,
    /// Without one, everything passes.
    pub firewall: Option<Firewall>,
}

/// Stateful allow lists, enforced outside the server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Firewall {
    /// What may come in. All else is dropped.
    pub inbound: Vec<Rule>,
    /// What may go out. While this is empty, everything may.
    pub outbound: Vec<Rule>,
}

/// Allows some connections.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// What is spoken.
    pub protocol: Protocol,
    /// The destination ports of TCP or UDP; `None` for all.
    pub ports: Option<RangeInclusive<u16>>,
    /// The other side: sources of inbound traffic, destinations of outbound. Empty allows nothing.
    pub cidrs: Vec<Ipv4Net>,
}

/// A protocol on top of IP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are the protocols' own")]
pub enum Protocol {
    Tcp,
    Udp,
    Icmp,
    Esp,
    Gre,
}

/// A server's interface on a private network.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    /// The network. A server has at most one interface on each.
    pub network: Id,
    /// Its address there.
    pub address: Ipv4Addr,
    /// Its hardware address, such as `86:00:00:00:00:01`.
    pub mac: String,
}

/// A block device that keeps its data from one server to the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Volume {
    /// Its identity.
    pub id: Id,
    /// In units of 2^30 bytes. It can only grow.
    pub size_gb: u32,
    /// Its name under `/dev/disk/by-id`, which is read once.
    pub device: String,
    /// The server that has it.
    pub server: Option<Id>,
}

/// A balancer that passes TCP on, from its own address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Balancer {
    /// Its identity.
    pub id: Id,
    /// From [`BALANCER_RANGE`](crate::BALANCER_RANGE), while its public interface is enabled.
    pub public: Option<Ipv4Addr>,
    /// Its network, and its address there.
    pub private: Option<(Id, Ipv4Addr)>,
    /// What it listens for, on both addresses.
    pub services: Vec<Service>,
    /// Where every service sends connections.
    pub targets: Vec<Target>,
}

/// One port of a balancer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    /// The balancer's port.
    pub listen_port: u16,
    /// The targets' port.
    pub destination_port: u16,
    /// Whether targets are told the client's address by the PROXY protocol.
    pub proxy_protocol: bool,
    /// Only targets that pass it get connections.
    pub check: HealthCheck,
}

/// How a balancer judges a target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthCheck {
    /// What is asked.
    pub probe: Probe,
    /// The targets' port that is asked.
    pub port: u16,
    /// The HTTP statuses that pass, such as `200,202`, if not 2xx and 3xx.
    pub statuses: Option<String>,
    /// The time between checks.
    pub interval: Duration,
    /// The time that a target has to answer.
    pub timeout: Duration,
    /// How many checks in a row change the verdict, either way.
    pub retries: u32,
}

/// What a health check asks. HTTP passes by its status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Probe {
    /// Only connects.
    Tcp,
    /// Connects and completes a TLS handshake, accepting any certificate.
    Tls,
    /// Gets a path.
    Http {
        /// Such as `/healthz`.
        path: String,
    },
    /// Gets a path over TLS, accepting any certificate.
    Https {
        /// Such as `/healthz`.
        path: String,
    },
}

/// A server behind a balancer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// The server, or any other name for a target on the internet.
    pub server: Id,
    /// Its public address, or its address in the balancer's network.
    pub address: Ipv4Addr,
}

/// What a balancer's checks say of one target of one service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TargetHealth {
    /// The balancer.
    pub balancer: Id,
    /// The service.
    pub listen_port: u16,
    /// The target's server, or the ID of a listener's member.
    pub server: Id,
    /// The verdict.
    pub health: Health,
}

/// A verdict on a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// It gets connections.
    Healthy,
    /// It gets none.
    Unhealthy,
    /// No check of it has ended. It gets connections only from a listener without a monitor.
    Unknown,
}
