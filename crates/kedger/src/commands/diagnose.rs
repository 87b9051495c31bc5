//! `kedger diagnose cluster`

use kedger_cluster::{Diagnosis, Error};

use crate::context::Context;
use crate::output::Format;

#[derive(clap::Subcommand)]
pub enum Diagnose {
    /// Find the first broken link between the cloud and a working cluster, and say what to do
    Cluster(DiagnoseCluster),
}

#[derive(clap::Args)]
pub struct DiagnoseCluster {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

impl DiagnoseCluster {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.cluster(self.cluster.as_deref())?;
        let diagnosis = context.kedger()?.diagnose(&name).await?;
        self.output
            .print(&diagnosis, || describe(&name, &diagnosis))?;
        context.status.set(u8::from(!diagnosis.findings.is_empty()));
        Ok(())
    }
}

fn describe(name: &str, diagnosis: &Diagnosis) -> String {
    let findings: Vec<_> = diagnosis
        .failures()
        .iter()
        .map(|finding| format!("{finding}\n"))
        .collect();
    match findings.is_empty() {
        true => format!("Nothing is wrong with {name}.\n"),
        false => findings.join("\n"),
    }
}
