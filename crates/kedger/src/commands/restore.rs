//! `kedger restore cluster`

use std::time::Duration;

use kedger_cluster::Error;

use super::export::renew;
use super::update::DEFAULT_TIMEOUT;
use crate::arguments::{self, Flag};
use crate::context::Context;
use crate::output::{Review, print};

#[derive(clap::Subcommand)]
pub enum Restore {
    /// Check a backup and show the restore plan; with --yes, restore it and wait until the cluster works
    Cluster(RestoreCluster),
}

#[derive(clap::Args)]
pub struct RestoreCluster {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// Restore it, discarding all that was written since the backup
    #[arg(short, long, switch(false))]
    yes: bool,
    /// The backup, as `get backups` names it [else: the latest, unless etcd has a quorum]
    #[arg(long, value_name = "ID", value_parser = arguments::selector)]
    backup: Option<String>,
    /// Cancel a restore that was interrupted before it stopped anything
    #[arg(long, switch(false), conflicts_with = "backup")]
    abandon: bool,
    /// Point kubectl at the cluster, whose address may be new
    #[arg(long, switch(true))]
    create_kube_config: bool,
    /// How long the whole restore may take
    #[arg(long, value_name = "DURATION", default_value = DEFAULT_TIMEOUT, value_parser = arguments::duration)]
    timeout: Duration,
}

impl RestoreCluster {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let (name, kedger) = (
            context.named_cluster(self.cluster.as_deref())?,
            context.kedger()?,
        );
        if self.abandon {
            return Ok(print(&match kedger.abandon_restore(&name).await? {
                Some(backup) => format!("The restore of backup {backup} is called off\n"),
                None => format!("No restore of {name} is under way\n"),
            })?);
        }
        let restore = kedger_cluster::Restore {
            apply: self.yes,
            backup: self.backup,
            timeout: self.timeout,
        };
        let outcome = kedger.restore(&name, restore).await;
        if !self.yes {
            print(&Review::of(&name, &outcome?, context.is_verbose()).to_text())?;
            context
                .console
                .say("\nThis was a preview. To carry it out, add --yes, and --backup if etcd has a quorum.");
            return Ok(());
        }
        let outcome = context.resumable(outcome, "the same command again")?;
        if self.create_kube_config {
            renew(context, &name).await?;
        }
        Ok(print(&match outcome.works {
            true => format!("Your cluster {name} is restored and ready\n"),
            false => format!(
                "Your cluster {name} is restored. Its nodes are not Ready until you install a pod network.\n"
            ),
        })?)
    }
}
