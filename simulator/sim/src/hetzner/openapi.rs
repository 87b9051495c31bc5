//! A second opinion on requests and replies, from Hetzner's own OpenAPI document.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, ensure};
use jsonschema::Validator;
use serde_json::{Value, json};

/// The document, brought up to date.
pub struct Document {
    root: Value,
    /// By pointer to the schema. Compiling all of them beforehand would take seconds.
    validators: HashMap<String, Result<Validator, String>>,
}

impl Document {
    /// Reads the document in JSON.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let cannot = || format!("cannot read the OpenAPI document {}", path.display());
        let bytes = std::fs::read(path).with_context(cannot)?;
        let mut root: Value = serde_json::from_slice(&bytes).with_context(cannot)?;
        let is_hetzners = root["paths"]["/servers"].is_object();
        ensure!(
            is_hetzners,
            "{} does not describe Hetzner Cloud's API",
            path.display()
        );
        amend_operations(&mut root["paths"]);
        let validators = HashMap::new();
        Ok(Self { root, validators })
    }

    /// What is wrong with a request's body.
    pub(super) fn check_request(
        &mut self,
        method: &str,
        path: &[&str],
        body: &[u8],
    ) -> Vec<String> {
        match (self.operation(method, path), serde_json::from_slice(body)) {
            (Some(operation), Ok(body)) => self.check(&format!("{operation}/requestBody"), &body),
            _ => Vec::new(),
        }
    }

    /// What is wrong with a reply.
    pub(super) fn check_reply(
        &mut self,
        method: &str,
        path: &[&str],
        status: u16,
        body: Option<&Value>,
    ) -> Vec<String> {
        let Some(operation) = self.operation(method, path) else {
            let refused = status >= 400;
            return Vec::from_iter((!refused).then(|| "no such operation".into()));
        };
        let keys = [status.to_string(), format!("{}xx", status / 100)];
        let mut replies = keys
            .iter()
            .map(|key| format!("{operation}/responses/{key}"));
        match (replies.find(|it| self.root.pointer(it).is_some()), body) {
            (None, _) => vec![format!("the operation has no status {status}")],
            (Some(reply), Some(body)) => self.check(&reply, body),
            (Some(_), None) => Vec::new(),
        }
    }

    /// The pointer to an operation.
    fn operation(&self, method: &str, path: &[&str]) -> Option<String> {
        let is_id = |part: &str| part.parse::<u64>().is_ok();
        let fits = |template: &&String| {
            let parts: Vec<_> = template.split('/').skip(1).collect();
            let same = |(part, given): (&&str, &&str)| {
                part == given || (part.starts_with('{') && is_id(given))
            };
            parts.len() == path.len() && parts.iter().zip(path).all(same)
        };
        let template = self.root["paths"].as_object()?.keys().find(fits)?;
        let (template, method) = (template.replace('/', "~1"), method.to_lowercase());
        let pointer = format!("/paths/{template}/{method}");
        self.root.pointer(&pointer).map(|_| pointer)
    }

    fn check(&mut self, message: &str, body: &Value) -> Vec<String> {
        let pointer = format!("{message}/content/application~1json/schema");
        let Some(schema) = self.root.pointer(&pointer) else {
            return Vec::new();
        };
        let validator = self.validators.entry(pointer).or_insert_with(|| {
            let mut schema = schema.clone();
            schema["components"] = self.root["components"].clone();
            amend_schemas(&mut schema, message.ends_with("requestBody"));
            jsonschema::draft202012::new(&schema).map_err(|error| error.to_string())
        });
        match validator {
            // Masked, since user data may hold secrets.
            Ok(validator) => (validator.iter_errors(body))
                .map(|error| format!("at '{}': {}", error.instance_path(), error.masked()))
                .collect(),
            Err(error) => vec![format!("the document's schema is unusable: {error}")],
        }
    }
}

/// Adds the operations' changes since July 2026.
fn amend_operations(paths: &mut Value) {
    let with_action = paths["/load_balancers/{id}/actions/add_target"]["post"]["responses"].clone();
    paths["/load_balancers/{id}"]["delete"]["responses"] = with_action;
    if paths.get("/networks/{id}/members").is_none() {
        paths["/networks/{id}/members"] = json!({"get": {"responses": {"200": {}, "4xx": {}}}});
    }
}

/// Allows for the fields' changes since July 2026, and for what only the prose permits or
/// only Hetzner's own clients show to work.
fn amend_schemas(schema: &mut Value, is_request: bool) {
    let children: Vec<_> = match schema {
        Value::Object(map) => map.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => return,
    };
    for child in children {
        amend_schemas(child, is_request);
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        let is_attach_volume = is_request && *required == [json!("server")];
        required.retain(|field| field != "deprecated" && !is_attach_volume);
        // Hetzner has defaults for a balancer's service and its parts, which these fields tell.
        let of_services =
            ["proxyprotocol", "retries", "http", "path", "cookie_name"].map(Value::from);
        if is_request && of_services.iter().any(|field| required.contains(field)) {
            required.clear();
        }
    }
    let Some(Value::Object(fields)) = schema.get_mut("properties") else {
        return;
    };
    if is_request && fields.contains_key("retries") {
        fields["protocol"]["enum"] = json!(["tcp", "http", "https"]);
    }
    if is_request && fields.contains_key("label_selector") {
        fields.insert("applied_to_resources".into(), json!({"type": "array"}));
    }
    for (name, field) in fields.iter_mut().filter(|(_, field)| field.is_object()) {
        match (name.as_str(), is_request) {
            ("server_type" | "image" | "location" | "load_balancer_type", true) => {
                field["type"] = json!(["string", "integer"]);
            }
            ("ssh_keys", true) => field["items"] = json!({"type": ["string", "integer"]}),
            ("assignee_type", false) => {
                field["enum"] = json!(["server", "load_balancer", "unassigned"]);
            }
            _ => {}
        }
    }
}
