//! Types of servers and of balancers. Those that are retired everywhere are simply not here.

use serde_json::{Value, json};

use super::locations::{self, Location};
use super::{deprecation, prices};
use crate::hetzner::input::IdOrName;
use crate::hetzner::refusal::{Refusal, Result};
use crate::hetzner::table::Id;

pub(super) static SERVERS: [ServerType; 25] = [
    server(22, "cpx11", 2, 2, 40, 1749),
    server(23, "cpx21", 3, 4, 80, 3199),
    server(24, "cpx31", 4, 8, 160, 6249),
    server(25, "cpx41", 8, 16, 240, 12049),
    server(26, "cpx51", 16, 32, 360, 23799),
    server(45, "cax11", 2, 4, 40, 599),
    server(93, "cax21", 4, 8, 80, 1049),
    server(94, "cax31", 8, 16, 160, 2099),
    server(95, "cax41", 16, 32, 320, 4099),
    server(96, "ccx13", 2, 8, 80, 4299),
    server(97, "ccx23", 4, 16, 160, 8599),
    server(98, "ccx33", 8, 32, 240, 13849),
    server(99, "ccx43", 16, 64, 360, 27599),
    server(100, "ccx53", 32, 128, 600, 53349),
    server(101, "ccx63", 48, 192, 960, 85349),
    server(108, "cpx12", 1, 2, 40, 1149),
    server(109, "cpx22", 2, 4, 80, 1949),
    server(110, "cpx32", 4, 8, 160, 3549),
    server(111, "cpx42", 8, 16, 320, 6949),
    server(112, "cpx52", 12, 24, 480, 10049),
    server(113, "cpx62", 16, 32, 640, 12999),
    server(114, "cx23", 2, 4, 40, 549),
    server(115, "cx33", 4, 8, 80, 849),
    server(116, "cx43", 8, 16, 160, 1599),
    server(117, "cx53", 16, 32, 320, 2949),
];

/// Something must be, for clients to meet the case.
const SOLD_OUT: [(&str, &str); 2] = [("cx53", "hel1"), ("cax41", "hel1")];

pub(super) static BALANCERS: [BalancerType; 3] = [
    balancer(1, "lb11", 5, 25, 749),
    balancer(2, "lb21", 15, 75, 2149),
    balancer(3, "lb31", 30, 150, 4299),
];

pub(in crate::hetzner) struct ServerType {
    pub(super) id: Id,
    pub(super) name: &'static str,
    cores: u32,
    memory: u32,
    pub disk: u32,
    monthly_cents: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Offer {
    OnSale,
    SoldOut,
    Retired,
}

const fn server(
    id: Id,
    name: &'static str,
    cores: u32,
    memory: u32,
    disk: u32,
    monthly_cents: u32,
) -> ServerType {
    ServerType {
        id,
        name,
        cores,
        memory,
        disk,
        monthly_cents,
    }
}

impl ServerType {
    pub fn find(wanted: &IdOrName) -> Result<&'static Self> {
        let found = SERVERS.iter().find(|it| wanted.means(it.id, it.name));
        found.ok_or_else(|| Refusal::unusable("server_type", "unknown server type"))
    }

    pub fn architecture(&self) -> &'static str {
        if self.line() == "cax" { "arm" } else { "x86" }
    }

    fn line(&self) -> &'static str {
        self.name.trim_end_matches(|it: char| it.is_ascii_digit())
    }

    fn offer(&self, location: &Location) -> Option<Offer> {
        let (europe, america) = (
            location.network_zone == "eu-central",
            location.network_zone.starts_with("us-"),
        );
        let older = self.name.ends_with('1');
        match self.line() {
            _ if SOLD_OUT.contains(&(self.name, location.name)) => Some(Offer::SoldOut),
            "cx" | "cax" => europe.then_some(Offer::OnSale),
            "cpx" if older && !america => Some(Offer::Retired),
            "cpx" if !older && america => None,
            _ => Some(Offer::OnSale),
        }
    }

    fn offers(&self) -> impl Iterator<Item = (&'static Location, Offer)> {
        let locations = locations::ALL.iter();
        locations.filter_map(|location| Some((location, self.offer(location)?)))
    }

    /// Where a server goes that names no location.
    pub fn usual_location(&self) -> &'static Location {
        let on_sale = self.offers().find(|(_, offer)| *offer == Offer::OnSale);
        on_sale.map_or(&locations::ALL[0], |(location, _)| location)
    }

    pub fn require_on_sale(&self, location: &Location) -> Result<()> {
        let why = format!("{} is not available in {}", self.name, location.name);
        match self.offer(location) {
            Some(Offer::OnSale) => Ok(()),
            Some(Offer::SoldOut) => Err(Refusal::new(412, "resource_unavailable", why)),
            Some(Offer::Retired) | None => Err(Refusal::unusable("server_type", why)),
        }
    }

    pub(super) fn prices(&self) -> Value {
        prices::with_traffic(self.offers().map(|it| it.0), self.monthly_cents)
    }

    pub fn show(&self) -> Value {
        let locations = self.offers().map(|(location, offer)| {
            let retired = offer == Offer::Retired;
            json!({
                "id": location.id,
                "name": location.name,
                "available": offer == Offer::OnSale,
                "recommended": offer == Offer::OnSale,
                "deprecation": retired.then(|| deprecation("2025-10-16", "2026-01-01")),
            })
        });
        let (cpu_type, category) = match self.line() {
            "ccx" => ("dedicated", "general_purpose"),
            "cpx" => ("shared", "regular_purpose"),
            _ => ("shared", "cost_optimized"),
        };
        json!({
            "id": self.id,
            "name": self.name,
            "description": self.name.to_uppercase(),
            "cores": self.cores,
            "memory": self.memory,
            "disk": self.disk,
            "storage_type": "local",
            "cpu_type": cpu_type,
            "category": category,
            "architecture": self.architecture(),
            "deprecation": null,
            "prices": self.prices(),
            "locations": locations.collect::<Vec<_>>(),
        })
    }
}

pub(in crate::hetzner) struct BalancerType {
    pub(super) id: Id,
    pub(super) name: &'static str,
    pub max_services: usize,
    pub max_targets: usize,
    monthly_cents: u32,
}

const fn balancer(
    id: Id,
    name: &'static str,
    max_services: usize,
    max_targets: usize,
    monthly_cents: u32,
) -> BalancerType {
    BalancerType {
        id,
        name,
        max_services,
        max_targets,
        monthly_cents,
    }
}

impl BalancerType {
    pub fn find(wanted: &IdOrName) -> Result<&'static Self> {
        let found = BALANCERS.iter().find(|it| wanted.means(it.id, it.name));
        found.ok_or_else(|| Refusal::unusable("load_balancer_type", "unknown type"))
    }

    pub(super) fn prices(&self) -> Value {
        prices::with_traffic(locations::ALL.iter(), self.monthly_cents)
    }

    pub fn show(&self) -> Value {
        json!({
            "id": self.id,
            "name": self.name,
            "description": self.name.to_uppercase(),
            "max_services": self.max_services,
            "max_targets": self.max_targets,
            "max_connections": 5_000 << self.id,
            "max_assigned_certificates": 2 * self.max_services,
            "deprecation": null,
            "prices": self.prices(),
        })
    }
}
