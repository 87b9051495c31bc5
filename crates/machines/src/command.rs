//! Running the host's programs.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::time::{Duration, Instant};

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::{Error, Result};

/// The caller's search path, and the system's folders, which a user's often lacks.
fn search_path() -> OsString {
    let mut path = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin".into());
    path.push(":/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin");
    path
}

pub(crate) fn find(program: &str) -> Option<PathBuf> {
    env::split_paths(&search_path())
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

/// A command that gets neither the caller's variables, which may be secrets, nor its Ctrl-C.
pub(crate) fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", search_path())
        .current_dir("/")
        .process_group(0);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// Runs a command to its end, whatever its exit status.
pub(crate) async fn output(command: &mut Command, input: Option<&str>) -> Result<Output> {
    let program = command
        .as_std()
        .get_program()
        .to_string_lossy()
        .into_owned();
    let failed = |cause| Error::Spawn {
        program: program.clone(),
        cause,
    };
    if input.is_some() {
        command.stdin(Stdio::piped());
    }
    let mut child = command.spawn().map_err(failed)?;
    if let (Some(mut stdin), Some(input)) = (child.stdin.take(), input) {
        // A program that stops reading says why on its standard error.
        let _ = stdin.write_all(input.as_bytes()).await;
    }
    child.wait_with_output().await.map_err(failed)
}

/// Returns a command's standard output. `action` completes "cannot ...".
pub(crate) async fn run(command: &mut Command, action: &str) -> Result<String> {
    feed(command, None, action).await
}

/// Like [`run`], with standard input.
pub(crate) async fn feed(
    command: &mut Command,
    input: Option<&str>,
    action: &str,
) -> Result<String> {
    tracing::debug!("about to {action}");
    let output = output(command, input).await?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let output = match String::from_utf8_lossy(&output.stderr).trim() {
        "" => output.status.to_string(),
        complaint => complaint.to_owned(),
    };
    Err(Error::Command {
        action: action.into(),
        output,
    })
}

/// Paces a polling loop that waits for the kernel or another process.
pub(crate) struct Backoff(Instant);

impl Backoff {
    pub(crate) fn seconds(seconds: u64) -> Self {
        Self(Instant::now() + Duration::from_secs(seconds))
    }

    /// Pauses briefly; false once the time is up.
    pub(crate) async fn wait(&self) -> bool {
        tokio::time::sleep(Duration::from_millis(20)).await;
        Instant::now() < self.0
    }
}
