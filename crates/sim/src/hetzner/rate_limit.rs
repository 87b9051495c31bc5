//! The project's allowance of requests.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

const PER_HOUR: u64 = 3600;
const REFILL: Duration = Duration::from_secs(1);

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
        let (now, spent) = (Timestamp::now().as_second().unsigned_abs(), self.spent());
        [
            ("ratelimit-limit", PER_HOUR),
            ("ratelimit-remaining", PER_HOUR - spent),
            ("ratelimit-reset", now + spent),
        ]
    }

    fn spent(&self) -> u64 {
        let owed = self.full_at.saturating_duration_since(Instant::now());
        owed.as_secs() + u64::from(owed.subsec_nanos() > 0)
    }
}
