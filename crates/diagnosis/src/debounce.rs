//! Deciding when a fault has lasted long enough to end a wait.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::Finding;
use super::finding::Prognosis;

/// The kind of operation that is waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiter {
    /// An update, which repairs some faults itself.
    Update,
    Validation,
}

/// What must stay the same between checks. Evidence that changes the grace period restarts the timer.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FindingKey {
    cause: &'static str,
    machines: Vec<String>,
    subject: String,
    patience: Duration,
}

struct PendingFinding {
    due: Instant,
    occurrence: Option<String>,
}

/// The persistent findings that every check has seen since they first appeared.
#[derive(Default)]
pub struct PendingFindings(BTreeMap<FindingKey, PendingFinding>);

impl PendingFindings {
    /// Takes the findings of one check, and returns the causes that have outlasted their grace period.
    pub fn weigh(
        &mut self,
        findings: &[Finding],
        waiter: Waiter,
        now: Instant,
    ) -> Vec<&'static str> {
        let earlier = std::mem::take(&mut self.0);
        let mut proven = Vec::new();
        for finding in findings
            .iter()
            .filter(|finding| !(finding.repairable && waiter == Waiter::Update))
        {
            let Prognosis::Lasting(patience) = finding.prognosis else {
                continue;
            };
            let key = FindingKey {
                cause: finding.cause,
                machines: finding.machines.clone(),
                subject: finding.subject.clone(),
                patience,
            };
            let (before, occurrence) = (earlier.get(&key), finding.occurrence.clone());
            let due = before.map_or(now + patience, |before| before.due);
            let is_old_news = occurrence.is_some()
                && before.is_some_and(|before| before.occurrence == occurrence);
            proven.extend((now >= due && !is_old_news).then_some(finding.cause));
            self.0
                .entry(key)
                .or_insert(PendingFinding { due, occurrence });
        }
        proven
    }

    /// When the next grace period ends, among those that were still running at the last check.
    pub fn due_after(&self, last_look: Instant) -> Option<Instant> {
        let times = self.0.values().map(|pending| pending.due);
        times.filter(|&due| due > last_look).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Link;

    fn finding(cause: &'static str) -> Finding {
        Finding::new(Link::Setup, cause, "")
    }

    /// The causes that are confirmed after these checks, which are ten seconds apart.
    fn proven(waiter: Waiter, looks: &[&[Finding]]) -> Vec<&'static str> {
        let (mut pending_findings, start) = (PendingFindings::default(), Instant::now());
        let weigh = |(index, findings): (u64, &&[Finding])| {
            pending_findings.weigh(findings, waiter, start + Duration::from_secs(10 * index))
        };
        (0..).zip(looks).map(weigh).last().unwrap()
    }

    #[test]
    fn only_a_fault_that_lasts_without_a_break_ends_a_wait() {
        let fault = &[finding("fault").lasting(20)][..];
        assert_eq!(proven(Waiter::Validation, &[fault; 3]), ["fault"]);
        assert!(proven(Waiter::Validation, &[fault; 2]).is_empty());
        assert!(proven(Waiter::Validation, &[fault, fault, &[], fault, fault]).is_empty());
        let slow = &[finding("slow"), finding("aside").advisory()][..];
        assert!(proven(Waiter::Validation, &[slow; 99]).is_empty());
    }

    #[test]
    fn a_machine_that_has_only_just_booted_gets_its_patience_anew() {
        let booting = &[finding("closed").lasting(120)][..];
        let booted = &[finding("closed").lasting(10)][..];
        assert!(proven(Waiter::Update, &[booting, booting, booted]).is_empty());
    }

    #[test]
    fn an_update_is_not_ended_by_what_it_is_about_to_repair() {
        let refused = &[finding("refused").lasting(5).repairable_if(true)][..];
        assert!(proven(Waiter::Update, &[refused; 9]).is_empty());
        assert_eq!(proven(Waiter::Validation, &[refused; 2]), ["refused"]);
    }

    #[test]
    fn one_failure_that_stays_on_record_proves_nothing_until_it_happens_again() {
        let [first, second] =
            [1, 2].map(|attempt| [finding("failed").lasting(15).occurring(attempt)]);
        assert!(proven(Waiter::Validation, &[&first, &second, &second, &second]).is_empty());
        assert_eq!(
            proven(Waiter::Validation, &[&first, &first, &first, &second]),
            ["failed"]
        );
    }
}
