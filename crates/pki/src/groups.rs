//! Certificates that name several organizations, which Kubernetes takes for a user's groups.
//!
//! rcgen keeps one value of each type in a name. So each further organization is given a type of
//! its own that is just as long, and that is overwritten before and after signing.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{DnType, KeyPair, PublicKeyData, SignatureAlgorithm, SigningKey};

/// The last arc of the first stand-in, after 2.5.4. Arcs up to 127 take one byte.
const FIRST_STAND_IN: u8 = 108;
pub(crate) const MOST: usize = 1 + (128 - FIRST_STAND_IN) as usize;
/// An object identifier of three bytes that begins 2.5.4, in DER.
const ATTRIBUTE: [u8; 4] = [0x06, 0x03, 0x55, 0x04];
const ORGANIZATION: u8 = 10;

/// The type under which to give rcgen the organization at `index`.
pub(crate) fn kind(index: usize) -> DnType {
    match index {
        0 => DnType::OrganizationName,
        _ => DnType::CustomDnType(vec![2, 5, 4, u64::from(FIRST_STAND_IN) + index as u64 - 1]),
    }
}

/// Signs a certificate as [`pem`] will give it.
pub(crate) struct Signer(pub KeyPair);

impl PublicKeyData for Signer {
    fn der_bytes(&self) -> &[u8] {
        self.0.der_bytes()
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.0.algorithm()
    }
}

impl SigningKey for Signer {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.0.sign(&overwritten(message))
    }
}

pub(crate) fn pem(certificate: &rcgen::Certificate) -> String {
    let text = BASE64_STANDARD.encode(overwritten(certificate.der()));
    let lines = text.as_bytes().chunks(64).map(String::from_utf8_lossy);
    let body = lines.collect::<Vec<_>>().join("\n");
    format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n")
}

fn overwritten(der: &[u8]) -> Vec<u8> {
    let mut bytes = der.to_vec();
    for (start, window) in der.windows(ATTRIBUTE.len() + 1).enumerate() {
        if window.starts_with(&ATTRIBUTE) && (FIRST_STAND_IN..128).contains(&window[4]) {
            bytes[start + ATTRIBUTE.len()] = ORGANIZATION;
        }
    }
    bytes
}
