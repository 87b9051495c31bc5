//! The `kedger-sim` command.

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

/// As `env` and `timeout` have it, so that it is not taken for the command's own.
const OWN_FAILURE: u8 = 125;

#[tokio::main]
async fn main() -> ExitCode {
    match kedger_sim::run(kedger_sim::Arguments::parse(), tell).await {
        Ok(status) => status.into(),
        Err(error) => {
            tell(&format!("error: {error:#}"));
            OWN_FAILURE.into()
        }
    }
}

fn tell(message: &str) {
    // A closed pipe must not get in the way of clearing up.
    let _ = writeln!(std::io::stderr(), "kedger-sim: {message}");
}
