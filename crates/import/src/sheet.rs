//! A manifest that is filled in from an input's fields, so that its problems get the input's lines.

use kedger_spec::{Builder, Document, Field, Kind, Place};
use serde_json::Value;

#[derive(Clone, Default)]
pub(crate) struct Sheet {
    spec: Value,
    origins: Vec<(String, Place)>,
}

impl Sheet {
    /// Sets the field of `spec` at keys that are joined by dots.
    pub fn set(&mut self, keys: &str, value: impl Into<Value>) {
        *self.slot(keys) = value.into();
    }

    /// The same, for a value that stands for one of the input's.
    pub fn put(&mut self, keys: &str, value: impl Into<Value>, from: &Field) {
        self.set(keys, value);
        self.attribute(&format!("spec.{keys}"), from);
    }

    /// Copies a field's text, if it has one.
    pub fn copy(&mut self, keys: &str, from: &Field) {
        if let Some(text) = from.text() {
            self.put(keys, text, from);
        }
    }

    /// Adds to a list.
    pub fn push(&mut self, keys: &str, value: impl Into<Value>, from: &Field) {
        let slot = self.slot(keys);
        let index = slot.as_array().map_or(0, Vec::len);
        match slot {
            Value::Array(items) => items.push(value.into()),
            _ => *slot = vec![value.into()].into(),
        }
        self.attribute(&format!("spec.{keys}[{index}]"), from);
    }

    /// Says where the field at a path of the manifest came from.
    pub fn attribute(&mut self, path: &str, from: &Field) {
        let place = from.document().place(from.path());
        self.origins
            .extend(place.map(|place| (path.to_owned(), place)));
    }

    pub fn finish(self, kind: Kind, name: &str, cluster: &str) -> Document {
        let mut builder = Builder::new(kind, name, cluster, self.spec);
        for (path, place) in self.origins {
            builder.attribute(&path, place);
        }
        builder.finish()
    }

    fn slot(&mut self, keys: &str) -> &mut Value {
        let keys = keys.split('.');
        keys.fold(&mut self.spec, |holder, key| &mut holder[key])
    }
}
