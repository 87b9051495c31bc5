//! Where a mirror, or a file in it, is.

use std::fmt;
use std::path::PathBuf;

use kedger_release::url_path;
use url::Url;

use crate::{Error, Result};

/// A place on this machine or on a web server. Neither `Display` nor `Debug` shows credentials.
#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    /// An absolute path.
    Folder(PathBuf),
    /// An `http` or `https` address.
    Url(Url),
}

impl Location {
    /// Reads a path, which may begin with `~`, or a `file://`, `http://` or `https://` address.
    pub fn parse(text: &str) -> Result<Self> {
        if text.contains("://") {
            return Self::parse_url(text);
        }
        let path = match text.strip_prefix('~') {
            Some("") => home()?,
            Some(rest) if rest.starts_with('/') => home()?.join(rest.trim_start_matches('/')),
            _ if text.trim().is_empty() => return Err(Error::BadLocation("it is empty".into())),
            _ => PathBuf::from(text),
        };
        std::path::absolute(&path)
            .map(Self::Folder)
            .map_err(Error::io("find", &path))
    }

    // Errors never quote the text, since it may hold a password.
    fn parse_url(text: &str) -> Result<Self> {
        let bad = |cause: &str| Error::BadLocation(cause.to_owned());
        let url = Url::parse(text).map_err(|error| bad(&error.to_string()))?;
        if url.query().is_some() || url.fragment().is_some() {
            return Err(bad(
                "paths are appended to it, so it cannot have \"?\" or \"#\"",
            ));
        }
        match url.scheme() {
            "http" | "https" => Ok(Self::Url(url)),
            "file" => url
                .to_file_path()
                .map(Self::Folder)
                .map_err(|()| bad("a file address has no host, as in file:///srv/mirror")),
            scheme => Err(bad(&format!("{scheme}:// is not supported"))),
        }
    }

    /// The location of `path` below this one.
    pub fn join(&self, path: &str) -> Self {
        match self {
            Self::Folder(folder) => Self::Folder(folder.join(path)),
            Self::Url(base) => {
                let (mut url, path) = (base.clone(), url_path(path));
                url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
                Self::Url(url)
            }
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Url(url) => f.write_str(&shown(url)),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Location({self})")
    }
}

/// An address without the parts that can hold a secret.
pub(crate) fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// The mirror folder that serves as the download cache.
pub fn cache_folder() -> Result<PathBuf> {
    // The XDG specification says to ignore a relative path.
    let base = match std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from) {
        Some(base) if base.is_absolute() => base,
        _ => home()?.join(".cache"),
    };
    Ok(base.join("kedger/mirror"))
}

fn home() -> Result<PathBuf> {
    std::env::home_dir()
        .filter(|home| home.is_absolute())
        .ok_or(Error::NoHome)
}
