//! Reading a cluster's mark from the field of a resource that carries it.

use std::collections::BTreeMap;

pub(crate) const ID_KEY: &str = "kedger-cluster-id";
pub(crate) const NAME_KEY: &str = "kedger-cluster";
pub(crate) const PURPOSE_KEY: &str = "kedger-purpose";

/// Whose a resource is, and what it is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark<'a> {
    pub id: &'a str,
    /// The cluster's name; empty in a mark that is a name.
    pub cluster: &'a str,
    pub purpose: &'a str,
}

impl<'a> Mark<'a> {
    pub fn in_description(text: &'a str) -> Option<Self> {
        let (owner, purpose) = text.strip_prefix("kedger cluster ")?.split_once(": ")?;
        let (cluster, id) = owner.split_once(' ')?;
        Some(Self {
            id,
            cluster,
            purpose,
        })
    }

    pub fn in_metadata(metadata: &'a BTreeMap<String, String>) -> Option<Self> {
        let value = |key| metadata.get(key).map_or("", String::as_str);
        Some(Self {
            id: metadata.get(ID_KEY)?,
            cluster: value(NAME_KEY),
            purpose: value(PURPOSE_KEY),
        })
    }

    pub fn in_name(name: &'a str) -> Option<Self> {
        let (id, purpose) = name.strip_prefix("kedger-")?.split_once('-')?;
        Some(Self {
            id,
            cluster: "",
            purpose,
        })
    }
}
