//! SSH connections to a cluster's machines.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use kedger_cloud::{Cloud, Machine, Sighting};
use kedger_distro::Shell;
use kedger_engine::{Failure, Progress};
use kedger_node::LOGIN_USER;
use kedger_pki::SshKey;
use kedger_remote::{Session, SshError, Stream};
use tokio::time::{Instant, timeout};

use crate::ledger::Ledger;

const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const DIAL_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a machine may take to open its SSH port.
const BOOT_PATIENCE: Duration = Duration::from_secs(300);
/// How long it may show or want the wrong key: sshd can be up before cloud-init has set them.
const KEY_PATIENCE: Duration = Duration::from_secs(30);
/// How often the cloud is asked whether a silent machine is still on.
const POWER_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Fleet<'a> {
    cloud: &'a dyn Cloud,
    key: &'a SshKey,
    ledger: &'a Ledger,
    bastion: OnceLock<(String, Machine)>,
    at_the_door: tokio::sync::Mutex<()>,
    shells: Mutex<BTreeMap<String, Shell>>,
    sightings: tokio::sync::Mutex<Option<(Instant, Vec<Sighting>)>>,
}

/// Why there is no connection yet.
enum Obstacle {
    /// No SSH server answers.
    Closed(String),
    /// One answers, and shows or wants another key.
    Keys(String),
    /// A proxy or a bastion will not let kedger through.
    Final(String),
}

impl<'a> Fleet<'a> {
    pub fn new(cloud: &'a dyn Cloud, key: &'a SshKey, ledger: &'a Ledger) -> Self {
        Self {
            cloud,
            key,
            ledger,
            bastion: OnceLock::new(),
            at_the_door: tokio::sync::Mutex::default(),
            shells: Mutex::default(),
            sightings: tokio::sync::Mutex::default(),
        }
    }

    /// Names the bastion through which machines without a public address are reached.
    pub fn go_through(&self, name: &str, bastion: Machine) {
        self.bastion.get_or_init(|| (name.to_owned(), bastion));
    }

    /// A connection to the machine, waiting for it to boot if need be.
    pub async fn reach(
        &self,
        name: &str,
        machine: &Machine,
        progress: &Progress,
    ) -> Result<Shell, Failure> {
        let door = self.door_to(machine, progress).await?;
        self.reach_by(name, machine, door.as_ref(), progress).await
    }

    async fn reach_by(
        &self,
        name: &str,
        machine: &Machine,
        door: Option<&Shell>,
        progress: &Progress,
    ) -> Result<Shell, Failure> {
        if let Some(shell) = self.shells().get(name).filter(|shell| !shell.is_broken()) {
            return Ok(shell.clone());
        }
        let start = Instant::now();
        let mut wrong_since = None;
        loop {
            let (cause, pause) = match self.connect(name, machine, door).await {
                Ok(shell) => {
                    self.shells().insert(name.to_owned(), shell.clone());
                    return Ok(shell);
                }
                Err(_) if door.is_some_and(Shell::is_broken) => {
                    return Err(Failure::passing("the connection to the bastion was lost"));
                }
                Err(Obstacle::Final(cause)) => {
                    return Err(Failure::permanent(format!(
                        "{name} cannot be reached over SSH: {cause}"
                    )));
                }
                Err(Obstacle::Keys(cause))
                    if wrong_since.get_or_insert_with(Instant::now).elapsed() > KEY_PATIENCE =>
                {
                    return Err(self
                        .give_up(
                            name,
                            &cause,
                            "its image must run cloud-init, and nothing else may have its address",
                        )
                        .await);
                }
                // Rejected logins in quick succession get the client banned.
                Err(Obstacle::Keys(cause)) => (cause, LONGEST_PAUSE),
                Err(Obstacle::Closed(cause)) => (cause, start.elapsed() / 30),
            };
            if start.elapsed() > POWER_INTERVAL && self.is_off(name).await {
                return Err(self
                    .give_up(
                        name,
                        "it is not running",
                        "`kedger update cluster --yes` starts it again",
                    )
                    .await);
            }
            if start.elapsed() > BOOT_PATIENCE {
                return Err(self.give_up(name, &cause, "spec.sshAccess must admit this computer, and the image must run cloud-init and sshd").await);
            }
            progress.status(cause);
            progress
                .pause(pause.clamp(Duration::from_millis(100), LONGEST_PAUSE))
                .await?;
        }
    }

