//! A cluster's own key, for what is kept outside its state.

use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;

pub use age::stream::StreamWriter as Encrypting;
use age::{Decryptor, Encryptor};

use super::Keyring;
use crate::layout::{self, KEYRING};
use crate::{ClusterStore, Duplicate, Protection, Result};

/// Encrypts and decrypts streams, in age's format.
#[derive(Clone)]
pub struct Cipher(Arc<Keyring>);

impl Cipher {
    /// The public key, `age1...`, which is all that encryption needs.
    pub fn public_key(&self) -> String {
        self.0.public()
    }

    /// The stream is complete only after it has been finished.
    pub fn encrypt<W: Write>(&self, output: W) -> io::Result<Encrypting<W>> {
        let encryptor = Encryptor::with_recipients([&*self.0.recipient() as _].into_iter());
        encryptor.map_err(io::Error::other)?.wrap_output(output)
    }

    /// Reading fails if the stream has been modified or truncated.
    pub fn decrypt<R: BufRead>(&self, input: R) -> io::Result<impl Read + use<R>> {
        let decryptor = Decryptor::new_buffered(input).map_err(io::Error::other)?;
        let reader = decryptor.decrypt(self.0.keys().map(|key| key as _));
        reader.map_err(io::Error::other)
    }
}

impl ClusterStore {
    /// The cluster's key, if it is encrypted.
    pub async fn cipher(&self) -> Result<Option<Cipher>> {
        Ok(self.keyring().await?.map(Cipher))
    }

    /// The cluster's files, encrypted for those readers only. The cluster keeps its own key if it
    /// has one, so that whatever was encrypted with that key stays readable.
    pub async fn duplicate_for(&self, readers: Protection) -> Result<Duplicate> {
        let mut duplicate = self.duplicate().await?;
        let ring = match self.keyring().await? {
            Some(ring) => Keyring::clone(&ring),
            None => {
                let ring = Keyring::new(readers.clone());
                for file in self.files().await? {
                    if layout::is_content(&file)
                        && let Some(plain) = self.stored(&file).await?
                    {
                        duplicate.insert(&file, &ring.encrypt(&plain)?);
                    }
                }
                ring
            }
        };
        let (ring, keychain) = (Arc::new(ring.shared_with(readers)), &self.store.keychain);
        let new_passphrase = keychain.passphrase(true).await?.is_some();
        duplicate.insert(
            KEYRING,
            &keychain.seal(&self.name, &ring, new_passphrase).await?,
        );
        Ok(duplicate)
    }
}
