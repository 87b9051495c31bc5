//! The services' errors, each in its own format, classified by whether a retry can help.

use std::fmt;
use std::time::Duration;

use kedger_engine::{Failure, FailureKind};
use serde_json::Value;

use super::Service;

const LONGEST_MESSAGE: usize = 600;

/// A failure, with what the service said.
#[derive(Clone, Debug)]
pub struct Error {
    /// None if there was no answer, or if logging in failed.
    pub status: Option<u16>,
    /// Neutron's type of error, such as `OverQuota`. Other services give none.
    pub kind: String,
    /// The service's own error message.
    pub message: String,
    pub(super) failure: Box<Failure>,
    /// The delay that the service asks for in `Retry-After`.
    pub(super) retry_after: Option<Duration>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        *error.failure
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self {
            status: None,
            kind: String::new(),
            message: failure.message.clone(),
            failure: Box::new(failure),
            retry_after: None,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.failure.fmt(f)
    }
}

impl std::error::Error for Error {}

impl Error {
    /// Whether a retry can help.
    pub fn kind(&self) -> FailureKind {
        self.failure.kind
    }

    /// Parses an error response. A service may quote the request, so `secrets` are redacted.
    pub(super) fn refusal(service: Service, status: u16, body: &str, secrets: &[&str]) -> Self {
        let reply = serde_json::from_str(body).unwrap_or(Value::Null);
        let error_type = reply["NeutronError"]["type"].as_str().unwrap_or_default();
        let words = words(&reply).unwrap_or(if reply.is_null() { body } else { "" });
        let secrets = secrets.iter().filter(|secret| !secret.is_empty());
        let words = secrets.fold(words.to_owned(), |words, one| words.replace(one, "***"));
        let message = one_line(&words);
        let is_quota = error_type == "OverQuota"
            || matches!(status, 403 | 413) && message.to_lowercase().contains("quota");
        let kind = match status {
            409 if !is_quota => FailureKind::Transient,
            408 | 429 => FailureKind::Transient,
            ..=499 | 501 => FailureKind::Permanent,
            _ => FailureKind::Ambiguous,
        };
        let help = match status {
            _ if is_quota => "free something in the project, or ask for a larger quota",
            300..=399 => "the catalogue or auth_url must name the service itself, not a redirect",
            401 => {
                "Keystone has just issued this token; the cloud's operators can see why it is refused"
            }
            403 => {
                "check that the user has the project's member role, and any that this service asks for"
            }
            _ => "",
        };
        let cause = format!("{message} (HTTP {status})");
        let failure = Failure::new(kind, format!("{service}: {}", cause.trim_start()));
        Self {
            status: Some(status),
            kind: error_type.to_owned(),
            message,
            ..failure.help(help).into()
        }
    }

    /// Adds a labelled line, above any help.
    pub(super) fn with(mut self, label: &'static str, text: &str) -> Self {
        let details = &mut self.failure.details;
        let at = details.iter().take_while(|line| line.0 != "help").count();
        if !text.is_empty() {
            details.insert(at, (label, text.to_owned()));
        }
        self
    }
}

/// Octavia and Glance have their message at the top level. The others nest it, under varying keys.
fn words(reply: &Value) -> Option<&str> {
    let wrapped = reply.as_object()?.values();
    let mut places = [reply].into_iter().chain(wrapped);
    let found = places.find_map(|at| at["faultstring"].as_str().or(at["message"].as_str()));
    found.or(reply["NeutronError"].as_str())
}

/// Glance and gateways answer in HTML.
fn one_line(text: &str) -> String {
    let mut plain = text.replace("<br />", " ");
    if text.trim_start().starts_with('<') {
        let body = text.split_once("</head>").map_or(text, |(_, body)| body);
        let pieces = body.split('<').filter_map(|piece| piece.split_once('>'));
        plain = pieces.flat_map(|(_, after)| [after, " "]).collect();
    }
    let plain = plain.replace(char::is_control, " ");
    let line = plain.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LONGEST_MESSAGE) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

/// For a reply that is JSON, but not of the shape that was expected.
pub(super) fn unreadable(service: Service, path: &str, key: &str, cause: &str) -> Error {
    // Serde quotes a string of the wrong type, and some replies hold secrets.
    let cause = match (cause.split_once('"'), cause.rsplit_once('"')) {
        (Some((before, _)), Some((_, after))) => format!("{}{after}", before.trim_end()),
        _ => cause.to_owned(),
    };
    Failure::permanent(format!(
        "cannot read {key:?} in {service}'s answer: {cause}"
    ))
    .with("from", path)
    .help("check the service's address with `openstack catalog list`")
    .into()
}
