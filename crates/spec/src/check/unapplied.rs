//! Handles the fields that nothing has read, as the field table prescribes.

use serde_json::Value;

use super::Context;
use super::field::Field;
use crate::Kind;
use crate::fields::{self, Entry, Shape, Support};
use crate::problem::{DID_YOU_MEAN, UNKNOWN_FIELD, nearest};

/// What an API server adds to an object is harmless too.
const METADATA: [&str; 11] = [
    "annotations",
    "creationTimestamp",
    "finalizers",
    "generation",
    "labels",
    "managedFields",
    "name",
    "namespace",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// Deals with every field of a document that was not read. Call it last.
pub(super) fn review(root: &Field, cx: &Context) {
    let kind = root.document().kind();
    let of_cloud = match kind {
        Kind::Cluster => &cx.rules.settings[..],
        Kind::InstanceGroup => &cx.rules.group_settings,
        Kind::SshCredential => &[],
    };
    let review = Review {
        kind,
        cloud: cx.rules.name,
        of_cloud,
    };
    only(root, &["apiVersion", "kind", "metadata", "spec"]);
    only(&root.get("metadata"), &METADATA);
    review.inside(&root.get("spec"), "");
}

/// Warns about the keys of a mapping that are not among these, unless a reader has dealt with them.
fn only(mapping: &Field, known: &[&str]) {
    for (key, field, is_read) in mapping.unseen_entries() {
        if is_read || field.is_absent() || known.contains(&key) {
            continue;
        }
        match nearest(key, known.iter().copied()) {
            Some(near) => field.slip(UNKNOWN_FIELD, format!("{DID_YOU_MEAN} {near}?")),
            None => field.warn(UNKNOWN_FIELD, "`kedger toolbox schema` has them all"),
        }
    }
}

struct Review<'r> {
    kind: Kind,
    cloud: &'r str,
    /// The paths that the cloud reads by itself.
    of_cloud: &'r [&'static str],
}

impl Review<'_> {
    fn inside(&self, holder: &Field, path: &str) {
        // The cloud itself reports it if that is not a mapping.
        if self.is_clouds(path) && !holder.value().is_object() {
            return;
        }
        let items = format!("{path}[]");
        if !fields::keys(self.kind, &items).is_empty() {
            return (holder.items().iter()).for_each(|item| self.inside(item, &items));
        }
        let known = fields::keys(self.kind, path);
        only(holder, known);
        for (key, field, is_read) in holder.unseen_entries() {
            if field.is_absent() || !known.contains(&key) {
                continue;
            }
            let path = fields::join(path, key);
            let entry = fields::table(self.kind).get(&path);
            if let Some(entry) = entry.filter(|_| !is_read && !self.is_clouds(&path)) {
                self.treat(&field, entry);
            }
            if entry.is_none_or(|entry| entry.shape == Shape::Block) {
                self.inside(&field, &path);
            }
        }
    }

    fn is_clouds(&self, path: &str) -> bool {
        crate::path::ancestors(path).any(|holder| self.of_cloud.contains(&holder))
    }

    fn treat(&self, field: &Field, entry: &Entry) {
        let value = field.value();
        let is_harmless = match (entry.operand, value) {
            _ if entry.support.is_applied() => false,
            (Some(word @ ("true" | "false")), _) => {
                field.boolean().is_none_or(|it| it.to_string() == word)
            }
            (Some(harmless), Value::String(text)) => {
                harmless.split(',').any(|it| it.eq_ignore_ascii_case(text))
            }
            (Some(harmless), other) => harmless.parse().is_ok_and(|it: Value| it == *other),
            (None, _) => is_off(value) || is_off(&value["enabled"]),
        };
        match (entry.support, entry.operand) {
            _ if is_harmless => {}
            (Support::Needless, _) => {}
            (Support::Refused, None) => field.refuse_with("is not supported", entry.note),
            (Support::Refused, Some(harmless)) => {
                field.refuse_with(format!("can only be {harmless}"), entry.note);
            }
            (Support::Moot, _) => field.warn("has no meaning here", entry.note),
            _ => field.warn(
                format!("has no meaning on the {} cloud", self.cloud),
                format!("it is applied {}", entry.note),
            ),
        }
    }
}

fn is_off(value: &Value) -> bool {
    let is_no = |word: &str| ["false", "no", "n", "off"].contains(&&*word.to_ascii_lowercase());
    *value == false
        || value.as_str().is_some_and(is_no)
        || value.as_array().is_some_and(Vec::is_empty)
}
