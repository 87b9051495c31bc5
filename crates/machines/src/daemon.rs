//! A process that outlives its caller, with a runtime folder and cgroups of its own.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::cgroup::Cgroups;
use crate::command::{Backoff, command, run};
use crate::folder::Lock;
use crate::{Error, Result, files};

const LAUNCH: &str = include_str!("../assets/launch.sh");
const CGROUPS: &str = "cgroups.json";
const READY: &str = "ready";

#[derive(Debug)]
pub(crate) struct Daemon {
    /// Its name in messages.
    pub(crate) what: String,
    pub(crate) cgroup: String,
    /// Its working directory, which a host reboot loses.
    pub(crate) folder: PathBuf,
}

/// How to start a daemon.
pub(crate) struct Launch<'a> {
    pub(crate) command: &'a [&'a OsStr],
    pub(crate) variables: Vec<(&'static str, OsString)>,
    pub(crate) input: Stdio,
    pub(crate) log: &'a Path,
}

impl Daemon {
    pub(crate) fn join(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub(crate) fn cgroups(&self) -> Result<Option<Cgroups>> {
        files::read_json(&self.join(CGROUPS))
    }

    pub(crate) fn is_alive(&self) -> Result<bool> {
        Ok(self
            .cgroups()?
            .is_some_and(|cgroups| cgroups.is_inhabited()))
    }

    /// Whether it is alive, and whoever started it also finished setting it up.
    pub(crate) fn is_ready(&self) -> Result<bool> {
        Ok(self.join(READY).exists() && self.is_alive()?)
    }

    pub(crate) fn mark_ready(&self) -> Result<()> {
        self.write(READY, "")
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        files::write(&self.join(name), contents, 0o600)
    }

    /// Clears away any earlier run, leaving an empty folder.
    pub(crate) async fn reset(&self) -> Result<()> {
        self.stop().await?;
        files::make_private(&self.folder)
    }

    pub(crate) async fn launch(&self, lock: &Lock, launch: Launch<'_>) -> Result<()> {
        let cgroups = Cgroups::place(&self.cgroup)?;
        files::write_json(&self.join(CGROUPS), &cgroups).await?;
        cgroups.create()?;
        let mut bash = command("bash");
        bash.args(["--norc", "-c", LAUNCH, "launch"])
            .arg(launch.log)
            .args(cgroups.homes());
        bash.arg("--")
            .args(launch.command)
            .envs(launch.variables)
            .current_dir(&self.folder);
        bash.stdin(launch.input).stdout(lock.share()?);
        run(&mut bash, &format!("start {}", self.what))
            .await
            .map(drop)
    }

    /// Waits until `started` holds. If the daemon dies first, the error quotes its log.
    pub(crate) async fn wait_until<F>(&self, log: &Path, started: impl Fn() -> F) -> Result<()>
    where
        F: Future<Output = bool>,
    {
        let backoff = Backoff::seconds(60);
        while !started().await {
            if !self.is_alive()? || !backoff.wait().await {
                let tail = files::tail(log, 10)?;
                return Err(Error::Start {
                    what: self.what.clone(),
                    log: log.into(),
                    tail,
                });
            }
        }
        Ok(())
    }

    /// Kills it with all that it started, and leaves nothing of it.
    pub(crate) async fn stop(&self) -> Result<()> {
        if let Some(cgroups) = self.cgroups()? {
            cgroups.destroy().await?;
        }
        files::remove_tree(&self.folder).await
    }
}
