//! The API server's keys for encryption at rest.

use kedger_pki::{Secret, StoredSecret};
use kedger_spec::parse_yaml;
use serde_json::{Value, json};

use crate::{Error, File, Node};

pub(super) const ENCRYPTION: &str = "/etc/kubernetes/encryption.json";

/// The operator's configuration applies to the resources that it names, and kedger's key to other Secrets.
pub fn encryption(node: &Node) -> Result<File, Error> {
    let mut resources = Vec::new();
    if node.spec.components.own_encryption {
        let stored = node.keys.stored.get(&StoredSecret::EncryptionConfig);
        let own = stored.and_then(|text| parse_yaml("", text.expose()).ok()?.pop());
        let own = own.and_then(|own| own["resources"].as_array().cloned());
        resources = own.ok_or(Error::NoEncryptionConfig)?;
    }
    let names_secrets = |entry: &Value| {
        let mut names = entry["resources"].as_array().into_iter().flatten();
        names.any(|name| matches!(name.as_str(), Some("secrets" | "*." | "*.*")))
    };
    if !resources.iter().any(names_secrets) {
        let keys = node.keys.secrets_key.all();
        let keys: Vec<_> = keys
            .map(|(name, key)| json!({ "name": name, "secret": key.expose() }))
            .collect();
        resources.push(json!({
            "resources": ["secrets"],
            "providers": [{ "secretbox": { "keys": keys } }],
        }));
    }
    let config = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": resources,
    });
    Ok(File::secret(
        ENCRYPTION,
        Secret::new(format!("{config:#}\n")),
    ))
}
