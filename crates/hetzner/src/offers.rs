//! The server types and locations, as an operator chooses from them.

use kedger_cloud::{Environment, MachineType, Price, Stock, Zone};
use kedger_engine::Failure;

use crate::api::{Client, Location, Resource, ServerType};
use crate::catalogue::{StockStatus, architecture};
use crate::cost::server_type_price;
use crate::credentials::Credentials;

pub(crate) async fn machine_types(environment: &Environment) -> Result<Vec<MachineType>, Failure> {
    let client = Client::new(Credentials::from_environment(environment)?)?;
    let (types, pricing) = tokio::try_join!(client.list::<ServerType>(&[]), client.pricing())?;
    let offer = |kind: &ServerType, location: &str| {
        let stock = match StockStatus::of_type(kind, location) {
            StockStatus::Sold => Stock::Available,
            StockStatus::Ending(_) => Stock::Deprecated,
            StockStatus::SoldOut => Stock::SoldOut,
            StockStatus::Retired | StockStatus::Unknown => return None,
        };
        Some(MachineType {
            name: kind.name().to_owned(),
            zone: Some(location.to_owned()),
            cores: kind.cores as u64,
            memory_gb: kind.memory,
            disk_gb: kind.disk as u64,
            architecture: Some(architecture(&kind.architecture)),
            stock,
            monthly_price: server_type_price(&pricing, kind.name(), location).map(|cents| Price {
                currency: pricing.currency.clone(),
                cents,
            }),
        })
    };
    let offers = (types.iter())
        .flat_map(|kind| (kind.locations.iter()).filter_map(|there| offer(kind, &there.name)));
    Ok(offers.collect())
}

pub(crate) async fn zones(environment: &Environment) -> Result<Vec<Zone>, Failure> {
    let client = Client::new(Credentials::from_environment(environment)?)?;
    let locations: Vec<Location> = client.list(&[]).await?;
    let zone = |location: &Location| Zone {
        name: location.name().to_owned(),
        region: Some(location.network_zone.clone()),
        description: Some(format!("{}, {}", location.city, location.country)),
    };
    Ok(locations.iter().map(zone).collect())
}
