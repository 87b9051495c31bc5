//! `kedger delete lock`

use kedger_cluster::Error;

use crate::arguments::Flag;
use crate::context::Context;
use crate::output::print;

#[derive(clap::Args)]
pub struct DeleteLock {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// Break it
    #[arg(short, long, switch(false))]
    yes: bool,
}

impl DeleteLock {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.explicit(self.cluster.as_deref())?;
        let cluster = context.store()?.cluster(&name)?;
        let holders = cluster.holders().await?;
        let holders: Vec<_> = holders.iter().map(ToString::to_string).collect();
        if self.yes {
            // Even with no holder to name, since a lock that cannot be read has none.
            cluster.break_lock().await?;
        }
        if holders.is_empty() {
            cluster.require().await?;
            return Ok(print(&format!("Nobody holds the lock of {name}\n"))?);
        }
        let holders = holders.join(" and ");
        if self.yes {
            print(&format!("Broke the lock of {name}, held by {holders}\n"))?;
            context.console.say(
                "note: a holder that still runs stops at its next write or renewal, \
                 usually within 10s",
            );
        } else {
            print(&format!("The lock of {name} is held by {holders}\n"))?;
            let again = context.suggest("delete lock", &name, "--yes");
            context
                .console
                .say(format!("\nThis was a preview. To break it, run\n  {again}"));
        }
        Ok(())
    }
}
