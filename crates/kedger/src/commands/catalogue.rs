//! `kedger get machine-types` and `get locations`

use kedger_cluster::Error;

use crate::context::{Context, dependencies};
use crate::output::{Format, amount, ordered_table, table};

#[derive(clap::Args)]
pub struct GetMachineTypes {
    /// hetzner or openstack
    #[arg(long)]
    cloud: Option<String>,
    /// Only those in these zones
    #[arg(long, value_name = "ZONE", value_delimiter = ',')]
    zones: Vec<String>,
}

#[derive(clap::Args)]
pub struct GetLocations {
    /// hetzner, openstack or local
    #[arg(long)]
    cloud: Option<String>,
}

impl GetMachineTypes {
    pub async fn run(self, context: &Context, format: Format) -> Result<(), Error> {
        let dependencies = dependencies();
        let asking = dependencies.machine_types(self.cloud.as_deref(), &self.zones);
        let types = context.unless_interrupted(asking).await?;
        let rows = types.iter().map(|it| {
            [
                Some(it.name.clone()),
                it.zone.clone(),
                Some(it.cores.to_string()),
                Some(format!("{} GB", it.memory_gb)),
                Some(format!("{} GB", it.disk_gb)),
                it.architecture.map(|arch| arch.to_string()),
                Some(format!("{:?}", it.stock)),
                it.monthly_price
                    .as_ref()
                    .map(|price| amount(price.cents, &price.currency)),
            ]
            .map(or_dash)
        });
        let headings = [
            "NAME", "ZONE", "CORES", "MEMORY", "DISK", "ARCH", "STOCK", "MONTHLY",
        ];
        Ok(format.print(&types, || ordered_table(headings, rows))?)
    }
}

impl GetLocations {
    pub async fn run(self, context: &Context, format: Format) -> Result<(), Error> {
        let dependencies = dependencies();
        let zones = context
            .unless_interrupted(dependencies.zones(self.cloud.as_deref()))
            .await?;
        let rows = (zones.iter().cloned())
            .map(|it| [Some(it.name), it.region, it.description].map(or_dash));
        Ok(format.print(&zones, || table(["NAME", "REGION", "DESCRIPTION"], rows))?)
    }
}

fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "-".to_owned())
}
