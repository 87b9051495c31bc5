//! Objects as plain JSON: where they live, and whether a live one matches.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Resource;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind, Request};
use serde_json::Value;

use super::KubeError;

pub(super) struct Target<'a> {
    pub collection: Request,
    pub name: &'a str,
}

impl<'a> Target<'a> {
    /// The plural is derived from the kind, which saves the requests of discovery.
    pub fn of(object: &'a Value) -> Result<Self, KubeError> {
        let text = |pointer| {
            object
                .pointer(pointer)?
                .as_str()
                .filter(|text| !text.is_empty())
        };
        let (Some(api_version), Some(kind), Some(name)) =
            (text("/apiVersion"), text("/kind"), text("/metadata/name"))
        else {
            return Err(KubeError::Invalid(
                "an object lacks apiVersion, kind or metadata.name".to_owned(),
            ));
        };
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let path = DynamicObject::url_path(&resource, text("/metadata/namespace"));
        Ok(Self {
            collection: Request::new(path),
            name,
        })
    }
}

pub(super) fn is_applied(live: &Value, wanted: &Value) -> bool {
    contains(live, &as_stored(wanted.clone()))
}

/// The server moves a Secret's `stringData` into its `data`.
fn as_stored(mut object: Value) -> Value {
    if object["kind"] == "Secret"
        && (object["data"].is_null() || object["data"].is_object())
        && let Value::Object(strings) = object["stringData"].take()
    {
        for (key, text) in strings {
            object["data"][key] = text
                .as_str()
                .map(|text| BASE64_STANDARD.encode(text))
                .into();
        }
    }
    object
}

fn contains(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Null) => true,
        (Value::Null, Value::Array(wanted)) => wanted.is_empty(),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(a, b)| contains(a, b))
        }
        (Value::Object(_), Value::Object(wanted)) => wanted
            .iter()
            .all(|(key, value)| contains(&live[key], value)),
        _ => live == wanted,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_path_follows_from_version_kind_and_namespace() {
        for (version, kind, namespace, path) in [
            ("v1", "Namespace", None, "/api/v1/namespaces"),
            (
                "v1",
                "Endpoints",
                Some("a"),
                "/api/v1/namespaces/a/endpoints",
            ),
            (
                "x.io/v1",
                "NetworkPolicy",
                Some("a"),
                "/apis/x.io/v1/namespaces/a/networkpolicies",
            ),
            (
                "x.io/v1",
                "StorageClass",
                None,
                "/apis/x.io/v1/storageclasses",
            ),
        ] {
            let metadata = json!({"name": "n", "namespace": namespace});
            let object = json!({"apiVersion": version, "kind": kind, "metadata": metadata});
            assert_eq!(Target::of(&object).unwrap().collection.url_path, path);
        }
        assert!(Target::of(&json!({"apiVersion": "v1", "kind": "Pod"})).is_err());
    }

    #[test]
    fn what_the_server_adds_is_no_difference() {
        let live = json!({"uid": "1", "ports": [{"port": 53, "protocol": "TCP"}]});
        assert!(is_applied(
            &live,
            &json!({"ports": [{"port": 53}], "env": [], "x": null})
        ));
    }

    #[test]
    fn a_missing_changed_or_surplus_value_is_a_difference() {
        let live = json!({"args": ["a", "b"], "labels": {"x": "1"}});
        for wanted in [
            json!({"args": ["a"]}),
            json!({"args": ["b", "a"]}),
            json!({"labels": {"x": "2"}}),
            json!({"labels": {"role": ""}}),
            json!({"allowPrivilegeEscalation": false}),
        ] {
            assert!(!is_applied(&live, &wanted), "{wanted}");
        }
    }

    #[test]
    fn a_secrets_strings_are_compared_with_its_data() {
        let live = json!({"kind": "Secret", "data": {"k": "dg=="}});
        assert!(is_applied(
            &live,
            &json!({"kind": "Secret", "stringData": {"k": "v"}})
        ));
        assert!(!is_applied(
            &live,
            &json!({"kind": "Secret", "stringData": {"k": "w"}})
        ));
    }
}
