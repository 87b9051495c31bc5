//! What a backup is called, and what its index says.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::{FORMAT, StateCopy};

const TIME: &str = "%Y%m%dT%H%M%SZ";

/// Why a backup was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reason {
    Scheduled,
    Asked,
    Upgrade,
    /// At the end of an update that changed the cluster.
    Update,
    /// Of the data that a restore was about to replace.
    Restore,
    /// Just before the cluster was deleted.
    Delete,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Scheduled => "scheduled",
            Self::Asked => "asked",
            Self::Upgrade => "upgrade",
            Self::Update => "update",
            Self::Restore => "restore",
            Self::Delete => "delete",
        })
    }
}

/// A backup's ID, such as `20260314T091500Z-asked`. It says all that pruning needs to know, so a
/// machine needs no right to read files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    /// In whole seconds.
    pub taken: Timestamp,
    pub reason: Reason,
}

impl Name {
    /// Reads an ID.
    pub fn parse(id: &str) -> Option<Self> {
        let (time, _) = id.split_once('-')?;
        let time = DateTime::strptime(TIME, time).ok()?;
        let taken = Offset::UTC.to_timestamp(time).ok()?;
        let reasons = [
            Reason::Scheduled,
            Reason::Asked,
            Reason::Upgrade,
            Reason::Update,
            Reason::Restore,
            Reason::Delete,
        ];
        let mut names = reasons.into_iter().map(|reason| Self { taken, reason });
        names.find(|name| name.to_string() == id)
    }

    pub(crate) fn index_file(&self) -> String {
        format!("{self}.json")
    }

    pub(crate) fn snapshot_file(&self, etcd: &str, encrypted: bool) -> String {
        let suffix = if encrypted { ".age" } else { "" };
        format!("{self}.{etcd}.db.gz{suffix}")
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.taken.strftime(TIME), self.reason)
    }
}

/// A backup's index.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backup {
    format: u32,
    pub id: String,
    pub taken: Timestamp,
    pub reason: Reason,
    pub cluster: String,
    pub cluster_id: String,
    pub kubernetes_version: Version,
    /// The control plane that gave the snapshots.
    pub machine: String,
    pub encrypted: bool,
    /// Names the copy of the state that holds the keys of that time.
    pub generation: String,
    /// By etcd cluster.
    pub snapshots: BTreeMap<String, Snapshot>,
}

/// A snapshot's file, as it is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub size: u64,
    pub sha256: String,
}

impl Backup {
    /// An index that has no snapshots yet.
    pub fn new(name: Name, state: &StateCopy, kubernetes_version: Version, machine: &str) -> Self {
        Self {
            format: FORMAT,
            id: name.to_string(),
            taken: name.taken,
            reason: name.reason,
            cluster: state.cluster.clone(),
            cluster_id: state.cluster_id.clone(),
            kubernetes_version,
            machine: machine.to_owned(),
            encrypted: state.public_key.is_some(),
            generation: state.generation.clone(),
            snapshots: BTreeMap::new(),
        }
    }

    /// Reads an index that is not in an archive.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        crate::parse(bytes)
            .ok()
            .filter(|backup: &Self| backup.fits(backup.name()))
    }

    /// The names of its files, the index last.
    pub fn files(&self) -> Vec<String> {
        let (name, clusters) = (self.name(), self.snapshots.keys());
        let snapshots = clusters.map(|etcd| name.snapshot_file(etcd, self.encrypted));
        snapshots.chain([name.index_file()]).collect()
    }

    /// What it takes in the store, in bytes.
    pub fn size(&self) -> u64 {
        let sizes = self.snapshots.values().map(|snapshot| snapshot.size);
        sizes.fold(0, u64::saturating_add)
    }

    pub(crate) fn name(&self) -> Name {
        Name {
            taken: self.taken,
            reason: self.reason,
        }
    }

    /// Whether it is the index of `name`, and nothing in it can lead out of its folder.
    pub(crate) fn fits(&self, name: Name) -> bool {
        let is_word = |word: &String| word.chars().all(|c| c.is_ascii_alphanumeric());
        self.name() == name
            && self.id == name.to_string()
            && !self.snapshots.is_empty()
            && self.snapshots.keys().chain([&self.generation]).all(is_word)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_id_as_it_is_written_is_one() {
        let name = Name::parse("20260314T091500Z-asked").unwrap();
        assert_eq!(name.taken.to_string(), "2026-03-14T09:15:00Z");
        assert_eq!(name.reason, Reason::Asked);
        for other in [
            "state",
            "20260314T091500Z",
            "20260314T091500Z-mine",
            "20261314T091500Z-asked",
            "20260314T091500Z-asked/..",
        ] {
            assert_eq!(Name::parse(other), None, "{other}");
        }
    }
}
