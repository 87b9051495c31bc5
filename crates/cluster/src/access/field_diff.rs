//! The changed fields of manifests, with their secrets masked.

use kedger_spec::{FieldChange, Manifests};
use serde_json::Value;

use super::redactor::{FREE_FORM, MASK, Redactor, is_secret_name};
use crate::{Error, Kedger};

impl Kedger {
    /// The edits that are stored and that no update has applied. A cluster that is not built has none.
    pub async fn waiting_edits(&self, name: &str) -> Result<Vec<FieldChange>, Error> {
        let store = self.store.cluster(name)?;
        let stored = async { Ok(store.manifests().await?) };
        let (stored, applied) = tokio::try_join!(stored, self.applied(name))?;
        Ok(applied.map_or_else(Vec::new, |applied| masked_diff(Some(&applied), &stored)))
    }
}

pub(crate) fn masked_diff(old: Option<&Manifests>, new: &Manifests) -> Vec<FieldChange> {
    let mut changes = kedger_spec::diff(old, new);
    if changes.is_empty() {
        return changes;
    }
    let documents = old.into_iter().chain([new]).flat_map(Manifests::documents);
    let redactor = Redactor::of_values(&Vec::from_iter(documents.map(|it| it.value().clone())));
    for change in &mut changes {
        for value in [&mut change.old, &mut change.new] {
            mask(&change.keys, value, &redactor);
        }
    }
    changes
}

/// In free-form fields every text is masked, since a key's name does not tell what it holds.
fn mask(keys: &[String], value: &mut Value, redactor: &Redactor) {
    let has = |key: &str| keys.iter().any(|it| it == key);
    let last = keys.last().map_or("", String::as_str);
    let is_free_form = FREE_FORM.into_iter().any(has)
        || has("hooks") && last == "manifest"
        || has("registries") && has("auth");
    let is_secret = keys.iter().any(|key| is_secret_name(key));
    match value {
        Value::Array(items) => items.iter_mut().for_each(|it| mask(keys, it, redactor)),
        Value::Object(fields) if !fields.is_empty() => *value = MASK.into(),
        Value::String(_) if is_free_form || is_secret => *value = MASK.into(),
        Value::Number(_) if is_free_form && is_secret => *value = MASK.into(),
        Value::String(text) => {
            // A URL's query may be a signature.
            if let Some((url, _)) = text.split_once('?').filter(|it| it.0.contains("://")) {
                *text = format!("{url}?{MASK}");
            }
            *text = redactor.clean(text);
        }
        _ => {}
    }
}
