//! The project's allowance of requests.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

const PER_HOUR: u64 = 3600;
pub(super) const REFILL: Duration = Duration::from_secs(1);

/// A bucket that gains one request each second.
pub(super) struct RateLimit {
    full_at: Instant,
}

impl RateLimit {
    pub fn new() -> Self {
        let full_at = Instant::now();
        Self { full_at }
    }

    /// Spends a request, if one is left.
    pub fn spend(&mut self) -> bool {
        let allowed = self.spent() < PER_HOUR;
        if allowed {
            self.full_at = self.full_at.max(Instant::now()) + REFILL;
        }
        allowed
    }

    pub fn headers(&self) -> [(&'static str, u64); 3] {
        headers(PER_HOUR - self.spent())
    }

    fn spent(&self) -> u64 {
        let owed = self.full_at.saturating_duration_since(Instant::now());
        owed.as_secs() + u64::from(owed.subsec_nanos() > 0)
    }
}

/// What a reply says when this many requests are left.
pub(super) fn headers(left: u64) -> [(&'static str, u64); 3] {
    let (now, left) = (Timestamp::now().as_second(), left.min(PER_HOUR));
    [
        ("ratelimit-limit", PER_HOUR),
        ("ratelimit-remaining", left),
        ("ratelimit-reset", now.unsigned_abs() + PER_HOUR - left),
    ]
}
