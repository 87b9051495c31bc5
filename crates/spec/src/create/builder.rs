//! A manifest being put together from flags, or from another tool's file.

use serde_json::{Value, json};

use crate::document::{API_VERSION, CLUSTER_LABEL, Places};
use crate::{Assignment, Document, Kind, Place, Problem, assign, path};

/// A manifest that knows where each of its fields came from.
#[derive(Clone)]
pub struct Builder {
    kind: Kind,
    metadata: Value,
    spec: Value,
    places: Places,
}

impl Builder {
    /// Null fields are left out of `spec`.
    pub fn new(kind: Kind, name: &str, cluster: &str, mut spec: Value) -> Self {
        drop_nulls(&mut spec);
        let mut metadata = json!({"creationTimestamp": null, "name": name});
        if kind != Kind::Cluster {
            metadata["labels"] = json!({CLUSTER_LABEL: cluster});
        }
        Self {
            kind,
            metadata,
            spec,
            places: Places::new(),
        }
    }

    pub fn annotate(&mut self, key: &str, value: &Value) {
        self.metadata["annotations"][key] = value.clone();
    }

    /// Attributes everything at `path` to the flag that set it, or should have set it.
    pub fn blame(&mut self, path: &str, flag: &str) {
        self.places
            .retain(|other, _| !path::ancestors(other).any(|holder| holder == path));
        self.attribute(path, Place::Flag(flag.to_owned()));
    }

    /// Records the origin of the value at `path`. Parts that have their own origin keep it.
    pub fn attribute(&mut self, path: &str, place: Place) {
        self.places.insert(path.to_owned(), place);
    }

    /// Puts each value at its path under `spec`.
    pub fn put_all(&mut self, assignments: &[Assignment], problems: &mut Vec<Problem>) {
        for (path, value, flag) in assignments {
            match self.edit(path, flag, &|slot| *slot = value.clone()) {
                Ok(()) => {}
                Err(why) => problems.push(Problem::flag(flag, why)),
            }
        }
    }

    /// Applies a `--set`.
    pub fn set(&mut self, assignment: &str) -> Result<(), String> {
        let changed = assign::set(&mut self.spec, assignment)?;
        changed.iter().for_each(|path| self.blame(path, "--set"));
        Ok(())
    }

    pub fn unset(&mut self, path: &str) -> Result<(), String> {
        assign::unset(&mut self.spec, path)
    }

    pub fn finish(self) -> Document {
        let Self {
            kind,
            metadata,
            spec,
            places,
        } = self;
        let value = json!({
            "apiVersion": API_VERSION,
            "kind": kind.as_str(),
            "metadata": metadata,
            "spec": spec,
        });
        Document::new(kind, value, places)
    }

    fn edit(&mut self, path: &str, flag: &str, change: &dyn Fn(&mut Value)) -> Result<(), String> {
        let changed = assign::edit(&mut self.spec, path, change)?;
        changed.iter().for_each(|path| self.blame(path, flag));
        Ok(())
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}
