//! `kedger upgrade cluster`

use kedger_cluster::{Error, Upgraded};

use super::rolling_flags::RollingUpdateFlags;
use crate::arguments::Flag;
use crate::context::Context;
use crate::output::{Review, print, table};

#[derive(clap::Subcommand)]
pub enum Upgrade {
    /// Show the upgrade to a newer Kubernetes and the newest patches; with --yes, back the cluster up and upgrade it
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
    /// The version to go to, or a minor such as 1.34 for its newest patch [else: the newest, one minor ahead at most]
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<String>,
    /// Replace the machines, instead of changing them in place
    #[arg(long, switch(false))]
    replace: bool,
    #[command(flatten)]
    rolling: RollingUpdateFlags,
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
            rolling: self.rolling.rolling(false),
        };
        let outcome = context.kedger()?.upgrade(&name, upgrade).await;
        let Upgraded {
            from,
            to,
            programs,
            charts,
            update,
        } = match self.yes {
            true => context.resumable(outcome, "the same command again")?,
            false => outcome?,
        };
        let kubernetes = (from != to).then(|| {
            (
                "KubernetesVersion".to_owned(),
                from.to_string(),
                to.to_string(),
            )
        });
        let row = |item: &str, (name, old, new)| [item.to_owned(), name, old, new];
        let of_cluster = kubernetes.into_iter().chain(programs);
        let rows: Vec<_> = (of_cluster.map(|change| row("Cluster", change)))
            .chain(charts.into_iter().map(|change| row("Chart", change)))
            .collect();
        let is_current = rows.is_empty();
        let mut text = match is_current {
            true => "No upgrade required\n".to_owned(),
            false => table(["ITEM", "PROPERTY", "OLD", "NEW"], rows) + "\n",
        };
        if update.works {
            text += &format!("Your cluster {name} is ready\n");
        }
        if self.yes || is_current {
            return Ok(print(&text)?);
        }
        print(&(text + &Review::of(&name, &update, context.is_verbose()).to_text()))?;
        context
            .console
            .say("\nThis was a preview. To carry it out, add --yes.");
        Ok(())
    }
}
