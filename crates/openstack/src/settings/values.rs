//! Kinds of value that both the cluster and its groups have.

use std::collections::BTreeMap;

use kedger_spec::{Field, check_cloud_name, quoted};

/// The longest key or value of a server's metadata.
const MAX_METADATA: usize = 255;

/// The name or ID of something in the cloud.
pub(super) fn name(field: &Field) -> Option<String> {
    field.text_that(check_cloud_name)
}

/// A list of names, each once.
pub(super) fn names(list: &Field) -> Vec<String> {
    let mut names = Vec::new();
    for name in list.items().iter().filter_map(name) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// One of several words, in the spelling given here.
pub(super) fn word(field: &Field, words: &[&'static str]) -> Option<String> {
    let choices: Vec<_> = words.iter().map(|word| (*word, *word)).collect();
    field.choice(&choices).map(str::to_owned)
}

/// `cloudLabels`, as servers' metadata.
pub(super) fn labels(mapping: &Field) -> BTreeMap<String, String> {
    let mut labels = BTreeMap::new();
    for (key, field) in mapping.entries() {
        let (key, value) = (metadata_key(key), field.text().unwrap_or_default());
        if key.is_empty() || key.len().max(value.chars().count()) > MAX_METADATA {
            field.refuse(format!(
                "a label needs a key, and Nova takes at most {MAX_METADATA} characters in a key or a value"
            ));
        } else if labels.insert(key.clone(), value).is_some() {
            field.refuse(format!(
                "another label also becomes the metadata key {}",
                quoted(&key)
            ));
        }
    }
    labels
}

/// As in kOps: lower case, with `_` for each character that Nova refuses.
fn metadata_key(label: &str) -> String {
    let convert = |c: char| match c.is_ascii_alphanumeric() || "-_:. ".contains(c) {
        true => c.to_ascii_lowercase(),
        false => '_',
    };
    label.chars().map(convert).collect()
}
