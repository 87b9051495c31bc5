//! Everything that one token can see.

use std::collections::BTreeMap;
use std::net::IpAddr;

use kedger_datacenter::TargetHealth;
use tokio::time::Instant;

use super::actions::Actions;
use super::balancers::Balancer;
use super::firewalls::Firewall;
use super::networks::Network;
use super::primary_ips::PrimaryIp;
use super::servers::Server;
use super::ssh_keys::SshKey;
use super::table::{Id, Kind, Table};
use super::volumes::Volume;
use crate::Latency;
use crate::report::Left;

/// Past 32 bits, to catch clients that keep IDs in fewer than 64.
const FIRST_ID: Id = 5_000_000_000;

/// A project. Each module adds the operations on its own kind of resource, and each operation
/// checks all of a request before it changes anything.
pub(super) struct Project {
    pub servers: Table<Server>,
    pub balancers: Table<Balancer>,
    pub volumes: Table<Volume>,
    pub primary_ips: Table<PrimaryIp>,
    pub firewalls: Table<Firewall>,
    pub placement_groups: Table<()>,
    pub networks: Table<Network>,
    pub ssh_keys: Table<SshKey>,
    pub actions: Actions,
    /// Each public address that was ever given out, with the ID of the last resource to get it.
    pub used_addresses: BTreeMap<IpAddr, Id>,
    /// What real balancers last said. Paper ones say nothing.
    pub health: Option<Vec<TargetHealth>>,
    pub latency: Latency,
    /// Stands still during a request, so that actions that start together end together.
    pub now: Instant,
    last_id: Id,
}

impl Project {
    pub fn new(latency: Latency) -> Self {
        Self {
            servers: Table::new(Kind::Server),
            balancers: Table::new(Kind::Balancer),
            volumes: Table::new(Kind::Volume),
            primary_ips: Table::new(Kind::PrimaryIp),
            firewalls: Table::new(Kind::Firewall),
            placement_groups: Table::new(Kind::PlacementGroup),
            networks: Table::new(Kind::Network),
            ssh_keys: Table::new(Kind::SshKey),
            actions: Actions::default(),
            used_addresses: BTreeMap::new(),
            health: None,
            latency,
            now: Instant::now(),
            last_id: FIRST_ID,
        }
    }

    pub fn new_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    /// Picks one of the `free` public addresses. One that was used before comes last, since a
    /// client cannot count on getting its old address back.
    pub fn pick_address<A: Copy + Into<IpAddr>>(&self, free: impl Iterator<Item = A>) -> Option<A> {
        free.min_by_key(|address| self.used_addresses.get(&(*address).into()))
    }

    /// What is there, less the addresses that will go with their servers.
    pub fn left(&self) -> Vec<Left> {
        let tables = [
            self.servers.left(|_| true),
            self.balancers.left(|_| true),
            self.volumes.left(|_| true),
            self.primary_ips.left(|ip| !ip.goes_with_assignee()),
            self.firewalls.left(|_| true),
            self.placement_groups.left(|_| true),
            self.networks.left(|_| true),
            self.ssh_keys.left(|_| true),
        ];
        tables.into_iter().flatten().collect()
    }
}
