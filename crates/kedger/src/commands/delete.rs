//! `kedger delete cluster`

use std::time::Duration;

use kedger_cluster::Error;
use kedger_pki::kubeconfig;

use crate::arguments::{self, Flag};
use crate::context::Context;
use crate::output::{Format, plan_document, table};

#[derive(clap::Subcommand)]
pub enum Delete {
    /// List what a cluster owns; with --yes, remove it, its kubeconfig entries and its state
    Cluster(DeleteCluster),
    /// Show who holds a cluster's lock; with --yes, break it
    Lock(super::lock::DeleteLock),
    /// Encrypt a cluster's state anew, without these age keys
    #[command(alias = "recipients")]
    Recipient(super::encryption::DeleteRecipient),
}

#[derive(clap::Args)]
pub struct DeleteCluster {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// Delete it
    #[arg(short, long, switch(false))]
    yes: bool,
    /// How long deleting may take
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = arguments::duration)]
    wait: Duration,
    /// The format of the plan
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

impl DeleteCluster {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.explicit(self.cluster.as_deref())?;
        let kedger = context.kedger()?;
        let again = context.suggest("delete cluster", &name, "--yes");
        if self.yes {
            // As in kOps, a wait of zero has no end. Without a home folder there is no kubeconfig.
            let wait = if self.wait.is_zero() {
                Duration::MAX
            } else {
                self.wait
            };
            let outcome = kedger
                .delete(&name, &kubeconfig::paths().unwrap_or_default(), wait)
                .await;
            let removed = context.resumable(outcome, &again)?;
            return Ok(self
                .output
                .print(&plan_document(&name, &removed, true), || {
                    format!("Deleted cluster: {name:?}\n")
                })?);
        }
        let plan = kedger.plan_deletion(&name).await?;
        let rows = plan.changes.iter().map(|change| {
            [
                change.name.kind.to_owned(),
                change.name.name.clone(),
                change.detail.clone(),
            ]
        });
        self.output.print(&plan_document(&name, &plan, false), || {
            match plan.changes.is_empty() {
                true => "No cloud resources to delete\n".to_owned(),
                false => table(["TYPE", "NAME", "ID"], rows),
            }
        })?;
        context.console.say(format!(
            "\nThis was a preview. To delete the cluster and its state, run\n  {again}"
        ));
        Ok(())
    }
}
