//! How a client has fared.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;

use crate::day_two::narration::clock;

/// The longest that the API and the Service may be away where there are three control planes.
const LIMIT: Duration = Duration::from_secs(2);
const SHOWN: usize = 3;

#[derive(Debug, Default)]
pub struct Tally {
    pub successes: usize,
    failures: usize,
    last_success: Option<Timestamp>,
    /// Of the failures since then.
    errors: Vec<String>,
    /// The longest first.
    gaps: Vec<Gap>,
}

/// The time between two successes.
#[derive(Debug)]
struct Gap {
    from: Timestamp,
    length: Duration,
    errors: Vec<String>,
}

/// What one lap came to.
#[derive(Debug)]
pub struct Gaps {
    pub api: Tally,
    pub service: Tally,
}

impl Tally {
    pub(super) fn note(&mut self, outcome: Result<(), String>) {
        if let Err(error) = outcome {
            self.failures += 1;
            if !self.errors.contains(&error) {
                self.errors.push(error);
            }
            return;
        }
        self.successes += 1;
        let (now, errors) = (Timestamp::now(), std::mem::take(&mut self.errors));
        if let Some(from) = self.last_success.replace(now) {
            self.gaps.push(Gap {
                from,
                length: now.duration_since(from).unsigned_abs(),
                errors,
            });
            self.gaps.sort_by_key(|gap| std::cmp::Reverse(gap.length));
            self.gaps.truncate(SHOWN);
        }
    }

    /// Gives the tally so far, and goes on with one that leaves no time uncounted.
    pub(super) fn restart(&mut self) -> Self {
        let next = Self {
            last_success: self.last_success,
            errors: std::mem::take(&mut self.errors),
            ..Self::default()
        };
        std::mem::replace(self, next)
    }

    pub fn has_only_short_gaps(&self) -> bool {
        self.gaps.iter().all(|gap| gap.length <= LIMIT)
    }
}

impl Gaps {
    #[track_caller]
    pub fn are_short(&self) {
        assert!(self.api.has_only_short_gaps(), "the API was away\n{self}");
        self.are_short_for_the_service();
    }

    #[track_caller]
    pub fn are_short_for_the_service(&self) {
        let is_short = self.service.has_only_short_gaps();
        assert!(is_short, "the Service was away\n{self}");
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} served, {} failed", self.successes, self.failures)?;
        for gap in &self.gaps {
            let (length, from, errors) = (gap.length.as_secs_f32(), clock(gap.from), &gap.errors);
            write!(f, "\n    {length:.2} s from {from}  {}", errors.join("; "))?;
        }
        (self.errors.iter()).try_for_each(|error| write!(f, "\n    failing now: {error}"))
    }
}

impl fmt::Display for Gaps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { api, service } = self;
        write!(f, "the longest gaps\n  API: {api}\n  Service: {service}")
    }
}
