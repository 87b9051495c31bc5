//! What can go wrong, and what to do about it.

use std::io;
use std::path::{Path, PathBuf};

use kedger_machines::MissingRequirement;

/// The result of an operation on a datacenter.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Each message includes its cause.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say what each variant means")]
pub enum Error {
    #[error("this host cannot run machines: {}", list(.0, |lack| &lack.what, "; "))]
    Unfit(Vec<MissingRequirement>),
    #[error("the network namespace has links besides loopback, so it is not the simulator's own")]
    NotIsolated,
    #[error("{what} is not valid: {problem}")]
    Invalid { what: String, problem: String },
    #[error("there is no server {0}")]
    NoServer(String),
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },
    #[error("cannot start a router's {service} service: {cause}")]
    Service {
        service: &'static str,
        cause: io::Error,
    },
    #[error("changing the datacenter was cut short: {0}")]
    Interrupted(#[from] tokio::task::JoinError),
    #[error(transparent)]
    Host(#[from] kedger_machines::Error),
}

impl Error {
    /// What the operator can do, where the message does not already say.
    pub fn help(&self) -> Option<String> {
        match self {
            Self::Unfit(lacks) => Some(list(lacks, |lack| &lack.help, "\n")),
            Self::NotIsolated => Some("start the program with `unshare --net --mount`".into()),
            Self::Host(error) => error.help(),
            _ => None,
        }
    }
}

fn list(
    lacks: &[MissingRequirement],
    part: impl Fn(&MissingRequirement) -> &str,
    separator: &str,
) -> String {
    lacks.iter().map(part).collect::<Vec<_>>().join(separator)
}

/// Says of an I/O error what was being done, and to which file.
pub(crate) fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error + use<> {
    let path = path.to_owned();
    move |cause| Error::Io {
        action,
        path,
        cause,
    }
}
