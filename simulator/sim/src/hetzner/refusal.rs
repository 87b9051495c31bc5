//! The API's errors.

use serde_json::{Value, json};

pub(super) type Result<T, E = Refusal> = std::result::Result<T, E>;

/// An error reply.
#[derive(Debug)]
pub(super) struct Refusal {
    pub status: u16,
    pub code: &'static str,
    pub message: String,
    details: Value,
    /// Whether the request broke the specification, rather than met with bad luck.
    pub is_violation: bool,
}

impl Refusal {
    pub fn new(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        Self {
            status,
            code,
            message: message.into(),
            details: Value::Null,
            is_violation: false,
        }
    }

    /// One of the many errors that are particular to an operation and have status 422.
    pub fn unprocessable(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(422, code, message)
    }

    /// A field that is well formed, but names something that cannot be used.
    pub fn unusable(field: &str, why: impl Into<String>) -> Self {
        let why = why.into();
        let message = format!("invalid input in field '{field}': {why}");
        Self::unprocessable("invalid_input", message)
            .with(json!({"fields": [{"name": field, "messages": [why]}]}))
    }

    /// A field that breaks the specification.
    pub fn invalid(field: &str, why: impl Into<String>) -> Self {
        Self::unusable(field, why).violation()
    }

    pub fn throttled() -> Self {
        let message = "limit of requests per hour reached";
        Self::new(429, "rate_limit_exceeded", message)
    }

    pub fn unauthorized() -> Self {
        Self::new(401, "unauthorized", "unable to authenticate")
    }

    pub fn read_only() -> Self {
        Self::new(401, "token_readonly", "the token is read-only")
    }

    pub fn not_found(what: &str) -> Self {
        Self::new(404, "not_found", format!("{what} not found"))
    }

    pub fn not_unique(field: &str) -> Self {
        Self::new(409, "uniqueness_error", format!("{field} is already used"))
            .with(json!({"fields": [{"name": field}]}))
    }

    pub fn over_limit(limit: &str, most: usize) -> Self {
        let message = format!("{} limit of {most} exceeded", limit.replace('_', " "));
        Self::new(403, "resource_limit_exceeded", message)
            .with(json!({"limits": [{"name": format!("{limit}_limit")}]}))
    }

    /// Something that Hetzner offers and the simulator does not.
    pub fn not_simulated(what: &str) -> Self {
        let message = format!("kedger-sim does not simulate {what}");
        Self::unprocessable("unsupported_error", message)
    }

    pub fn with(self, details: Value) -> Self {
        Self { details, ..self }
    }

    pub fn violation(self) -> Self {
        Self {
            is_violation: true,
            ..self
        }
    }

    pub fn body(&self) -> Value {
        json!({"error": {"code": self.code, "message": self.message, "details": self.details}})
    }
}

/// Refuses `field` as a violation unless the rule `holds`.
pub(super) fn require(holds: bool, field: &str, rule: &str) -> Result<()> {
    match holds {
        true => Ok(()),
        false => Err(Refusal::invalid(field, rule)),
    }
}

/// Refuses to have more than `most` of something.
pub(super) fn at_most(most: usize, wanted: usize, limit: &str) -> Result<()> {
    match wanted <= most {
        true => Ok(()),
        false => Err(Refusal::over_limit(limit, most)),
    }
}
