//! Add-ons: what is installed into a cluster on top of Kubernetes.

use std::fmt;

use kedger_release::UpstreamChart;
use kedger_spec::Spec;
use serde_json::Value;

/// Objects, a Helm chart, or both. The objects are applied first, so a chart may refer to them.
#[derive(Clone, PartialEq)]
pub struct Addon {
    /// Also the name of its Helm release.
    pub name: String,
    /// The description that the plan shows.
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

/// A chart at one version, with its values, which may hold secrets.
#[derive(Clone, PartialEq)]
pub struct Chart {
    pub repository: String,
    pub name: String,
    pub version: String,
    pub namespace: String,
    pub values: Value,
}

impl Chart {
    /// An upstream chart, at the version that matches the spec's Kubernetes version.
    pub fn pinned(upstream: UpstreamChart, spec: &Spec, namespace: &str, values: Value) -> Self {
        Self {
            repository: upstream.repository.to_owned(),
            name: upstream.name.to_owned(),
            version: upstream.pin(&spec.kubernetes_version).to_owned(),
            namespace: namespace.to_owned(),
            values,
        }
    }
}

/// An add-on with an example configuration, used to check its values against the upstream chart.
pub struct Example {
    pub addon: Addon,
    /// For each, some object of that kind must have, at any depth, a mapping with these entries
    /// or a string with this text in it.
    pub expected: Vec<(&'static str, Value)>,
}
