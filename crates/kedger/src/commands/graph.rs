//! `kedger toolbox graph`

use std::time::Duration;

use kedger_cluster::{Error, Phase, Update};

use crate::context::Context;
use crate::output::print;

#[derive(clap::Args)]
pub struct Graph {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    #[arg(short, long, value_name = "FORMAT", default_value = "dot")]
    output: Notation,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Notation {
    Dot,
    Mermaid,
}

impl Graph {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.cluster(self.cluster.as_deref())?;
        let preview = Update {
            apply: false,
            phase: Phase::Cluster,
            timeout: Duration::MAX,
        };
        let outline = context.kedger()?.update(&name, preview).await?.plan.outline;
        Ok(print(&match self.output {
            Notation::Dot => outline.to_dot(),
            Notation::Mermaid => outline.to_mermaid(),
        })?)
    }
}
