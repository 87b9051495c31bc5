//! Making the services' decisions physical.
//!
//! `simulated/watch.py` prints a `snapshot` of the databases whenever they change. `servers`,
//! `networks`, `security` and `balancers` turn it into the datacenter's world, and do no I/O. The
//! balancers' verdicts go back as `statuses`, and Nova reads `consoles` from here.

mod balancers;
mod consoles;
mod networks;
mod security;
mod servers;
mod snapshot;
mod statuses;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kedger_datacenter::{Datacenter, World};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::ChildStdin;
use tokio::sync::{Notify, RwLock};
use tokio::time::timeout;

use self::snapshot::Snapshot;
use super::site::Site;

/// How often verdicts are read, and what failed is tried again.
const PAUSE: Duration = Duration::from_secs(1);

/// Has the datacenter, if machines are real.
pub(super) struct Driver {
    datacenter: RwLock<Option<Datacenter>>,
    started: Notify,
    stopped: Notify,
}

impl Driver {
    pub fn new(datacenter: Option<Datacenter>) -> Self {
        Self {
            datacenter: RwLock::new(datacenter),
            started: Notify::new(),
            stopped: Notify::new(),
        }
    }

    /// Says that the databases are there to be read.
    pub fn start(&self) {
        self.started.notify_one();
    }

    /// Keeps the datacenter in step with the services, from [`start`](Self::start) until
    /// [`close`](Self::close). What cannot be made real is told to `warn`, and tried again.
    pub async fn drive(&self, site: &Site, warn: impl Fn(&str)) {
        let Some(datacenter) = &*self.datacenter.read().await else {
            return;
        };
        let work = async {
            self.started.notified().await;
            tokio::select! {
                ended = follow(datacenter, site, &warn) => ended,
                ended = consoles::serve(datacenter) => ended,
            }
        };
        tokio::select! {
            Err(error) = work => warn(&format!("machines no longer follow the API: {error:#}")),
            () = self.stopped.notified() => {}
        }
    }

    /// Ends [`drive`](Self::drive), and removes the machines.
    pub async fn close(&self) -> Result<()> {
        self.stopped.notify_one();
        if let Some(datacenter) = self.datacenter.write().await.take() {
            datacenter.close().await?;
        }
        Ok(())
    }
}

async fn follow(datacenter: &Datacenter, site: &Site, warn: impl Fn(&str)) -> Result<Infallible> {
    let watcher = site
        .command(site.python())
        .args(["-m", "simulated.watch"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut watcher = watcher.context("cannot start watching the databases")?;
    let pipes = watcher.stdin.take().zip(watcher.stdout.take());
    let (mut input, output) = pipes.context("the databases' watcher has no pipes")?;
    let mut lines = BufReader::new(output).lines();
    let (mut snapshot, mut last_failure) = (Snapshot::default(), None);
    loop {
        if let Ok(line) = timeout(PAUSE, lines.next_line()).await {
            let Some(line) = line? else { break };
            let parser = &mut serde_json::Deserializer::from_str(&line);
            let read = serde_path_to_error::deserialize(parser);
            snapshot = read.context("cannot understand the databases")?;
        }
        let applied = datacenter.apply(&snapshot.world()).await;
        let failure = applied.err().map(|error| error.to_string());
        if let Some(failure) = failure.as_ref().filter(|_| failure != last_failure) {
            warn(failure);
        }
        last_failure = failure;
        if report_health(datacenter, &snapshot, &mut input)
            .await
            .is_err()
        {
            break;
        }
    }
    drop(input);
    let complaint = watcher.wait_with_output().await?.stderr;
    bail!(
        "watching the databases ended: {}",
        String::from_utf8_lossy(&complaint).trim()
    )
}

async fn report_health(
    datacenter: &Datacenter,
    snapshot: &Snapshot,
    watcher: &mut ChildStdin,
) -> Result<()> {
    // Without verdicts every member's health is unknown, which is then the truth.
    let verdicts = datacenter.health().await.unwrap_or_default();
    for change in snapshot.status_changes(&verdicts) {
        let line = serde_json::to_string(&change)? + "\n";
        watcher.write_all(line.as_bytes()).await?;
    }
    Ok(())
}

impl Snapshot {
    fn world(&self) -> World {
        World {
            servers: self.real_servers(),
            volumes: self.real_volumes(),
            fabric: self.fabric(),
            ..World::default()
        }
    }
}
