//! Hetzner's catalogue: what is sold in which location, and the successors of retired products.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use jiff::Timestamp;
use kedger_engine::Failure;
use kedger_release::Arch;

use crate::api::{Client, Deprecation, Id, Image, Location, Pricing, Resource, ServerType};

pub(crate) const DEFAULT_IMAGE: &str = "ubuntu-24.04";
/// How many other server types a message suggests.
const SUGGESTIONS: usize = 3;

pub(crate) struct Catalogue {
    pub locations: Vec<Location>,
    pub types: Vec<ServerType>,
    /// The system images, and those that the spec names by ID.
    pub images: Vec<Image>,
    /// A price list that cannot be read is no reason to stop.
    pub pricing: Option<Pricing>,
}

/// Whether something can be ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StockStatus {
    Sold,
    /// It is sold until then.
    Ending(Timestamp),
    /// Hetzner's flag can be wrong either way, so for a server type only a refused order is proof.
    SoldOut,
    Retired,
    Unknown,
}

impl StockStatus {
    fn of(deprecation: Option<Deprecation>, available: bool) -> Self {
        match deprecation.map(|deprecation| deprecation.unavailable_after) {
            Some(end) if end <= Timestamp::now() => Self::Retired,
            _ if !available => Self::SoldOut,
            Some(end) => Self::Ending(end),
            None => Self::Sold,
        }
    }

    pub fn of_type(kind: &ServerType, location: &str) -> Self {
        let there = kind.locations.iter().find(|one| one.name == location);
        there.map_or(Self::Unknown, |there| {
            Self::of(there.deprecation, there.available != Some(false))
        })
    }

    pub fn of_image(image: &Image) -> Self {
        Self::of(image.deprecation, image.status == "available")
    }
}

impl Catalogue {
    /// `ids` are those of the images to look up besides the system images.
    pub async fn fetch(client: &Client, ids: BTreeSet<Id>) -> Result<Self, Failure> {
        let inventory = [
            ("type", "system".to_owned()),
            ("include_deprecated", "true".to_owned()),
        ];
        let (locations, types, mut images, snapshots, pricing) = tokio::try_join!(
            client.list(&[]),
            client.list(&[]),
            client.list(&inventory),
            try_join_all(ids.into_iter().map(|id| client.get::<Image>(id))),
            async { Ok(client.pricing().await.ok()) },
        )?;
        images.extend(snapshots.into_iter().flatten());
        Ok(Self {
            locations,
            types,
            images,
            pricing,
        })
    }

    pub fn location(&self, name: &str) -> Option<&Location> {
        self.locations.iter().find(|one| one.name() == name)
    }

    pub fn server_type(&self, name: &str) -> Option<&ServerType> {
        self.types.iter().find(|one| one.name() == name)
    }

    pub fn status(&self, server_type: &str, location: &str) -> StockStatus {
        let kind = self.server_type(server_type);
        kind.map_or(StockStatus::Unknown, |kind| {
            StockStatus::of_type(kind, location)
        })
    }

    /// One name stands for an image of each architecture.
    pub fn image(&self, name: &str, arch: Arch) -> Option<&Image> {
        let mut fitting = self
            .images
            .iter()
            .filter(|one| architecture(&one.architecture) == arch);
        fitting.find(|one| one.name() == name || one.id().to_string() == name)
    }

    /// The smallest types on sale in a location that could replace the named one.
    pub fn alternatives(&self, name: &str, location: &str) -> Vec<&str> {
        let model = self
            .server_type(name)
            .or_else(|| self.server_type(&successor(name)?));
        let (cores, memory) = model.map_or((2.0, 4.0), |model| (model.cores, model.memory));
        let mut types: Vec<_> = self.types.iter().collect();
        types.retain(|one| {
            StockStatus::of_type(one, location) == StockStatus::Sold
                && architecture(&one.architecture) == likely_architecture(name)
                && one.cores >= cores
                && one.memory >= memory
        });
        types.sort_by(|a, b| {
            a.memory
                .total_cmp(&b.memory)
                .then(a.cores.total_cmp(&b.cores))
        });
        types
            .into_iter()
            .take(SUGGESTIONS)
            .map(Resource::name)
            .collect()
    }

    /// The default image if that is an upgrade, or else the newest image of the same OS.
    pub fn next_image(&self, name: &str, arch: Arch) -> &str {
        let system = name.split('-').next().unwrap_or(name);
        let sold = self.images.iter().filter(|one| {
            one.os_flavor == system
                && !one.name().is_empty()
                && architecture(&one.architecture) == arch
                && StockStatus::of_image(one) == StockStatus::Sold
        });
        let rank = |next: &&str| (*next == DEFAULT_IMAGE && *next > name, next.to_string());
        sold.map(Resource::name)
            .max_by_key(rank)
            .unwrap_or(DEFAULT_IMAGE)
    }
}

/// The type that took over from a retired one. The API does not say.
pub(crate) fn successor(name: &str) -> Option<String> {
    let (line, number) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
    let number: u32 = number.parse().ok()?;
    match (line, number / 10, number % 10) {
        ("cx", size @ 1..=5, 1 | 2) => Some(format!("cx{}3", size.max(2))),
        ("cpx", size @ 1..=5, 1) => Some(format!("cpx{size}2")),
        ("ccx", size @ 1..=6, 1 | 2) => Some(format!("ccx{size}3")),
        _ => None,
    }
}

pub(crate) fn architecture(name: &str) -> Arch {
    if name == "arm" {
        Arch::Arm64
    } else {
        Arch::Amd64
    }
}

/// A server type's architecture, going by its name.
pub(crate) fn likely_architecture(server_type: &str) -> Arch {
    if server_type.starts_with("cax") {
        Arch::Arm64
    } else {
        Arch::Amd64
    }
}
