//! `kedger recover state`

use clap::builder::NonEmptyStringValueParser;
use kedger_cluster::Error;

use crate::arguments::Flag;
use crate::context::Context;
use crate::output::print;

#[derive(clap::Subcommand)]
pub enum Recover {
    /// Find the latest copy of a state that is lost, damaged or old; with --yes, put it in the state store
    State(RecoverState),
}

#[derive(clap::Args)]
pub struct RecoverState {
    /// The cluster's name, if several have backups there
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// Where the backups are: a folder, s3://BUCKET, hos://BUCKET or swift://CONTAINER, or one backup in it [else: the stored cluster's backups and control planes]
    #[arg(long, value_name = "STORE", value_parser = NonEmptyStringValueParser::new())]
    from: Option<String>,
    /// Recover it
    #[arg(short, long, switch(false))]
    yes: bool,
}

impl RecoverState {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let (kedger, named) = (context.kedger()?, context.named(self.cluster.as_deref())?);
        let outcome = kedger.recover_state(self.from.as_deref(), named.as_deref(), self.yes);
        let found = context.resumable(outcome.await, "the same command")?;
        let (name, verb) = (&found.name, if self.yes { "was" } else { "can be" });
        print(&format!(
            "The state of {name}, as of {}, {verb} recovered from {} to {}\n",
            found.saved, found.address, kedger.store
        ))?;
        let from = self.from.iter().flat_map(|from| shlex::try_quote(from));
        let from: String = from.map(|from| format!("--from {from} ")).collect();
        context.console.say(match self.yes {
            true => format!(
                "To compare it with what exists, run\n  {}",
                context.suggest("update cluster", name, "")
            ),
            false => format!(
                "\nThis was a preview. To recover it, run\n  {}",
                context.suggest("recover state", name, &format!("{from}--yes"))
            ),
        });
        Ok(())
    }
}
