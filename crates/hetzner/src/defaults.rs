//! The server types and the image of groups that name none.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kedger_cloud::Environment;
use kedger_engine::Failure;
use kedger_release::Arch;
use kedger_spec::{Options, Role};

use crate::api::{Client, Resource, ServerType};
use crate::catalogue::{Catalogue, DEFAULT_IMAGE, StockStatus, architecture};
use crate::cost::server_type_price;
use crate::credentials::Credentials;

const LEAST_CORES: f64 = 2.0;
const LEAST_MEMORY_GB: f64 = 4.0;
const ALTERNATIVES: usize = 3;
const CATALOGUE_TIMEOUT: Duration = Duration::from_secs(15);

/// Defaults from the catalogue of late 2026, for manifests, which are read without any request.
const USUAL_TYPES: [(&[&str], &[&str]); 3] = [
    (
        &["fsn1", "nbg1", "hel1"],
        &["cx23", "cx33", "cpx22", "cpx32"],
    ),
    (&["ash", "hil"], &["cpx21", "cpx31", "ccx13"]),
    (&["sin"], &["cpx22", "cpx32", "ccx13"]),
];

pub(crate) fn types_by_location() -> BTreeMap<String, Vec<String>> {
    let entries = USUAL_TYPES.iter().flat_map(|(locations, types)| {
        let types = || types.iter().map(ToString::to_string).collect();
        locations
            .iter()
            .map(move |name| (name.to_string(), types()))
    });
    entries.collect()
}

/// Whether the type may be one of kedger's defaults, so that its retirement is not the user's error.
pub(crate) fn is_usual(name: &str) -> bool {
    USUAL_TYPES.iter().any(|(_, types)| types.contains(&name))
}

/// Fills in what the flags of `create cluster` leave open. Without credentials, kOps' defaults stay.
pub(crate) async fn complete(options: &mut Options, environment: &Environment) {
    let is_open = |flag: &Option<String>| flag.as_deref().is_none_or(str::is_empty);
    let topology = options.topology.as_deref().unwrap_or_default();
    let lacks_type = is_open(&options.control_plane_size)
        || is_open(&options.node_size)
        // No flag gives the type of its bastion.
        || topology.eq_ignore_ascii_case("private");
    let Ok(credentials) = Credentials::from_environment(environment) else {
        return;
    };
    if !lacks_type && !is_open(&options.image) {
        return;
    }
    let locations = [&options.zones[..], &options.control_plane_zones].concat();
    let types = match fetch(credentials).await {
        Ok(catalogue) => {
            let image = catalogue.image(DEFAULT_IMAGE, Arch::Amd64);
            if is_open(&options.image)
                && image.map(StockStatus::of_image) != Some(StockStatus::Sold)
            {
                options.image = Some(catalogue.next_image(DEFAULT_IMAGE, Arch::Amd64).to_owned());
            }
            cheapest_types(&catalogue, &locations)
        }
        // Preflight reports that, and a dry run must work all the same.
        Err(failure) => {
            tracing::debug!("the catalogue cannot be read: {failure}");
            let usual = (locations.first()).and_then(|name| types_by_location().remove(name));
            usual.unwrap_or_default()
        }
    };
    let roles = [Role::ControlPlane, Role::Node, Role::Bastion];
    options.default_machine_types = roles.map(|role| (role, types.clone())).into();
}

async fn fetch(credentials: Credentials) -> Result<Catalogue, Failure> {
    let client = Client::new(credentials)?;
    let fetching = Catalogue::fetch(&client, BTreeSet::new());
    let outcome = tokio::time::timeout(CATALOGUE_TIMEOUT, fetching).await;
    outcome.map_err(Failure::permanent)?
}

/// The cheapest suitable type that is listed as available in all the locations, and then the cheapest
/// others, available or not.
fn cheapest_types(catalogue: &Catalogue, locations: &[String]) -> Vec<String> {
    let is_everywhere = |kind: &ServerType, wanted: &[StockStatus]| {
        (locations.iter()).all(|name| wanted.contains(&StockStatus::of_type(kind, name)))
    };
    let mut types: Vec<_> = catalogue.types.iter().collect();
    types.retain(|kind| {
        architecture(&kind.architecture) == Arch::Amd64
            && kind.cores >= LEAST_CORES
            && kind.memory >= LEAST_MEMORY_GB
            && is_everywhere(kind, &[StockStatus::Sold, StockStatus::SoldOut])
    });
    // Without a price list, the size decides.
    let rank = |kind: &ServerType| {
        let place = catalogue.pricing.as_ref().zip(locations.first());
        let price = place.and_then(|(list, name)| server_type_price(list, kind.name(), name));
        let size = (kind.memory as u64, kind.cores as u64);
        (price.unwrap_or(u64::MAX), size)
    };
    types.sort_by_key(|kind| rank(kind));
    let in_stock = types
        .iter()
        .position(|kind| is_everywhere(kind, &[StockStatus::Sold]));
    if let Some(index) = in_stock {
        types[..=index].rotate_right(1);
    }
    let chosen = types.into_iter().take(1 + ALTERNATIVES);
    chosen.map(|kind| kind.name().to_owned()).collect()
}
