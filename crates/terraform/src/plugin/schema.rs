//! What a resource's attributes are.

use serde_json::json;

use super::messages::{Block, Schema, SchemaAttribute};

/// A state of a later version is refused.
pub const VERSION: i64 = 0;

/// An attribute's type.
#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    Flag,
    TextList,
    TextMap,
}

/// Who gives an attribute its value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Required,
    Optional,
    Computed,
}

/// One attribute of a resource.
#[derive(Clone, Copy)]
pub struct Attribute {
    pub name: &'static str,
    kind: Kind,
    source: Source,
    is_sensitive: bool,
    description: &'static str,
}

impl Attribute {
    /// One that the configuration must set.
    pub const fn required(name: &'static str, kind: Kind, description: &'static str) -> Self {
        Self {
            name,
            kind,
            source: Source::Required,
            is_sensitive: false,
            description,
        }
    }

    /// One that it may set.
    pub const fn optional(name: &'static str, kind: Kind, description: &'static str) -> Self {
        Self {
            source: Source::Optional,
            ..Self::required(name, kind, description)
        }
    }

    /// One that only the provider sets.
    pub const fn computed(name: &'static str, kind: Kind, description: &'static str) -> Self {
        Self {
            source: Source::Computed,
            ..Self::required(name, kind, description)
        }
    }

    /// Keeps Terraform from printing it.
    #[must_use]
    pub const fn sensitive(self) -> Self {
        Self {
            is_sensitive: true,
            ..self
        }
    }

    pub fn is_computed(&self) -> bool {
        self.source == Source::Computed
    }

    fn message(&self) -> SchemaAttribute {
        let kind = match self.kind {
            Kind::Text => json!("string"),
            Kind::Flag => json!("bool"),
            Kind::TextList => json!(["list", "string"]),
            Kind::TextMap => json!(["map", "string"]),
        };
        SchemaAttribute {
            name: self.name.to_owned(),
            kind: kind.to_string().into_bytes(),
            description: self.description.to_owned(),
            required: self.source == Source::Required,
            optional: self.source == Source::Optional,
            computed: self.is_computed(),
            sensitive: self.is_sensitive,
        }
    }
}

pub fn schema(description: &str, attributes: &[Attribute]) -> Schema {
    Schema {
        version: VERSION,
        block: Some(Block {
            attributes: attributes.iter().map(Attribute::message).collect(),
            description: description.to_owned(),
        }),
    }
}
