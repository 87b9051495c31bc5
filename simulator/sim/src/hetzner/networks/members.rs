//! The servers and balancers on a network, and their addresses.

use std::cmp::Reverse;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Network;
use super::layout::overlap;
use crate::hetzner::actions::Job;
use crate::hetzner::catalogue::Location;
use crate::hetzner::listing::{Listing, Query};
use crate::hetzner::project::Project;
use crate::hetzner::refusal::{Refusal, Result, at_most, require};
use crate::hetzner::table::{Id, Kind, Ref};
use crate::hetzner::timing;

const MOST_MEMBERS: usize = 100;
const MOST_NETWORKS_PER_SERVER: usize = 3;
const MOST_ALIASES: usize = 5;

const LISTING: Listing = Listing {
    filters: &[
        ("type", &["server", "load_balancer"]),
        (
            "status",
            &["ok", "attaching", "detaching", "updating", "error"],
        ),
        ("subnet", &[]),
    ],
    sorts: &["id", "type", "status", "ip"],
};

pub(in crate::hetzner) struct Member {
    pub who: Ref,
    pub ip: Ipv4Addr,
    pub alias_ips: Vec<Ipv4Addr>,
    /// Its addresses are taken from the start, but it has an interface only once this is set.
    pub joined: bool,
    serial: Id,
}

impl Member {
    pub fn mac(&self) -> String {
        let [.., high, middle, low] = self.serial.to_be_bytes();
        format!("86:00:00:{high:02x}:{middle:02x}:{low:02x}")
    }
}

/// The body of a request to join a network.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::hetzner) struct Join {
    pub network: Id,
    pub ip: Option<Ipv4Addr>,
    pub ip_range: Option<Ipv4Net>,
    pub alias_ips: Option<Vec<Ipv4Addr>>,
}

impl Join {
    pub fn anywhere_in(network: Id) -> Self {
        Self {
            network,
            ..Self::default()
        }
    }
}

/// A place on a network that is checked, but not yet taken.
pub(in crate::hetzner) struct Seat {
    pub network: Id,
    ip: Ipv4Addr,
    alias_ips: Vec<Ipv4Addr>,
}

impl Project {
    /// Finds a place for something in `location` that is on the networks `others` too.
    pub fn find_seat(&self, join: Join, location: &Location, others: &[Id]) -> Result<Seat> {
        let network = self.networks.get(join.network)?;
        for other in others {
            if *other == join.network {
                let message = "the server is already attached to the network";
                return Err(Refusal::unprocessable("server_already_attached", message));
            }
            if overlap(
                self.networks.get(*other)?.layout.range,
                network.layout.range,
            ) {
                let message = "the network overlaps another of the server's";
                return Err(Refusal::unprocessable("networks_overlap", message));
            }
        }
        at_most(
            MOST_NETWORKS_PER_SERVER,
            others.len() + 1,
            "networks_per_server",
        )?;
        at_most(
            MOST_MEMBERS,
            network.members.len() + 1,
            "servers_per_network",
        )?;

        let alias_ips = join.alias_ips.unwrap_or_default();
        let subnets = network.subnets_for(location, join.ip_range)?;
        let ip = match join.ip {
            Some(ip) => {
                let inside = join.ip_range.is_none_or(|range| range.contains(&ip));
                require(inside, "ip", "must be part of ip_range")?;
                ip
            }
            None => network.first_free(&subnets, &alias_ips)?,
        };
        network.require_available(ip, &alias_ips, None)?;
        Ok(Seat {
            network: join.network,
            ip,
            alias_ips,
        })
    }

    /// Takes the addresses at once, and returns the effect that completes the joining.
    pub fn take_seat(&mut self, seat: Seat, who: Ref) -> impl FnOnce(&mut Self) + Send + use<> {
        let member = Member {
            who,
            ip: seat.ip,
            alias_ips: seat.alias_ips,
            joined: false,
            serial: self.new_id(),
        };
        let network = seat.network;
        self.networks.change(network, |it| it.members.push(member));
        move |project| project.change_member(network, who, |member| member.joined = true)
    }

    pub fn attach(&mut self, seat: Seat, who: Ref, takes: std::time::Duration) -> Value {
        let job = Job::new("attach_to_network", who, takes);
        let job = job.mentioning(Kind::Network.at(seat.network));
        let effect = self.take_seat(seat, who);
        self.start(job, effect)
    }

