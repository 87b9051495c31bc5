//! `kedger upgrade cluster`

use kedger_cluster::{Error, Upgraded};

use super::care::CareFlags;
use crate::arguments::Flag;
use crate::context::Context;
use crate::output::{describe_plan, print, table};

#[derive(clap::Subcommand)]
pub enum Upgrade {
    /// Show the way to a newer Kubernetes; with --yes, back the cluster up and take it there
    Cluster(UpgradeCluster),
}

#[derive(clap::Args)]
pub struct UpgradeCluster {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// Carry it out
    #[arg(short, long, switch(false))]
    yes: bool,
    /// The version to go to [else: the newest that kedger knows, one minor ahead at most]
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<String>,
    /// Replace the machines, instead of changing them in place
    #[arg(long, switch(false))]
    replace: bool,
    #[command(flatten)]
    care: CareFlags,
}

impl UpgradeCluster {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.cluster(self.cluster.as_deref())?;
        let upgrade = kedger_cluster::Upgrade {
            apply: self.yes,
            version: self
                .kubernetes_version
                .filter(|version| !version.is_empty()),
            replace: self.replace,
            care: self.care.care(false),
        };
        let outcome = context.kedger()?.upgrade(&name, upgrade).await;
        let Upgraded { from, to, update } = match self.yes {
            true => context.resumable(outcome, "the same command again")?,
            false => outcome?,
        };
        let row = [
            "Cluster",
            "KubernetesVersion",
            &from.to_string(),
            &to.to_string(),
        ];
        let mut text = match from == to {
            true => "No upgrade required\n".to_owned(),
            false => table(["ITEM", "PROPERTY", "OLD", "NEW"], [row.map(str::to_owned)]) + "\n",
        };
        if update.works {
            text += &format!("Your cluster {name} is ready\n");
        }
        if self.yes || from == to {
            return Ok(print(&text)?);
        }
        print(&(text + &describe_plan(&name, &update.plan)))?;
        context
            .console
            .say("\nThis was a preview. To carry it out, add --yes.");
        Ok(())
    }
}
