//! Helm, which runs on the operator's computer.

use std::fmt;

use semver::Version;

use crate::{Arch, Download, Origin, pinned_sum};

/// The one version that kedger runs.
pub const HELM_VERSION: Version = Version::new(4, 2, 0);

/// A kind of computer that kedger runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    Linux(Arch),
    MacOs(Arch),
}

impl Platform {
    /// Every platform.
    pub const ALL: [Self; 4] = [
        Self::Linux(Arch::Amd64),
        Self::Linux(Arch::Arm64),
        Self::MacOs(Arch::Amd64),
        Self::MacOs(Arch::Arm64),
    ];

    /// This computer's, if it is one of these.
    pub fn host() -> Option<Self> {
        match std::env::consts::OS {
            "linux" => Arch::host().map(Self::Linux),
            "macos" => Arch::host().map(Self::MacOs),
            _ => None,
        }
    }

    /// The official build of Helm for it.
    pub fn helm(self) -> Download {
        let file = format!("helm-v{HELM_VERSION}-{self}.tar.gz");
        let path = format!("helm/{file}");
        Download {
            version: HELM_VERSION.to_string(),
            official_url: Some(format!("https://get.helm.sh/{file}")),
            sha256: pinned_sum(&path).unwrap_or_default().to_owned(),
            origin: Origin::Official,
            members: vec![format!("{self}/helm")],
            path,
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Linux(arch) => write!(f, "linux-{arch}"),
            Self::MacOs(arch) => write!(f, "darwin-{arch}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn helm_has_a_pinned_sum_on_every_platform() {
        for platform in Platform::ALL {
            assert_eq!(platform.helm().sha256.len(), 64, "{platform}");
        }
    }
}
