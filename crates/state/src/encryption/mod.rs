//! Encrypting a cluster's files with age.
//!
//! The files are encrypted to a key of the cluster's own, and only that key, in the keyring, to
//! the operators' passphrase or recipients. So a command runs scrypt once however much it reads
//! and writes, and a new recipient changes one file.

mod change;
mod cipher;
mod envelope;
mod keychain;
mod keyring;
mod recipient;

use std::sync::Arc;

pub use change::Change;
pub use cipher::{Cipher, Encrypting};
pub use envelope::Envelope;
pub use keychain::Keychain;
pub use keyring::{Keyring, is_encrypted};
pub use recipient::{Protection, Recipient};

use crate::layout::KEYRING;
use crate::{ClusterStore, Locked, Notice, Result};

impl ClusterStore {
    /// Who can read the cluster, or `None` if it is not encrypted.
    pub async fn protection(&self) -> Result<Option<Protection>> {
        self.require().await?;
        Ok(self.keyring().await?.map(|ring| ring.protection.clone()))
    }

    /// The keyring as it is now, if the cluster is encrypted.
    pub(crate) async fn keyring(&self) -> Result<Option<Arc<Keyring>>> {
        match self.stored(KEYRING).await? {
            Some(sealed) => self.store.keychain.open(self, sealed).await.map(Some),
            None => Ok(None),
        }
    }

    /// Decrypts `file`, which was read as `stored` from a folder that holds `files`.
    pub(crate) async fn reveal(
        &self,
        file: &str,
        stored: Vec<u8>,
        files: &[String],
    ) -> Result<Option<Vec<u8>>> {
        if !keyring::is_encrypted(&stored) {
            if files.iter().any(|file| file == KEYRING) {
                self.warn_of_unfinished_change();
            }
            return Ok(Some(stored));
        }
        let known = self.store.keychain.known(&self.name).await;
        if let Some(plain) = known.and_then(|ring| ring.decrypt(&stored)) {
            return Ok(Some(plain));
        }
        let ring = self.keyring().await?;
        if ring.as_ref().is_some_and(|ring| ring.has_old_keys()) {
            self.warn_of_unfinished_change();
        }
        if let Some(plain) = ring.as_ref().and_then(|ring| ring.decrypt(&stored)) {
            return Ok(Some(plain));
        }
        // Readers take no lock, so the key may have been changed between the two reads.
        match self.stored(file).await? {
            None => Ok(None),
            Some(newer) if newer != stored => Box::pin(self.reveal(file, newer, &[])).await,
            Some(_) if ring.is_none() => {
                Err(self.damaged(file, format!("it is encrypted, and {KEYRING} is missing")))
            }
            Some(_) => Err(self.damaged(file, format!("no key in {KEYRING} decrypts it"))),
        }
    }

    fn warn_of_unfinished_change(&self) {
        self.store.tell(Notice::Warning(format!(
            "a change to the encryption of {} is unfinished; \
             `kedger encrypt state` or `kedger decrypt state` finishes it",
            self.name
        )));
    }
}

impl Locked {
    /// The cluster's keyring. A new cluster gets one before anything else is written, if the
    /// operator has a key.
    pub(crate) async fn find_keyring(&self) -> Result<Option<Arc<Keyring>>> {
        let cluster = self.cluster();
        let ring = cluster.keyring().await?;
        if ring.is_some() || cluster.exists().await? {
            return Ok(ring);
        }
        let Some(protection) = cluster.store.keychain.own_protection().await? else {
            return Ok(None);
        };
        let note = format!(
            "the state of {} is encrypted with {protection}",
            cluster.name
        );
        let ring = self.store_keyring(Keyring::new(protection), false).await?;
        cluster.store.tell(Notice::Note(note));
        Ok(Some(ring))
    }

    async fn store_keyring(&self, ring: Keyring, new_passphrase: bool) -> Result<Arc<Keyring>> {
        let (cluster, ring) = (self.cluster(), Arc::new(ring));
        let keychain = &cluster.store.keychain;
        let sealed = keychain.seal(&cluster.name, &ring, new_passphrase).await?;
        self.store(KEYRING, sealed).await?;
        Ok(ring)
    }
}
