//! Errors, and the help text for each.

use std::io;
use std::path::{Path, PathBuf};

use kedger_release::{Arch, Component, Product, Tool};
use semver::Version;

/// Why a release could not be found, fetched or stored. No address in it has credentials.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no such release.
    #[error(transparent)]
    Release(#[from] kedger_release::Error),
    /// The text names no [`Builds`](crate::Builds).
    #[error("{0:?} is not a source of builds; choose auto, official or packages")]
    UnknownBuilds(String),
    /// The text names no [`Location`](crate::Location).
    #[error("the mirror's location is not valid: {0}")]
    BadLocation(String),
    /// A path depends on the home folder, which is unknown.
    #[error("cannot find the home folder: HOME is not set")]
    NoHome,
    /// A file or folder could not be used.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },
    /// No connection could be made.
    #[error("cannot reach {address}: {cause}")]
    Unreachable { address: String, cause: String },
    /// A connection was made, then broke or stalled.
    #[error("the download of {address} broke off: {cause}")]
    Interrupted { address: String, cause: String },
    /// The server does not have the file, or a folder does not.
    #[error("{address} does not exist")]
    NotFound { address: String },
    /// The server refused.
    #[error("{address} answered with status {status}")]
    Status { address: String, status: u16 },
    /// A file does not match its checksum.
    #[error("{address} has the SHA-256 sum {actual} instead of {expected}")]
    Mismatch {
        address: String,
        expected: String,
        actual: String,
    },
    /// A file has changed since it was put in a folder.
    #[error("{address} is corrupt: it has the SHA-256 sum {actual} instead of {expected}")]
    Corrupt {
        address: String,
        expected: String,
        actual: String,
    },
    /// An answer or a file is not of the expected kind.
    #[error("cannot use {address}: {cause}")]
    Unusable { address: String, cause: String },
    /// An index cannot be trusted.
    #[error("the index {address} is not valid: {cause}")]
    BadIndex { address: String, cause: String },
    /// An index is in a newer format.
    #[error("the index {address} has format {format}, which this kedger cannot read")]
    NewerIndex { address: String, format: u64 },
    /// A mirror's index does not list the release.
    #[error(
        "the mirror {mirror} has no Kubernetes {version} for {arch}; it has {}",
        list(present)
    )]
    NotMirrored {
        mirror: String,
        version: Version,
        arch: Arch,
        present: Vec<String>,
    },
    /// A mirror lacks one of the release's files.
    #[error("the mirror {mirror} lacks {path}, or has only a part of it")]
    Incomplete {
        mirror: String,
        path: String,
        version: Version,
        arch: Arch,
    },
    /// k3s or rke2 has not published the version, or not for this architecture.
    #[error("{product} has no release v{version} for {arch}")]
    NotReleased {
        product: Product,
        version: Version,
        arch: Arch,
    },
    /// A named version of containerd, runc or etcd is not in the mirror, or else not published.
    #[error(
        "{} has no {component} {version} for {arch}",
        mirror.as_ref().map_or("github.com".to_owned(), |mirror| format!("the mirror {mirror}"))
    )]
    NoVersion {
        mirror: Option<String>,
        component: Component,
        version: String,
        arch: Arch,
    },
    /// k3s or rke2 has no such channel.
    #[error("{product} has no channel {channel:?}")]
    UnknownChannel { product: Product, channel: String },
    /// A mirror lacks a channel.
    #[error("the mirror {mirror} does not hold {product}'s channel {channel:?}")]
    NoChannel {
        mirror: String,
        product: Product,
        channel: String,
    },
    /// Packages were asked for, and there are none.
    #[error("neither Debian nor conda-forge builds {0}")]
    OnlyOfficial(Product),
    /// A mirror lacks Helm or age.
    #[error("the mirror {mirror} has no {tool}")]
    NoTool { mirror: String, tool: Tool },
    /// A mirror lacks a chart, or its sum.
    #[error("the mirror {mirror} lacks {path}")]
    NoChart { mirror: String, path: String },
    /// A mirror lacks an image, or its sum.
    #[error("the mirror {mirror} lacks the image {image} for {arch}")]
    NoImage {
        mirror: String,
        image: String,
        arch: Arch,
    },
    /// What a mirror has in an image's place is not that image.
    #[error("the mirror {mirror} has a wrong archive of the image {image} for {arch}: {cause}")]
    WrongImage {
        mirror: String,
        image: String,
        arch: Arch,
        cause: String,
    },
    /// Official builds were asked of a mirror that has others.
    #[error("the mirror {mirror} has Kubernetes {version} for {arch} only from packages")]
    NotOfficial {
        mirror: String,
        version: Version,
        arch: Arch,
    },
    /// A package tool is not on `PATH`.
    #[error("{program} is needed to fetch packages, but is not installed")]
    NoProgram {
        program: &'static str,
        help: &'static str,
    },
    /// A package tool failed.
    #[error("{program} failed: {cause}")]
    Program {
        program: &'static str,
        cause: String,
        help: &'static str,
    },
    /// conda-forge does not build the version.
    #[error(
        "conda-forge has no Kubernetes {version} for {arch}; it has {}",
        list(present)
    )]
    NotPackaged {
        version: Version,
        arch: Arch,
        present: Vec<String>,
    },
}

