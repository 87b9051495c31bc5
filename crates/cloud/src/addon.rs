//! What is installed into a cluster on top of Kubernetes.

use std::fmt;

use serde_json::Value;

/// Objects, a Helm chart, or both. The objects are applied first, so a chart may refer to them.
#[derive(Clone, PartialEq)]
pub struct Addon {
    /// Also the name of its Helm release.
    pub name: String,
    /// For the plan.
    pub summary: String,
    /// They may hold secrets.
    pub objects: Vec<Value>,
    pub chart: Option<Chart>,
}

impl fmt::Debug for Addon {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Addon")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

/// A maker's chart at a pinned version, with kedger's values.
#[derive(Clone, Debug, PartialEq)]
pub struct Chart {
    pub repository: String,
    pub name: String,
    pub version: String,
    pub namespace: String,
    pub values: Value,
}
