//! The network namespace with no way out.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use rustix::process::{Pid, Signal, geteuid, getpid, kill_process};

/// Tells the program's second run from its first.
pub(super) const MARKER: &str = "KEDGER_SIM_ISOLATED";
const EVICTION_ROUNDS: u32 = 100;
const EVICTION_PAUSE: Duration = Duration::from_millis(20);

/// Becomes this program again in a new namespace, and returns only if that fails.
pub(super) fn enter() -> Error {
    let program = match std::env::current_exe() {
        Ok(program) => program,
        Err(error) => return Error::new(error).context("cannot find this program"),
    };
    let mut command = kedger_datacenter::isolated(program);
    if !geteuid().is_root() {
        let isolated = std::mem::replace(&mut command, Command::new("unshare"));
        command.args(["--user", "--map-root-user", "--"]);
        command
            .arg(isolated.get_program())
            .args(isolated.get_args());
    }
    let error = command
        .args(std::env::args_os().skip(1))
        .env(MARKER, "1")
        .exec();
    Error::new(error).context("cannot run unshare, which Linux has in util-linux")
}

/// A namespace that began with this process alone, so that all in it comes from this process.
pub(super) struct Namespace(PathBuf);

impl Namespace {
    /// The namespace, if this is the second run.
    pub fn entered() -> Result<Option<Self>> {
        if std::env::var_os(MARKER).is_none() {
            return Ok(None);
        }
        let link = std::fs::read_link("/proc/self/ns/net");
        let namespace = Self(link.context("cannot read /proc")?);
        let alone = namespace.others().is_empty();
        ensure!(alone, "{MARKER} is the simulator's own variable: unset it");
        Ok(Some(namespace))
    }

    /// Kills what the command left running, which would keep the namespace alive.
    pub async fn evict(&self) {
        for _ in 0..EVICTION_ROUNDS {
            let others = self.others();
            if others.is_empty() {
                return;
            }
            for pid in others {
                // This fails only if the process has just ended.
                let _ = kill_process(pid, Signal::KILL);
            }
            tokio::time::sleep(EVICTION_PAUSE).await;
        }
    }

    fn others(&self) -> Vec<Pid> {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let inside = entries.filter_map(|entry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            let namespace = std::fs::read_link(entry.path().join("ns/net")).ok()?;
            (namespace == self.0 && pid != getpid()).then_some(pid)
        });
        inside.collect()
    }
}
