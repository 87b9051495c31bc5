//! Diagnosis that runs during a wait: it ends a wait that cannot succeed, and explains one that has failed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kedger_cloud::TargetHealth;
use kedger_diagnosis::debounce::{PendingFindings, Waiter};
use kedger_diagnosis::evidence::Evidence;
use kedger_diagnosis::{Diagnosis, Finding, Link, Prognosis, SETUP_FAILED, UNIT_CRASHING, rules};
use kedger_engine::Failure;
use kedger_workloads::health::{Symptom, SymptomKind};
use tokio::time::{Instant, sleep};

use super::EvidenceCollector;

/// The pause between two rounds of diagnosis, and what each machine adds to it.
const PAUSE: Duration = Duration::from_secs(4);
const PAUSE_PER_MACHINE: Duration = Duration::from_millis(50);
const BALANCER_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Watch<'a> {
    collector: EvidenceCollector<'a>,
    waiter: Waiter,
    /// How many health checks the wait has run, and what its test pods last found.
    probed: Mutex<(u64, Vec<Symptom>)>,
    balancer: tokio::sync::Mutex<Option<(Instant, Vec<TargetHealth>)>>,
    is_repairing: AtomicBool,
    /// Each restart that is under way holds a clone.
    restarts: Arc<()>,
}

impl<'a> Watch<'a> {
    pub fn new(collector: EvidenceCollector<'a>, waiter: Waiter) -> Self {
        Self {
            collector,
            waiter,
            probed: Mutex::default(),
            balancer: tokio::sync::Mutex::default(),
            is_repairing: AtomicBool::new(false),
            restarts: Arc::default(),
        }
    }

    /// While etcd's members are repaired, faults that their absence causes do not end the wait.
    pub fn allow_for_repair(&self, is_under_way: bool) {
        self.is_repairing.store(is_under_way, Ordering::Relaxed);
    }

    /// The same for a control plane's restart, for as long as the result is kept.
    pub fn expect_restart(&self) -> Arc<()> {
        Arc::clone(&self.restarts)
    }

    /// Records the result of the wait's latest health check, which saves making more test pods.
    pub fn examined(&self, symptoms: &[Symptom]) {
        if symptoms
            .iter()
            .any(|symptom| symptom.sign == SymptomKind::NoExec)
        {
            self.collector.memory().answered.clear();
        }
        let probed = symptoms.iter().filter(|symptom| symptom.by_probe);
        let mut last = self.probed();
        *last = (last.0 + 1, probed.cloned().collect());
    }

    /// Returns only once a fault has persisted. `on_look` gets the current setup stage of each machine.
    pub async fn until_fault(&self, mut on_look: impl FnMut(Vec<(String, String)>)) -> Diagnosis {
        let machines = u32::try_from(self.collector.blueprint.machines.len()).unwrap_or(u32::MAX);
        let pause = PAUSE + PAUSE_PER_MACHINE * machines;
        let (mut pending_findings, mut began) = (PendingFindings::default(), Instant::now());
        loop {
            let due = pending_findings
                .due_after(began)
                .map(|due| due.duration_since(Instant::now()));
            sleep(due.map_or(pause, |due| due.min(pause))).await;
            began = Instant::now();
            let mut evidence = self.look().await;
            let stages = evidence.machines.iter();
            on_look(
                stages
                    .filter_map(|machine| Some((machine.name.clone(), machine.stage()?)))
                    .collect(),
            );
            let mut findings = self.collector.judge(&evidence);
            if self.is_repairing.load(Ordering::Relaxed) || Arc::strong_count(&self.restarts) > 1 {
                findings.retain(outlasts_repair);
            }
            findings.iter().for_each(|finding| {
                tracing::debug!("seen: {}: {}", finding.cause, finding.message)
            });
            let proven = pending_findings.weigh(&findings, self.waiter, began);
            if !proven.is_empty() {
                // A confirmed fault may itself be caused by something in the cloud.
                evidence.survey = self.collector.survey().await;
                let mut findings = self.collector.judge(&evidence);
                findings.retain(|finding| {
                    proven.contains(&finding.cause)
                        || (finding.link == Link::Cloud && !finding.is_advisory())
                });
                return Diagnosis::of(findings);
            }
        }
    }

    /// Why the cluster does not work now, for a wait that has timed out.
    pub async fn conclude(&self) -> Diagnosis {
        let mut evidence = self.collector.gather_all().await;
        self.add_probed(&mut evidence);
        let mut findings = self.collector.judge(&evidence);
        findings.retain(|finding| !finding.is_advisory());
        Diagnosis::of(findings)
    }

