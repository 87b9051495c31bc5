//! Brings a record that an earlier release stored up to date, as it is loaded.

use kedger_spec::Role;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::ClusterRecord;

fn migrate(record: &mut ClusterRecord) {
    // The first release did not store this, so it is derived from the groups of its last update.
    if record.made_with_workers.is_none() && !record.groups.is_empty() {
        let mut groups = record.groups.values().map(|known| &known.group);
        let has_workers = groups.any(|group| group.role == Role::Node && group.min_size > 0);
        record.made_with_workers = Some(has_workers);
    }
}

impl<'de> Deserialize<'de> for ClusterRecord {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut record = Self::deserialize(deserializer)?;
        migrate(&mut record);
        Ok(record)
    }
}

impl Serialize for ClusterRecord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}
