//! What all resources have in common: an ID, a unique name, labels and protection.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::input::{is_host_name, is_word, require_length};
use super::labels::{self, Labels};
use super::refusal::{Refusal, Result, at_most, require};
use super::timing::timestamp;
use crate::report::Left;

pub(super) type Id = u64;

/// A kind of resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Server,
    Balancer,
    Volume,
    PrimaryIp,
    Firewall,
    PlacementGroup,
    Network,
    SshKey,
}

impl Kind {
    const ALL: [Self; 8] = [
        Self::Server,
        Self::Balancer,
        Self::Volume,
        Self::PrimaryIp,
        Self::Firewall,
        Self::PlacementGroup,
        Self::Network,
        Self::SshKey,
    ];

    pub fn of_collection(collection: &str) -> Option<Self> {
        let name = collection.strip_suffix('s')?;
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Balancer => "load_balancer",
            Self::Volume => "volume",
            Self::PrimaryIp => "primary_ip",
            Self::Firewall => "firewall",
            Self::PlacementGroup => "placement_group",
            Self::Network => "network",
            Self::SshKey => "ssh_key",
        }
    }

    pub fn at(self, id: Id) -> Ref {
        Ref { kind: self, id }
    }

    pub fn has_actions(self) -> bool {
        !matches!(self, Self::PlacementGroup | Self::SshKey)
    }

    fn most_per_project(self) -> usize {
        match self {
            Self::PlacementGroup => 50,
            _ => usize::MAX,
        }
    }

    fn check_name(self, name: &str) -> Result<()> {
        match self {
            Self::Server => require(is_host_name(name), "name", "must be a valid hostname"),
            Self::Volume => {
                let rule = "must be up to 64 letters and digits, with - _ . between them";
                require(is_word(name, "-_.", 64), "name", rule)
            }
            Self::Balancer if name.trim() != name => {
                Err(Refusal::invalid("name", "must not begin or end with space"))
            }
            _ => require_length(name, 1..=128, "name"),
        }
    }
}

impl Serialize for Kind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// Points at a resource of any kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(super) struct Ref {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub id: Id,
}

/// A resource.
pub(super) struct Record<T> {
    pub id: Id,
    pub name: String,
    pub labels: Labels,
    pub protected: bool,
    /// Deleted as far as the API shows, but holding on to what it had until its action ends.
    pub leaving: bool,
    /// Made by someone other than the command, and so not in its report.
    pub foreign: bool,
    created: String,
    particulars: T,
}

impl<T> Record<T> {
    /// Adds the common fields to the particular ones.
    pub fn show(&self, mut fields: Value) -> Value {
        fields["id"] = json!(self.id);
        fields["name"] = json!(self.name);
        fields["labels"] = json!(self.labels);
        fields["created"] = json!(self.created);
        fields
    }

    pub fn require_unprotected(&self) -> Result<()> {
        match self.protected {
            true => Err(Refusal::new(423, "protected", "the resource is protected")),
            false => Ok(()),
        }
    }
}

impl<T> Deref for Record<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.particulars
    }
}

impl<T> DerefMut for Record<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.particulars
    }
}

/// The body of most PUT requests.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Update {
    pub name: Option<String>,
    pub labels: Option<Labels>,
}

/// The resources of one kind.
pub(super) struct Table<T> {
    kind: Kind,
    records: BTreeMap<Id, Record<T>>,
}

impl<T> Table<T> {
    pub fn new(kind: Kind) -> Self {
        let records = BTreeMap::new();
        Self { kind, records }
    }

    /// Those that the API shows.
    pub fn iter(&self) -> impl Iterator<Item = &Record<T>> {
        self.with_leaving().filter(|record| !record.leaving)
    }

    pub fn ids(&self) -> Vec<Id> {
        self.iter().map(|record| record.id).collect()
    }

    pub fn with_leaving(&self) -> impl Iterator<Item = &Record<T>> {
        self.records.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Record<T>> {
        self.records.values_mut()
    }

    pub fn get(&self, id: Id) -> Result<&Record<T>> {
        let record = self.records.get(&id).filter(|record| !record.leaving);
        record.ok_or_else(|| Refusal::not_found(self.kind.name()))
    }

    /// Changes a resource if it is still there.
    pub fn change(&mut self, id: Id, change: impl FnOnce(&mut Record<T>)) {
        if let Some(record) = self.records.get_mut(&id) {
            change(record);
        }
    }

    /// Checks that a resource of this name and these labels may be added.
    pub fn admit(&self, name: &str, labels: &Labels) -> Result<()> {
        labels::check(labels)?;
        self.admit_name(name)?;
        let wanted = self.records.len() + 1;
        at_most(self.kind.most_per_project(), wanted, self.kind.name())
    }

    fn admit_name(&self, name: &str) -> Result<()> {
        self.kind.check_name(name)?;
        match self.iter().any(|record| record.name == name) {
            true => Err(Refusal::not_unique("name")),
            false => Ok(()),
        }
    }

    pub fn insert(&mut self, id: Id, name: String, labels: Labels, particulars: T) {
        let record = Record {
            id,
            name,
            labels,
            protected: false,
            leaving: false,
            foreign: false,
            created: timestamp(),
            particulars,
        };
        self.records.insert(id, record);
    }

    pub fn update(&mut self, id: Id, update: Update) -> Result<()> {
        let record = self.get(id)?;
        let name = update.name.unwrap_or_else(|| record.name.clone());
        let labels = update.labels.unwrap_or_else(|| record.labels.clone());
        labels::check(&labels)?;
        if name != record.name {
            self.admit_name(&name)?;
        }
        self.change(id, |record| (record.name, record.labels) = (name, labels));
        Ok(())
    }

    pub fn protect(&mut self, id: Id, protected: bool) {
        self.change(id, |record| record.protected = protected);
    }

    pub fn remove(&mut self, id: Id) {
        self.records.remove(&id);
    }

    pub fn retain(&mut self, keep: impl Fn(&Record<T>) -> bool) {
        self.records.retain(|_, record| keep(record));
    }

    pub fn left(&self, counts: impl Fn(&T) -> bool) -> Vec<Left> {
        let records = self
            .iter()
            .filter(|record| !record.foreign && counts(record));
        let left = records.map(|record| Left {
            kind: self.kind.name().to_owned(),
            name: record.name.clone(),
        });
        left.collect()
    }
}
