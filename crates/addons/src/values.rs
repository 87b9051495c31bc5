//! A chart's values.

use serde_json::Value;

/// Lays `changes` over `values` as Helm would: mappings are merged, and all else is replaced. A
/// null stays, since it tells Helm to drop the chart's own default too.
pub fn merge(values: &mut Value, changes: &Value) {
    match (values, changes) {
        (Value::Object(values), Value::Object(changes)) => {
            for (key, change) in changes {
                merge(values.entry(key).or_insert(Value::Null), change);
            }
        }
        (value, change) => *value = change.clone(),
    }
}

/// The dotted paths at which two sets of values differ. The values themselves may be secret.
pub fn differences(old: &Value, new: &Value) -> Vec<String> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return Vec::from_iter((!is_same(old, new)).then(String::new));
    };
    let added = new.keys().filter(|key| !old.contains_key(*key));
    let below = |key: &String| match (old.get(key), new.get(key)) {
        (Some(old), Some(new)) => differences(old, new)
            .iter()
            .map(|path| format!("{key}.{path}").trim_end_matches('.').to_owned())
            .collect(),
        _ => vec![key.clone()],
    };
    old.keys().chain(added).flat_map(below).collect()
}

/// Helm keeps every number as a floating-point one.
fn is_same(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Number(old), Value::Number(new)) => old.as_f64() == new.as_f64(),
        (Value::Array(old), Value::Array(new)) => {
            let mut pairs = old.iter().zip(new);
            old.len() == new.len() && pairs.all(|(old, new)| differences(old, new).is_empty())
        }
        _ => old == new,
    }
}

/// Every leaf value, by its JSON pointer.
pub fn leaves(values: &Value) -> Vec<(String, &Value)> {
    let children: Vec<_> = match values {
        Value::Object(map) => map
            .iter()
            .map(|(key, value)| (key.replace('~', "~0").replace('/', "~1"), value))
            .collect(),
        Value::Array(list) => (0..)
            .map(|index: u32| index.to_string())
            .zip(list)
            .collect(),
        leaf => return vec![(String::new(), leaf)],
    };
    let below = |(step, child): (String, _)| {
        let leaves = leaves(child).into_iter();
        leaves.map(move |(pointer, leaf)| (format!("/{step}{pointer}"), leaf))
    };
    children.into_iter().flat_map(below).collect()
}

/// The values once for each leaf, with that leaf changed to another value of its type.
pub fn variations(values: &Value) -> Vec<(String, Value)> {
    let vary = |(pointer, leaf): (String, &Value)| {
        let mut varied = values.clone();
        *varied.pointer_mut(&pointer)? = match leaf {
            Value::Bool(flag) => (!flag).into(),
            Value::Number(number) => (number.as_i64()? + 1).into(),
            _ => format!("{}x", leaf.as_str().unwrap_or_default()).into(),
        };
        Some((pointer, varied))
    };
    leaves(values).into_iter().filter_map(vary).collect()
}
