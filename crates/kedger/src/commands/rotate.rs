//! `kedger rotate token`

use kedger_cluster::Error;

use crate::context::Context;
use crate::output::print;

#[derive(clap::Subcommand)]
pub enum Rotate {
    /// Store a new token for the workers of a k3s or rke2 cluster; the next update puts it to use
    Token {
        /// The cluster's name
        #[arg(value_name = "NAME")]
        cluster: Option<String>,
    },
}

impl Rotate {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let Self::Token { cluster } = self;
        let name = context.cluster(cluster.as_deref())?;
        context.kedger()?.rotate_agent_token(&name).await?;
        print(&format!("Stored a new token for the workers of {name}\n"))?;
        let update = context.suggest("update cluster", &name, "--yes");
        context
            .console
            .say(format!("The old one works until you run\n  {update}"));
        Ok(())
    }
}
