//! The flavors and availability zones, as an operator chooses from them.

use kedger_cloud::{Environment, MachineType, Stock, Zone};
use kedger_engine::Failure;

use crate::api::{Client, Service};
use crate::catalogue;
use crate::credentials::Credentials;
use crate::listing::list;
use crate::model::{Flavor, Resource};

/// OpenStack publishes neither prices nor stock.
pub(crate) async fn machine_types(environment: &Environment) -> Result<Vec<MachineType>, Failure> {
    let client = Client::new(Credentials::from_environment(environment)?)?;
    let flavors: Vec<Flavor> = list(&client, &[]).await?;
    let offer = |flavor: &Flavor| MachineType {
        name: flavor.name().to_owned(),
        zone: None,
        cores: flavor.vcpus,
        memory_gb: flavor.ram as f64 / 1024.0,
        disk_gb: flavor.disk,
        architecture: None,
        stock: Stock::Unknown,
        monthly_price: None,
    };
    Ok(flavors.iter().map(offer).collect())
}

pub(crate) async fn zones(environment: &Environment) -> Result<Vec<Zone>, Failure> {
    let client = Client::new(Credentials::from_environment(environment)?)?;
    let names = catalogue::zones(&client, Service::Compute).await?;
    let zone = |name| Zone {
        name,
        region: None,
        description: None,
    };
    Ok(names.into_iter().map(zone).collect())
}
