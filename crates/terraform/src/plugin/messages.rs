//! The messages of protocol 6, with only the fields that this provider reads or writes. The tags
//! are Terraform's.

use std::collections::BTreeMap;

use prost::Message;

/// Any message whose fields are all ignored.
#[derive(Message)]
pub struct Empty {}

/// A value of a schema's type, in one of two encodings.
#[derive(Clone, Message)]
pub struct DynamicValue {
    #[prost(bytes, tag = "1")]
    pub msgpack: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub json: Vec<u8>,
}

/// An error or a warning, for Terraform to print.
#[derive(Clone, PartialEq, Message)]
pub struct Diagnostic {
    #[prost(int32, tag = "1")]
    severity: i32,
    #[prost(string, tag = "2")]
    pub summary: String,
    #[prost(string, tag = "3")]
    pub detail: String,
    #[prost(message, tag = "4")]
    attribute: Option<AttributePath>,
}

impl Diagnostic {
    const ERROR: i32 = 1;
    const WARNING: i32 = 2;

    pub fn error(summary: impl ToString, detail: impl ToString) -> Self {
        Self {
            severity: Self::ERROR,
            summary: summary.to_string(),
            detail: detail.to_string(),
            attribute: None,
        }
    }

    pub fn warning(summary: impl ToString, detail: impl ToString) -> Self {
        Self {
            severity: Self::WARNING,
            ..Self::error(summary, detail)
        }
    }

    /// Has Terraform show the line that sets this attribute.
    #[must_use]
    pub fn about(self, attribute: &str) -> Self {
        Self {
            attribute: Some(AttributePath::to(attribute)),
            ..self
        }
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct AttributePath {
    #[prost(message, repeated, tag = "1")]
    steps: Vec<Step>,
}

impl AttributePath {
    pub fn to(attribute: &str) -> Self {
        let attribute_name = attribute.to_owned();
        Self {
            steps: vec![Step { attribute_name }],
        }
    }
}

#[derive(Clone, PartialEq, Message)]
struct Step {
    #[prost(string, tag = "1")]
    attribute_name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Schema {
    #[prost(int64, tag = "1")]
    pub version: i64,
    #[prost(message, tag = "2")]
    pub block: Option<Block>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Block {
    #[prost(message, repeated, tag = "2")]
    pub attributes: Vec<SchemaAttribute>,
    #[prost(string, tag = "4")]
    pub description: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct SchemaAttribute {
    #[prost(string, tag = "1")]
    pub name: String,
    /// In JSON.
    #[prost(bytes, tag = "2")]
    pub kind: Vec<u8>,
    #[prost(string, tag = "3")]
    pub description: String,
    #[prost(bool, tag = "4")]
    pub required: bool,
    #[prost(bool, tag = "5")]
    pub optional: bool,
    #[prost(bool, tag = "6")]
    pub computed: bool,
    #[prost(bool, tag = "7")]
    pub sensitive: bool,
}

#[derive(Message)]
pub struct SchemaResponse {
    #[prost(message, tag = "1")]
    pub provider: Option<Schema>,
    #[prost(btree_map = "string, message", tag = "2")]
    pub resource_schemas: BTreeMap<String, Schema>,
}

#[derive(Message)]
pub struct ValidateRequest {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(message, tag = "2")]
    pub config: Option<DynamicValue>,
}

#[derive(Message)]
pub struct ValidateResponse {
    #[prost(message, repeated, tag = "1")]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Message)]
pub struct UpgradeRequest {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
    #[prost(message, tag = "3")]
    pub raw_state: Option<RawState>,
}

#[derive(Message)]
pub struct RawState {
    #[prost(bytes, tag = "1")]
    pub json: Vec<u8>,
}

#[derive(Message)]
pub struct ReadRequest {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(message, tag = "2")]
    pub current_state: Option<DynamicValue>,
}

/// The answer both to an upgrade and to a read.
#[derive(Message)]
pub struct StateResponse {
    #[prost(message, tag = "1")]
    pub state: Option<DynamicValue>,
    #[prost(message, repeated, tag = "2")]
    pub diagnostics: Vec<Diagnostic>,
}

/// The request both to plan and to apply.
#[derive(Message)]
pub struct ChangeRequest {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(message, tag = "2")]
    pub prior_state: Option<DynamicValue>,
    /// As Terraform proposes it, or as it was planned.
    #[prost(message, tag = "3")]
    pub next_state: Option<DynamicValue>,
    #[prost(bytes, tag = "5")]
    pub private: Vec<u8>,
}

#[derive(Message)]
pub struct PlanResponse {
    #[prost(message, tag = "1")]
    pub planned_state: Option<DynamicValue>,
    #[prost(message, repeated, tag = "2")]
    pub requires_replace: Vec<AttributePath>,
    #[prost(bytes, tag = "3")]
    pub planned_private: Vec<u8>,
    #[prost(message, repeated, tag = "4")]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Message)]
pub struct ApplyResponse {
    #[prost(message, tag = "1")]
    pub new_state: Option<DynamicValue>,
    #[prost(message, repeated, tag = "3")]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Message)]
pub struct ImportRequest {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(string, tag = "2")]
    pub id: String,
}

#[derive(Message)]
pub struct ImportResponse {
    #[prost(message, repeated, tag = "1")]
    pub imported_resources: Vec<Imported>,
    #[prost(message, repeated, tag = "2")]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Message)]
pub struct Imported {
    #[prost(string, tag = "1")]
    pub type_name: String,
    #[prost(message, tag = "2")]
    pub state: Option<DynamicValue>,
}

/// Of gRPC's own health service.
#[derive(Message)]
pub struct HealthResponse {
    #[prost(int32, tag = "1")]
    status: i32,
}

impl HealthResponse {
    pub const SERVING: Self = Self { status: 1 };
}
