//! One cloud's options under their current names, each with the place that it came from.

use std::collections::BTreeMap;

use kedger_engine::Failure;
use secrecy::SecretString;
use serde_json::Value;

use super::Environment;

/// Old names, and the current ones.
const SPELLINGS: [(&str, &str); 7] = [
    ("tenant_id", "project_id"),
    ("tenant_name", "project_name"),
    ("user_name", "username"),
    ("userid", "user_id"),
    ("auth_token", "token"),
    ("auth_plugin", "auth_type"),
    ("cloud", "profile"),
];

/// The prefixes of the variables that override a file's options in the `openstack` client.
const OVERRIDING: [&str; 16] = [
    "application_credential_",
    "auth_type",
    "auth_url",
    "cacert",
    "cert",
    "default_domain",
    "domain_",
    "interface",
    "key",
    "object_store_",
    "password",
    "project_",
    "region_name",
    "token",
    "trust_id",
    "user",
];

/// An option as it was written. It may be a secret, and so has no `Debug`.
pub(super) struct Written {
    pub key: String,
    pub value: Value,
    /// How a message names it: `OS_PASSWORD`, or `FILE:LINE: password`.
    pub origin: String,
}

pub(super) struct Options {
    pub source: String,
    in_file: bool,
    values: BTreeMap<String, Written>,
}

impl Options {
    pub fn of_file(source: String) -> Self {
        Self {
            source,
            in_file: true,
            values: BTreeMap::new(),
        }
    }

    pub fn of_variables(environment: &Environment) -> Self {
        let mut options = Self {
            source: "OS_* variables".to_owned(),
            in_file: false,
            values: BTreeMap::new(),
        };
        options.overlay(variables(environment).collect());
        options
    }

    /// Overlays a layer on the existing options. Within it, a current name overrides an old one.
    pub fn overlay(&mut self, mut layer: Vec<Written>) {
        layer.retain(|one| !one.value.is_null() && one.value != "");
        layer.sort_by_key(|one| current_name(&one.key) == one.key.replace('-', "_"));
        let named = layer.into_iter().map(|one| (current_name(&one.key), one));
        self.values.extend(named);
    }

    /// Variables left over from another cloud are a common trap, so the source names them.
    pub fn overlay_variables(&mut self, environment: &Environment) {
        let overrides = |one: &Written| {
            let name = current_name(&one.key);
            one.key != "endpoint_type" && OVERRIDING.iter().any(|start| name.starts_with(start))
        };
        let layer: Vec<_> = variables(environment).filter(overrides).collect();
        let names: Vec<_> = layer.iter().map(|one| one.origin.as_str()).collect();
        if !names.is_empty() {
            self.source = format!("{} (with {})", self.source, names.join(", "));
        }
        self.overlay(layer);
    }

    pub fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    pub fn value(&self, key: &str) -> Option<&Value> {
        self.values.get(key).map(|one| &one.value)
    }

    fn exact(&self, key: &str) -> Result<Option<&str>, Failure> {
        let text = self.value(key).map(|value| {
            value.as_str().ok_or_else(|| {
                let failure = self.fault(key, "is a list or a mapping, where text belongs");
                failure.help("give one value, in quotes if it begins with `[` or `{`")
            })
        });
        text.transpose()
    }

    pub fn text(&self, key: &str) -> Result<Option<String>, Failure> {
        Ok(self.exact(key)?.map(|text| text.trim().to_owned()))
    }

    pub fn required(&self, key: &str) -> Result<String, Failure> {
        self.text(key)?.ok_or_else(|| self.missing(key))
    }

    /// Spaces are kept. A trailing line ending, as an `openrc` from Windows leaves it, is removed.
    pub fn secret(&self, key: &str) -> Result<SecretString, Failure> {
        let text = self.exact(key)?.ok_or_else(|| self.missing(key))?;
        Ok(text.trim_end_matches(['\r', '\n']).into())
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>, Failure> {
        let neither = || self.fault(key, "is neither true nor false");
        let text = self.text(key)?;
        text.map(|text| truth(&text).ok_or_else(neither))
            .transpose()
    }

    /// The first, if there are several.
    pub fn region(&self) -> Result<Option<String>, Failure> {
        let names = match self.value("region_name") {
            Some(Value::Array(names)) => names.first().and_then(Value::as_str),
            _ => self.exact("region_name")?,
        };
        let first = names.and_then(|names| names.split(',').next());
        Ok(first.map(|name| name.trim().to_owned()))
    }

    /// `cause` continues a sentence that begins with the option's name.
    pub fn fault(&self, key: &str, cause: &str) -> Failure {
        let origin = self.values.get(key).map_or(key, |one| &one.origin);
        Failure::permanent(format!("{origin} {cause}"))
    }

    pub fn missing(&self, key: &str) -> Failure {
        let variable = format!("OS_{}", key.to_uppercase());
        if !self.in_file {
            return Failure::permanent(format!("{variable} is not set"))
                .help("source the project's openrc file, or set OS_CLOUD");
        }
        Failure::permanent(format!("{} has no {key}", self.source)).help(format!(
            "add it there or to secure.yaml, in quotes, or set {variable}"
        ))
    }
}

fn variables(environment: &Environment) -> impl Iterator<Item = Written> {
    environment.variables.iter().filter_map(|(name, value)| {
        Some(Written {
            key: name.strip_prefix("OS_")?.to_lowercase(),
            value: value.as_str().into(),
            origin: name.clone(),
        })
    })
}

fn current_name(key: &str) -> String {
    let key = key.replace('-', "_").replace("endpoint_type", "interface");
    let renamed = SPELLINGS.iter().find(|(old, _)| *old == key);
    renamed.map_or(key, |(_, current)| (*current).to_owned())
}

/// YAML 1.1's words for yes and no, and a shell's.
pub(super) fn truth(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}
