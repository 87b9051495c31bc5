//! `kedger version`

use kedger_cluster::Error;

use crate::arguments::Flag;
use crate::output::print;

#[derive(clap::Args)]
pub struct Version {
    /// Print only the number
    #[arg(long, switch(false))]
    short: bool,
}

impl Version {
    pub fn run(self) -> Result<(), Error> {
        let label = if self.short { "" } else { "Client version: " };
        Ok(print(&format!("{label}{}\n", env!("CARGO_PKG_VERSION")))?)
    }
}
