//! The monthly bill, without tax, traffic, and what the cluster's controllers order.

use std::collections::BTreeSet;

use kedger_cloud::{Blueprint, Cost, MachinePlan};
use kedger_engine::Failure;

use crate::api::{Balancer, Price, Priced, Pricing, PrimaryIp, Resource, Server, Volume};
use crate::layout;
use crate::project::Project;
use crate::resources::HetznerInventory;

/// An existing resource that is billed.
pub(crate) trait Monthly {
    fn monthly(&self, pricing: &Pricing) -> f64;

    fn cents(&self, pricing: &Pricing) -> u64 {
        cents(self.monthly(pricing))
    }
}

impl Monthly for Server {
    fn monthly(&self, pricing: &Pricing) -> f64 {
        let public = self.public_net.address().is_some();
        server(
            pricing,
            self.server_type.name(),
            self.location.name(),
            public,
        )
    }
}

impl Monthly for Balancer {
    fn monthly(&self, pricing: &Pricing) -> f64 {
        price(
            &pricing.load_balancer_types,
            self.type_name(),
            self.location.name(),
        )
    }
}

impl Monthly for PrimaryIp {
    fn monthly(&self, pricing: &Pricing) -> f64 {
        price(&pricing.primary_ips, "ipv4", self.location.name())
    }
}

impl Monthly for Volume {
    fn monthly(&self, pricing: &Pricing) -> f64 {
        self.size * amount(&pricing.volume.price_per_gb_month)
    }
}

fn server(pricing: &Pricing, kind: &str, location: &str, public: bool) -> f64 {
    let address = public.then(|| price(&pricing.primary_ips, "ipv4", location));
    price(&pricing.server_types, kind, location) + address.unwrap_or_default()
}

pub(crate) fn monthly(
    inventory: &HetznerInventory,
    pricing: &Pricing,
    blueprint: &Blueprint,
    outdated: &BTreeSet<String>,
) -> Cost {
    let existing = |one: &Server| one.monthly(pricing);
    let planned = |plan: &MachinePlan| match inventory.server(&plan.name) {
        Some(one) if !outdated.contains(&plan.name) => existing(one),
        _ => {
            let public = layout::is_public(&blueprint.spec, plan);
            server(pricing, inventory.types_for(plan).0, &plan.zone, public)
        }
    };
    let balancer = inventory.balancer().map(|one| one.monthly(pricing));
    let spec = &blueprint.spec;
    let planned_balancer = match (inventory.balancer(), layout::balancer_type(spec)) {
        _ if spec.api.declines_balancer => 0.0,
        (Some(existing), None) => existing.monthly(pricing),
        _ => price(
            &pricing.load_balancer_types,
            layout::new_balancer_type(spec),
            layout::balancer_location(blueprint),
        ),
    };
    let gigabyte = amount(&pricing.volume.price_per_gb_month);
    let stored: f64 = (inventory.volumes.iter().chain(&inventory.data_volumes))
        .map(|volume| volume.size)
        .sum();
    let new_volumes = blueprint.volumes.iter();
    let new_volumes =
        new_volumes.filter(|plan| inventory.named(&inventory.volumes, &plan.name).is_none());
    let size = |plan| f64::from(layout::volume_size(plan));
    let growth = blueprint.data_volumes.iter().map(|plan| {
        let has = inventory.data_volume(&plan.name).map_or(0.0, |it| it.size);
        (size(plan) - has).max(0.0)
    });
    let to_store: f64 = new_volumes.map(size).chain(growth).sum();

    let now = inventory.servers.iter().map(existing).sum::<f64>()
        + balancer.unwrap_or_default()
        + stored * gigabyte;
    let planned = blueprint.machines.iter().map(planned).sum::<f64>()
        + planned_balancer
        + (stored + to_store) * gigabyte;
    Cost {
        currency: pricing.currency.clone(),
        now_cents: cents(now),
        planned_cents: cents(planned),
    }
}

/// The price of what the cluster has now, with its autoscaled servers.
pub(crate) async fn present(project: &Project) -> Result<kedger_cloud::Price, Failure> {
    let (pricing, servers, balancers, volumes, data_volumes) = tokio::try_join!(
        project.client.pricing(),
        project.all_servers(),
        project.owned::<Balancer>(),
        project.owned::<Volume>(),
        project.data_volumes(),
    )?;
    let amounts = (servers.iter().map(|it| it.monthly(&pricing)))
        .chain(balancers.iter().map(|it| it.monthly(&pricing)))
        .chain(
            volumes
                .iter()
                .chain(&data_volumes)
                .map(|it| it.monthly(&pricing)),
        );
    Ok(kedger_cloud::Price {
        cents: cents(amounts.sum()),
        currency: pricing.currency.clone(),
    })
}

/// What is no longer on the price list counts as nothing.
fn price(list: &[Priced], name: &str, location: &str) -> f64 {
    listed_price(list, name, location).unwrap_or_default()
}

/// In cents a month.
pub(crate) fn server_type_price(pricing: &Pricing, name: &str, location: &str) -> Option<u64> {
    listed_price(&pricing.server_types, name, location).map(cents)
}

fn listed_price(list: &[Priced], name: &str, location: &str) -> Option<f64> {
    let named = list.iter().filter(|item| item.name == name);
    let mut prices = named.flat_map(|item| &item.prices);
    let local = prices.find(|price| price.location == location);
    local.map(|price| amount(&price.price_monthly))
}

fn amount(price: &Price) -> f64 {
    price.net.parse().unwrap_or_default()
}

/// Rounds twice, so that the order of a sum cannot tip half a cent either way.
fn cents(amount: f64) -> u64 {
    ((amount * 1e6).round() / 1e4).round() as u64
}
