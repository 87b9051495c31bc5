//! Redacts from logs the secrets that some program may have printed.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use kedger_cloud::Cloud;
use kedger_pki::Keys;
use serde_json::{Value, json};

use crate::cluster::Cluster;

pub(super) const MASK: &str = "(secret)";
/// A shorter secret would also match ordinary words.
const SHORTEST: usize = 6;
/// A variable or setting is secret if its name contains one of these.
const SECRET_WORDS: [&str; 7] = [
    "token",
    "secret",
    "password",
    "passphrase",
    "access_key",
    "accesskey",
    "apikey",
];
/// The fields of a manifest that hold any text, and so may hold secrets.
pub(super) const FREE_FORM: [&str; 9] = [
    "after",
    "before",
    "command",
    "configAdditions",
    "configOverride",
    "content",
    "environment",
    "inline",
    "values",
];
const KEY_ARMOUR: &str = "PRIVATE KEY-----";

/// The secrets that kedger knows, the longest first.
pub struct Redactor(Vec<String>);

impl Redactor {
    pub(crate) fn new(cluster: &Cluster, cloud: Option<&dyn Cloud>) -> Self {
        let stored = [
            serde_json::to_value(&cluster.keys),
            serde_json::to_value(&cluster.spec),
        ];
        let mut values: Vec<_> = stored.into_iter().flatten().collect();
        values.extend(unnamed_secrets(&cluster.keys));
        // The cloud's credentials are in what it returns its controllers.
        let addons = cloud.and_then(|cloud| cloud.addons(&cluster.spec).ok());
        for addon in addons.into_iter().flatten() {
            values.extend(
                addon
                    .objects
                    .into_iter()
                    .chain(addon.chart.map(|chart| chart.values)),
            );
        }
        Self::of_values(&values)
    }

    /// Redacts the secrets in `values` and in the environment, which it recognizes by their names.
    pub fn of_values(values: &[Value]) -> Self {
        let mut found = BTreeSet::new();
        values
            .iter()
            .for_each(|value| collect_secrets("", value, &mut found));
        for (name, value) in std::env::vars_os() {
            collect_secrets(
                &name.to_string_lossy(),
                &value.to_string_lossy().into(),
                &mut found,
            );
        }
        Self::of(found)
    }

    fn of(found: BTreeSet<String>) -> Self {
        let long = found.into_iter().filter(|secret| secret.len() >= SHORTEST);
        let mut secrets: Vec<_> = long
            .flat_map(|secret| [BASE64_STANDARD.encode(&secret), secret])
            .collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(secrets)
    }

    /// The text without the known secrets, any private key, and any credentials in a URL.
    pub fn clean(&self, text: &str) -> String {
        let mut text = without_logins(&without_keys(text));
        for secret in &self.0 {
            if text.contains(secret) {
                text = text.replace(secret, MASK);
            }
        }
        text
    }

    pub(crate) fn clean_strings(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.clean(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.clean_strings(item)),
            Value::Object(fields) => fields
                .values_mut()
                .for_each(|field| self.clean_strings(field)),
            _ => {}
        }
    }
}

/// The secrets in `keys` whose field names do not mark them as secret.
fn unnamed_secrets(keys: &Keys) -> Vec<Value> {
    let ciphers = keys.secrets_key.all();
    let mut values: Vec<_> = ciphers
        .map(|(_, key)| json!({ "secret": key.expose() }))
        .collect();
    for secret in keys.stored.values() {
        let stored: Value = serde_json::from_str(secret.expose()).unwrap_or_default();
        // Cilium's IPsec keys are separated by spaces on one line.
        let words = stored["keys"]
            .as_str()
            .unwrap_or_default()
            .split_whitespace();
        values.push(json!({ "secret": Vec::from_iter(words) }));
        values.push(stored);
    }
    values
}

pub(super) fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let only_points = ["name", "file", "path"]
        .iter()
        .any(|end| name.ends_with(end));
    name == "auth" || !only_points && SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// Finds the secrets in a value whose key is `name`.
fn collect_secrets(name: &str, value: &Value, found: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            // A variable's `value` is named by the sibling `name` field, or else by the parent key.
            let own = fields.get("name").and_then(Value::as_str).unwrap_or(name);
            for (key, field) in fields {
                collect_secrets(if key == "value" { own } else { key }, field, found);
            }
        }
        Value::Array(items) => items
            .iter()
            .for_each(|item| collect_secrets(name, item, found)),
        Value::String(text) if is_secret_name(name) || text.contains(KEY_ARMOUR) => {
            found.extend(
                text.lines()
                    .filter(|line| !line.starts_with("-----"))
                    .map(str::to_owned),
            );
        }
        // It may be a whole configuration file.
        Value::String(text) => {
            let settings = text.lines().filter_map(|line| line.split_once(['=', ':']));
            let secret = settings.filter(|(name, _)| is_secret_name(name));
            found
                .extend(secret.map(|(_, value)| value.trim().trim_matches(['"', '\'']).to_owned()));
        }
        _ => {}
    }
}

