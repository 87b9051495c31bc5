//! How Hetzner words the refusals that any cloud can give.

use std::time::Duration;

use axum::http::HeaderMap;
use axum::response::Response;

use crate::faults::{Dialect, Trouble};
use crate::hetzner::gate::respond;
use crate::hetzner::rate_limit;
use crate::hetzner::refusal::Refusal;

pub(crate) struct Wording;

impl Dialect for Wording {
    fn refuse(&self, trouble: Trouble) -> Response {
        let refusal = match trouble {
            Trouble::Internal => Refusal::new(500, "server_error", "internal server error"),
            Trouble::Unavailable => Refusal::new(503, "unavailable", "service unavailable"),
            Trouble::Timeout => Refusal::new(504, "timeout", "the request timed out"),
            Trouble::Throttled => Refusal::throttled(),
            Trouble::Unauthorized => Refusal::unauthorized(),
            Trouble::ReadOnly => Refusal::read_only(),
        };
        respond(&refusal.into())
    }

    fn refill(&self) -> Duration {
        rate_limit::REFILL
    }

    fn show_allowance(&self, headers: &mut HeaderMap, left: u64) {
        for (name, number) in rate_limit::headers(rate_limit::PER_HOUR, left) {
            headers.insert(name, number.into());
        }
    }
}
