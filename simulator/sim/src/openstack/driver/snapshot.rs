//! What the databases hold at one instant: the rows that `simulated/watch.sql` selects.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use kedger_datacenter::Id;
use serde::Deserialize;

/// It holds user data, and so has no `Debug`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Snapshot {
    pub servers: Vec<Server>,
    pub server_metadata: Vec<Metadatum>,
    pub boot_volumes: Vec<Attachment>,
    pub volumes: Vec<Volume>,
    pub attachments: Vec<Attachment>,
    pub networks: Vec<Network>,
    pub subnets: Vec<Subnet>,
    pub resolvers: Vec<Resolver>,
    pub routes: Vec<Route>,
    pub ports: Vec<Port>,
    pub addresses: Vec<Address>,
    pub address_pairs: Vec<Range>,
    pub address_groups: Vec<Range>,
    pub memberships: Vec<Membership>,
    pub rules: Vec<Rule>,
    pub routers: Vec<Router>,
    pub floating_ips: Vec<FloatingIp>,
    pub amphorae: Vec<Amphora>,
    pub balancers: Vec<Balancer>,
    pub listeners: Vec<Listener>,
    pub pools: Vec<Pool>,
    pub members: Vec<Member>,
    pub monitors: Vec<Monitor>,
}

/// One that has been launched.
#[derive(Deserialize)]
pub(super) struct Server {
    pub id: Id,
    pub name: String,
    pub hostname: String,
    /// In base64.
    pub user_data: Option<String>,
    pub key_name: Option<String>,
    pub key_data: Option<String>,
    pub vm_state: String,
    pub project_id: Option<Id>,
    pub availability_zone: Option<String>,
    pub launch_index: Option<u32>,
    /// How often it was told to start or reboot.
    pub boots: u64,
}

#[derive(Deserialize)]
pub(super) struct Metadatum {
    pub server: Id,
    pub key: String,
    pub value: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Volume {
    pub id: Id,
    pub size: u32,
}

#[derive(Deserialize, PartialEq)]
pub(super) struct Attachment {
    pub server: Id,
    pub volume: Id,
}

#[derive(Deserialize)]
pub(super) struct Network {
    pub id: Id,
    pub mtu: u32,
}

#[derive(Deserialize)]
pub(super) struct Subnet {
    pub id: Id,
    pub cidr: Ipv4Net,
    pub gateway: Option<Ipv4Addr>,
}

#[derive(Deserialize)]
pub(super) struct Resolver {
    pub subnet: Id,
    pub address: Ipv4Addr,
}

/// A subnet's or a router's.
#[derive(Deserialize)]
pub(super) struct Route {
    pub owner: Id,
    pub destination: String,
    pub nexthop: Ipv4Addr,
}

/// One that is administratively up.
#[derive(Deserialize)]
pub(super) struct Port {
    pub id: Id,
    pub network: Id,
    pub mac: String,
    pub device: Id,
    pub device_owner: String,
    pub secured: Option<bool>,
}

#[derive(Deserialize)]
pub(super) struct Address {
    pub port: Id,
    pub subnet: Id,
    pub address: Ipv4Addr,
}

/// An address or a CIDR of either version, as it was given.
#[derive(Deserialize)]
pub(super) struct Range {
    pub owner: Id,
    pub range: String,
}

/// A port's, in a security group.
#[derive(Deserialize)]
pub(super) struct Membership {
    pub port: Id,
    pub group: Id,
}

#[derive(Deserialize)]
pub(super) struct Rule {
    pub group: Id,
    pub direction: Direction,
    /// A name or a number.
    pub protocol: Option<String>,
    /// The first port, or ICMP's type.
    pub min: Option<u16>,
    /// The last port, or ICMP's code.
    pub max: Option<u16>,
    pub remote_range: Option<String>,
    pub remote_group: Option<Id>,
    pub remote_addresses: Option<Id>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(super) enum Direction {
    Ingress,
    Egress,
}

#[derive(Deserialize)]
pub(super) struct Router {
    pub id: Id,
    pub gateway_port: Option<Id>,
    pub source_nat: bool,
}

/// One that is associated.
#[derive(Deserialize)]
pub(super) struct FloatingIp {
    pub router: Id,
    pub public: Ipv4Addr,
    pub private: Ipv4Addr,
}

/// The server of Nova's that Octavia makes for a balancer. Its row outlives it.
#[derive(Deserialize)]
pub(super) struct Amphora {
    pub id: Id,
    pub balancer: Option<Id>,
    pub server: Option<Id>,
    /// Its own port in the VIP's subnet.
    pub port: Option<Id>,
    pub management_address: Option<Ipv4Addr>,
}

#[derive(Deserialize)]
pub(super) struct Balancer {
    pub id: Id,
    pub enabled: bool,
    pub provisioning_status: String,
    pub operating_status: String,
    pub vip: Ipv4Addr,
    pub subnet: Option<Id>,
}

/// One whose protocol can be passed on as TCP.
#[derive(Deserialize)]
pub(super) struct Listener {
    pub id: Id,
    pub balancer: Option<Id>,
    pub port: u16,
    pub pool: Option<Id>,
    pub enabled: bool,
    /// In milliseconds.
    pub client_timeout: Option<u32>,
    pub member_timeout: Option<u32>,
    pub operating_status: String,
}

#[derive(Deserialize)]
pub(super) struct Pool {
    pub id: Id,
    pub enabled: bool,
    pub operating_status: String,
}

#[derive(Deserialize)]
pub(super) struct Member {
    pub id: Id,
    pub pool: Id,
    pub address: Ipv4Addr,
    pub port: u16,
    pub monitor_port: Option<u16>,
    pub weight: Option<u32>,
    pub enabled: bool,
    pub operating_status: String,
}

/// One that is enabled.
#[derive(Deserialize)]
pub(super) struct Monitor {
    pub pool: Id,
    pub kind: String,
    pub path: Option<String>,
    pub expected_codes: Option<String>,
    /// In seconds.
    pub delay: u64,
    pub timeout: u64,
    pub rise: u32,
    pub fall: u32,
}

/// An IPv4 address or CIDR.
pub(super) fn ipv4_range(text: &str) -> Option<Ipv4Net> {
    let address = || text.parse::<Ipv4Addr>().ok().map(Into::into);
    text.parse().ok().or_else(address)
}
