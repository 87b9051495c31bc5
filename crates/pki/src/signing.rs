use serde::{Deserialize, Serialize};

use crate::ca::new_key;
use crate::keyset::{Key, Keyset, fingerprint};
use crate::{Result, Secret};

/// The key that signs service account tokens, and any others whose tokens are still accepted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SigningKey(pub(crate) Keyset<KeyParts>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KeyParts {
    public: String,
    private: Secret,
}

impl Key for KeyParts {
    fn id(&self) -> String {
        fingerprint(&self.public)
    }
}

impl SigningKey {
    /// A new ECDSA P-256 key.
    pub fn new() -> Result<Self> {
        let key = new_key()?;
        Ok(Self(Keyset::new(KeyParts {
            public: key.public_key_pem(),
            private: Secret::new(key.serialize_pem()),
        })))
    }

    /// The key that signs, as PKCS #8 PEM.
    pub fn private_pem(&self) -> &Secret {
        &self.0.primary.private
    }

    /// Every key that verifies, as PEM.
    pub fn public_pems(&self) -> String {
        self.0.trusted().map(|key| key.public.as_str()).collect()
    }
}
