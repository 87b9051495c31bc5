//! Locations and their network zones.

use serde::Serialize;

use crate::hetzner::input::IdOrName;
use crate::hetzner::listing::Listing;
use crate::hetzner::refusal::{Refusal, Result};
use crate::hetzner::table::Id;

pub(super) const LISTING: Listing = Listing {
    filters: &[("name", &[])],
    sorts: &["id", "name"],
};

pub(super) static ALL: [Location; 6] = [
    location(1, "fsn1", "eu-central", "Falkenstein", "DE", (50.48, 12.37)),
    location(2, "nbg1", "eu-central", "Nuremberg", "DE", (49.45, 11.08)),
    location(3, "hel1", "eu-central", "Helsinki", "FI", (60.17, 24.94)),
    location(4, "ash", "us-east", "Ashburn, VA", "US", (39.05, -77.49)),
    location(5, "hil", "us-west", "Hillsboro, OR", "US", (45.54, -122.95)),
    location(6, "sin", "ap-southeast", "Singapore", "SG", (1.28, 103.83)),
];

#[derive(Serialize)]
pub(in crate::hetzner) struct Location {
    pub id: Id,
    pub name: &'static str,
    pub network_zone: &'static str,
    description: &'static str,
    city: &'static str,
    country: &'static str,
    latitude: f64,
    longitude: f64,
}

const fn location(
    id: Id,
    name: &'static str,
    network_zone: &'static str,
    city: &'static str,
    country: &'static str,
    (latitude, longitude): (f64, f64),
) -> Location {
    Location {
        id,
        name,
        network_zone,
        description: city,
        city,
        country,
        latitude,
        longitude,
    }
}

impl Location {
    pub fn find(wanted: &IdOrName) -> Result<&'static Self> {
        let found = ALL.iter().find(|it| wanted.means(it.id, it.name));
        found.ok_or_else(|| Refusal::unusable("location", "unknown location"))
    }

    pub fn first_in(zone: &str) -> Result<&'static Self> {
        let found = ALL.iter().find(|it| it.network_zone == zone);
        found.ok_or_else(|| Refusal::invalid("network_zone", "unknown network zone"))
    }

    /// In bytes a month.
    pub fn included_traffic(&self) -> u64 {
        match self.network_zone {
            "eu-central" => 20 << 40,
            _ => 1 << 40,
        }
    }
}
