//! The command's variables.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use super::namespace;

/// Of variables that hold real clouds' credentials, or point at them.
const CLOUD_PREFIXES: [&str; 13] = [
    "ARM_",
    "AWS_",
    "AZURE_",
    "CLOUDSDK_",
    "DIGITALOCEAN_",
    "GOOGLE_",
    "HCLOUD_",
    "HETZNER_",
    "KEDGER_S3_",
    "OS_",
    "S3_",
    "SCW_",
    "SPOTINST_",
];

pub(crate) struct Environment(pub BTreeMap<OsString, OsString>);

impl Environment {
    /// This process's variables, less those of proxies and clouds.
    pub fn inherited() -> Self {
        let kept = std::env::vars_os().filter(|(name, _)| {
            let name = name.to_string_lossy();
            name != namespace::MARKER
                && !name.to_uppercase().ends_with("_PROXY")
                && !CLOUD_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        });
        Self(kept.collect())
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn unset(&mut self, name: &str) {
        self.0.remove(OsStr::new(name));
    }
}
