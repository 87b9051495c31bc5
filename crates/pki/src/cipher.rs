use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::keyset::{Key, Keyset, or_lone};
use crate::{Result, Secret, random, random_id};

/// What a cluster's first key is called in the data that it has encrypted.
const FIRST: &str = "key1";

/// The key that encrypts Secrets in etcd, and any others that still decrypt them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SecretsKey(#[serde(with = "or_lone")] pub(crate) Keyset<Cipher>);

/// Thirty-two bytes, as base64.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Cipher {
    First(Secret),
    Later { name: String, secret: Secret },
}

impl SecretsKey {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(Keyset::new(Cipher::First(secret()?))))
    }

    pub(crate) fn add(&mut self) -> Result<String> {
        let (name, secret) = (format!("key-{}", random_id(12)?), secret()?);
        Ok(self.0.add(Cipher::Later { name, secret }))
    }

    /// The key that encrypts.
    pub fn expose(&self) -> &str {
        self.0.primary.secret().expose()
    }

    /// Every key that decrypts, with its name. The first encrypts.
    pub fn all(&self) -> impl Iterator<Item = (String, &Secret)> {
        self.0.trusted().map(|key| (key.id(), key.secret()))
    }

    /// Also decrypts what `other` does, and returns whether that is more than before.
    pub fn also_trust(&mut self, other: &Self) -> bool {
        self.0.also_trust(&other.0)
    }
}

impl Cipher {
    fn secret(&self) -> &Secret {
        let (Self::First(secret) | Self::Later { secret, .. }) = self;
        secret
    }
}

impl Key for Cipher {
    fn id(&self) -> String {
        match self {
            Self::First(_) => FIRST.to_owned(),
            Self::Later { name, .. } => name.clone(),
        }
    }
}

fn secret() -> Result<Secret> {
    Ok(Secret::new(BASE64_STANDARD.encode(random::bytes::<32>()?)))
}
