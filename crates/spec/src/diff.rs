//! The fields in which two sets of manifests differ.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use crate::document::CLUSTER_LABEL;
use crate::{Document, Kind, Manifests, path};

/// One field with its old and its new value. The values are as written, so they may be secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FieldChange {
    pub kind: &'static str,
    pub name: String,
    /// Such as `spec.subnets[fsn1].cidr`. A list's item goes by its name, if all have one.
    pub path: String,
    /// The keys on that path.
    #[serde(skip)]
    pub keys: Vec<String>,
    /// Null if the field is absent.
    pub old: Value,
    pub new: Value,
}

/// The changes from `old` to `new`, by manifest and path. Fields that the store manages are left out.
pub fn diff(old: Option<&Manifests>, new: &Manifests) -> Vec<FieldChange> {
    let (old, new) = (old.map(contents).unwrap_or_default(), contents(new));
    let mut changes = Vec::new();
    for id @ (kind, name) in BTreeSet::from_iter(old.keys().chain(new.keys())) {
        let field = FieldChange {
            kind: kind.as_str(),
            name: (*name).to_owned(),
            path: String::new(),
            keys: Vec::new(),
            old: Value::Null,
            new: Value::Null,
        };
        let [old, new] = [&old, &new].map(|all| all.get(id).unwrap_or(&Value::Null));
        compare(field, old, new, &mut changes);
    }
    changes
}

/// What the operator has written in each manifest. All SSH keys count as one list.
fn contents(manifests: &Manifests) -> BTreeMap<(Kind, &str), Value> {
    let documents = [&manifests.cluster].into_iter().chain(&manifests.groups);
    let mut all = BTreeMap::from_iter(documents.map(|it| ((it.kind(), it.name()), written(it))));
    let keys = BTreeSet::from_iter(manifests.ssh_keys.iter().flat_map(Document::ssh_keys));
    if let Some(first) = manifests.ssh_keys.first() {
        let content = json!({ "spec": { "publicKey": keys } });
        all.insert((first.kind(), first.name()), content);
    }
    all
}

fn written(document: &Document) -> Value {
    let without = |mapping: &Value, key: &str| {
        let mut mapping = mapping.as_object().cloned().unwrap_or_default();
        mapping.remove(key);
        Some(mapping).filter(|rest| !rest.is_empty())
    };
    let (metadata, spec) = (&document.value()["metadata"], &document.value()["spec"]);
    json!({
        "metadata": {
            "annotations": without(&metadata["annotations"], ""),
            "labels": without(&metadata["labels"], CLUSTER_LABEL),
        },
        "spec": without(spec, "configBase"),
    })
}

fn compare(field: FieldChange, old: &Value, new: &Value, changes: &mut Vec<FieldChange>) {
    if is_same(old, new) {
        return;
    }
    let both = children(&field, old).zip(children(&field, new));
    let Some((olds, news)) = both.filter(|(olds, news)| olds.len() + news.len() > 0) else {
        let (old, new) = (old.clone(), new.clone());
        return changes.push(FieldChange { old, new, ..field });
    };
    for step @ (path, key) in BTreeSet::from_iter(olds.keys().chain(news.keys())) {
        let mut child = field.clone();
        child.path.clone_from(path);
        child.keys.push(key.clone());
        let [old, new] = [&olds, &news].map(|all| all.get(step).copied().unwrap_or(&Value::Null));
        compare(child, old, new, changes);
    }
}

/// By path and key. `None` for a value that is compared as a whole: a scalar, or a list of them.
fn children<'a>(
    parent: &FieldChange,
    value: &'a Value,
) -> Option<BTreeMap<(String, String), &'a Value>> {
    let item = |key: String| (format!("{}[{key}]", parent.path), key);
    Some(match value {
        Value::Null => BTreeMap::new(),
        Value::Object(fields) => (fields.iter())
            .map(|(key, value)| ((path::key(&parent.path, key), key.clone()), value))
            .collect(),
        Value::Array(items) if items.iter().all(Value::is_object) => {
            let named = |it: &'a Value| Some((item(it["name"].as_str()?.to_owned()), it));
            match BTreeMap::from_iter(items.iter().filter_map(named)) {
                named if named.len() == items.len() => named,
                _ => (0..)
                    .map(|index: u32| item(index.to_string()))
                    .zip(items)
                    .collect(),
            }
        }
        _ => return None,
    })
}

/// Manifests are read as kOps reads them, to which `3` is `"3"` and an empty text is no field.
fn is_same(old: &Value, new: &Value) -> bool {
    let text = |value: &Value| match value {
        Value::Null => Some(String::new()),
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    };
    old == new || text(old).is_some_and(|old| Some(old) == text(new))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Source;

    fn manifests(spec: &str) -> Manifests {
        let text = format!(
            "{{apiVersion: kops.k8s.io/v1alpha2, kind: Cluster, metadata: {{name: a}}, spec: {spec}}}"
        );
        let source = Source {
            name: "file".to_owned(),
            bytes: text.into(),
        };
        let documents = crate::read(&[source]).unwrap();
        crate::gather(documents, |_| None).unwrap().remove(0)
    }

    fn lines(old: &str, new: &str) -> Vec<String> {
        let changes = diff(Some(&manifests(old)), &manifests(new)).into_iter();
        changes
            .map(|it| format!("{} {} {}", it.path, it.old, it.new))
            .collect()
    }

    #[test]
    fn named_items_are_matched_by_name_and_a_list_of_scalars_is_one_value() {
        let old = "{subnets: [{name: a, zone: x}, {name: b, zone: z}], sshAccess: [one]}";
        let new = "{subnets: [{name: b, zone: w}], sshAccess: [one, two]}";
        let expected = [
            r#"spec.sshAccess ["one"] ["one","two"]"#,
            r#"spec.subnets[a].name "a" null"#,
            r#"spec.subnets[a].zone "x" null"#,
            r#"spec.subnets[b].zone "z" "w""#,
        ];
        assert_eq!(lines(old, new), expected);
    }

    #[test]
    fn an_empty_mapping_is_a_value_and_spelling_is_no_change() {
        let old = "{networking: {cilium: {}}, size: 3, configBase: here, empty: ''}";
        let expected = [
            "spec.networking.calico null {}",
            "spec.networking.cilium {} null",
        ];
        assert_eq!(
            lines(old, "{networking: {calico: {}}, size: '3'}"),
            expected
        );
    }
}
