//! `kedger ssh`, `logs`, `scp` and `tunnel`

mod forward;
mod group;
mod scp;
mod tunnel;

use std::io::IsTerminal;

use kedger_cluster::{Error, Selection, Streams};
use kedger_engine::Failure;
use kedger_spec::Role;
use tokio::io::{empty, stderr, stdin, stdout};

use self::forward::Forward;
pub use self::scp::Scp;
pub use self::tunnel::Tunnel;
use crate::arguments::{self, Flag};
use crate::context::Context;
use crate::output::{print, printable};
use crate::terminal::RawTerminal;

const ONE_MACHINE: [&str; 3] = ["machine", "forward", "tty"];

#[derive(clap::Args)]
pub struct Ssh {
    /// The machine's name, or enough of its beginning to tell it from the others
    #[arg(required_unless_present_any = ["instance_group", "instance_group_roles"])]
    machine: Option<String>,
    /// Run the command on every machine of these instance groups
    #[arg(long, aliases = ["ig", "group"], value_name = "GROUP", value_delimiter = ',', value_parser = arguments::selector, conflicts_with_all = ONE_MACHINE, requires = "command")]
    instance_group: Vec<String>,
    /// The same for these roles: control-plane, node, bastion
    #[arg(long, alias = "role", value_name = "ROLE", value_delimiter = ',', value_parser = arguments::role_among, conflicts_with_all = ONE_MACHINE, requires = "command")]
    instance_group_roles: Vec<Role>,
    /// Forward a port of this computer to a host, as the machine reaches it
    #[arg(short = 'L', long, value_name = "[ADDRESS:]PORT:HOST:PORT")]
    forward: Vec<Forward>,
    /// Only forward ports, until Ctrl-C
    #[arg(
        short = 'N',
        long,
        switch(false),
        requires = "forward",
        conflicts_with = "command"
    )]
    no_command: bool,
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
        let Some(machine) = &self.machine else {
            let selection = Selection {
                groups: self.instance_group,
                roles: self.instance_group_roles,
                ..Selection::default()
            };
            return group::run(context, &name, &selection, &self.command).await;
        };
        let ssh_session = context.kedger()?.ssh_session(&name, machine).await?;
        let forwarding = forward::start(context, &ssh_session, &self.forward).await?;
        if self.no_command {
            return context
                .unless_interrupted(async { Err(forwarding.await) })
                .await;
        }
        let interactive = (self.tty || self.command.is_empty()) && std::io::stdin().is_terminal();
        let raw = interactive.then(RawTerminal::take).transpose()?;
        let streams = Streams {
            stdin: &mut stdin(),
            stdout: &mut stdout(),
            stderr: &mut stderr(),
            terminal: raw.as_ref().map(RawTerminal::describe),
        };
        let both = async {
            tokio::select! {
                biased;
                status = ssh_session.run(&self.command, streams) => status,
                failure = forwarding => Err(failure),
            }
        };
        pass_status_on(context, both).await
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
    let status = context.unless_interrupted(command).await?;
    context.status.set(u8::try_from(status).unwrap_or(u8::MAX));
    Ok(())
}