/// Masks private keys. If one is truncated, all text up to that end of the input is masked.
fn without_keys(text: &str) -> String {
    let pieces: Vec<_> = text.split(KEY_ARMOUR).collect();
    let ends_a_key = |piece: &str| {
        piece
            .rsplit("-----")
            .next()
            .is_some_and(|label| label.starts_with("END"))
    };
    let mut clean = String::new();
    let mut inside = false;
    for (index, piece) in pieces.iter().enumerate() {
        let is_last = index + 1 == pieces.len();
        let closes = !is_last && ends_a_key(piece);
        clean += if inside || closes { MASK } else { piece };
        inside = !closes;
    }
    clean
}

fn without_logins(text: &str) -> String {
    let pieces = text.split("://").enumerate().map(|(index, piece)| {
        let authority = piece
            .split(|c: char| c.is_whitespace() || "/\"".contains(c))
            .next();
        match authority
            .and_then(|authority| authority.rfind('@'))
            .filter(|_| index > 0)
        {
            Some(at) => format!("{MASK}{}", &piece[at..]),
            None => piece.to_owned(),
        }
    });
    pieces.collect::<Vec<_>>().join("://")
}

/// A manifest with its free-form fields masked, since they may contain secrets.
pub(crate) fn without_values(value: Value) -> Value {
    let field = |(name, value): (String, Value)| {
        let value = match (name.as_str(), value) {
            (name, _) if FREE_FORM.contains(&name) => MASK.into(),
            ("manifest", Value::String(unit))
                if unit.contains('=') && !unit.starts_with("http") =>
            {
                MASK.into()
            }
            // The query may be a signature.
            ("manifest", Value::String(url)) => url.split('?').next().into(),
            (_, value) => without_values(value),
        };
        (name, value)
    };
    match value {
        Value::Object(fields) => fields.into_iter().map(field).collect(),
        Value::Array(items) => items.into_iter().map(without_values).collect(),
        value => value,
    }
}

#[cfg(test)]
mod tests {
    use kedger_pki::{Secret, StoredSecret};

    use super::*;

    #[test]
    fn the_keys_for_secrets_and_for_ipsec_are_masked_whatever_their_fields_are_called() {
        let mut keys = Keys::generate(jiff::Timestamp::now()).unwrap();
        let ipsec = json!({ "keys": "3 rfc4106(gcm(aes)) 0123456789abcdef 128" });
        (keys.stored).insert(StoredSecret::CiliumPassword, Secret::new(ipsec.to_string()));
        let text = format!("{} 0123456789abcdef", keys.secrets_key.expose());
        let clean = Redactor::of_values(&unnamed_secrets(&keys)).clean(&text);
        assert_eq!(clean, "(secret) (secret)");
    }

    #[test]
    fn known_secrets_are_found_by_their_names_and_masked_in_base64_too() {
        let mut found = BTreeSet::new();
        let object = json!({ "data": { "token": "swordfish", "network": "demo.k8s.local", "cloud.conf": "[Global]\npassword = \"hunter22\"" } });
        collect_secrets("", &object, &mut found);
        let clean = Redactor::of(found).clean("demo.k8s.local swordfish c3dvcmRmaXNo hunter22");
        assert_eq!(clean, "demo.k8s.local (secret) (secret) (secret)");
    }

    #[test]
    fn a_variable_is_secret_by_its_own_name_and_the_name_of_a_secret_is_not() {
        let mut found = BTreeSet::new();
        let values = json!({ "env": [{ "name": "DB_PASSWORD", "value": "one" }], "API_TOKEN": { "value": "two" }, "secretName": "hcloud" });
        collect_secrets("", &values, &mut found);
        assert_eq!(found, ["one", "two"].map(str::to_owned).into());
    }

    #[test]
    fn unknown_keys_and_logins_are_masked_even_when_cut_off() {
        let (begin, end) = (
            "-----BEGIN EC PRIVATE KEY-----",
            "-----END EC PRIVATE KEY-----",
        );
        let text = format!("XX\n{end} one {begin}\nXX\n{end} http://me:XX@two/a@b {begin}\nXX");
        let clean = Redactor(Vec::new()).clean(&text);
        assert!(
            !clean.contains("XX") && clean.contains(" one ") && clean.contains("@two/a@b"),
            "{clean}"
        );
    }

    #[test]
    fn a_manifest_loses_its_charts_values_its_inline_objects_and_its_signatures() {
        let spec = json!({ "charts": [{ "name": "a", "values": { "x": "XX" } }], "addons": [{ "inline": "XX" }, { "manifest": "https://b/c?XX" }], "k3s": { "before": ["XX"], "after": ["XX"] } });
        let clean = without_values(spec).to_string();
        assert!(
            !clean.contains("XX") && clean.contains("https://b/c"),
            "{clean}"
        );
    }
}
