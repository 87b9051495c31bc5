//! One attempt to log in, and the ways in which it can fail.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use kedger_cloud::Machine;
use kedger_distro::Shell;
use kedger_node::LOGIN_USER;
use kedger_remote::{Session, SshError, Stream};
use tokio::time::{Instant, timeout, timeout_at};

use super::Fleet;

const DIAL_TIMEOUT: Duration = Duration::from_secs(5);

/// Why there is no connection.
#[derive(Clone, Debug)]
pub(crate) struct Obstacle {
    pub kind: Barrier,
    pub words: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Barrier {
    /// Packets get no answer, or there is no route.
    Silence,
    /// Nothing listens.
    Refusal,
    /// Something takes the connection, and does not get as far as a login.
    NoGreeting,
    WrongHostKey,
    KeyRejected,
    /// A proxy or a bastion will not let kedger through.
    Forbidden,
    /// The bastion itself cannot be reached.
    NoBastion,
    /// The login works, and a command does not.
    NoCommand,
}

impl Obstacle {
    pub fn new(kind: Barrier, words: impl ToString) -> Self {
        Self {
            kind,
            words: words.to_string(),
        }
    }

    fn of_dialling(address: SocketAddr, error: &io::Error) -> Self {
        match error.kind() {
            ErrorKind::ConnectionRefused => {
                Self::new(Barrier::Refusal, format!("{address} is not open"))
            }
            ErrorKind::TimedOut => {
                Self::new(Barrier::Silence, format!("{address} does not answer"))
            }
            ErrorKind::PermissionDenied | ErrorKind::InvalidInput => {
                Self::new(Barrier::Forbidden, error)
            }
            _ => Self::new(Barrier::Silence, format!("{address}: {error}")),
        }
    }

    fn of_login(error: &SshError) -> Self {
        let kind = match error {
            SshError::HostKey { .. } => Barrier::WrongHostKey,
            SshError::Rejected => Barrier::KeyRejected,
            _ => Barrier::NoGreeting,
        };
        Self::new(kind, error)
    }
}

pub(super) fn ssh_address(machine: &Machine) -> SocketAddr {
    (machine.public.unwrap_or(machine.address), 22).into()
}

impl Fleet<'_> {
    /// Tries once, for `limit` at most, and remembers how it went.
    pub(super) async fn connect(
        &self,
        name: &str,
        machine: &Machine,
        door: Option<&Shell>,
        limit: Duration,
    ) -> Result<Shell, Obstacle> {
        let outcome = self.log_in(name, ssh_address(machine), door, limit).await;
        // Tunnels end with the connection that carries them, so one that is in use stays.
        if let Some(shell) = self.open_shell(name) {
            return Ok(shell);
        }
        if let Ok(shell) = &outcome {
            self.ledger.enlist(shell, door);
        }
        self.attempts()
            .insert(name.to_owned(), (Instant::now(), outcome.clone()));
        outcome
    }

    async fn log_in(
        &self,
        name: &str,
        address: SocketAddr,
        door: Option<&Shell>,
        limit: Duration,
    ) -> Result<Shell, Obstacle> {
        let deadline = Instant::now() + limit;
        let dialled = timeout_at(deadline, self.dial(address, door)).await;
        let stream = dialled
            .unwrap_or_else(|elapsed| Err(elapsed.into()))
            .map_err(|error| Obstacle::of_dialling(address, &error))?;
        let host_keys = self.ledger.read(|record| record.host_keys(name));
        match timeout_at(
            deadline,
            Session::open(stream, LOGIN_USER, self.key, &host_keys),
        )
        .await
        {
            Ok(Ok(session)) => Ok(Shell::new(name, session)),
            Ok(Err(error)) => Err(Obstacle::of_login(&error)),
            Err(_) => Err(Obstacle::new(
                Barrier::NoGreeting,
                format!("{address} did not finish the SSH handshake in {limit:?}"),
            )),
        }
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
}