    /// Closes the connection to a machine that needs nothing more.
    pub fn leave(&self, name: &str) {
        self.shells().remove(name);
    }

    /// The bastion's connection, if the way to the machine leads through it.
    async fn door_to(
        &self,
        machine: &Machine,
        progress: &Progress,
    ) -> Result<Option<Shell>, Failure> {
        let Some((name, bastion)) = self
            .bastion
            .get()
            .filter(|(_, bastion)| machine.public.is_none() && bastion != machine)
        else {
            return Ok(None);
        };
        // One connection serves all who wait here.
        let _turn = self.at_the_door.lock().await;
        self.reach_by(name, bastion, None, progress).await.map(Some)
    }

    async fn dial(&self, address: SocketAddr, door: Option<&Shell>) -> io::Result<Box<dyn Stream>> {
        if let Some(door) = door {
            return door.tunnel(address).await;
        }
        match timeout(DIAL_TIMEOUT, self.cloud.dial(address)).await? {
            Some(stream) => Ok(Box::new(stream?)),
            None => kedger_remote::dial(address).await,
        }
    }

    async fn connect(
        &self,
        name: &str,
        machine: &Machine,
        door: Option<&Shell>,
    ) -> Result<Shell, Obstacle> {
        let address = SocketAddr::from((machine.public.unwrap_or(machine.address), 22));
        let stream = self
            .dial(address, door)
            .await
            .map_err(|error| match error.kind() {
                ErrorKind::ConnectionRefused => {
                    Obstacle::Closed(format!("{address} is not open yet"))
                }
                ErrorKind::TimedOut => Obstacle::Closed(format!("{address} does not answer")),
                ErrorKind::PermissionDenied | ErrorKind::InvalidInput => {
                    Obstacle::Final(error.to_string())
                }
                _ => Obstacle::Closed(format!("{address}: {error}")),
            })?;
        let host_keys = self.ledger.read(|record| {
            record
                .machines
                .get(name)
                .map(|machine| machine.host_keys.clone())
        });
        match Session::open(stream, LOGIN_USER, self.key, &host_keys.unwrap_or_default()).await {
            Ok(session) => Ok(Shell::new(name, session)),
            Err(error @ (SshError::HostKey { .. } | SshError::Rejected)) => {
                Err(Obstacle::Keys(error.to_string()))
            }
            Err(error) => Err(Obstacle::Closed(error.to_string())),
        }
    }

    /// All who wait share one look at the cloud, and one that fails proves nothing.
    async fn is_off(&self, name: &str) -> bool {
        let mut last = self.sightings.lock().await;
        if last
            .as_ref()
            .is_none_or(|(when, _)| when.elapsed() >= POWER_INTERVAL)
        {
            let sightings = self.cloud.sightings().await;
            *last = Some((Instant::now(), sightings.unwrap_or_default()));
        }
        last.iter()
            .flat_map(|(_, sightings)| sightings)
            .any(|seen| seen.name == name && !seen.running)
    }

    async fn give_up(&self, name: &str, cause: &str, help: &str) -> Failure {
        let console = self.cloud.console(name).await.unwrap_or_default();
        let mut lines: Vec<_> = console
            .lines()
            .rev()
            .take(10)
            .map(|line| line.replace(char::is_control, ""))
            .collect();
        lines.reverse();
        Failure::permanent(format!("{name} cannot be reached over SSH: {cause}"))
            .with("console", lines.join("\n"))
            .help(help)
    }

    fn shells(&self) -> MutexGuard<'_, BTreeMap<String, Shell>> {
        self.shells.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
