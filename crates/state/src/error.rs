use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::Duration;

use kedger_engine::Failure;

use crate::Holder;
use crate::layout::VERSION;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A state store error. No variant holds any of a record's content.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no state store is named, and there is no home folder to keep one in")]
    NoStore,
    #[error("the state store named by {origin} is not supported: {reason}")]
    Unsupported { origin: String, reason: String },
    #[error("cannot tell which state store {} names: {reason}", path.display())]
    KopsSettings { path: PathBuf, reason: String },
    #[error("{name:?} cannot be the name of a {of}: {reason}")]
    BadName {
        of: &'static str,
        name: String,
        reason: String,
    },
    #[error(
        "there is no cluster {name} in {store}, which holds {}",
        list(clusters)
    )]
    NotFound {
        name: String,
        store: String,
        clusters: Vec<String>,
    },
    #[error("{address} holds a cluster of kOps")]
    Kops { address: String },
    #[error("{address} holds files that are not kedger's")]
    Foreign { address: String },
    #[error("{address} is in format {found}, and this kedger knows only format {VERSION}")]
    NewerFormat { address: String, found: u64 },
    #[error(
        "cluster {name} is locked by {}",
        holder.as_ref().map_or("another process".to_owned(), ToString::to_string)
    )]
    Locked {
        name: String,
        holder: Option<Box<Holder>>,
        /// How long the lock outlasts a holder that has died, if at all.
        lease: Option<Duration>,
    },
    #[error("stopped, because the lock of cluster {name} is lost: {reason}")]
    LockLost { name: String, reason: String },
    #[error("{address} is encrypted, and {reason}")]
    NoKey {
        address: String,
        reason: &'static str,
        help: &'static str,
    },
    #[error("cannot {action} {address}: {reason}")]
    Bucket {
        action: &'static str,
        address: String,
        reason: String,
        /// The HTTP status, if the store answered.
        status: Option<u16>,
        help: &'static str,
    },
    /// A setting or a request that is invalid.
    #[error("{reason}")]
    Refused { reason: String, help: String },
    /// The failure to log in to OpenStack, or to find Swift there.
    #[error("cannot reach {address}: {reason}")]
    Login {
        address: String,
        reason: String,
        help: Option<String>,
    },
    #[error("{address} is damaged: {reason}")]
    Damaged { address: String, reason: String },
    #[error("cannot write {address}: {reason}")]
    Unstorable { address: String, reason: String },
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },
}

impl Error {
    /// What the operator can do about it.
    pub fn help(&self) -> Option<String> {
        let help = match self {
            Self::NoStore | Self::Unsupported { .. } => {
                "name a folder, s3://BUCKET, hos://BUCKET or swift://CONTAINER with --state or KEDGER_STATE_STORE"
            }
            Self::KopsSettings { .. } => {
                "repair the file, or name a folder with --state or KEDGER_STATE_STORE"
            }
            Self::NotFound { .. } => "check the name, or name another store with --state",
            Self::Kops { .. } => {
                "choose another cluster name, or another store with --state; `kedger import kops` prints its manifests"
            }
            Self::Foreign { .. } => "choose another cluster name, or another store with --state",
            Self::NewerFormat { .. } => "a newer kedger wrote it; upgrade this one",
            Self::Locked { lease: None, .. } => {
                "wait for that process with --lock-timeout, or stop it; the lock ends with it"
            }
            Self::Locked {
                lease: Some(lease), ..
            } => {
                return Some(format!(
                    "wait for it with --lock-timeout, or break it with `kedger delete lock`; \
                     if its holder has died, it expires within {}s",
                    lease.as_secs()
                ));
            }
            Self::LockLost { .. } => {
                "once nobody else is at work on the cluster, the same command continues from here"
            }
            Self::NoKey { help, .. } | Self::Bucket { help, .. } => help,
            Self::Refused { help, .. } => help,
            Self::Login { help, .. } => help.as_deref()?,
            Self::Damaged { .. } => {
                "`kedger recover state` brings back the copy that is kept with the backups; or repair the file"
            }
            Self::Io { cause, .. } => io_help(cause.kind())?,
            Self::BadName { .. } | Self::Unstorable { .. } => return None,
        };
        Some(help.to_owned())
    }

    pub(crate) fn refused(reason: impl Into<String>, help: impl Into<String>) -> Self {
        Self::Refused {
            reason: reason.into(),
            help: help.into(),
        }
    }

    pub(crate) fn login(address: &str, failure: Failure) -> Self {
        Self::Login {
            address: address.to_owned(),
            help: failure.advice().next().map(str::to_owned),
            reason: failure.clone().with_other_help("").to_string(),
        }
    }

    pub(crate) fn io(action: &'static str, path: impl Into<PathBuf>, cause: io::Error) -> Self {
        Self::Io {
            action,
            path: path.into(),
            cause,
        }
    }
}

fn io_help(kind: ErrorKind) -> Option<&'static str> {
    match kind {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            Some("free some space and run the command again; what was stored is unharmed")
        }
        ErrorKind::PermissionDenied => {
            Some("run as the store's owner, or name another with --state")
        }
        ErrorKind::NotADirectory => Some("a store is a folder; name one with --state"),
        _ => None,
    }
}

fn list(clusters: &[String]) -> String {
    if clusters.is_empty() {
        "none".to_owned()
    } else {
        clusters.join(", ")
    }
}
