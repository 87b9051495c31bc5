//! Running a package tool so that none of its processes outlives the fill.

use std::io::ErrorKind;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;

use crate::fill::Filling;
use crate::{Error, Result};

/// The tools have stall timeouts of their own; this one catches a hang.
const PATIENCE: Duration = Duration::from_secs(60 * 60);
const LINES_SHOWN: usize = 8;

pub(super) struct Tool {
    pub(super) program: &'static str,
    pub(super) if_missing: &'static str,
    pub(super) if_failing: &'static str,
}

impl Tool {
    /// A command whose temporary files go with the fill's.
    pub(super) fn command(&self, filling: &Filling<'_>) -> Result<Command> {
        let temporary = filling.folder.scratch_path();
        std::fs::create_dir(&temporary).map_err(Error::io("create", &temporary))?;
        let mut command = Command::new(filling.sources.programs.join(self.program));
        command.env("TMPDIR", temporary).process_group(0);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Ok(command)
    }

    /// Returns the standard output of a run that succeeds.
    pub(super) async fn run(&self, mut command: Command) -> Result<Vec<u8>> {
        let program = self.program;
        tracing::debug!(program, arguments = ?command.as_std().get_args(), "running");
        let child = command.spawn().map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::NoProgram {
                program,
                help: self.if_missing,
            },
            _ => self.failed(error.to_string()),
        })?;
        let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        let output = tokio::time::timeout(PATIENCE, child.wait_with_output())
            .await
            .map_err(|_| self.failed("it did not finish within an hour".into()))?
            .map_err(|error| self.failed(error.to_string()))?;
        // The process is reaped, so its PID may soon be reused.
        group.0 = None;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let errors = String::from_utf8_lossy(&output.stderr);
        let lines: Vec<_> = errors
            .lines()
            .filter(|line| !line.trim().is_empty())
            .collect();
        let last = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
        Err(self.failed(format!("{}\n{last}", output.status).trim_end().to_owned()))
    }

    fn failed(&self, cause: String) -> Error {
        Error::Program {
            program: self.program,
            cause,
            help: self.if_failing,
        }
    }
}

/// Kills a process group when dropped.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            // This fails only if the group is gone already.
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
