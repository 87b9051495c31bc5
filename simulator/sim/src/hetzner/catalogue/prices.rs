//! Prices, in euros.

use serde_json::{Value, json};

use super::locations::{self, Location};
use super::types::{BALANCERS, SERVERS};

const VAT_PERCENT: f64 = 19.0;
/// The monthly price is reached a few days before the month is over.
const BILLED_HOURS: f64 = 624.0;

pub(in crate::hetzner) fn pricing() -> Value {
    let priced = |id, name, prices| json!({"id": id, "name": name, "prices": prices});
    let servers = SERVERS.iter().map(|it| priced(it.id, it.name, it.prices()));
    let balancers = BALANCERS.iter();
    let balancers = balancers.map(|it| priced(it.id, it.name, it.prices()));
    let address = |family, cents| {
        let prices = locations::ALL.iter().map(|location| rent(location, cents));
        json!({"type": family, "prices": prices.collect::<Vec<_>>()})
    };
    json!({"pricing": {
        "currency": "EUR",
        "vat_rate": format!("{VAT_PERCENT:.6}"),
        "server_types": servers.collect::<Vec<_>>(),
        "load_balancer_types": balancers.collect::<Vec<_>>(),
        "primary_ips": [address("ipv4", 50), address("ipv6", 0)],
        "floating_ips": [address("ipv4", 300), address("ipv6", 100)],
        "floating_ip": {"price_monthly": amount(3.0)},
        "volume": {"price_per_gb_month": amount(0.0572)},
        "image": {"price_per_gb_month": amount(0.0143)},
        "server_backup": {"percentage": "20.0000000000"},
    }})
}

pub(super) fn with_traffic(
    locations: impl Iterator<Item = &'static Location>,
    monthly_cents: u32,
) -> Value {
    let price = |location: &Location| {
        let mut price = rent(location, monthly_cents);
        price["included_traffic"] = location.included_traffic().into();
        price["price_per_tb_traffic"] = amount(1.0);
        price
    };
    locations.map(price).collect()
}

fn rent(location: &Location, monthly_cents: u32) -> Value {
    let monthly = f64::from(monthly_cents) / 100.0;
    json!({
        "location": location.name,
        "price_hourly": amount(monthly / BILLED_HOURS),
        "price_monthly": amount(monthly),
    })
}

fn amount(net: f64) -> Value {
    let gross = net * (1.0 + VAT_PERCENT / 100.0);
    json!({"net": format!("{net:.10}"), "gross": format!("{gross:.10}")})
}
