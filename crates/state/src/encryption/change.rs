//! Turning encryption on and off, and changing who can read.
//!
//! A key is added to the stored keyring before any file needs it and stays until none does, so
//! every file is readable wherever a change is interrupted.

use std::collections::BTreeSet;

use tokio::sync::OnceCell;

use super::keychain::SET_IDENTITY;
use super::{Keyring, Protection, Recipient};
use crate::layout::{self, KEYRING};
use crate::{ClusterStore, Error, Locked, Result};

/// A change to a cluster's encryption.
#[derive(Clone, Debug)]
pub enum Change {
    /// A new key for the same readers; for a plain cluster, as if the operator created it now.
    Encrypt,
    /// A new key, under the operator's passphrase, or the new passphrase if one is given.
    UsePassphrase,
    /// A new key, for the operator and these others.
    UseRecipients(Vec<Recipient>),
    /// Keeps the key, and adds these recipients.
    Add(Vec<Recipient>),
    /// A new key, without these recipients.
    Remove(Vec<Recipient>),
    Decrypt,
}

impl ClusterStore {
    /// Applies a change under the cluster's lock, and returns the new protection. A change that
    /// would lock this operator out is refused.
    pub async fn change_encryption(&self, change: &Change) -> Result<Option<Protection>> {
        self.require().await?;
        let mut locked = self.lock("a change of encryption").await?;
        // It may have been deleted during the wait for the lock.
        self.require().await?;
        let old = self.keyring().await?;
        let Some(protection) = self.protection_after(change, old.as_deref()).await? else {
            if old.is_some() {
                locked.keyring = OnceCell::from(None);
                locked.rewrite(locked.contents().await?).await?;
                locked.delete(KEYRING).await?;
            }
            return locked.release().await.map(|()| None);
        };
        let keychain = &self.store.keychain;
        let new_passphrase = keychain.passphrase(true).await?.is_some();
        keychain.check(&protection, new_passphrase).await?;
        match (change, old) {
            (Change::Add(_), Some(old)) => {
                let mut ring = Keyring::clone(&old);
                ring.protection = protection.clone();
                locked.store_keyring(ring, false).await?;
            }
            (_, old) => {
                let ring = match old {
                    Some(old) => old.succeeded(protection.clone()),
                    None => Keyring::new(protection.clone()),
                };
                locked.encrypt_with(ring, new_passphrase).await?;
                locked.warn_of_old_versions();
            }
        }
        locked.release().await.map(|()| Some(protection))
    }

    async fn protection_after(
        &self,
        change: &Change,
        old: Option<&Keyring>,
    ) -> Result<Option<Protection>> {
        let own = self.store.keychain.own_protection();
        let recipients = match (change, old) {
            (Change::Decrypt, _) => return Ok(None),
            (Change::UsePassphrase, _) => return Ok(Some(Protection::Passphrase)),
            (Change::Encrypt, Some(old)) => return Ok(Some(old.protection.clone())),
            (Change::Encrypt, None) => {
                let help = "set KEDGER_STATE_PASSPHRASE, or name an age identity file in \
                            KEDGER_STATE_IDENTITY_FILE";
                let no_key = || Error::refused("there is no key to encrypt with", help);
                return own.await?.ok_or_else(no_key).map(Some);
            }
            (Change::UseRecipients(others), _) => match own.await? {
                Some(Protection::Recipients(own)) => own.iter().chain(others).cloned().collect(),
                _ => {
                    let reason = "you would have no key to read the state with";
                    return Err(Error::refused(reason, SET_IDENTITY));
                }
            },
            (Change::Add(added), _) => {
                let present = self.recipients_in(old)?.iter();
                present.chain(added).cloned().collect()
            }
            (Change::Remove(removed), _) => self.recipients_without(removed, old)?,
        };
        Ok(Some(Protection::Recipients(recipients)))
    }

    fn recipients_in<'a>(&self, ring: Option<&'a Keyring>) -> Result<&'a BTreeSet<Recipient>> {
        match ring.map(|ring| &ring.protection) {
            Some(Protection::Recipients(recipients)) => Ok(recipients),
            _ => Err(Error::refused(
                format!("the state of {} is not encrypted to recipients", self.name),
                "begin with `kedger encrypt state --recipient KEY`",
            )),
        }
    }

    fn recipients_without(
        &self,
        removed: &[Recipient],
        ring: Option<&Keyring>,
    ) -> Result<BTreeSet<Recipient>> {
        let mut recipients = self.recipients_in(ring)?.clone();
        // An interrupted removal has already taken them off the list.
        let is_resumed = ring.is_some_and(Keyring::has_old_keys);
        let unknown = removed.iter().find(|it| !recipients.contains(it));
        if let Some(unknown) = unknown.filter(|_| !is_resumed) {
            return Err(Error::refused(
                format!("{unknown} is not a recipient of {}", self.name),
                "`kedger get recipients` lists them",
            ));
        }
        recipients.retain(|it| !removed.contains(it));
        if recipients.is_empty() {
            return Err(Error::refused(
                "removing the last recipient would lock everyone out",
                "add another first, or turn encryption off with `kedger decrypt state`",
            ));
        }
        Ok(recipients)
    }
}

impl Locked {
    async fn encrypt_with(&mut self, ring: Keyring, new_passphrase: bool) -> Result<()> {
        let contents = self.contents().await?;
        let ring = self.store_keyring(ring, new_passphrase).await?;
        self.keyring = OnceCell::from(Some(ring.clone()));
        self.rewrite(contents).await?;
        if ring.has_old_keys() {
            self.store_keyring(ring.without_old_keys(), new_passphrase)
                .await?;
        }
        Ok(())
    }

    /// Read before anything is written, so that a damaged file stops a change at its start.
    async fn contents(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let (cluster, mut contents) = (self.cluster(), Vec::new());
        for file in cluster.files().await? {
            if layout::is_content(&file)
                && let Some(stored) = cluster.stored(&file).await?
                && let Some(plain) = cluster.reveal(&file, stored, &[]).await?
            {
                contents.push((file, plain));
            }
        }
        Ok(contents)
    }

    async fn rewrite(&self, contents: Vec<(String, Vec<u8>)>) -> Result<()> {
        for (file, plain) in contents {
            self.put(&file, plain).await?;
        }
        Ok(())
    }
}
