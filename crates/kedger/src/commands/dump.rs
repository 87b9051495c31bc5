//! `kedger toolbox dump`

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kedger_cluster::{Error, Extent, Sink};
use kedger_engine::Failure;

use crate::arguments::{self, Flag};
use crate::context::Context;
use crate::output::{Format, table};

#[derive(clap::Args)]
pub struct Dump {
    /// The cluster's name
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// Also collect logs and the state of every machine in this folder
    #[arg(long, value_name = "DIR", value_parser = arguments::path)]
    dir: Option<PathBuf>,
    /// List the cloud's resources
    #[arg(long, switch(true))]
    cloud_resources: bool,
    /// Collect Kubernetes' nodes, pods and events
    #[arg(long, switch(true))]
    k8s_resources: bool,
    /// The most machines to collect from, control planes first
    #[arg(long, value_name = "COUNT", default_value_t = 500)]
    max_nodes: usize,
    /// How long each machine may take
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = arguments::duration)]
    node_dump_timeout: Duration,
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

impl Dump {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.cluster(self.cluster.as_deref())?;
        let sink = self
            .dir
            .as_ref()
            .map(|folder| |path: &str, text: &str| write(&folder.join(path), text));
        let extent = Extent {
            cloud_resources: self.cloud_resources,
            kubernetes: self.k8s_resources,
            machines: self.max_nodes,
            patience: self.node_dump_timeout,
        };
        let dump = context
            .kedger()?
            .dump(&name, extent, sink.as_ref().map(|sink| sink as Sink))
            .await?;
        let rows = dump
            .resources
            .iter()
            .map(|resource| [resource.kind.to_owned(), resource.name.clone()]);
        self.output.print(&dump, || table(["KIND", "NAME"], rows))?;
        if let Some(folder) = &self.dir {
            context
                .console
                .say(format!("The bundle is in {}.", folder.display()));
        }
        Ok(())
    }
}

/// New folders are private, so that only their owner decides who sees the logs.
fn write(path: &Path, text: &str) -> Result<(), Failure> {
    let make = |folder| DirBuilder::new().recursive(true).mode(0o700).create(folder);
    let written = path
        .parent()
        .map_or(Ok(()), make)
        .and_then(|()| fs::write(path, text));
    written.map_err(|error| Failure::permanent(format!("cannot write {}: {error}", path.display())))
}
