//! A cluster's files, packed into one string.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::Duplicate;

/// A cluster's name and files. It holds the cluster's keys in the clear.
#[derive(Clone, Serialize, Deserialize)]
pub struct PackedState {
    pub name: String,
    pub(crate) files: Duplicate,
}

impl PackedState {
    /// One without files.
    pub fn empty(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            files: Duplicate::default(),
        }
    }

    /// Encodes it as a string that needs no JSON escapes, so that it can be found in a state file.
    pub fn pack(&self) -> String {
        BASE64_STANDARD.encode(serde_json::json!(self).to_string())
    }

    /// The inverse of [`PackedState::pack`]. Returns `None` for any other string.
    pub fn unpack(word: &str) -> Option<Self> {
        serde_json::from_slice(&BASE64_STANDARD.decode(word).ok()?).ok()
    }
}

impl fmt::Debug for PackedState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PackedState({:?})", self.name)
    }
}
