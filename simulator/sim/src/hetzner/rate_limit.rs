//! The project's allowance of requests.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

pub(super) const PER_HOUR: u32 = 3600;
const HOUR: Duration = Duration::from_secs(3600);
pub(super) const REFILL: Duration = Duration::from_secs(1);

/// A bucket that holds an hour's requests, and refills evenly.
pub(super) struct RateLimit {
    per_hour: u32,
    full_at: Instant,
}

impl RateLimit {
    pub fn new(per_hour: u32) -> Self {
        let full_at = Instant::now();
        Self { per_hour, full_at }
    }

    /// Spends a request, if one is left.
    pub fn spend(&mut self) -> bool {
        let allowed = self.left() > 0;
        if allowed {
            self.full_at = self.full_at.max(Instant::now()) + HOUR / self.per_hour;
        }
        allowed
    }

    pub fn headers(&self) -> [(&'static str, u64); 3] {
        headers(self.per_hour, self.left())
    }

    fn left(&self) -> u64 {
        let owed = self.full_at.saturating_duration_since(Instant::now());
        let spent = owed.as_nanos().div_ceil((HOUR / self.per_hour).as_nanos());
        u64::from(self.per_hour).saturating_sub(spent.try_into().unwrap_or(u64::MAX))
    }
}

/// What a reply says when this many requests are left.
pub(super) fn headers(per_hour: u32, left: u64) -> [(&'static str, u64); 3] {
    let (now, limit) = (Timestamp::now().as_second(), u64::from(per_hour));
    let left = left.min(limit);
    let until_full = (limit - left) * HOUR.as_secs() / limit;
    [
        ("ratelimit-limit", limit),
        ("ratelimit-remaining", left),
        ("ratelimit-reset", now.unsigned_abs() + until_full),
    ]
}
