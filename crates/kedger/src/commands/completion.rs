//! `kedger completion`

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use kedger_cluster::Error;

use crate::arguments::Flag;
use crate::output::print;

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub struct Completion {
    shell: Shell,
    /// Complete commands and flags without their descriptions
    #[arg(long, switch(false))]
    no_descriptions: bool,
}

impl Completion {
    pub fn run(self) -> Result<(), Error> {
        let mut command = crate::Cli::command();
        if self.no_descriptions {
            command = undescribed(command);
        }
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "kedger", &mut script);
        Ok(print(&String::from_utf8_lossy(&script))?)
    }
}

fn undescribed(command: Command) -> Command {
    let command = command
        .about(None::<&str>)
        .mut_args(|it| it.help(None::<&str>));
    command.mut_subcommands(undescribed)
}
