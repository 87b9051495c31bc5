//! Reading request bodies, and the rules that fields of several resources share.

use std::ops::RangeInclusive;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::refusal::{Refusal, Result, require};

/// The only fields that may be null, which serde would otherwise take for absent.
const NULLABLE: [&str; 6] = [
    "ipv4",
    "ipv6",
    "domain",
    "description",
    "assignee_id",
    "dns_ptr",
];

/// A request's body.
pub(super) struct Body(Value);

impl Body {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.is_empty() {
            return Ok(Self(json!({})));
        }
        let refuse = |why: String| Refusal::new(400, "json_error", why).violation();
        match serde_json::from_slice(bytes) {
            Ok(value @ Value::Object(_)) => Ok(Self(value)),
            Ok(_) => Err(refuse("the body is not a JSON object".into())),
            Err(error) => Err(refuse(format!("invalid JSON: {error}"))),
        }
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        refuse_nulls("", &self.0)?;
        serde_path_to_error::deserialize(&self.0).map_err(|error| {
            let why = error.inner().to_string();
            // For a missing field the path ends at its parent.
            let missing = why.strip_prefix("missing field `");
            let field = match (error.path().to_string(), missing) {
                (parent, Some(name)) => format!("{parent}.{}", name.trim_end_matches('`')),
                (path, None) => path,
            };
            Refusal::invalid(field.trim_start_matches('.'), why)
        })
    }

    /// The fields as they came, unchecked.
    pub fn fields(&self) -> &Value {
        &self.0
    }

    /// For operations that take no fields.
    pub fn read_nothing(&self) -> Result<()> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Nothing {}
        self.read().map(|Nothing {}| ())
    }
}

impl From<Value> for Body {
    fn from(fields: Value) -> Self {
        Self(fields)
    }
}

fn refuse_nulls(field: &str, value: &Value) -> Result<()> {
    match value {
        Value::Null => require(NULLABLE.contains(&field), field, "must not be null"),
        Value::Array(items) => items.iter().try_for_each(|item| refuse_nulls(field, item)),
        Value::Object(map) => map.iter().try_for_each(|(key, it)| refuse_nulls(key, it)),
        _ => Ok(()),
    }
}

/// A reference by either.
#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "must be an ID or a name")]
pub(super) enum IdOrName {
    Id(u64),
    Name(String),
}

impl IdOrName {
    pub fn means(&self, id: u64, name: &str) -> bool {
        match self {
            Self::Id(wanted) => *wanted == id,
            Self::Name(wanted) => wanted == name || wanted.parse() == Ok(id),
        }
    }
}

pub(super) fn require_length(text: &str, range: RangeInclusive<usize>, field: &str) -> Result<()> {
    let rule = format!("must have {} to {} characters", range.start(), range.end());
    require(range.contains(&text.chars().count()), field, &rule)
}

pub(super) fn require_within(number: u32, range: RangeInclusive<u32>, field: &str) -> Result<()> {
    let rule = format!("must be from {} to {}", range.start(), range.end());
    require(range.contains(&number), field, &rule)
}

/// Whether `text` has up to `longest` letters and digits, with any of `between` inside.
pub(super) fn is_word(text: &str, between: &str, longest: usize) -> bool {
    let plain = |letter: char| letter.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|it| plain(it) || between.contains(it))
}

/// Whether `text` is a host name by RFC 1123.
pub(super) fn is_host_name(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|label| is_word(label, "-", 63))
}
