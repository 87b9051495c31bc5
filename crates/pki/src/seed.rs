use base64::prelude::{BASE64_STANDARD, Engine};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, Secret, SshKey, random};

/// Enough characters for 256 bits.
const LENGTH: usize = 50;

/// A secret from which keys are derived, so that whoever has it can derive them again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Seed(Secret);

impl Seed {
    pub fn generate() -> Result<Self> {
        Ok(Self(Secret::new(random::random_id(LENGTH)?)))
    }

    /// Derives a seed from another secret, without revealing that secret.
    pub fn from_secret(secret: &Secret) -> Self {
        Self(Secret::new(hex::encode(
            Self(secret.clone()).derive("seed"),
        )))
    }

    /// The same key for the same `purpose`, and an unrelated one for any other.
    pub fn ssh_key(&self, purpose: &str) -> Result<SshKey> {
        SshKey::from_seed(&self.derive(&format!("ssh {purpose}")))
    }

    /// Encrypts and authenticates `plain`, so that only this seed decrypts it.
    pub fn seal(&self, plain: &str) -> Result<String> {
        let (nonce, mut sealed) = (random::bytes()?, plain.as_bytes().to_vec());
        let once = Nonce::assume_unique_for_key(nonce);
        (self.cipher()?)
            .seal_in_place_append_tag(once, Aad::empty(), &mut sealed)
            .map_err(Error::generate)?;
        Ok(BASE64_STANDARD.encode([&nonce[..], &sealed].concat()))
    }

    /// The inverse of [`Seed::seal`]. Returns `None` for any other input.
    pub fn open(&self, sealed: &str) -> Option<String> {
        let mut bytes = BASE64_STANDARD.decode(sealed.trim()).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let once = Nonce::assume_unique_for_key(*nonce);
        let plain = (self.cipher().ok()?).open_in_place(once, Aad::empty(), sealed);
        String::from_utf8(plain.ok()?.to_vec()).ok()
    }

    fn cipher(&self) -> Result<LessSafeKey> {
        let key = UnboundKey::new(&CHACHA20_POLY1305, &self.derive("seal"));
        Ok(LessSafeKey::new(key.map_err(Error::generate)?))
    }

    fn derive(&self, purpose: &str) -> [u8; 32] {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.0.expose().as_bytes());
        let mut bytes = [0; 32];
        bytes.copy_from_slice(hmac::sign(&key, purpose.as_bytes()).as_ref());
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_follows_from_both_the_seed_and_the_purpose() {
        let (seed, other) = (Seed::generate().unwrap(), Seed::generate().unwrap());
        let key = |seed: &Seed, purpose| seed.ssh_key(purpose).unwrap().public;
        assert_eq!(key(&seed, "a"), key(&seed, "a"));
        assert_ne!(key(&seed, "a"), key(&seed, "b"));
        assert_ne!(key(&seed, "a"), key(&other, "a"));
    }

    #[test]
    fn only_its_own_seed_opens_what_is_sealed_and_only_if_it_is_whole() {
        let (seed, other) = (Seed::generate().unwrap(), Seed::generate().unwrap());
        let sealed = seed.seal("progress").unwrap();
        assert_eq!(seed.open(&sealed).as_deref(), Some("progress"));
        assert_eq!(other.open(&sealed), None);
        assert_eq!(seed.open(&sealed[..sealed.len() - 4]), None);
        assert_eq!(seed.open(""), None);
    }
}
