//! Running commands on a machine whose host key is known beforehand.

mod attach;
mod command;
mod error;
mod lines;
mod pins;

use std::borrow::Cow;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use kedger_pki::SshKey;
use russh::client::{self, Config, Handle};
use russh::keys::{Algorithm, PrivateKey, PrivateKeyWithHashAlg};
use russh::{ChannelOpenFailure, Preferred};
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::task::JoinHandle;

pub use crate::Output;
use crate::Stream;
pub use attach::{Streams, Terminal};
use command::Command;
pub use error::SshError;
pub use lines::Lines;
use pins::Pins;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);
const TUNNEL_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(3);
/// A machine that is silent for this long is considered dead.
const SILENCE_LIMIT: Duration = Duration::from_secs(15);
const BUFFER: usize = 64 << 10;

/// A logged-in connection, on which several commands can run at once. Dropping it closes it.
pub struct Session {
    handle: Handle<Pins>,
    host_key: String,
    _relay: Task<()>,
}

impl Session {
    /// Logs in over `stream`, if the host proves that it holds one of `host_keys`: Ed25519 public
    /// keys as OpenSSH writes them.
    pub async fn open(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        user: &str,
        key: &SshKey,
        host_keys: &[String],
    ) -> Result<Self, SshError> {
        let key = PrivateKey::from_openssh(key.private.expose())
            .map_err(|_| SshError::Invalid("the SSH key is damaged"))?;
        let pins = Pins::new(host_keys)?;
        tokio::time::timeout(
            HANDSHAKE_TIMEOUT,
            Self::log_in(relay(stream), user, key, pins),
        )
        .await
        .map_err(|_| SshError::Handshake(format!("no answer in {HANDSHAKE_TIMEOUT:?}")))?
    }

    async fn log_in(
        (stream, relay): (DuplexStream, Task<()>),
        user: &str,
        key: PrivateKey,
        pins: Pins,
    ) -> Result<Self, SshError> {
        let verdict = pins.verdict();
        let connected = client::connect_stream(Arc::new(config()), stream, pins).await;
        let (mut handle, host_key) = match (connected, verdict.get().cloned()) {
            (_, Some(Err(offered))) => return Err(SshError::HostKey { offered }),
            (Ok(handle), Some(Ok(host_key))) => (handle, host_key),
            (Ok(_), None) => return Err(SshError::Handshake("it showed no host key".into())),
            (Err(cause), _) => return Err(SshError::Handshake(error::describe(&cause))),
        };
        let key = PrivateKeyWithHashAlg::new(Arc::new(key), None);
        match handle.authenticate_publickey(user, key).await {
            Ok(answer) if answer.success() => Ok(Self {
                handle,
                host_key,
                _relay: relay,
            }),
            // russh reports a connection that ends here as a refusal too.
            Ok(_) if !handle.is_closed() => Err(SshError::Rejected),
            _ => Err(SshError::Handshake(error::CLOSED.into())),
        }
    }

    /// The pinned key that the host holds, spelled as it was given.
    pub fn host_key(&self) -> &str {
        &self.host_key
    }

    /// Runs a command to its end. `stdin` is read only as fast as the command takes it.
    pub async fn run(
        &self,
        argv: &[&str],
        stdin: impl AsyncRead + Unpin + Send,
    ) -> Result<Output, SshError> {
        Command::start(&self.handle, argv).await?.run(stdin).await
    }

    /// Starts a command with no input, to follow what it prints for as long as the session lives.
    pub async fn lines(&self, argv: &[&str]) -> Result<Lines, SshError> {
        Ok(Lines::follow(Command::start(&self.handle, argv).await?))
    }

    /// Runs a command, or with no arguments the login shell, on the caller's streams, and returns
    /// its exit status.
    pub async fn attach(&self, argv: &[&str], streams: Streams<'_>) -> Result<u32, SshError> {
        attach::attach(&self.handle, argv, streams).await
    }

    /// A connection from the machine to `address`, for as long as the session lives. There can be
    /// many at once, but one that nobody reads holds up the others. Errors are as those of
    /// [`dial`](crate::dial).
    pub async fn tunnel(&self, address: SocketAddr) -> io::Result<Box<dyn Stream>> {
        let outcome = self
            .forward(&address.ip().to_string(), address.port())
            .await;
        outcome.map_err(|error| io::Error::new(error.kind(), format!("the bastion {error}")))
    }

    /// The same to a host that the machine may have to look up. An error's text lacks its subject.
    pub async fn forward(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        let open = self
            .handle
            .channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0);
        let (kind, what) = match tokio::time::timeout(TUNNEL_TIMEOUT, open).await {
            Ok(Ok(channel)) => return Ok(Box::new(channel.into_stream())),
            Ok(Err(russh::Error::ChannelOpenFailure(reason))) => match reason {
                ChannelOpenFailure::AdministrativelyProhibited => {
                    (ErrorKind::PermissionDenied, "does not allow connections to")
                }
                _ => (ErrorKind::ConnectionRefused, "could not reach"),
            },
            Ok(Err(_)) => (ErrorKind::ConnectionReset, "was lost on the way to"),
            Err(_) => (ErrorKind::TimedOut, "got no answer from"),
        };
        Err(io::Error::new(kind, format!("{what} {host}:{port}")))
    }

    /// Whether the connection has ended. A machine that went silent is noticed within 15 s.
    pub fn is_closed(&self) -> bool {
        self.handle.is_closed()
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session")
            .field("host_key", &self.host_key)
            .finish_non_exhaustive()
    }
}

fn config() -> Config {
    Config {
        preferred: Preferred {
            key: Cow::Borrowed(&[Algorithm::Ed25519]),
            host_key_certificates: Cow::Borrowed(&[]),
            ..Preferred::default()
        },
        // Keep-alives give a live machine something to answer. They are not counted, since the
        // inactivity timer also runs while a write is stuck, and the count does not.
        keepalive_interval: Some(KEEPALIVE_INTERVAL),
        keepalive_max: 0,
        inactivity_timeout: Some(SILENCE_LIMIT),
        ..Config::default()
    }
}

/// russh hands its stream to a task that cannot be stopped from outside. So it gets one end of a
/// pipe, and the real stream stays with a task of ours.
fn relay(
    mut stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> (DuplexStream, Task<()>) {
    let (theirs, mut ours) = tokio::io::duplex(BUFFER);
    let task = tokio::spawn(async move {
        let copy = tokio::io::copy_bidirectional_with_sizes(&mut stream, &mut ours, BUFFER, BUFFER);
        if let Err(cause) = copy.await {
            tracing::debug!(%cause, "an SSH connection broke");
        }
    });
    (theirs, Task(task))
}

/// A task that is aborted when it is dropped.
struct Task<T>(JoinHandle<T>);

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
