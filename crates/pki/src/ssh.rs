use serde::{Deserialize, Serialize};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};

use crate::keyset::{Key, Keyset, fingerprint, or_lone};
use crate::{Error, Result, Secret, random};

/// An Ed25519 key for SSH, a user's or a host's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SshKey {
    /// The key in OpenSSH's format, with no passphrase.
    pub private: Secret,
    /// A line for `authorized_keys`, with no comment and no line end.
    pub public: String,
}

impl SshKey {
    pub fn generate() -> Result<Self> {
        Self::from_seed(&random::bytes()?)
    }

    pub(crate) fn from_seed(seed: &[u8; 32]) -> Result<Self> {
        let key = PrivateKey::from(Ed25519Keypair::from_seed(seed));
        let private = key.to_openssh(LineEnding::LF).map_err(Error::generate)?;
        Ok(Self {
            private: Secret::new(private.as_str()),
            public: key.public_key().to_openssh().map_err(Error::generate)?,
        })
    }
}

impl Key for SshKey {
    fn id(&self) -> String {
        fingerprint(&self.public)
    }
}

/// The key that logs in to a cluster's machines, and any others that they admit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SshKeys(#[serde(with = "or_lone")] pub(crate) Keyset<SshKey>);

impl SshKeys {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(Keyset::new(SshKey::generate()?)))
    }

    /// Those that have been rotated out.
    pub fn retired(&self) -> impl Iterator<Item = &SshKey> {
        self.0.retired()
    }

    /// The authorized public keys, in an order that a promotion does not change.
    pub fn public_keys(&self) -> impl Iterator<Item = &str> {
        let keys = self.0.trusted().map(|key| key.public.as_str());
        keys.collect::<std::collections::BTreeSet<_>>().into_iter()
    }
}

impl std::ops::Deref for SshKeys {
    type Target = SshKey;

    fn deref(&self) -> &SshKey {
        &self.0.primary
    }
}
