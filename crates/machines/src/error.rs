//! What can go wrong, and what to do about it.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Each message includes its cause.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say what each variant means")]
pub enum Error {
    #[error("{what} {value:?} is not valid: {rule}")]
    Invalid {
        what: &'static str,
        value: String,
        rule: String,
    },
    #[error("there is no {what}")]
    NotFound { what: String },
    #[error("{what} is not running")]
    NotRunning { what: String },
    #[error("{problem}")]
    Conflict { problem: String, help: String },
    #[error("{} cannot be a machine's image: it lacks {}", folder.display(), missing.join(", "))]
    UnfitImage {
        folder: PathBuf,
        missing: Vec<&'static str>,
    },
    #[error("building the Debian image failed:\n{tail}")]
    ImageBuild { log: PathBuf, tail: String },
    #[error("{what} did not start:\n{tail}")]
    Start {
        what: String,
        log: PathBuf,
        tail: String,
    },
    #[error("{what} is still in use, although its processes were killed")]
    Stuck { what: String },
    #[error("cannot run {program}: {cause}")]
    Spawn { program: String, cause: io::Error },
    #[error("cannot {action}: {output}")]
    Command { action: String, output: String },
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },
}

impl Error {
    /// What the operator can do, where the message does not already say.
    pub fn help(&self) -> Option<String> {
        match self {
            Self::Conflict { help, .. } => Some(help.clone()),
            Self::UnfitImage { .. } => {
                Some("use the unpacked root file system of a cloud image".into())
            }
            Self::ImageBuild { log, .. } => Some(format!(
                "the build downloads Debian's packages; its whole log is {}",
                log.display()
            )),
            Self::Start { log, .. } => Some(format!("the whole log is {}", log.display())),
            Self::Stuck { .. } => {
                Some("the host's disk may be busy; run `sync`, then try again".into())
            }
            Self::Spawn { program, cause } if cause.kind() == io::ErrorKind::NotFound => {
                Some(format!("install {program}"))
            }
            Self::Io { cause, path, .. } => match cause.kind() {
                io::ErrorKind::PermissionDenied => {
                    Some("run the same command with `sudo -E`".into())
                }
                io::ErrorKind::StorageFull => Some(format!("make room for {}", path.display())),
                _ => None,
            },
            _ => None,
        }
    }

    pub(crate) fn invalid(what: &'static str, value: impl ToString, rule: impl ToString) -> Self {
        Self::Invalid {
            what,
            value: value.to_string(),
            rule: rule.to_string(),
        }
    }
}

/// Adds the action and the file's path to an I/O error.
pub(crate) trait Context<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T>;

    /// The same, but a missing file is `None` instead of an error.
    fn if_exists(self, action: &'static str, path: &Path) -> Result<Option<T>>;
}

impl<T> Context<T> for io::Result<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io {
            action,
            path: path.into(),
            cause,
        })
    }

    fn if_exists(self, action: &'static str, path: &Path) -> Result<Option<T>> {
        match self {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            other => other.map(Some).context(action, path),
        }
    }
}
