//! kedger as a provider for Terraform and OpenTofu.
//!
//! `plugin` speaks their protocol and knows no cluster. `resources` turns plans and applies into
//! calls of `kedger-cluster`, and knows no cloud.

mod install;
mod plugin;
mod resources;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// kedger as a provider for Terraform and OpenTofu, which run it themselves once it is installed.
#[derive(Parser)]
#[command(name = "terraform-provider-kedger", version)]
enum Command {
    /// Copy this program to where Terraform and OpenTofu find it without a registry
    Install {
        /// The filesystem mirror to put it in [else: ~/.terraform.d/plugins]
        #[arg(long, value_name = "DIR")]
        dir: Option<PathBuf>,
    },
}

fn main() -> ExitCode {
    let outcome = match plugin::is_wanted() {
        true => plugin::serve(resources::ALL),
        false => Command::parse().run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // With nowhere to print, the status alone must do.
            _ = writeln!(io::stderr(), "error: {error}");
            ExitCode::FAILURE
        }
    }
}

impl Command {
    fn run(self) -> io::Result<()> {
        let Self::Install { dir } = self;
        writeln!(io::stdout(), "{}", install::install(dir)?.display())
    }
}
