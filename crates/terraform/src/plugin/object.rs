//! A resource's attributes, of which some may not be known yet.

use std::collections::BTreeMap;

use rmpv::Value;

use super::Attribute;
use super::messages::DynamicValue;

/// The attributes of one resource. One that is not there is null. It may hold secrets, so it
/// cannot be printed.
#[derive(Clone, Default)]
pub struct Object(BTreeMap<String, Value>);

/// Terraform sent a value that cannot be decoded as a resource.
#[derive(Debug)]
pub struct InvalidObject;

impl Object {
    /// `None` stands for a resource that does not exist.
    pub(super) fn decode(value: Option<DynamicValue>) -> Result<Option<Self>, InvalidObject> {
        let DynamicValue { msgpack, json } = value.unwrap_or_default();
        let value = match (msgpack.is_empty(), json.is_empty()) {
            (false, _) => {
                rmpv::decode::read_value(&mut msgpack.as_slice()).or(Err(InvalidObject))?
            }
            (true, false) => from_json(serde_json::from_slice(&json).or(Err(InvalidObject))?),
            (true, true) => Value::Nil,
        };
        let entries = match value {
            Value::Nil => return Ok(None),
            Value::Map(entries) => entries.into_iter(),
            _ => return Err(InvalidObject),
        };
        let entries = entries.map(|(name, value)| Some((name.as_str()?.to_owned(), value)));
        Ok(Some(Self(
            entries.collect::<Option<_>>().ok_or(InvalidObject)?,
        )))
    }

    /// With exactly the schema's attributes, as Terraform demands.
    pub(super) fn encode(object: Option<&Self>, schema: &[Attribute]) -> DynamicValue {
        let value = object.map_or(Value::Nil, |object| {
            let entry = |one: &Attribute| (one.name.into(), object.get(one.name).clone());
            Value::Map(schema.iter().map(entry).collect())
        });
        let mut encoded = DynamicValue::default();
        // Writing to memory cannot fail.
        _ = rmpv::encode::write_value(&mut encoded.msgpack, &value);
        encoded
    }

    fn get(&self, name: &str) -> &Value {
        self.0.get(name).unwrap_or(&Value::Nil)
    }

    /// Whether the attribute, and all that is in it, is known. Null is known.
    pub fn is_known(&self, name: &str) -> bool {
        is_known(self.get(name))
    }

    /// Whether both are known to have the same value for the attribute.
    pub fn agrees(&self, other: &Self, name: &str) -> bool {
        self.is_known(name) && sorted(self.get(name)) == sorted(other.get(name))
    }

    /// Nothing if it is null or unknown.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name).as_str()
    }

    /// Whether it is known to be true.
    pub fn flag(&self, name: &str) -> bool {
        self.get(name).as_bool() == Some(true)
    }

    /// The known items of a list.
    pub fn list(&self, name: &str) -> Vec<&str> {
        let items = self.get(name).as_array().into_iter().flatten();
        items.filter_map(Value::as_str).collect()
    }

    /// The known entries of a map.
    pub fn map(&self, name: &str) -> impl Iterator<Item = (&str, &str)> {
        let entries = self.get(name).as_map().into_iter().flatten();
        entries.filter_map(|(key, value)| key.as_str().zip(value.as_str()))
    }

    /// `None` makes it null.
    pub fn set<'a>(&mut self, name: &str, text: impl Into<Option<&'a str>>) {
        let value = text.into().map_or(Value::Nil, Value::from);
        self.0.insert(name.to_owned(), value);
    }

    pub fn set_list(&mut self, name: &str, items: Vec<String>) {
        let items = items.into_iter().map(Value::from);
        self.0.insert(name.to_owned(), items.collect());
    }

    pub fn set_map(&mut self, name: &str, entries: BTreeMap<String, String>) {
        let entries = entries.into_iter();
        let entries = entries.map(|(key, value)| (key.into(), value.into()));
        self.0
            .insert(name.to_owned(), Value::Map(entries.collect()));
    }

    /// Marks the attribute as "known after apply".
    pub fn set_unknown(&mut self, name: &str) {
        self.0.insert(name.to_owned(), Value::Ext(0, vec![0]));
    }

    /// Takes the attribute's value from another.
    pub fn take(&mut self, name: &str, other: &Self) {
        self.0.insert(name.to_owned(), other.get(name).clone());
    }

    /// Sets unknown values to null, since a state must not contain any.
    pub(super) fn settle(&mut self) {
        self.0.retain(|_, value| is_known(value));
    }
}

/// Every MessagePack extension is an unknown value, with or without refinements.
fn is_known(value: &Value) -> bool {
    match value {
        Value::Ext(..) => false,
        Value::Array(items) => items.iter().all(is_known),
        Value::Map(entries) => entries.iter().all(|(_, value)| is_known(value)),
        _ => true,
    }
}

fn sorted(value: &Value) -> Value {
    let mut value = value.clone();
    if let Value::Map(entries) = &mut value {
        entries.sort_by(|(one, _), (other, _)| one.as_str().cmp(&other.as_str()));
    }
    value
}

fn from_json(value: serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match value {
        Json::Null => Value::Nil,
        Json::Bool(flag) => flag.into(),
        Json::Number(number) => number.to_string().into(),
        Json::String(text) => text.into(),
        Json::Array(items) => items.into_iter().map(from_json).collect(),
        Json::Object(fields) => {
            let entries = fields.into_iter();
            Value::Map(Vec::from_iter(
                entries.map(|(name, value)| (name.into(), from_json(value))),
            ))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plugin::Kind;

    fn stored(json: &str) -> Result<Option<Object>, InvalidObject> {
        Object::decode(Some(DynamicValue {
            json: json.into(),
            msgpack: Vec::new(),
        }))
    }

    #[test]
    fn a_stored_state_gains_and_loses_attributes_with_the_schema() {
        let schema = ["kept", "new"].map(|name| Attribute::optional(name, Kind::Text, ""));
        let old = stored(r#"{"kept": "a", "dropped": "b"}"#).unwrap();
        let now = Object::decode(Some(Object::encode(old.as_ref(), &schema)));
        let now = now.unwrap().unwrap();
        assert_eq!(Vec::from_iter(now.0.keys()), ["kept", "new"]);
        assert_eq!((now.text("kept"), now.text("new")), (Some("a"), None));
    }

    #[test]
    fn a_map_with_an_unknown_entry_is_unknown_and_agrees_with_nothing() {
        let map = Value::Map(vec![("a".into(), Value::Ext(12, vec![0x80]))]);
        let object = Object([("map".to_owned(), map)].into());
        assert!(!object.is_known("map") && !object.agrees(&object, "map"));
        assert!(object.is_known("absent") && object.agrees(&object, "absent"));
    }

    #[test]
    fn what_is_no_object_is_refused() {
        assert!(stored("null").unwrap().is_none());
        assert!(stored("[]").is_err() && stored("{").is_err());
    }
}
