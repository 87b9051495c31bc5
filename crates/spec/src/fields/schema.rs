//! The table as a JSON Schema, for editors.

use serde_json::{Map, Value, json};

use super::{Entry, Shape, Support, join, keys, table};
use crate::Kind;
use crate::document::API_VERSION;
use crate::read::SCHEDULER_KIND;

/// It has every field's name and type. Validating values is left to `kedger create -f`.
pub fn json_schema() -> Value {
    let of_kind = |kind: Kind| {
        json!({
            "if": { "properties": { "kind": { "const": kind.as_str() } } },
            "then": {
                "properties": {
                    "apiVersion": { "enum": [API_VERSION, "kops/v1alpha2"] },
                    "kind": true,
                    "metadata": { "type": "object" },
                    "spec": mapping(kind, ""),
                },
                "additionalProperties": false,
            },
        })
    };
    let mut kinds = Kind::ALL.map(Kind::as_str).to_vec();
    kinds.push(SCHEDULER_KIND);
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A manifest for kedger",
        "type": "object",
        "required": ["apiVersion", "kind"],
        "properties": { "kind": { "enum": kinds } },
        "allOf": Kind::ALL.map(of_kind),
    })
}

fn field(kind: Kind, path: &str) -> Value {
    let items = format!("{path}[]");
    let mut schema = match table(kind).get(path) {
        Some(entry) if entry.shape != Shape::Block => leaf(entry.shape),
        _ if keys(kind, &items).is_empty() => mapping(kind, path),
        _ => json!({ "type": ["array", "null"], "items": mapping(kind, &items) }),
    };
    if let Some(entry) = table(kind).get(path) {
        schema["description"] = describe(path, entry).into();
        if entry.support == Support::Refused && entry.operand.is_none() {
            schema["deprecated"] = true.into();
        }
    }
    schema
}

fn mapping(kind: Kind, path: &str) -> Value {
    let keys = keys(kind, path).iter().copied();
    let properties: Map<_, _> = keys
        .map(|key| (key.to_owned(), field(kind, &join(path, key))))
        .collect();
    json!({ "type": ["object", "null"], "properties": properties, "additionalProperties": false })
}

/// Numbers may be quoted, and strings need not be.
fn leaf(shape: Shape) -> Value {
    let text = json!({ "type": ["string", "number", "boolean", "null"] });
    match shape {
        Shape::Text | Shape::Duration | Shape::Quantity => text,
        Shape::Bool => json!({ "type": ["boolean", "string", "null"] }),
        Shape::Int => json!({ "type": ["integer", "string", "null"], "pattern": "^-?[0-9]*$" }),
        Shape::Texts => json!({ "type": ["array", "null"], "items": text }),
        Shape::Map => json!({ "type": ["object", "null"], "additionalProperties": text }),
        Shape::Block | Shape::Any => json!({}),
    }
}

fn describe(path: &str, entry: &Entry) -> String {
    let target = entry.target(path).unwrap_or_default();
    let support = match (entry.support, entry.operand) {
        (Support::Applied, _) => "Applied".to_owned(),
        (Support::Own, _) => "Applied, and kedger's own".to_owned(),
        (Support::Flag, _) => format!("Sets --{target}"),
        (Support::Config, _) => format!("Sets {target} in the configuration file"),
        (Support::Value, _) => format!("Sets the chart's value {target}"),
        (Support::Needless | Support::Moot, _) => "Without meaning".to_owned(),
        (Support::Refused, Some(value)) => format!("Refused unless it is {value}"),
        (Support::Refused, None) => "Refused".to_owned(),
    };
    match entry.note {
        "" => support,
        note => format!("{support}: {note}"),
    }
}
