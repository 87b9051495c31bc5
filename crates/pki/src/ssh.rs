use serde::{Deserialize, Serialize};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};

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
    /// A new key.
    pub fn generate() -> Result<Self> {
        let key = PrivateKey::from(Ed25519Keypair::from_seed(&random::bytes()?));
        let private = key.to_openssh(LineEnding::LF).map_err(Error::generate)?;
        Ok(Self {
            private: Secret::new(private.as_str()),
            public: key.public_key().to_openssh().map_err(Error::generate)?,
        })
    }
}
