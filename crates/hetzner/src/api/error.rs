//! The API's errors, classified by whether a retry can help.

use kedger_engine::{Failure, FailureKind};
use serde::Deserialize;
use serde_json::Value;

/// A failure, with the code that the API gave for it.
#[derive(Clone, Debug)]
pub(crate) struct Error {
    /// Empty if the API gave none.
    pub code: String,
    pub failure: Failure,
}

impl Error {
    /// Whether the cloud has no capacity for what was ordered.
    pub fn is_shortage(&self) -> bool {
        is_shortage(&self.code)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        error.failure
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self {
            code: String::new(),
            failure,
        }
    }
}

/// The `error` of a reply or of an action.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ErrorBody {
    pub code: String,
    pub message: String,
    pub details: Value,
}

impl ErrorBody {
    /// `status` decides for a code that is unknown or missing; an action has none.
    pub fn about(self, what: &str, status: Option<u16>) -> Error {
        let cause = match (self.code.as_str(), status) {
            ("", Some(status)) => format!("HTTP {status}"),
            (code, _) => format!("{} ({code})", self.message),
        };
        let cause = cause.replace(char::is_control, " ");
        let failure = Failure::new(kind(&self.code, status), format!("Hetzner: {cause}"))
            .with("from", what)
            .with("fields", self.listed("fields"))
            .with("limits", self.listed("limits"))
            .help(self.help());
        Error {
            code: self.code,
            failure,
        }
    }

    fn help(&self) -> &'static str {
        match self.details["fields"][0]["name"].as_str() {
            // Both were in the catalogue when the run began.
            Some("server_type" | "image") => {
                "it may just have been withdrawn; run this again to be told what can take its place"
            }
            _ => help(&self.code),
        }
    }

    fn listed(&self, key: &str) -> String {
        let items = self.details[key].as_array().into_iter().flatten();
        let lines = items.map(|item| {
            let messages = item["messages"].as_array().into_iter().flatten();
            let words = [&item["name"]].into_iter().chain(messages);
            let words: Vec<_> = words.filter_map(Value::as_str).collect();
            words.join(": ").replace(char::is_control, " ")
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}

/// Whether the cloud is out of capacity. That seldom resolves within a run.
pub(super) fn is_shortage(code: &str) -> bool {
    matches!(
        code,
        "resource_unavailable" | "placement_error" | "no_space_left_in_location"
    )
}

fn kind(code: &str, status: Option<u16>) -> FailureKind {
    match code {
        "rate_limit_exceeded"
        | "conflict"
        | "locked"
        | "maintenance"
        | "resource_in_use"
        | "service_error"
        | "no_subnet_available" => FailureKind::Transient,
        // A name that is taken may have been taken by an earlier attempt.
        "uniqueness_error" | "server_error" | "bad_gateway" | "unavailable" | "timeout" => {
            FailureKind::Ambiguous
        }
        "resource_limit_exceeded"
        | "ip_not_available"
        | "invalid_input"
        | "protected"
        | "resource_locked" => FailureKind::Permanent,
        code if is_shortage(code) => FailureKind::Permanent,
        _ => match status {
            Some(408 | 429) => FailureKind::Transient,
            Some(..500) => FailureKind::Permanent,
            Some(_) | None => FailureKind::Ambiguous,
        },
    }
}

fn help(code: &str) -> &'static str {
    match code {
        "resource_limit_exceeded" => {
            "ask Hetzner to raise this limit, under Limits in its console, and run this again"
        }
        "protected" => "lift its protection in Hetzner's console, and run this again",
        "rate_limit_exceeded" => "something else uses up the project's requests; stop it or wait",
        "deprecated_api_endpoint" => "upgrade kedger",
        code if is_shortage(code) => "Hetzner has no room for this now; try later",
        _ => "",
    }
}
