//! `kedger ssh` and `kedger logs`

use std::io::IsTerminal;

use kedger_cluster::{Error, Streams};
use kedger_engine::Failure;
use tokio::io::{empty, stderr, stdin, stdout};

use crate::arguments::Flag;
use crate::context::Context;
use crate::output::{print, printable};
use crate::terminal::RawTerminal;

#[derive(clap::Args)]
pub struct Ssh {
    /// The machine's name, or enough of its beginning to tell it from the others
    machine: String,
    /// Give the command a terminal; a shell gets one by itself
    #[arg(short, long, switch(false))]
    tty: bool,
    /// A program and its arguments, or one line for the shell
    #[arg(last = true)]
    command: Vec<String>,
}

#[derive(clap::Args)]
pub struct Logs {
    /// The machine's name, or enough of its beginning to tell it from the others
    machine: String,
    /// A systemd unit, such as kubelet or kedger-setup [else: all]
    unit: Option<String>,
    /// Keep printing new lines
    #[arg(short, long, switch(false))]
    follow: bool,
    /// How many of the last lines to begin with
    #[arg(short = 'n', long, default_value_t = 200)]
    lines: u32,
    /// Show the console that the cloud keeps, which needs no SSH
    #[arg(long, switch(false), conflicts_with_all = ["unit", "follow"])]
    console: bool,
}

impl Ssh {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let name = context.cluster(None)?;
        let ssh_session = context.kedger()?.ssh_session(&name, &self.machine).await?;
        let interactive = (self.tty || self.command.is_empty()) && std::io::stdin().is_terminal();
        let raw = interactive.then(RawTerminal::take).transpose()?;
        let streams = Streams {
            stdin: &mut stdin(),
            stdout: &mut stdout(),
            stderr: &mut stderr(),
            terminal: raw.as_ref().map(RawTerminal::describe),
        };
        pass_status_on(context, ssh_session.run(&self.command, streams)).await
    }
}

impl Logs {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let (kedger, name) = (context.kedger()?, context.cluster(None)?);
        if self.console {
            let console = kedger.console(&name, &self.machine).await?;
            let lines: Vec<_> = console.split_inclusive('\n').collect();
            let skipped = lines.len().saturating_sub(self.lines as usize);
            return Ok(print(&printable(&lines[skipped..].concat()))?);
        }
        let ssh_session = kedger.ssh_session(&name, &self.machine).await?;
        let logs = kedger_cluster::Logs {
            unit: self.unit,
            lines: self.lines,
            follow: self.follow,
        };
        let streams = Streams {
            stdin: &mut empty(),
            stdout: &mut stdout(),
            stderr: &mut stderr(),
            terminal: None,
        };
        pass_status_on(context, ssh_session.logs(&logs, streams)).await
    }
}

async fn pass_status_on(
    context: &Context,
    command: impl Future<Output = Result<u32, Failure>>,
) -> Result<(), Error> {
    let outcome = context.interrupt.run_until_cancelled(command).await;
    let status = outcome.ok_or(Error::Interrupted)??;
    context.status.set(u8::try_from(status).unwrap_or(u8::MAX));
    Ok(())
}
