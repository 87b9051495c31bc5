//! Lets a cloud read its own fields as this crate reads the others.
//!
//! The same function of a document's root [`Field`] is run twice: on a manifest, to report problems
//! with their locations, and on the part of that manifest that a [`Spec`] or a [`Group`] kept.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::field::{Field, Findings, Reader};
use super::in_order;
use crate::document::Places;
use crate::{Document, Group, Kind, Problem, Problems, Spec, Verbatim};

/// The result of reading a document, and the problems that were reported.
#[derive(Clone, Debug)]
pub struct Inspection<T> {
    pub value: T,
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

/// Runs `read` on the root of a document.
pub fn inspect<T>(document: &Document, read: impl FnOnce(&Field) -> T) -> Inspection<T> {
    let findings = RefCell::<Findings>::default();
    let value = read(&Field::root(&Reader::new(document, &findings)));
    let findings = findings.take();
    Inspection {
        value,
        errors: in_order(findings.errors),
        warnings: in_order(findings.warnings),
    }
}

impl Verbatim {
    /// Runs `read` on the root. A key that it leaves unread gets the warning `unread`, which counts
    /// among the errors if there are any and the key looks misspelt.
    pub fn inspect<T>(self, unread: &str, read: impl FnOnce(&Field) -> T) -> Inspection<T> {
        let document = Document::new(Kind::Cluster, self.value, self.places);
        let findings = RefCell::<Findings>::default();
        let reader = Reader::new(&document, &findings);
        let root = Field::root(&reader);
        let value = read(&root);
        root.warn_about_unread(unread);
        let mut found = findings.take();
        match found.errors.is_empty() {
            true => found.warnings.extend(found.slips),
            false => found.errors.extend(found.slips),
        }
        Inspection {
            value,
            errors: in_order(found.errors),
            warnings: in_order(found.warnings),
        }
    }
}

impl Spec {
    /// Runs `read` on a Cluster manifest that has only the name and [`Spec::settings`].
    pub fn read_settings<T>(&self, read: impl FnOnce(&Field) -> T) -> Result<T, Problems> {
        let metadata = json!({"name": self.name});
        read_kept(Kind::Cluster, &metadata, &self.settings, read)
    }
}

impl Group {
    /// Runs `read` on an InstanceGroup manifest that has only the name, [`Group::annotations`]
    /// and [`Group::settings`].
    pub fn read_settings<T>(&self, read: impl FnOnce(&Field) -> T) -> Result<T, Problems> {
        let metadata = json!({"name": self.name, "annotations": self.annotations});
        read_kept(Kind::InstanceGroup, &metadata, &self.settings, read)
    }
}

fn read_kept<T>(
    kind: Kind,
    metadata: &Value,
    settings: &BTreeMap<String, Value>,
    read: impl FnOnce(&Field) -> T,
) -> Result<T, Problems> {
    let mut spec = Value::Null;
    for (path, value) in settings {
        let slot = path.split('.').fold(&mut spec, |holder, key| {
            if !holder.is_object() {
                *holder = json!({});
            }
            &mut holder[key]
        });
        slot.clone_from(value);
    }
    let value = json!({"metadata": metadata, "spec": spec});
    let found = inspect(&Document::new(kind, value, Places::new()), read);
    Problems(found.errors).or(found.value)
}