impl Error {
    /// What the user can do about it.
    pub fn help(&self) -> Option<String> {
        let help = match self {
            Self::BadLocation(_) => "give a folder, or a file://, http:// or https:// address",
            Self::NoHome => "set HOME",
            Self::Unreachable { .. } | Self::Interrupted { .. } => {
                "check the network and HTTPS_PROXY, or set KEDGER_MIRROR to a reachable mirror"
            }
            Self::NotFound { .. } => {
                "check that this Kubernetes version exists, and the mirror's address if one is set"
            }
            Self::Status {
                status: 401 | 403, ..
            } => {
                "the host refuses this client; check the mirror's credentials, or set KEDGER_MIRROR to another mirror"
            }
            Self::Mismatch { .. } => {
                "the file was discarded; if it came from a mirror, run `kedger mirror` on that mirror's folder to repair it"
            }
            Self::Corrupt { .. } => {
                "run `kedger mirror` on its mirror's folder, with this Kubernetes version, to repair it"
            }
            Self::BadIndex { .. } => "remove the index and run `kedger mirror` on its folder",
            Self::NewerIndex { .. } => "upgrade kedger",
            Self::NotMirrored { version, arch, .. } | Self::Incomplete { version, arch, .. } => {
                return Some(format!(
                    "run `kedger mirror DIR --kubernetes-version {version} --arch {arch}`, where DIR is the mirror's folder"
                ));
            }
            Self::NoVersion { mirror: None, .. } => {
                "check the version against the project's releases"
            }
            Self::NoVersion {
                component,
                version,
                arch,
                ..
            } => {
                return Some(format!(
                    "run `kedger mirror DIR --{component}-version {version} --arch {arch}`, where DIR is the mirror's folder"
                ));
            }
            Self::NotReleased { .. } => {
                "check the version and the number at its end, which is not always 1, or name a channel such as stable or v1.33"
            }
            Self::UnknownChannel { .. } => "choose stable, latest, or a minor such as v1.33",
            Self::NoChannel {
                product, channel, ..
            } => {
                return Some(format!(
                    "name a version that the mirror has, or run `kedger mirror DIR --channel {product}/{channel}`, where DIR is the mirror's folder"
                ));
            }
            Self::OnlyOfficial(_) => "leave out `--from packages`",
            Self::NoTool {
                tool: Tool::Age(arch),
                ..
            } => {
                return Some(format!(
                    "control planes encrypt backups with age; run `kedger mirror DIR --kubernetes-version V --arch {arch}` again, where DIR is the mirror's folder"
                ));
            }
            Self::NoTool { .. } => "run `kedger mirror DIR`, where DIR is the mirror's folder",
            Self::NoChart { .. } => {
                "`kedger mirror DIR --kubernetes-version V` adds the pinned charts; for another version, put there the file from `helm pull`, and the output of `sha256sum` beside it with .sha256 appended"
            }
            Self::NoImage { arch, .. } | Self::WrongImage { arch, .. } => {
                return Some(format!(
                    "run `kedger mirror DIR --kubernetes-version V --arch {arch}`, where DIR is the mirror's folder; `--image` adds an image that no pinned chart names"
                ));
            }
            Self::NotOfficial { .. } => {
                "fill that mirror with `--from official`, or accept its builds with `--from auto`"
            }
            Self::NoProgram { help, .. } | Self::Program { help, .. } => help,
            Self::NotPackaged { .. } => {
                "choose a version that it has, or use the official downloads"
            }
            _ => return None,
        };
        Some(help.to_owned())
    }

    /// Whether trying again later may succeed.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Unreachable { .. }
                | Self::Interrupted { .. }
                | Self::Status {
                    status: 408 | 429 | 500 | 502..=504,
                    ..
                }
        )
    }

    /// For `map_err`: `action` completes "cannot ... PATH".
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io {
            action,
            path: path.to_owned(),
            cause,
        }
    }

    pub(crate) fn unusable(address: impl ToString, cause: impl ToString) -> Self {
        Self::Unusable {
            address: address.to_string(),
            cause: cause.to_string(),
        }
    }
}

fn list(items: &[String]) -> String {
    if items.is_empty() {
        "none".to_owned()
    } else {
        items.join(", ")
    }
}
