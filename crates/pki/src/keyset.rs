//! One key that signs, and others that are only trusted. A rotation adds a key, promotes it, and
//! distrusts the one before.

use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A key of a keyset.
pub trait Key: Clone + PartialEq {
    /// An identifier that reveals nothing of the secret.
    fn id(&self) -> String;

    /// Its validity period, if it has one.
    fn validity(&self) -> Option<(Timestamp, Timestamp)> {
        None
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Keyset<T> {
    pub primary: T,
    /// Trusted, and never yet promoted. The newest is the last.
    #[serde(default = "Vec::new")]
    secondaries: Vec<T>,
    /// Trusted, and formerly the primary.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    former: Vec<T>,
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    distrusted: Vec<T>,
}

/// A key's status in its keyset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyStatus {
    Primary,
    /// Trusted, and never yet promoted.
    Candidate,
    /// Trusted, and formerly the primary.
    Former,
    Distrusted,
}

/// The details of a key that are safe to show.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub id: String,
    pub status: KeyStatus,
    pub validity: Option<(Timestamp, Timestamp)>,
}

/// The rotation operations that every keyset supports.
pub trait Rotating {
    /// Every key: the primary first, and candidates from the oldest to the newest.
    fn entries(&self) -> Vec<Entry>;

    /// Changes a key's status. A primary that is displaced stays trusted.
    fn set_status(&mut self, id: &str, status: KeyStatus) -> Result<()>;
}

impl<T> Keyset<T> {
    pub fn new(primary: T) -> Self {
        Self {
            primary,
            secondaries: Vec::new(),
            former: Vec::new(),
            distrusted: Vec::new(),
        }
    }

    /// Every key that has been the primary and no longer is, trusted or not.
    pub fn retired(&self) -> impl Iterator<Item = &T> {
        self.former.iter().chain(&self.distrusted)
    }

    /// Every trusted key, the primary first.
    pub fn trusted(&self) -> impl Iterator<Item = &T> {
        std::iter::once(&self.primary)
            .chain(&self.secondaries)
            .chain(&self.former)
    }

    pub fn is_lone(&self) -> bool {
        self.trusted().count() + self.distrusted.len() == 1
    }
}

impl<T: Key> Keyset<T> {
    /// Adds a candidate, unless the key is there already, and returns its ID.
    pub fn add(&mut self, key: T) -> String {
        let id = key.id();
        if self.entries().iter().all(|entry| entry.id != id) {
            self.secondaries.push(key);
        }
        id
    }

    /// Trusts all that `other` does, and returns whether that is more than before.
    pub fn also_trust(&mut self, other: &Self) -> bool {
        let lacking = other
            .trusted()
            .filter(|key| self.trusted().all(|own| own != *key));
        let lacking: Vec<_> = lacking.cloned().collect();
        self.distrusted.retain(|key| !lacking.contains(key));
        self.former.extend_from_slice(&lacking);
        !lacking.is_empty()
    }
}

impl<T: Key> Rotating for Keyset<T> {
    fn entries(&self) -> Vec<Entry> {
        let lists = [
            (KeyStatus::Primary, std::slice::from_ref(&self.primary)),
            (KeyStatus::Candidate, &self.secondaries),
            (KeyStatus::Former, &self.former),
            (KeyStatus::Distrusted, &self.distrusted),
        ];
        let entries = lists.into_iter().flat_map(|(status, keys)| {
            keys.iter().map(move |key| Entry {
                id: key.id(),
                status,
                validity: key.validity(),
            })
        });
        entries.collect()
    }

    fn set_status(&mut self, id: &str, status: KeyStatus) -> Result<()> {
        if self.primary.id() == id {
            return match status {
                KeyStatus::Distrusted => Err(Error::Primary(id.to_owned())),
                _ => Ok(()),
            };
        }
        let lists = [
            &mut self.secondaries,
            &mut self.former,
            &mut self.distrusted,
        ];
        let key = lists
            .into_iter()
            .find_map(|keys| Some(keys.remove(keys.iter().position(|key| key.id() == id)?)));
        let key = key.ok_or_else(|| Error::NoKey(id.to_owned()))?;
        match status {
            KeyStatus::Primary => self.former.push(std::mem::replace(&mut self.primary, key)),
            KeyStatus::Candidate => self.secondaries.push(key),
            KeyStatus::Former => self.former.push(key),
            KeyStatus::Distrusted => self.distrusted.push(key),
        }
        Ok(())
    }
}

pub(crate) fn fingerprint(public: &str) -> String {
    format!(
        "{:.16}",
        hex::encode(digest(&SHA256, public.trim().as_bytes()))
    )
}

/// Stores a keyset that has never been rotated as its one key.
pub(crate) mod or_lone {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Keyset;

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored<T> {
        Set(Keyset<T>),
        Lone(T),
    }

    pub fn serialize<T: Serialize, S: Serializer>(
        set: &Keyset<T>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        match set.is_lone() {
            true => set.primary.serialize(to),
            false => set.serialize(to),
        }
    }

    pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Keyset<T>, D::Error> {
        Ok(match Stored::deserialize(from)? {
            Stored::Set(set) => set,
            Stored::Lone(key) => Keyset::new(key),
        })
    }
}
