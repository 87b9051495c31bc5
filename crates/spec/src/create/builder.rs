//! A manifest being put together from flags.

use serde_json::{Map, Value, json};

use crate::document::{API_VERSION, CLUSTER_LABEL, Places};
use crate::problem::quoted;
use crate::yaml::{self, MAX_KEY_BYTES};
use crate::{Assignment, Document, Kind, Place, Problem, path};

/// Fields that `--set` must know to be lists even when the manifest does not have them yet.
const LISTS: [&str; 6] = [
    "additionalSans",
    "kubernetesApiAccess",
    "nodePortAccess",
    "packages",
    "sshAccess",
    "sysctlParameters",
];

const MAX_STEPS: usize = 16;

#[derive(Clone)]
pub(super) struct Builder {
    kind: Kind,
    metadata: Value,
    spec: Value,
    places: Places,
}

/// One part of a path.
enum Step<'p> {
    Key(&'p str),
    Item(usize),
    EveryItem,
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

    /// Says which flag gave, or should have given, all that is at `path`.
    pub fn blame(&mut self, path: &str, flag: &str) {
        self.places
            .retain(|other, _| !path::ancestors(other).any(|holder| holder == path));
        self.places
            .insert(path.to_owned(), Place::Flag(flag.to_owned()));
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

    /// Applies a `--set`. Its value is not repeated in errors, since it may be a secret.
    pub fn set(&mut self, assignment: &str) -> Result<(), String> {
        let (path, text) = assignment
            .split_once('=')
            .ok_or("must be written spec.path=value")?;
        let path = path.strip_prefix("cluster.").unwrap_or(path);
        let path = path
            .strip_prefix("spec.")
            .ok_or_else(|| format!("the path {} must begin with spec.", quoted(path)))?;
        self.edit(path, "--set", &|slot| {
            if slot.is_null() && LISTS.contains(&path) {
                *slot = json!([]);
            }
            match slot {
                Value::Array(items) => items.extend(text.split(',').map(Value::from)),
                _ if text == "{}" => *slot = json!({}),
                _ => *slot = yaml::resolve(text),
            }
        })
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
        let steps = steps(path).ok_or_else(|| {
            let path = quoted(&format!("spec.{path}"));
            format!("{path} is not a path such as spec.subnets[0].cidr")
        })?;
        let changed = walk(&mut self.spec, "spec", &steps, change)?;
        changed.iter().for_each(|path| self.blame(path, flag));
        Ok(())
    }
}

fn steps(path: &str) -> Option<Vec<Step<'_>>> {
    let mut steps = Vec::new();
    for part in path.split('.') {
        let (key, index) = match part.split_once('[') {
            Some((key, index)) => (key, Some(index.strip_suffix(']')?)),
            None => (part, None),
        };
        let plain = key
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_/".contains(c));
        if key.is_empty() || key.len() > MAX_KEY_BYTES || !plain {
            return None;
        }
        steps.push(Step::Key(key));
        match index {
            Some("*") => steps.push(Step::EveryItem),
            Some(index) => steps.push(Step::Item(index.parse().ok()?)),
            None => {}
        }
    }
    (steps.len() <= MAX_STEPS).then_some(steps)
}

/// Changes what `steps` lead to, making mappings on the way. Gives the paths that changed.
fn walk(
    value: &mut Value,
    at: &str,
    steps: &[Step],
    change: &dyn Fn(&mut Value),
) -> Result<Vec<String>, String> {
    let Some((step, rest)) = steps.split_first() else {
        change(value);
        return Ok(vec![at.to_owned()]);
    };
    if let Step::Key(key) = step {
        // A mapping made here is the flag's doing too.
        let made = value.is_null();
        if made {
            *value = Map::new().into();
        }
        let map = value
            .as_object_mut()
            .ok_or_else(|| format!("{at} is not a mapping"))?;
        let changed = walk(
            map.entry(*key).or_insert(Value::Null),
            &path::key(at, key),
            rest,
            change,
        )?;
        return Ok(if made { vec![at.to_owned()] } else { changed });
    }
    let items = value
        .as_array_mut()
        .ok_or_else(|| format!("{at} is not a list"))?;
    let indices = match *step {
        Step::Item(index) if index < items.len() => index..index + 1,
        Step::Item(index) => return Err(format!("{at} has no item {index}")),
        _ => 0..items.len(),
    };
    let mut changed = Vec::new();
    for index in indices {
        changed.extend(walk(
            &mut items[index],
            &path::item(at, index),
            rest,
            change,
        )?);
    }
    Ok(changed)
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
