//! The user's command.

use std::ffi::OsString;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, getpgrp, kill_process, kill_process_group};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep_until};

use super::Tell;
use super::environment::Environment;
use super::signals::{Signals, exit_status};

/// How long the command may take to obey SIGTERM or SIGHUP.
const GRACE: Duration = Duration::from_secs(30);
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Runs the command to its end, passing signals on, and returns the status that a shell would.
pub(super) async fn run(
    words: &[OsString],
    environment: Environment,
    signals: &mut Signals,
    tell: Tell,
) -> Result<u8> {
    if let Some(signal) = signals.pending() {
        return Ok(exit_status(signal.as_raw()));
    }
    let (program, arguments) = words.split_first().context("there is no command")?;
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(environment.0);
    // In a group of its own it could not read the terminal.
    let at_terminal = is_in_foreground();
    if !at_terminal {
        command.process_group(0);
    }
    match command.spawn() {
        Ok(child) => supervise(child, at_terminal, signals).await,
        Err(error) => {
            tell(&format!("cannot run {}: {error}", program.display()));
            let missing = error.kind() == ErrorKind::NotFound;
            Ok(if missing { NOT_FOUND } else { CANNOT_RUN })
        }
    }
}

async fn supervise(mut child: Child, at_terminal: bool, signals: &mut Signals) -> Result<u8> {
    let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let pid = pid.context("the command has no process ID")?;
    let mut deadline = None;
    let status = loop {
        let signal = tokio::select! {
            status = child.wait() => break status?,
            signal = signals.next() => signal,
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                child.kill().await?;
                continue;
            }
        };
        let from_keyboard = signal == Signal::INT || signal == Signal::QUIT;
        if !from_keyboard {
            deadline.get_or_insert(Instant::now() + GRACE);
        }
        // Sending fails only if the command has just ended.
        let _ = match (at_terminal, from_keyboard) {
            // It has had this one from the terminal, and a second often means "do not clear up".
            (true, true) => Ok(()),
            (true, false) => kill_process(pid, signal),
            (false, _) => kill_process_group(pid, signal),
        };
    };
    let code = status.code().and_then(|code| u8::try_from(code).ok());
    Ok(code.or(status.signal().map(exit_status)).unwrap_or(u8::MAX))
}

fn is_in_foreground() -> bool {
    File::open("/dev/tty").is_ok_and(|it| rustix::termios::tcgetpgrp(it) == Ok(getpgrp()))
}
