//! One attempt to log in.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use kedger_cloud::Machine;
use kedger_diagnosis::{SshFailure, SshFailureKind};
use kedger_distro::Shell;
use kedger_node::LOGIN_USER;
use kedger_remote::{Session, Stream};
use tokio::time::{Instant, timeout, timeout_at};

use super::SshPool;

const DIAL_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn ssh_address(machine: &Machine) -> SocketAddr {
    (machine.public.unwrap_or(machine.address), 22).into()
}

impl SshPool<'_> {
    /// Tries to connect once, for `limit` at most, and caches the outcome.
    pub(super) async fn connect(
        &self,
        name: &str,
        machine: &Machine,
        jump_host: Option<&Shell>,
        limit: Duration,
    ) -> Result<Shell, SshFailure> {
        let outcome = self
            .log_in(name, ssh_address(machine), jump_host, limit)
            .await;
        // Tunnels close with the connection that carries them, so keep an existing connection.
        if let Some(shell) = self.open_shell(name) {
            return Ok(shell);
        }
        if let Ok(shell) = &outcome {
            self.state.add_journal_host(shell, jump_host);
        }
        self.attempts()
            .insert(name.to_owned(), (Instant::now(), outcome.clone()));
        outcome
    }

    async fn log_in(
        &self,
        name: &str,
        address: SocketAddr,
        jump_host: Option<&Shell>,
        limit: Duration,
    ) -> Result<Shell, SshFailure> {
        let deadline = Instant::now() + limit;
        let dialled = timeout_at(deadline, self.dial(address, jump_host)).await;
        let stream = dialled
            .unwrap_or_else(|elapsed| Err(elapsed.into()))
            .map_err(|error| SshFailure::of_dialling(address, &error))?;
        let host_keys = self.state.read(|record| record.host_keys(name));
        match timeout_at(
            deadline,
            Session::open(stream, LOGIN_USER, self.key, &host_keys),
        )
        .await
        {
            Ok(Ok(session)) => Ok(Shell::new(name, session)),
            Ok(Err(error)) => Err(SshFailure::of_login(&error)),
            Err(_) => Err(SshFailure::new(
                SshFailureKind::NoGreeting,
                format!("{address} did not finish the SSH handshake in {limit:?}"),
            )),
        }
    }

    async fn dial(
        &self,
        address: SocketAddr,
        jump_host: Option<&Shell>,
    ) -> io::Result<Box<dyn Stream>> {
        if let Some(jump_host) = jump_host {
            return jump_host.tunnel(address).await;
        }
        match timeout(DIAL_TIMEOUT, self.cloud.dial(address)).await? {
            Some(stream) => Ok(Box::new(stream?)),
            None => kedger_remote::dial(address).await,
        }
    }
}
