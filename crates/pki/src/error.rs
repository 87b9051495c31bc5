use std::io;
use std::path::PathBuf;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A PKI or kubeconfig error. No variant holds a key or any of a file's content.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the kubeconfig's {entry} {name} is another cluster's, and is not overwritten; name another file in KUBECONFIG, or remove it with `kubectl config delete-{entry} {name}`"
    )]
    ForeignEntry { entry: &'static str, name: String },
    #[error("the operating system gave no random numbers")]
    Random,
    #[error("cannot make a key or certificate: {0}")]
    Generate(String),
    #[error("{0} is damaged and cannot be read")]
    Damaged(&'static str),
    #[error("cannot issue a certificate for {common_name}: {reason}")]
    Refused { common_name: String, reason: String },
    #[error("there is no key {0}")]
    NoKey(String),
    #[error("{0} is the primary key; promote another first")]
    Primary(String),
    #[error("that keypair cannot be used: {0}")]
    Unfit(&'static str),
    #[error("the certificate request {0}")]
    BadRequest(&'static str),
    #[error("there is no home folder to keep a kubeconfig in; set KUBECONFIG to a file")]
    NoKubeconfig,
    #[error(
        "{}{}: {reason}; it is left as it is: repair it, or set KUBECONFIG to another file",
        path.display(),
        line.map(|line| format!(":{line}")).unwrap_or_default()
    )]
    BadKubeconfig {
        path: PathBuf,
        line: Option<u64>,
        reason: &'static str,
    },
    #[error(
        "another program is changing the kubeconfig; if none is running, remove {}",
        lock.display()
    )]
    KubeconfigLocked { lock: PathBuf },
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn generate(cause: impl ToString) -> Self {
        Self::Generate(cause.to_string())
    }

    pub(crate) fn io(action: &'static str, path: impl Into<PathBuf>, cause: io::Error) -> Self {
        Self::Io {
            action,
            path: path.into(),
            cause,
        }
    }
}
