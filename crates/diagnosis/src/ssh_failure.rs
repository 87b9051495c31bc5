//! The ways in which an SSH login can fail.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use kedger_remote::SshError;

/// Why there is no connection.
#[derive(Clone, Debug)]
pub struct SshFailure {
    pub kind: SshFailureKind,
    pub words: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SshFailureKind {
    /// Packets get no answer, or there is no route.
    Silence,
    /// Nothing listens.
    Refusal,
    /// The connection is accepted, but the SSH handshake does not get as far as a login.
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

impl SshFailure {
    pub fn new(kind: SshFailureKind, words: impl ToString) -> Self {
        Self {
            kind,
            words: words.to_string(),
        }
    }

    pub fn of_dialling(address: SocketAddr, error: &io::Error) -> Self {
        match error.kind() {
            ErrorKind::ConnectionRefused => {
                Self::new(SshFailureKind::Refusal, format!("{address} is not open"))
            }
            ErrorKind::TimedOut => Self::new(
                SshFailureKind::Silence,
                format!("{address} does not answer"),
            ),
            ErrorKind::PermissionDenied | ErrorKind::InvalidInput => {
                Self::new(SshFailureKind::Forbidden, error)
            }
            _ => Self::new(SshFailureKind::Silence, format!("{address}: {error}")),
        }
    }

    pub fn of_login(error: &SshError) -> Self {
        let kind = match error {
            SshError::HostKey { .. } => SshFailureKind::WrongHostKey,
            SshError::Rejected => SshFailureKind::KeyRejected,
            _ => SshFailureKind::NoGreeting,
        };
        Self::new(kind, error)
    }
}
