//! A network's range, subnets and routes, and the rules between them.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use kedger_datacenter::PUBLIC_GATEWAY;
use serde::{Deserialize, Serialize};

use crate::hetzner::catalogue::Location;
use crate::hetzner::refusal::{Refusal, Result, at_most, require};

const MOST_SUBNETS: usize = 50;
const MOST_ROUTES: usize = 100;

#[derive(Clone)]
pub(in crate::hetzner) struct Layout {
    pub range: Ipv4Net,
    pub subnets: Vec<Subnet>,
    pub routes: Vec<Route>,
}

#[derive(Clone, Serialize)]
pub(in crate::hetzner) struct Subnet {
    r#type: SubnetType,
    pub ip_range: Ipv4Net,
    pub network_zone: String,
    gateway: Ipv4Addr,
    vswitch_id: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum SubnetType {
    Cloud,
    Server,
    Vswitch,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SubnetOrder {
    r#type: SubnetType,
    ip_range: Option<Ipv4Net>,
    network_zone: String,
    vswitch_id: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(in crate::hetzner) struct Route {
    pub destination: Ipv4Net,
    pub gateway: Ipv4Addr,
}

impl Layout {
    pub(super) fn new(range: Ipv4Net) -> Result<Self> {
        require_private(range, "ip_range")?;
        require(range.prefix_len() <= 24, "ip_range", "must be /24 or more")?;
        Ok(Self {
            range,
            subnets: Vec::new(),
            routes: Vec::new(),
        })
    }

    pub fn gateway(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.range.network().to_bits() + 1)
    }

    pub fn is_reserved(&self, address: Ipv4Addr) -> bool {
        address == self.gateway() || address == PUBLIC_GATEWAY
    }

    pub(super) fn extend(&mut self, range: Ipv4Net) -> Result<()> {
        require_private(range, "ip_range")?;
        let grows = range.network() == self.range.network() && range.contains(&self.range);
        require(grows, "ip_range", "can only grow at its end")?;
        self.range = range;
        Ok(())
    }

    pub(super) fn add_subnet(&mut self, order: SubnetOrder) -> Result<()> {
        let is_vswitch = order.r#type == SubnetType::Vswitch;
        let rule = "goes with the type vswitch, and with no other";
        require(is_vswitch == order.vswitch_id.is_some(), "vswitch_id", rule)?;
        if is_vswitch {
            return Err(Refusal::not_simulated("vSwitches"));
        }
        let zone = order.network_zone;
        Location::first_in(&zone)?;
        let shared = self.subnets.iter().all(|it| it.network_zone == zone);
        require(shared, "network_zone", "must be that of the other subnets")?;

        let ip_range = order.ip_range.or_else(|| self.first_free_subnet());
        let ip_range = ip_range.ok_or_else(|| Refusal::unusable("ip_range", "no /24 is free"))?;
        require_private(ip_range, "ip_range")?;
        let (inside, roomy) = (self.range.contains(&ip_range), ip_range.prefix_len() <= 30);
        require(inside, "ip_range", "must be inside the network's range")?;
        require(roomy, "ip_range", "must be /30 or more")?;
        self.require_free(ip_range, "ip_range")?;
        at_most(MOST_SUBNETS, self.subnets.len() + 1, "subnets_per_network")?;
        self.subnets.push(Subnet {
            r#type: order.r#type,
            ip_range,
            network_zone: zone,
            gateway: self.gateway(),
            vswitch_id: None,
        });
        Ok(())
    }

    pub(super) fn delete_subnet(&mut self, range: Ipv4Net) -> Result<()> {
        let index = self.subnets.iter().position(|it| it.ip_range == range);
        let index = index.ok_or_else(|| Refusal::not_found("subnet"))?;
        self.subnets.remove(index);
        Ok(())
    }

    pub(super) fn add_route(&mut self, route: Route) -> Result<()> {
        let destination = route.destination;
        if destination == Ipv4Net::default() {
            let first = self.routes.iter().all(|it| it.destination != destination);
            require(first, "destination", "overlaps the route to 0.0.0.0/0")?;
        } else {
            require_private(destination, "destination")?;
            let clear = !destination.contains(&PUBLIC_GATEWAY);
            require(clear, "destination", "must not hold 172.31.1.1")?;
            self.require_free(destination, "destination")?;
        }
        let usable = self.range.contains(&route.gateway) && !self.is_reserved(route.gateway);
        require(
            usable,
            "gateway",
            "must be in the network, and not reserved",
        )?;
        at_most(MOST_ROUTES, self.routes.len() + 1, "routes_per_network")?;
        self.routes.push(route);
        Ok(())
    }

    pub(super) fn delete_route(&mut self, route: Route) -> Result<()> {
        let index = self.routes.iter().position(|it| *it == route);
        let index = index.ok_or_else(|| Refusal::not_found("route"))?;
        self.routes.remove(index);
        Ok(())
    }

    fn first_free_subnet(&self) -> Option<Ipv4Net> {
        let mut candidates = self.range.subnets(24).ok()?;
        candidates.find(|range| self.in_the_way_of(*range).is_none())
    }

    fn require_free(&self, range: Ipv4Net, field: &str) -> Result<()> {
        match self.in_the_way_of(range) {
            Some(taken) => Err(Refusal::invalid(field, format!("overlaps {taken}"))),
            None => Ok(()),
        }
    }

    /// The default route is in nothing's way.
    fn in_the_way_of(&self, range: Ipv4Net) -> Option<Ipv4Net> {
        let subnets = self.subnets.iter().map(|subnet| subnet.ip_range);
        let mut taken = subnets.chain(self.routes.iter().map(|route| route.destination));
        taken.find(|taken| taken.prefix_len() > 0 && overlap(*taken, range))
    }
}

pub(super) fn overlap(one: Ipv4Net, other: Ipv4Net) -> bool {
    one.contains(&other) || other.contains(&one)
}

fn require_private(range: Ipv4Net, field: &str) -> Result<()> {
    require(range == range.trunc(), field, "must have no host bits")?;
    let private = range.network().is_private() && range.broadcast().is_private();
    require(private, field, "must be a private range of RFC 1918")
}
