use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// Who can open a cluster's keyring. age allows no mix of the two.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Protection {
    Passphrase,
    Recipients(BTreeSet<Recipient>),
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passphrase => f.write_str("a passphrase"),
            Self::Recipients(all) if all.len() == 1 => f.write_str("the key of 1 recipient"),
            Self::Recipients(all) => write!(f, "the keys of {} recipients", all.len()),
        }
    }
}

/// An age public key: `age1...` or `age1pq1...`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Recipient(String);

impl Recipient {
    #[allow(deprecated, reason = "most people's age keys are X25519")]
    pub(super) fn key(&self) -> Result<Box<dyn age::Recipient + Send>> {
        if let Ok(key) = self.0.parse::<age::x25519::Recipient>() {
            return Ok(Box::new(key));
        }
        // The text is not quoted: it may be the secret key, given by mistake.
        match self.0.parse::<age::pq::Recipient>() {
            Ok(key) => Ok(Box::new(key)),
            Err(_) => Err(Error::refused(
                "a recipient is not an age public key",
                "give the key that starts with age1, which `age-keygen -y IDENTITY_FILE` prints",
            )),
        }
    }
}

impl FromStr for Recipient {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let recipient = Self(text.to_owned());
        recipient.key()?;
        Ok(recipient)
    }
}

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
