//! `kedger load image`

use std::path::PathBuf;

use kedger_cluster::Error;

use crate::arguments;
use crate::context::Context;
use crate::output::print;

#[derive(clap::Subcommand)]
pub enum Load {
    /// Import OCI or Docker archives on every machine of a cluster
    Image(LoadImage),
}

#[derive(clap::Args)]
pub struct LoadImage {
    /// Archives as `docker save` or `podman save` writes them, compressed with gzip or not
    #[arg(required = true, value_name = "ARCHIVE", value_parser = arguments::path)]
    archives: Vec<PathBuf>,
}

impl LoadImage {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let (name, kedger) = (context.cluster(None)?, context.kedger()?);
        for archive in &self.archives {
            for image in kedger.load_image(&name, archive).await? {
                print(&format!("Loaded {image}\n"))?;
            }
        }
        Ok(())
    }
}
