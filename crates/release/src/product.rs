//! Rancher's two distributions, which a version names in its suffix.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use semver::Version;

use crate::{Component, Error, SUPPORTED_MINORS};

/// The Kubernetes 1.x minors that have pins for k3s and rke2.
pub const PRODUCT_MINORS: RangeInclusive<u64> = 24..=*SUPPORTED_MINORS.end();

/// A distribution that comes as one program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Product {
    /// Its versions look like `1.33.4+k3s1`.
    K3s,
    /// Its versions look like `1.33.4+rke2r1`.
    Rke2,
}

impl Product {
    /// Both, in order.
    pub const ALL: [Self; 2] = [Self::K3s, Self::Rke2];

    /// The one that `version` is a version of.
    pub fn of(version: &Version) -> Option<Self> {
        Self::ALL.into_iter().find(|product| {
            let revision = version.build.strip_prefix(product.suffix());
            revision.is_some_and(|revision| revision.parse::<u16>().is_ok())
        })
    }

    /// Its name, which is also its program's.
    pub fn name(self) -> &'static str {
        self.program().name()
    }

    /// What its versions have between `+` and the number of the revision.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::K3s => "k3s",
            Self::Rke2 => "rke2r",
        }
    }

    /// The download that holds its program.
    pub fn program(self) -> Component {
        match self {
            Self::K3s => Component::K3s,
            Self::Rke2 => Component::Rke2,
        }
    }

    /// The address that redirects to the page of a channel's release.
    pub fn channel_url(self, channel: &str) -> String {
        format!("https://update.{self}.io/v1-release/channels/{channel}")
    }

    /// Where a mirror keeps the file that holds a channel's version.
    pub fn channel_path(self, channel: &str) -> String {
        format!("channels/{self}/{channel}")
    }
}

impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Product {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let found = Self::ALL.into_iter().find(|product| product.name() == text);
        found.ok_or_else(|| Error::UnknownProduct(text.to_owned()))
    }
}

/// The version of the Kubernetes in a release. A product's release candidate is one of the
/// product, around a finished Kubernetes.
pub fn upstream_version(version: &Version) -> Version {
    match Product::of(version) {
        Some(_) => Version::new(version.major, version.minor, version.patch),
        None => version.clone(),
    }
}
