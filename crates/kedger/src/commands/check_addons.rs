//! `kedger toolbox check-addons`

use std::path::PathBuf;

use kedger_cluster::Error;
use kedger_engine::Failure;

use crate::arguments;
use crate::context::Context;
use crate::output::{print, table};

#[derive(clap::Args)]
pub struct CheckAddons {
    /// A running, disposable cluster, whose API server validates the objects
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// A folder with each chart as NAME-VERSION.tgz or NAME-VERSION/ [default: the mirror if one
    /// is set, or else the upstream repositories]
    #[arg(long, value_name = "DIR", value_parser = arguments::path)]
    charts: Option<PathBuf>,
}

impl CheckAddons {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.explicit(self.cluster.as_deref())?;
        let kedger = context.kedger()?;
        let checks = kedger.check_addons(&name, self.charts.as_deref()).await?;
        let rows = checks.iter().map(|check| {
            [
                check.chart.clone(),
                check.version.clone(),
                check.objects.to_string(),
                check.values.to_string(),
                check.faults.len().to_string(),
            ]
        });
        print(&table(
            ["CHART", "VERSION", "OBJECTS", "VALUES", "FAULTS"],
            rows,
        ))?;
        let failed = checks.iter().filter(|check| !check.faults.is_empty());
        let failures: Vec<_> = failed
            .map(|check| {
                Failure::permanent(format!("{} {} does not pass", check.chart, check.version))
                    .with("faults", check.faults.join("\n"))
            })
            .collect();
        match failures.is_empty() {
            true => Ok(()),
            false => Err(Error::Failed(failures)),
        }
    }
}
