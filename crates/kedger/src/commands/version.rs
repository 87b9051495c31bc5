//! `kedger version`

use kedger_cluster::Error;

use crate::arguments::Flag;
use crate::context::Context;
use crate::output::print;

#[derive(clap::Args)]
pub struct Version {
    /// Print only the number
    #[arg(long, switch(false))]
    short: bool,
    /// Also print the version that last changed the cluster
    #[arg(long, switch(false))]
    server: bool,
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
}

impl Version {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let line = |label: &str, version: &str| match self.short {
            true => print(&format!("{version}\n")),
            false => print(&format!("{label}: {version}\n")),
        };
        line("Client version", env!("CARGO_PKG_VERSION"))?;
        if self.server {
            let name = context.cluster(self.cluster.as_deref())?;
            let version = context.kedger()?.applied_by(&name).await?;
            line(
                "Last applied server version",
                version.as_deref().unwrap_or("none"),
            )?;
        }
        Ok(())
    }
}