    /// Adds to the failures of steps what diagnosis finds on the machines that they name. While the
    /// cloud's resources are unfinished, it only makes those failures more exact.
    pub async fn explain(&self, failures: Vec<Failure>, resources_exist: bool) -> Vec<Failure> {
        let mut machines = self.collector.blueprint.machines.iter();
        if !machines.any(|machine| names(&failures, &machine.name)) {
            return failures;
        }
        let findings = self.collector.judge(&self.look().await);
        combine(findings, failures, resources_exist)
    }

    async fn look(&self) -> Evidence {
        let mut evidence = self.collector.gather().await;
        self.add_probed(&mut evidence);
        if rules::needs_target_health(&evidence) {
            let mut last = self.balancer.lock().await;
            if last
                .as_ref()
                .is_none_or(|(when, _)| when.elapsed() >= BALANCER_INTERVAL)
            {
                *last = Some((Instant::now(), self.collector.ask_balancer().await));
            }
            evidence.balancer = last
                .iter()
                .flat_map(|(_, targets)| targets)
                .copied()
                .collect();
        }
        evidence
    }

    fn add_probed(&self, evidence: &mut Evidence) {
        let (examination, symptoms) = self.probed().clone();
        evidence.examination = examination;
        evidence.symptoms.extend(symptoms);
    }

    fn probed(&self) -> MutexGuard<'_, (u64, Vec<Symptom>)> {
        self.probed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether a finding counts even during a repair, when units are stopped and new certificates await a restore.
fn outlasts_repair(finding: &Finding) -> bool {
    finding.link == Link::Etcd || (finding.link < Link::Units && finding.link != Link::Certificates)
}

/// Whether one of the failures is about the machine.
fn names(failures: &[Failure], machine: &str) -> bool {
    let mut subjects = failures.iter().flat_map(|failure| &failure.subjects);
    subjects.any(|subject| subject == machine)
}

/// Persistent faults come before the failures, and possibly transient ones after them. A finding
/// replaces a failure with the same message, and takes over the details that it lacks.
fn combine(findings: Vec<Finding>, failures: Vec<Failure>, resources_exist: bool) -> Vec<Failure> {
    // A set-up that fails on a crashing unit says no more than the finding about that unit.
    let repeats = |finding: &Finding, failure: &Failure| {
        let is_about_it = || {
            finding
                .machines
                .iter()
                .any(|it| failure.subjects.contains(it))
        };
        finding.message == failure.message
            || failure.code == SETUP_FAILED && finding.cause == UNIT_CRASHING && is_about_it()
    };
    let concerns = |finding: &&Finding| match resources_exist {
        true => {
            !finding.is_advisory()
                && finding
                    .machines
                    .iter()
                    .any(|machine| names(&failures, machine))
        }
        false => failures.iter().any(|failure| repeats(finding, failure)),
    };
    let causes: Vec<_> = findings
        .iter()
        .filter(concerns)
        .map(|finding| finding.cause)
        .collect();
    let kept: Vec<_> = findings
        .iter()
        .filter(|finding| causes.contains(&finding.cause))
        .cloned()
        .collect();
    let (repeated, own): (Vec<_>, Vec<_>) = failures
        .iter()
        .partition(|failure| kept.iter().any(|finding| repeats(finding, failure)));
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for finding in Diagnosis::of(kept).findings {
        let mut error = finding.to_failure();
        let lines = repeated
            .iter()
            .filter(|failure| repeats(&finding, failure))
            .flat_map(|failure| &failure.details);
        let lacking: Vec<_> = lines
            .filter(|(label, _)| error.details.iter().all(|(has, _)| has != label))
            .cloned()
            .collect();
        error.details.extend(lacking);
        if finding.prognosis == Prognosis::Open {
            &mut after
        } else {
            &mut before
        }
        .push(error);
    }
    [before, own.into_iter().cloned().collect(), after].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(cause: &'static str, machine: &str) -> Finding {
        let mut finding = Finding::new(Link::Setup, cause, format!("{machine} has {cause}"));
        finding.machines.push(machine.to_owned());
        finding
    }

    #[test]
    fn a_steps_failure_is_explained_and_never_lost() {
        let explained = |message: &str, resources_exist| {
            let findings = vec![
                finding("fault", "m1").lasting(5),
                finding("fault", "m2").lasting(5),
                finding("slow", "m3"),
            ];
            let failures = vec![
                Failure::permanent(message)
                    .about(&message[..2])
                    .with("here", "too"),
            ];
            let errors = combine(findings, failures, resources_exist);
            errors.iter().map(Failure::to_string).collect::<Vec<_>>()
        };
        let same = explained("m1 has fault", false);
        assert!(same.len() == 1 && same[0].contains("m1, m2") && same[0].contains("too"));
        assert!(explained("m1 broke", true)[0].starts_with("m1 has fault"));
        assert!(explained("m1 broke", true)[1].starts_with("m1 broke"));
        assert!(explained("m3 broke", true)[1].starts_with("m3 has slow"));
        assert_eq!(explained("m1 is sold out", false).len(), 1);
    }
}
