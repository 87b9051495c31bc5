//! The content of a cluster's keyring: an age identity file whose comments name its recipients.
#![allow(deprecated, reason = "every release of the age program reads X25519")]

use std::collections::BTreeSet;
use std::io::{Read, Write};

use age::armor::{ArmoredReader, ArmoredWriter, Format};
use age::x25519::Identity;
use age::{DecryptError, Decryptor, EncryptError, Encryptor};
use secrecy::{ExposeSecret, SecretString};

use super::Protection;
use crate::{Error, Result};

/// Recipients are listed in the encrypted text, so write access to the store is not enough to add one.
const RECIPIENT: &str = "# recipient: ";
const STARTS: [&str; 2] = ["-----BEGIN AGE ENCRYPTED FILE-----", "age-encryption.org/"];

#[derive(Clone)]
pub struct Keyring {
    pub(super) protection: Protection,
    key: Identity,
    /// Kept only until every file has been encrypted again.
    old_keys: Vec<Identity>,
}

impl Keyring {
    pub(super) fn new(protection: Protection) -> Self {
        Self {
            protection,
            key: Identity::generate(),
            old_keys: Vec::new(),
        }
    }

    /// A keyring with a new key for writing, and all of this one's keys for reading.
    pub(super) fn succeeded(&self, protection: Protection) -> Self {
        Self {
            old_keys: self.keys().cloned().collect(),
            ..Self::new(protection)
        }
    }

    pub(super) fn has_old_keys(&self) -> bool {
        !self.old_keys.is_empty()
    }

    pub(super) fn without_old_keys(&self) -> Self {
        Self {
            old_keys: Vec::new(),
            ..self.clone()
        }
    }

    pub(super) fn shared_with(self, protection: Protection) -> Self {
        Self { protection, ..self }
    }

    pub(super) fn public(&self) -> String {
        self.key.to_public().to_string()
    }

    pub(super) fn recipient(&self) -> Box<dyn age::Recipient + Send> {
        Box::new(self.key.to_public())
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Identity> {
        [&self.key].into_iter().chain(&self.old_keys)
    }

    pub fn encrypt(&self, plain: &[u8]) -> Result<Vec<u8>> {
        encrypt(&[self.recipient()], plain)
    }

    pub(super) fn decrypt(&self, stored: &[u8]) -> Option<Vec<u8>> {
        decrypt(self.keys().map(|key| key as _), stored).ok()
    }

    pub(super) fn to_text(&self) -> SecretString {
        let mut text = String::new();
        if let Protection::Recipients(recipients) = &self.protection {
            text.extend(recipients.iter().map(|it| format!("{RECIPIENT}{it}\n")));
        }
        for key in self.keys() {
            text.extend([key.to_string().expose_secret(), "\n"]);
        }
        text.into()
    }

    pub(super) fn from_text(text: &[u8]) -> Option<Self> {
        let (mut recipients, mut keys) = (BTreeSet::new(), Vec::new());
        for line in str::from_utf8(text).ok()?.lines() {
            match line.strip_prefix(RECIPIENT) {
                Some(recipient) => drop(recipients.insert(recipient.parse().ok()?)),
                None => keys.push(line.parse().ok()?),
            }
        }
        let mut keys = keys.into_iter();
        Some(Self {
            protection: match recipients.is_empty() {
                true => Protection::Passphrase,
                false => Protection::Recipients(recipients),
            },
            key: keys.next()?,
            old_keys: keys.collect(),
        })
    }
}

pub fn is_encrypted(stored: &[u8]) -> bool {
    STARTS
        .iter()
        .any(|start| stored.starts_with(start.as_bytes()))
}

pub fn needs_passphrase(stored: &[u8]) -> Result<bool, DecryptError> {
    Ok(Decryptor::new_buffered(ArmoredReader::new(stored))?.is_scrypt())
}

pub fn encrypt(recipients: &[Box<dyn age::Recipient + Send>], plain: &[u8]) -> Result<Vec<u8>> {
    let encrypt = || {
        let encryptor = Encryptor::with_recipients(recipients.iter().map(|it| &**it as _))?;
        let armor = ArmoredWriter::wrap_output(Vec::new(), Format::AsciiArmor)?;
        let mut writer = encryptor.wrap_output(armor)?;
        writer.write_all(plain)?;
        Ok(writer.finish()?.finish()?)
    };
    encrypt().map_err(|error: EncryptError| match error {
        EncryptError::IncompatibleRecipients { .. } => Error::refused(
            "age does not mix post-quantum recipients (age1pq1...) with others",
            "use keys of one kind",
        ),
        other => Error::refused(format!("cannot encrypt: {other}"), "check the recipients"),
    })
}

pub fn decrypt<'a>(
    identities: impl Iterator<Item = &'a dyn age::Identity>,
    stored: &[u8],
) -> Result<Vec<u8>, DecryptError> {
    let mut plain = Vec::new();
    Decryptor::new_buffered(ArmoredReader::new(stored))?
        .decrypt(identities)?
        .read_to_end(&mut plain)?;
    Ok(plain)
}
