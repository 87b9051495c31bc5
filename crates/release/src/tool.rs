//! Helm and age, which the operator's computer downloads when it first needs them.

use std::fmt;

use semver::Version;

use crate::{Arch, Download, Origin, pinned_sum};

/// The one version that kedger runs.
pub const HELM_VERSION: Version = Version::new(4, 2, 0);

/// The version that control planes encrypt their backups with.
pub const AGE_VERSION: Version = Version::new(1, 3, 1);

/// One build of a program that is not part of any release, so that changing it restarts no machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// Runs on the operator's computer.
    Helm(Platform),
    /// Is uploaded to control planes.
    Age(Arch),
}

impl Tool {
    /// The program's file name.
    pub fn program(self) -> &'static str {
        match self {
            Self::Helm(_) => "helm",
            Self::Age(_) => "age",
        }
    }

    pub fn platform(self) -> Platform {
        match self {
            Self::Helm(platform) => platform,
            Self::Age(arch) => Platform::Linux(arch),
        }
    }

    pub fn version(self) -> Version {
        match self {
            Self::Helm(_) => HELM_VERSION,
            Self::Age(_) => AGE_VERSION,
        }
    }

    /// The upstream project's own build.
    pub fn official(self) -> Download {
        let (program, version, platform) = (self.program(), self.version(), self.platform());
        let file = format!("{program}-v{version}-{platform}.tar.gz");
        let (url, path, member) = match self {
            Self::Helm(_) => (
                format!("https://get.helm.sh/{file}"),
                format!("helm/{file}"),
                format!("{platform}/helm"),
            ),
            Self::Age(_) => {
                let path = format!("FiloSottile/age/releases/download/v{version}/{file}");
                (format!("https://github.com/{path}"), path, "age/age".into())
            }
        };
        Download {
            version: version.to_string(),
            official_url: Some(url),
            sha256: pinned_sum(&path).unwrap_or_default().to_owned(),
            origin: Origin::Official,
            members: vec![member],
            path,
        }
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Helm(platform) => write!(f, "Helm {HELM_VERSION} for {platform}"),
            Self::Age(arch) => write!(f, "age {AGE_VERSION} for {arch}"),
        }
    }
}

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
    fn every_build_has_a_pinned_sum() {
        let helm = Platform::ALL.map(Tool::Helm);
        for tool in helm.into_iter().chain(Arch::ALL.map(Tool::Age)) {
            assert_eq!(tool.official().sha256.len(), 64, "{tool}");
        }
    }
}