    pub fn change_aliases(&mut self, who: Ref, join: Join) -> Result<Value> {
        let bare = join.ip.is_none() && join.ip_range.is_none();
        require(bare, "ip", "is no field of this operation")?;
        let aliases = join.alias_ips;
        let aliases = aliases.ok_or_else(|| Refusal::invalid("alias_ips", "is required"))?;
        let network = self.networks.get(join.network)?;
        let member = network.members.iter().find(|member| member.who == who);
        let member = member.ok_or_else(|| Refusal::unusable("network", "is not attached"))?;
        network.require_available(member.ip, &aliases, Some(who))?;
        self.change_member(join.network, who, |member| member.alias_ips = aliases);
        self.act(Job::new("change_alias_ips", who, timing::BRIEF), |_| {})
    }

    fn change_member(&mut self, network: Id, who: Ref, change: impl FnOnce(&mut Member)) {
        self.networks.change(network, |network| {
            if let Some(member) = network.members.iter_mut().find(|it| it.who == who) {
                change(member);
            }
        });
    }

    /// The networks that something has joined, in the order of joining.
    pub fn interfaces(&self, who: Ref) -> Vec<(Id, &Member)> {
        let mut found = Vec::new();
        for network in self.networks.iter() {
            let member = network.members.iter().find(|it| it.who == who && it.joined);
            found.extend(member.map(|member| (network.id, member)));
        }
        found.sort_by_key(|(_, member)| member.serial);
        found
    }

    pub fn leave_networks(&mut self, who: Ref) {
        for network in self.networks.iter_mut() {
            network.members.retain(|member| member.who != who);
        }
    }

    pub fn list_members(&self, id: Id, query: &Query) -> Result<Value> {
        let network = self.networks.get(id)?;
        let show = |member: &Member| {
            let detaching = self.actions.is_running("detach_from_network", member.who);
            json!({
                "id": member.who.id,
                "type": member.who.kind,
                "ip": member.ip,
                "alias_ips": member.alias_ips,
                "subnet": network.subnet_of(member.ip),
                "status": match (member.joined, detaching) {
                    (false, _) => "attaching",
                    (true, true) => "detaching",
                    (true, false) => "ok",
                },
            })
        };
        LISTING.page("members", network.members.iter().map(show).collect(), query)
    }
}

impl Network {
    pub(super) fn addresses(&self) -> impl Iterator<Item = Ipv4Addr> {
        self.members.iter().flat_map(addresses_of)
    }

    fn subnet_of(&self, ip: Ipv4Addr) -> Option<Ipv4Net> {
        let mut ranges = self.layout.subnets.iter().map(|subnet| subnet.ip_range);
        ranges.find(|range| range.contains(&ip))
    }

    /// The highest comes first, so that nobody can count on getting the first that they made.
    fn subnets_for(&self, location: &Location, wanted: Option<Ipv4Net>) -> Result<Vec<Ipv4Net>> {
        let mut ranges: Vec<_> = (self.layout.subnets.iter())
            .filter(|subnet| subnet.network_zone == location.network_zone)
            .map(|subnet| subnet.ip_range)
            .filter(|range| wanted.is_none_or(|wanted| wanted == *range))
            .collect();
        ranges.sort_by_key(|range| Reverse(*range));
        match ranges.is_empty() {
            true => Err(no_subnet()),
            false => Ok(ranges),
        }
    }

    fn first_free(&self, subnets: &[Ipv4Net], besides: &[Ipv4Addr]) -> Result<Ipv4Addr> {
        let taken: Vec<_> = self.addresses().chain(besides.iter().copied()).collect();
        let mut hosts = subnets.iter().flat_map(Ipv4Net::hosts);
        let free = hosts.find(|ip| !self.layout.is_reserved(*ip) && !taken.contains(ip));
        free.ok_or_else(no_subnet)
    }

    /// The addresses that `owner` has now count as free.
    fn require_available(
        &self,
        ip: Ipv4Addr,
        aliases: &[Ipv4Addr],
        owner: Option<Ref>,
    ) -> Result<()> {
        at_most(MOST_ALIASES, aliases.len(), "alias_ips")?;
        let others = self.members.iter().filter(|it| Some(it.who) != owner);
        let mut taken: Vec<_> = others.flat_map(addresses_of).collect();
        for ip in [ip].iter().chain(aliases) {
            let is_host = |range: Ipv4Net| ![range.network(), range.broadcast()].contains(ip);
            let usable = self.subnet_of(*ip).is_some_and(is_host) && !self.layout.is_reserved(*ip);
            if !usable || taken.contains(ip) {
                let message = format!("{ip} is not available");
                return Err(Refusal::unprocessable("ip_not_available", message));
            }
            taken.push(*ip);
        }
        Ok(())
    }
}

fn addresses_of(member: &Member) -> impl Iterator<Item = Ipv4Addr> {
    member.alias_ips.iter().copied().chain([member.ip])
}

fn no_subnet() -> Refusal {
    let message = "the network has no subnet with a free address in this network zone";
    Refusal::unprocessable("no_subnet_available", message)
}
