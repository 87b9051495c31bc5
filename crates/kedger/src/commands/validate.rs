//! `kedger validate cluster`

use std::path::PathBuf;
use std::time::Duration;

use kedger_cluster::{Error, Symptom, Validation};
use kedger_engine::Failure;

use crate::arguments;
use crate::context::Context;
use crate::output::{Format, table};

#[derive(clap::Subcommand)]
pub enum Validate {
    /// Check that every node is Ready, add-ons are healthy, DNS answers and pods reach each other
    Cluster(ValidateCluster),
}

#[derive(clap::Args)]
pub struct ValidateCluster {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// Keep trying for this long
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = arguments::duration)]
    wait: Duration,
    /// How many passes in a row are needed
    #[arg(long, default_value_t = 1)]
    count: u32,
    /// The time between tries
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = arguments::duration)]
    interval: Duration,
    /// How many workers may be missing or not Ready
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    max_unready_nodes: usize,
    /// Reach the API at the address that this file has for the cluster
    #[arg(long, value_name = "FILE", value_parser = arguments::path)]
    kubeconfig: Option<PathBuf>,
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

impl ValidateCluster {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.cluster(self.cluster.as_deref())?;
        if let Some(file) = self.kubeconfig {
            context.use_kubeconfig(&[file], &name)?;
        }
        let validate = kedger_cluster::Validate {
            wait: self.wait,
            count: self.count,
            interval: self.interval,
            max_unready: self.max_unready_nodes,
        };
        let validation = context.kedger()?.validate(&name, validate).await?;
        let mut document = serde_json::json!(validation.health);
        if !validation.warnings.is_empty() {
            document["warnings"] = serde_json::json!(validation.warnings);
        }
        self.output
            .print(&document, || describe(&name, &validation))?;
        match validation.health.failures.first() {
            None => Ok(()),
            Some(first) => {
                let mut failures = validation.diagnosis.failures();
                failures.push(Failure::permanent(format!(
                    "{name} is not ready: {}",
                    first.message
                )));
                Err(Error::Failed(failures))
            }
        }
    }
}

fn describe(
    name: &str,
    Validation {
        groups,
        health,
        warnings,
        ..
    }: &Validation,
) -> String {
    let groups = groups.iter().map(|group| {
        [
            group.name.clone(),
            group.role.to_string(),
            group.machine_type.clone(),
            group.min_size.to_string(),
            group.max_size.to_string(),
            group.subnets.join(","),
        ]
    });
    let nodes = health
        .nodes
        .iter()
        .map(|node| [node.name.clone(), node.role.to_owned(), node.status.clone()]);
    let section = |title: &str, symptoms: &[Symptom]| {
        let rows = symptoms
            .iter()
            .map(|one| [one.kind.to_owned(), one.name.clone(), one.message.clone()]);
        match symptoms.is_empty() {
            true => String::new(),
            false => format!("{title}\n{}\n", table(["KIND", "NAME", "MESSAGE"], rows)),
        }
    };
    let findings = section("WARNINGS", warnings) + &section("VALIDATION ERRORS", &health.failures);
    let verdict = match health.failures.is_empty() {
        true => format!("Your cluster {name} is ready"),
        false => "Validation Failed".to_owned(),
    };
    format!(
        "INSTANCE GROUPS\n{}\nNODE STATUS\n{}\n{findings}{verdict}\n",
        table(
            ["NAME", "ROLE", "MACHINETYPE", "MIN", "MAX", "SUBNETS"],
            groups
        ),
        table(["NAME", "ROLE", "READY"], nodes),
    )
}
