use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::Arc;

/// The environment variables that a store takes its settings and secrets from. An empty value
/// counts as none.
#[derive(Clone, Default)]
pub struct Variables(Arc<BTreeMap<OsString, OsString>>);

impl Variables {
    pub(crate) fn of_this_process() -> Self {
        let home = std::env::home_dir().map(|home| ("HOME".into(), home.into()));
        std::env::vars_os().chain(home).collect()
    }

    pub(crate) fn raw(&self, name: &str) -> Option<OsString> {
        let value = self.0.get(OsStr::new(name));
        value.filter(|value| !value.is_empty()).cloned()
    }

    pub(crate) fn get(&self, name: &str) -> Option<String> {
        Some(self.raw(name)?.to_string_lossy().into_owned())
    }

    /// Without the white space that a file with CRLF, or a paste, leaves around a key.
    pub(crate) fn word(&self, name: &str) -> Option<String> {
        let word = self.get(name)?.trim().to_owned();
        Some(word).filter(|word| !word.is_empty())
    }

    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        let path = PathBuf::from(self.raw(name)?);
        let under_home = || Some(self.home()?.join(path.strip_prefix("~").ok()?));
        under_home().or(Some(path))
    }

    pub(crate) fn home(&self) -> Option<PathBuf> {
        self.raw("HOME").map(PathBuf::from)
    }
}

impl<N: Into<OsString>, V: Into<OsString>> FromIterator<(N, V)> for Variables {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter();
        Self(Arc::new(
            pairs
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        ))
    }
}
