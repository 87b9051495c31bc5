//! A file outside the store, such as a saved plan, that is encrypted as the cluster's state is.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Keyring;
use crate::{ClusterStore, Error, Result};

/// Text in age's ASCII armour.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Envelope {
    /// A key of its own, encrypted to the operators, if the cluster has none yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    keyring: Option<String>,
    content: String,
}

impl ClusterStore {
    /// `None` if the cluster's state is not encrypted, or would not be if it were created now.
    pub async fn seal(&self, plain: &[u8]) -> Result<Option<Envelope>> {
        let text = |armoured: Vec<u8>| String::from_utf8_lossy(&armoured).into_owned();
        let (keychain, mut keyring) = (&self.store.keychain, None);
        let mut ring = self.keyring().await?;
        if !self.exists().await?
            && let Some(protection) = keychain.own_protection().await?
        {
            let own = ring.insert(Arc::new(Keyring::new(protection)));
            keyring = Some(text(keychain.seal(&self.name, own, false).await?));
        }
        let content = ring.map(|ring| ring.encrypt(plain)).transpose()?;
        Ok(content
            .map(text)
            .map(|content| Envelope { keyring, content }))
    }

    /// `address` is where the envelope was found.
    pub async fn unseal(&self, envelope: &Envelope, address: &str) -> Result<Vec<u8>> {
        let ring = match &envelope.keyring {
            Some(sealed) => Some(
                self.store
                    .keychain
                    .open(self, sealed.clone().into())
                    .await?,
            ),
            None => self.keyring().await?,
        };
        let plain = ring.and_then(|ring| ring.decrypt(envelope.content.as_bytes()));
        plain.ok_or_else(|| {
            Error::refused(
                format!("no key of {} decrypts {address}", self.address()),
                "it has been edited, it is another cluster's, or the state's encryption has changed since",
            )
        })
    }
}
