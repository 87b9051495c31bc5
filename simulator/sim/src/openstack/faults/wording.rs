//! How a private cloud words the refusals that any cloud can give.

use std::time::Duration;

use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use serde_json::json;

use crate::faults::{Dialect, Trouble};

/// OpenStack limits no rate itself; this is a strict setting of the proxy in front of it.
const REFILL: Duration = Duration::from_millis(250);

pub(crate) struct Wording;

impl Dialect for Wording {
    fn refuse(&self, trouble: Trouble) -> Response {
        match trouble {
            Trouble::Internal => from_proxy(StatusCode::INTERNAL_SERVER_ERROR),
            Trouble::Unavailable => from_proxy(StatusCode::SERVICE_UNAVAILABLE),
            Trouble::Timeout => from_proxy(StatusCode::GATEWAY_TIMEOUT),
            Trouble::Throttled => {
                let page = from_proxy(StatusCode::TOO_MANY_REQUESTS);
                ([(header::RETRY_AFTER, "1")], page).into_response()
            }
            Trouble::Unauthorized => from_service(
                StatusCode::UNAUTHORIZED,
                "The request you have made requires authentication.",
            ),
            Trouble::ReadOnly => from_service(
                StatusCode::FORBIDDEN,
                "You are not authorized to perform the requested action.",
            ),
        }
    }

    fn refill(&self) -> Duration {
        REFILL
    }

    fn changes(&self, head: &Parts) -> bool {
        !head.method.is_safe() && !head.uri.path().ends_with("/auth/tokens")
    }
}

fn from_proxy(status: StatusCode) -> Response {
    let page = format!("<html><body><h1>{status}</h1></body></html>\n");
    (status, Html(page)).into_response()
}

fn from_service(status: StatusCode, message: &str) -> Response {
    let (code, title) = (status.as_u16(), status.canonical_reason());
    let body = json!({"error": {"code": code, "title": title, "message": message}});
    let json = [(header::CONTENT_TYPE, "application/json")];
    (status, json, body.to_string()).into_response()
}
