//! `kedger move cluster`

use clap::builder::NonEmptyStringValueParser;
use kedger_cluster::Error;

use crate::arguments::Flag;
use crate::context::Context;
use crate::output::print;

#[derive(clap::Subcommand)]
pub enum Move {
    /// Check that a cluster's state can move to another store; with --yes, move it
    Cluster(MoveCluster),
}

#[derive(clap::Args)]
pub struct MoveCluster {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// The new store: a folder, s3://BUCKET, hos://BUCKET or swift://CONTAINER
    #[arg(long, value_name = "STORE", value_parser = NonEmptyStringValueParser::new())]
    to: String,
    /// Move it
    #[arg(short, long, switch(false))]
    yes: bool,
}

impl MoveCluster {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.explicit(self.cluster.as_deref())?;
        let from = context.store()?;
        let (cluster, to) = (from.cluster(&name)?, from.another(&self.to, "--to")?);
        let address = to.to_string();
        let quoted = shlex::try_quote(&address).unwrap_or_default();
        let again = context.suggest("move cluster", &name, &format!("--to {quoted} --yes"));
        if self.yes {
            let outcome = context.kedger()?.move_cluster(&name, &to).await;
            context.resumable(outcome, &again)?;
            print(&format!("Moved {name} from {from} to {to}\n"))?;
            context.console.say(format!(
                "To work with it from now on, run\n  export KEDGER_STATE_STORE={quoted}"
            ));
            return Ok(());
        }
        cluster.check_move(&to).await?;
        print(&format!("{name} can move from {from} to {to}\n"))?;
        if cluster.protection().await?.is_none() {
            context.console.say(
                "note: its keys are not encrypted; to keep them out of a bucket's history, \
                 run `kedger encrypt state` first",
            );
        }
        context
            .console
            .say(format!("\nThis was a preview. To move it, run\n  {again}"));
        Ok(())
    }
}
