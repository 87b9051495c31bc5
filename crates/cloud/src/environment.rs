//! The environment variables in which a cloud finds its credentials.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};

/// Any value may be a secret, so none is shown by `Debug`.
#[derive(Clone, Debug, Default)]
pub struct Environment(BTreeMap<String, SecretString>);

impl Environment {
    pub fn of_this_process() -> Self {
        let text = |os: std::ffi::OsString| os.to_string_lossy().into_owned();
        let variables = std::env::vars_os().map(|(name, value)| (text(name), text(value).into()));
        Self(variables.collect())
    }

    /// A copy in which `overrides` replace the variables of the same names.
    pub fn with(&self, overrides: BTreeMap<String, SecretString>) -> Self {
        Self(self.0.clone().into_iter().chain(overrides).collect())
    }

    pub fn get(&self, name: &str) -> Option<String> {
        Some(self.0.get(name)?.expose_secret().to_owned())
    }

    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        (self.0.iter()).map(|(name, value)| (name.clone(), value.expose_secret().to_owned()))
    }
}
