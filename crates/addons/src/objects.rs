//! Kubernetes objects, and the names by which they are known.

use std::fmt;

use kedger_engine::Failure;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Enough of an object to find it again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    /// Applies only if the kind is namespaced, which only the API server can tell.
    pub namespace: String,
    pub name: String,
}

impl Reference {
    /// As with kubectl, an object that names no namespace is in `default`.
    pub fn to(object: &Value) -> Result<Self, Failure> {
        Self::within(object, "default")
    }

    /// A reference to an object that is in `namespace` unless it names another.
    pub fn within(object: &Value, namespace: &str) -> Result<Self, Failure> {
        let text = |path: &str| {
            let value = object.pointer(&format!("/{}", path.replace('.', "/")));
            value
                .and_then(Value::as_str)
                .filter(|text| !text.is_empty())
        };
        let required = |path| {
            let lacking = || Failure::permanent(format!("an object lacks {path}"));
            text(path).map(str::to_owned).ok_or_else(lacking)
        };
        let reference = Self {
            api_version: required("apiVersion")?,
            kind: required("kind")?,
            namespace: text("metadata.namespace").unwrap_or(namespace).to_owned(),
            name: required("metadata.name")?,
        };
        let mut steps = (reference.api_version.splitn(2, '/'))
            .chain([reference.namespace.as_str(), reference.name.as_str()]);
        // They become parts of a path.
        let is_odd = |step: &str| matches!(step, "." | "..") || step.contains(['/', '%', '?', '#']);
        match steps.find(|step| is_odd(step)) {
            Some(step) => Err(Failure::permanent(format!("{step:?} is not a valid name"))),
            None => Ok(reference.clone()),
        }
    }

    /// Whether both are one object, in whichever version of its API.
    pub fn is(&self, other: &Self) -> bool {
        self.has_same_name(other) && self.namespace == other.namespace
    }

    /// Whether both are the same object if its kind is cluster-scoped.
    pub fn has_same_name(&self, other: &Self) -> bool {
        (self.group(), &self.kind, &self.name) == (other.group(), &other.kind, &other.name)
    }

    pub fn is_namespace(&self) -> bool {
        self.group().is_empty() && self.kind == "Namespace"
    }

    /// Whether other objects may need it to be there first.
    pub fn is_foundation(&self) -> bool {
        self.is_namespace() || self.kind == "CustomResourceDefinition"
    }

    /// Whether deleting it would take users' data or objects with it.
    pub fn holds_data(&self) -> bool {
        let is_storage = matches!(&*self.kind, "PersistentVolumeClaim" | "PersistentVolume");
        self.is_foundation() || self.group().is_empty() && is_storage
    }

    /// Whether it keeps pods running.
    pub fn is_workload(&self) -> bool {
        self.group() == "apps" && matches!(&*self.kind, "Deployment" | "DaemonSet" | "StatefulSet")
    }

    fn group(&self) -> &str {
        self.api_version
            .split_once('/')
            .map_or("", |(group, _)| group)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "default" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// The objects in a YAML text, with lists flattened, and Namespaces and CRDs first. `name` is for
/// messages.
pub fn read_objects(name: &str, text: &str) -> Result<Vec<Value>, Failure> {
    let documents = kedger_spec::parse_yaml(name, text).map_err(Failure::permanent)?;
    let mut objects = Vec::new();
    for object in documents.into_iter().flat_map(unfold) {
        let reference = Reference::to(&object).map_err(|failure| {
            Failure::permanent(format!("{name}: {failure}")).with("object", objects.len() + 1)
        })?;
        objects.push((!reference.is_foundation(), object));
    }
    objects.sort_by_key(|(is_later, _)| *is_later);
    Ok(objects.into_iter().map(|(_, object)| object).collect())
}

fn unfold(mut document: Value) -> Vec<Value> {
    let is_list = document["kind"]
        .as_str()
        .is_some_and(|kind| kind.ends_with("List"));
    match document.get_mut("items") {
        Some(Value::Array(items)) if is_list => items.drain(..).flat_map(unfold).collect(),
        _ => vec![document],
    }
}
