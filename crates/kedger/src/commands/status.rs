//! `kedger status`

use kedger_cluster::Error;

use crate::arguments::Flag;
use crate::context::Context;
use crate::output::{Format, describe_all, describe_status, print, to_metrics};

#[derive(clap::Args)]
pub struct Status {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// One row for each stored cluster
    #[arg(long, switch(false), conflicts_with = "cluster")]
    all: bool,
    /// The format of the status
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: StatusFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum StatusFormat {
    Table,
    Yaml,
    Json,
    /// Gauges for a textfile collector or a Pushgateway
    Prometheus,
}

impl Status {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let all = if self.all {
            context.kedger()?.status_of_all().await?
        } else {
            let name = context.cluster(self.cluster.as_deref())?;
            vec![context.kedger()?.status(&name).await?]
        };
        let format = match self.output {
            StatusFormat::Prometheus => return Ok(print(&to_metrics(&all))?),
            StatusFormat::Table => Format::Table,
            StatusFormat::Yaml => Format::Yaml,
            StatusFormat::Json => Format::Json,
        };
        Ok(match &all[..] {
            [one] if !self.all => format.print(one, || describe_status(one)),
            _ => format.print(&all, || describe_all(&all)),
        }?)
    }
}
