//! What the operator wants installed in a cluster, beside what kedger installs.
//!
//! Values and inline text may hold passwords, so `Debug` leaves them out.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

/// A Helm chart from `spec.charts`.
#[derive(Clone, PartialEq, Eq, Serialize)]
pub struct UserChart {
    /// The release's name, unique among charts and manifests.
    pub name: String,
    /// An `http://`, `https://` or `oci://` address.
    pub repository: String,
    pub chart: String,
    pub version: String,
    pub namespace: String,
    /// A mapping, which may be empty.
    pub values: Value,
}

impl fmt::Debug for UserChart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UserChart")
            .field("name", &self.name)
            .field("repository", &self.repository)
            .field("chart", &self.chart)
            .field("version", &self.version)
            .field("namespace", &self.namespace)
            .finish_non_exhaustive()
    }
}

/// Kubernetes objects from `spec.addons`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct UserManifest {
    /// Unique among manifests and charts.
    pub name: String,
    pub source: ManifestSource,
}

/// Where a manifest's text is. [`parse_yaml`](crate::parse_yaml) reads it.
#[derive(Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ManifestSource {
    /// An `http://` or `https://` address, or an absolute path.
    Url(String),
    Inline(String),
}

impl fmt::Debug for ManifestSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // The query string is hidden, since it may hold a signature.
            Self::Url(url) => write!(f, "Url({:?})", url.split('?').next().unwrap_or_default()),
            Self::Inline(text) => write!(f, "Inline({} bytes)", text.len()),
        }
    }
}

/// Changes to an add-on that kedger installs, from `spec.addonOverrides`.
#[derive(Clone, PartialEq, Eq, Serialize)]
pub struct AddonOverride {
    pub enabled: Option<bool>,
    /// The chart's version.
    pub version: Option<String>,
    /// A mapping, which may be empty.
    pub values: Value,
}

impl fmt::Debug for AddonOverride {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AddonOverride")
            .field("enabled", &self.enabled)
            .field("version", &self.version)
            .finish_non_exhaustive()
    }
}
