//! One manifest, whole, with the origin of each of its fields.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Map, Value};

use crate::{Place, Problem, assign, path, yaml};

pub(crate) const API_VERSION: &str = "kops.k8s.io/v1alpha2";

/// The label by which groups and keys name their cluster.
pub(crate) const CLUSTER_LABEL: &str = "kops.k8s.io/cluster";

/// The origin of each path.
pub(crate) type Places = BTreeMap<String, Place>;

/// The kinds of manifest that kedger reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Cluster,
    InstanceGroup,
    SshCredential,
}

impl Kind {
    pub(crate) const ALL: [Self; 3] = [Self::Cluster, Self::InstanceGroup, Self::SshCredential];

    /// As written after `kind:`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Cluster => "Cluster",
            Self::InstanceGroup => "InstanceGroup",
            Self::SshCredential => "SSHCredential",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A manifest with nothing dropped. Two are equal if they say the same, wherever they came from.
#[derive(Clone)]
pub struct Document {
    kind: Kind,
    value: Value,
    places: Places,
}

impl Document {
    pub(crate) fn new(kind: Kind, value: Value, places: Places) -> Self {
        Self {
            kind,
            value,
            places,
        }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Its `metadata.name`. An SSH key without one is `admin`, as in kOps.
    pub fn name(&self) -> &str {
        let unnamed = if self.kind == Kind::SshCredential {
            "admin"
        } else {
            ""
        };
        self.value["metadata"]["name"].as_str().unwrap_or(unnamed)
    }

    /// The cluster's own name, or for other kinds the cluster that the label names.
    pub fn cluster_name(&self) -> Option<&str> {
        match self.kind {
            Kind::Cluster => Some(self.name()),
            _ => self.value["metadata"]["labels"][CLUSTER_LABEL].as_str(),
        }
    }

    /// The lines of an SSH credential's keys.
    pub fn ssh_keys(&self) -> std::str::Lines<'_> {
        self.value["spec"]["publicKey"]
            .as_str()
            .unwrap_or_default()
            .trim()
            .lines()
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    /// The manifest as kOps prints it. It reads back equal.
    pub fn to_yaml(&self) -> String {
        yaml::write(&self.value)
    }

    /// The origin of a path such as `spec.subnets[0].zone`. For an absent field, that of its
    /// nearest existing parent.
    pub fn place(&self, path: &str) -> Option<Place> {
        path::ancestors(path)
            .find_map(|path| self.places.get(path))
            .cloned()
    }

    /// A problem with the field at `path`. The path is omitted if the field has its own flag.
    pub fn problem(&self, path: &str, message: impl fmt::Display) -> Problem {
        let place = self.place(path);
        match &place {
            Some(Place::Flag(flag)) if flag != "--set" => Problem::new(place, message.to_string()),
            _ => Problem::new(place, format!("{path}: {message}")),
        }
    }

    /// Sets `metadata.creationTimestamp`, unless it has a value.
    pub fn set_creation_timestamp(&mut self, timestamp: &str) {
        if self.value["metadata"]["creationTimestamp"].is_null() {
            self.insert("metadata", "creationTimestamp", timestamp.into());
        }
    }

    /// Sets the label by which a group or a key names its cluster.
    pub fn set_cluster_name(&mut self, cluster: &str) {
        let labels = self.value["metadata"]["labels"].as_object();
        let mut labels = labels.cloned().unwrap_or_default();
        labels.insert(CLUSTER_LABEL.to_owned(), cluster.into());
        self.insert("metadata", "labels", labels.into());
    }

    /// Sets a cluster's `spec.configBase`. Other kinds have none and stay as they are.
    pub fn set_config_base(&mut self, config_base: &str) {
        if self.kind == Kind::Cluster {
            self.insert("spec", "configBase", config_base.into());
        }
    }

    /// Applies `spec.path=value`, as `--set` does. Problems with the field will name `flag`.
    pub fn set(&mut self, assignment: &str, flag: &str) -> Result<(), Problem> {
        let changed =
            assign::set(self.spec_mut(), assignment).map_err(|why| Problem::flag(flag, why))?;
        for path in changed {
            self.places
                .retain(|other, _| !path::ancestors(other).any(|holder| holder == path));
            self.places.insert(path, Place::Flag(flag.to_owned()));
        }
        Ok(())
    }

    /// Removes the field at `spec.path`, as `--unset` does, and returns whether there was one.
    pub fn unset(&mut self, path: &str) -> Result<bool, Problem> {
        let before = self.value.clone();
        assign::unset(self.spec_mut(), path).map_err(|why| Problem::flag("--unset", why))?;
        Ok(self.value != before)
    }

    pub(crate) fn spec_mut(&mut self) -> &mut Value {
        &mut self.value["spec"]
    }

    /// Copies the fields that the store manages from the document that this one replaces.
    pub(crate) fn succeed(&mut self, old: &Self) {
        if let Some(config_base) = old.value["spec"]["configBase"].as_str() {
            self.set_config_base(config_base);
        }
        let metadata = &old.value["metadata"];
        self.insert(
            "metadata",
            "creationTimestamp",
            metadata["creationTimestamp"].clone(),
        );
        let changed = self.value["spec"] != old.value["spec"];
        let generation = metadata["generation"].as_u64().unwrap_or(0);
        let generation = generation.saturating_add(changed.into());
        if generation > 0 {
            self.insert("metadata", "generation", generation.into());
        } else if let Some(Value::Object(metadata)) = self.value.get_mut("metadata") {
            metadata.remove("generation");
        }
    }

    fn insert(&mut self, section: &str, key: &str, value: Value) {
        let Some(root) = self.value.as_object_mut() else {
            return;
        };
        let section = root.entry(section).or_insert(Value::Null);
        if section.is_null() {
            *section = Map::new().into();
        }
        if let Some(section) = section.as_object_mut() {
            section.insert(key.to_owned(), value);
        }
    }
}

impl PartialEq for Document {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

// Manifests can hold registry passwords and the like.
impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({:?})", self.kind, self.name())
    }
}

/// Several manifests as one file, the way kOps joins them.
pub fn to_yaml(documents: &[Document]) -> String {
    let texts: Vec<String> = documents.iter().map(Document::to_yaml).collect();
    texts.join("\n---\n\n")
}
