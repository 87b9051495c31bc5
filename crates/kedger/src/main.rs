//! The `kedger` command: it reads the command line, calls `kedger-cluster`, and prints.
//!
//! Results go to standard output and everything else to standard error.

mod arguments;
mod commands;
mod context;
mod output;
mod terminal;

use std::process::ExitCode;

use clap::Parser;
use kedger_cluster::Error;
use kedger_engine::{CancellationToken, Failure};

use crate::commands::Command;
use crate::context::{Context, Globals};
use crate::output::Console;

/// What a shell reports of a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

/// Builds and runs Kubernetes clusters.
#[derive(Parser)]
#[command(name = "kedger", version)]
struct Cli {
    #[command(flatten)]
    globals: Globals,
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse_from(arguments::normalize(std::env::args_os())) {
        Ok(cli) => cli,
        Err(error) => {
            // With nowhere to print, the status alone must do. It is 1 for every error, as in kOps.
            let _ = error.print();
            return ExitCode::from(u8::from(error.use_stderr()));
        }
    };
    let console = Console::new(cli.globals.verbose > 0);
    let outcome = match tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
    {
        Ok(runtime) => {
            let outcome = runtime.block_on(run(cli, console.clone()));
            runtime.shutdown_background();
            outcome
        }
        Err(error) => Err(Failure::permanent(format!("cannot start: {error}")).into()),
    };
    match outcome {
        Ok(status) => status,
        Err(Error::Interrupted) => ExitCode::from(INTERRUPTED),
        Err(error) => {
            console.error(&error);
            ExitCode::FAILURE
        }
    }
}

async fn run(cli: Cli, console: Console) -> Result<ExitCode, Error> {
    let interrupt = CancellationToken::new();
    tokio::spawn(watch_signals(interrupt.clone()));
    tokio::spawn(console.clone().animate());
    let context = Context {
        globals: cli.globals,
        console,
        interrupt,
        status: 0.into(),
        located: Default::default(),
    };
    Box::pin(cli.command.run(&context)).await?;
    Ok(ExitCode::from(context.status.get()))
}

/// The first signal asks the operation to stop; a second does not wait for it.
async fn watch_signals(interrupt: CancellationToken) -> std::io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut int, mut term) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    loop {
        tokio::select! { _ = int.recv() => {}, _ = term.recv() => {} }
        if interrupt.is_cancelled() {
            std::process::exit(INTERRUPTED.into());
        }
        interrupt.cancel();
    }
}
