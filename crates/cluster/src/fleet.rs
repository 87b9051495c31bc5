//! SSH connections to a cluster's machines.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use kedger_cloud::{Cloud, Machine, Sighting};
use kedger_distro::Shell;
use kedger_engine::{Failure, Progress};
use kedger_node::LOGIN_USER;
use kedger_pki::SshKey;
use kedger_remote::ssh::{Session, SshError};
use tokio::time::{Instant, timeout};

use crate::ledger::Ledger;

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
    shells: Mutex<BTreeMap<String, Shell>>,
    sightings: tokio::sync::Mutex<Option<(Instant, Vec<Sighting>)>>,
}

/// Why there is no connection yet.
struct Obstacle {
    text: String,
    about_keys: bool,
}

impl<'a> Fleet<'a> {
    pub fn new(cloud: &'a dyn Cloud, key: &'a SshKey, ledger: &'a Ledger) -> Self {
        Self {
            cloud,
            key,
            ledger,
            bastion: OnceLock::new(),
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
        if let Some(shell) = self.shells().get(name).filter(|shell| !shell.is_broken()) {
            return Ok(shell.clone());
        }
        let start = Instant::now();
        let mut wrong_since = None;
        loop {
            let obstacle = match self.connect(name, machine).await {
                Ok(shell) => {
                    self.shells().insert(name.to_owned(), shell.clone());
                    return Ok(shell);
                }
                Err(obstacle) => obstacle,
            };
            if obstacle.about_keys
                && wrong_since.get_or_insert_with(Instant::now).elapsed() > KEY_PATIENCE
            {
                return Err(self
                    .give_up(
                        name,
                        &obstacle.text,
                        "its image must run cloud-init, and nothing else may have its address",
                    )
                    .await);
            }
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
                return Err(self
                    .give_up(
                        name,
                        &obstacle.text,
                        "its image must run cloud-init and sshd",
                    )
                    .await);
            }
            progress.status(obstacle.text);
            // Rejected logins in quick succession get the client banned.
            let pause = if obstacle.about_keys {
                Duration::from_secs(3)
            } else {
                start.elapsed() / 30
            };
            progress
                .pause(pause.clamp(Duration::from_millis(100), Duration::from_secs(3)))
                .await?;
        }
    }

    /// Closes the connection to a machine that needs nothing more.
    pub fn leave(&self, name: &str) {
        self.shells().remove(name);
    }

    async fn connect(&self, name: &str, machine: &Machine) -> Result<Shell, Obstacle> {
        let passing = |text: String| Obstacle {
            text,
            about_keys: false,
        };
        let address = std::net::SocketAddr::from((machine.public.unwrap_or(machine.address), 22));
        let stream = match timeout(DIAL_TIMEOUT, async {
            match self.cloud.dial(address).await {
                Some(stream) => stream,
                None => Ok(Box::new(tokio::net::TcpStream::connect(address).await?)
                    as Box<dyn kedger_cloud::Stream>),
            }
        })
        .await
        {
            Ok(Ok(stream)) => stream,
            Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => {
                return Err(passing(format!("{} is not open yet", address)));
            }
            Ok(Err(error)) => return Err(passing(format!("{}: {error}", address))),
            Err(_) => return Err(passing(format!("{} does not answer", address))),
        };
        let host_keys = self.ledger.read(|record| {
            record
                .machines
                .get(name)
                .map(|machine| machine.host_keys.clone())
        });
        match Session::open(stream, LOGIN_USER, self.key, &host_keys.unwrap_or_default()).await {
            Ok(session) => Ok(Shell::new(name, session)),
            Err(error) => Err(Obstacle {
                about_keys: matches!(error, SshError::HostKey { .. } | SshError::Rejected),
                text: error.to_string(),
            }),
        }
    }

    /// All who wait share one look at the cloud, and one that fails proves nothing.
    async fn is_off(&self, name: &str) -> bool {
        let mut last = self.sightings.lock().await;
        if last
            .as_ref()
            .is_none_or(|(when, _)| when.elapsed() >= POWER_INTERVAL)
        {
            let sightings = self
                .cloud
                .inventory()
                .await
                .map(|inventory| inventory.machines());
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
