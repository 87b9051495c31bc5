//! What is on offer on 2026-12-25.

mod images;
mod locations;
mod prices;
mod types;

use serde_json::{Value, json};

pub(super) use self::images::Image;
pub(super) use self::locations::Location;
pub(super) use self::prices::pricing;
pub(super) use self::types::{BalancerType, ServerType};
use super::listing::{self, Listing, Query};
use super::refusal::{Refusal, Result};
use super::routes::no_such_path;
use super::table::Id;

const TYPES: Listing = Listing {
    filters: &[("name", &[])],
    sorts: &[],
};

pub(super) fn list(collection: &str, query: &Query) -> Result<Value> {
    let listing = match collection {
        "images" => images::LISTING,
        "locations" => locations::LISTING,
        _ => TYPES,
    };
    let retired_too = listing::values(query, "include_deprecated").any(|it| it == "true");
    listing.page(collection, items(collection, retired_too)?, query)
}

pub(super) fn get(collection: &str, id: Id) -> Result<Value> {
    let name = collection.trim_end_matches('s');
    let item = items(collection, true)?
        .into_iter()
        .find(|it| it["id"] == id);
    Ok(json!({name: item.ok_or_else(|| Refusal::not_found(name))?}))
}

fn items(collection: &str, retired_too: bool) -> Result<Vec<Value>> {
    Ok(match collection {
        "locations" => locations::ALL.iter().map(|it| json!(it)).collect(),
        "server_types" => types::SERVERS.iter().map(ServerType::show).collect(),
        "load_balancer_types" => types::BALANCERS.iter().map(BalancerType::show).collect(),
        "images" => {
            let images = Image::all().filter(|image| retired_too || !image.is_retired());
            images.map(Image::show).collect()
        }
        _ => return Err(no_such_path()),
    })
}

pub(super) fn deprecation(announced: &str, unavailable_after: &str) -> Value {
    json!({
        "announced": format!("{announced}T00:00:00Z"),
        "unavailable_after": format!("{unavailable_after}T00:00:00Z"),
    })
}
