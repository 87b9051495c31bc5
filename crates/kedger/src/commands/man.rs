//! `kedger toolbox man`

use std::path::PathBuf;

use clap::CommandFactory;
use kedger_cluster::Error;
use kedger_engine::Failure;

use crate::arguments;

#[derive(clap::Args)]
pub struct Man {
    /// The folder to write to, such as ~/.local/share/man/man1
    #[arg(long, value_name = "DIR", value_parser = arguments::path)]
    out: PathBuf,
}

impl Man {
    pub fn run(self) -> Result<(), Error> {
        let written = std::fs::create_dir_all(&self.out)
            .and_then(|()| clap_mangen::generate_to(crate::Cli::command(), &self.out));
        let failure = |error| format!("cannot write to {}: {error}", self.out.display());
        Ok(written.map_err(|error| Failure::permanent(failure(error)))?)
    }
}
