//! The `kedger` command: it reads the command line, calls `kedger-cluster`, and prints.
//!
//! Results go to standard output and everything else to standard error.

mod arguments;
mod commands;
mod context;
mod go_flags;
mod output;
mod terminal;
mod unsupported;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use kedger_cluster::{Error, Event};
use kedger_engine::{CancellationToken, Failure};

use crate::commands::Command;
use crate::context::{Context, Globals};
use crate::output::Console;

/// What a shell reports of a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

/// Builds and runs Kubernetes clusters.
#[derive(Parser)]
#[command(name = "kedger", version, args_override_self = true)]
struct Cli {
    #[command(flatten)]
    globals: Globals,
    #[command(subcommand)]
    command: Command,
    /// Whether the command was given `-o json`.
    #[arg(skip)]
    wants_json: bool,
}

/// Why a command line is not run.
enum ParseError {
    /// It may only have asked for help.
    Usage(clap::Error),
    Refusal(Failure),
}

fn command() -> clap::Command {
    unsupported::admit(Cli::command())
}

/// The command line, and the notes about it.
fn parse() -> Result<(Cli, Vec<String>), ParseError> {
    let command = command();
    let words = go_flags::normalize(&command, std::env::args_os());
    unsupported::refuse_command(&words).map_err(ParseError::Refusal)?;
    let matches = command.try_get_matches_from(words);
    let matches = matches.map_err(ParseError::Usage)?;
    let notes = unsupported::review(&matches).map_err(ParseError::Refusal)?;
    let mut cli = Cli::from_arg_matches(&matches).map_err(ParseError::Usage)?;
    let mut levels = std::iter::successors(Some(&matches), |it| Some(it.subcommand()?.1));
    cli.wants_json = levels.any(|it| {
        let format = it.try_get_raw("output").ok().flatten();
        format.is_some_and(|mut words| words.any(|word| word.eq_ignore_ascii_case("json")))
    });
    Ok((cli, notes))
}

fn main() -> ExitCode {
    let (cli, notes) = match parse() {
        Ok(parsed) => parsed,
        Err(ParseError::Refusal(failure)) => {
            Console::new(false).error(&failure.into());
            return ExitCode::FAILURE;
        }
        Err(ParseError::Usage(error)) => {
            // With nowhere to print, the status alone must do. It is 1 for every error, as in kOps.
            let _ = error.print();
            return ExitCode::from(u8::from(error.use_stderr()));
        }
    };
    let console = Console::new(cli.globals.verbose > 0);
    let wants_json = cli.wants_json;
    (notes.into_iter()).for_each(|note| console.event(Event::Note(note)));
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
            if wants_json {
                output::print_errors(&error);
            }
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
        endpoint: Default::default(),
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
