//! The secrets that an operator stores with a cluster, under kOps' names.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StoredSecret {
    /// The entries of the Secret with Cilium's IPsec keys.
    CiliumPassword,
    /// Registries' credentials, as `docker login` writes them.
    DockerConfig,
    /// An `EncryptionConfiguration` for the API servers.
    EncryptionConfig,
}

impl StoredSecret {
    pub const ALL: [Self; 3] = [
        Self::CiliumPassword,
        Self::DockerConfig,
        Self::EncryptionConfig,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::CiliumPassword => "ciliumpassword",
            Self::DockerConfig => "dockerconfig",
            Self::EncryptionConfig => "encryptionconfig",
        }
    }
}

impl fmt::Display for StoredSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
