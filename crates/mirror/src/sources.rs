//! Everything outside this process that a release comes from. Tests replace each part.

use std::path::PathBuf;

use kedger_release::{Arch, Release};
use semver::Version;
use url::Url;

use crate::http::Http;
use crate::{Error, Result};

pub(crate) struct Sources {
    pub(crate) http: Http,
    /// With a base, `https://HOST/PATH` is fetched from `BASE/HOST/PATH`.
    pub(crate) official_base: Option<Url>,
    /// The folder of the package tools; empty means `PATH`.
    pub(crate) programs: PathBuf,
    /// The pinned sum of a path below a mirror.
    pub(crate) pinned_sum: fn(&str) -> Option<&'static str>,
}

impl Default for Sources {
    fn default() -> Self {
        Self {
            http: Http::default(),
            official_base: None,
            programs: PathBuf::new(),
            pinned_sum: kedger_release::pinned_sum,
        }
    }
}

impl Sources {
    /// Where to ask for an official address.
    pub(crate) fn official(&self, address: &str) -> Result<Url> {
        let address = match &self.official_base {
            Some(base) => address.replacen("https://", base.as_str(), 1),
            None => address.to_owned(),
        };
        Url::parse(&address).map_err(|error| Error::unusable(&address, error))
    }

    pub(crate) fn outline(&self, version: &Version, arch: Arch) -> Result<Release> {
        let mut release = Release::outline(version, arch)?;
        for file in release.files.values_mut() {
            file.sha256 = (self.pinned_sum)(&file.path).unwrap_or_default().to_owned();
        }
        Ok(release)
    }
}
