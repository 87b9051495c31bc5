//! Collects the evidence that `kedger-diagnosis` evaluates: once for `diagnose cluster`, and
//! repeatedly while an operation waits.

pub(crate) mod expiry;
mod from_api;
mod gather;
pub(crate) mod maintenance;
mod watch;

use std::time::Duration;

use kedger_diagnosis::evidence::Evidence;
use kedger_diagnosis::{Diagnosis, Finding, Link, rules};
use kedger_workloads::health::{HealthChecker, Symptom};

use self::from_api::{briefly, within};
pub(crate) use self::gather::{AT_ONCE, EvidenceCollector, console};
pub(crate) use self::watch::Watch;
use crate::desired::config::any_release;
use crate::diagnosis::maintenance::Concern;
use crate::{Error, Kedger};

/// How long the test pods may take to start and run their checks.
const PROBE_LIMIT: Duration = Duration::from_secs(20);

impl Kedger {
    /// Finds out why a cluster does not work. It needs no lock, and none of the cloud, SSH and the API.
    pub async fn diagnose(&self, name: &str) -> Result<Diagnosis, Error> {
        let view = self.view(name).await?;
        let ssh_pool = view.ssh_pool();
        let collector = view.collector(&ssh_pool);
        let diagnosing = async {
            let concerns = self.concerns(&view, ssh_pool.as_ref().ok());
            let (diagnosis, concerns) = tokio::join!(collector.diagnose(), concerns);
            Ok(crate::diagnosis::with_concerns(diagnosis, &concerns))
        };
        self.unless_interrupted(Box::pin(diagnosing)).await
    }
}

/// Adds the concerns that fail a validation. An etcd that refuses writes explains every other
/// failure, and overdue maintenance is left out when the cluster is broken, since it would be noise.
pub(crate) fn with_concerns(diagnosis: Diagnosis, concerns: &[Concern]) -> Diagnosis {
    let failing = concerns.iter().filter(|concern| concern.fails);
    let (of_etcd, due): (Vec<_>, Vec<_>) = failing
        .map(Concern::to_finding)
        .partition(|it| it.link == Link::Etcd);
    let mut earlier = diagnosis.findings;
    earlier.retain(|finding| of_etcd.is_empty() || finding.link <= Link::Etcd);
    let is_broken = !of_etcd.is_empty() || earlier.iter().any(|finding| !finding.is_advisory());
    let due = due.into_iter().filter(|_| !is_broken);
    Diagnosis {
        findings: of_etcd.into_iter().chain(due).chain(earlier).collect(),
    }
}

impl EvidenceCollector<'_> {
    /// Looks at everything once, with test pods of its own.
    pub(crate) async fn diagnose(&self) -> Diagnosis {
        let (api, releases) = self
            .state
            .read(|record| (record.api.clone(), record.releases.clone()));
        let kube = api.and_then(|api| self.cluster.kube(&api).ok());
        let mut checker = kube.and_then(|kube| {
            HealthChecker::new(self.blueprint, any_release(&releases).ok()?, kube).ok()
        });
        // The pods start while the rest is gathered.
        let starting = async { Some(briefly(checker.as_mut()?.start_probe()).await) };
        let (mut evidence, started) = tokio::join!(self.gather_all(), starting);
        if let Some((checker, started)) = checker.as_ref().zip(started) {
            if rules::judge(&evidence).iter().all(rules::needs_test_pods) {
                let probing = async {
                    started?;
                    let (others, probed) =
                        tokio::join!(checker.check_without_pods(), checker.probe_quickly());
                    let others = others
                        .into_iter()
                        .filter(|it| it.is_of_api() || it.instance_group.is_some());
                    Ok([probed?, others.map(Symptom::unexplained).collect()].concat())
                };
                let probed = within(PROBE_LIMIT, probing).await;
                evidence
                    .symptoms
                    .extend(probed.unwrap_or_else(|error| checker.failed_check(&error)));
            }
            checker.clean_up().await;
        }
        Diagnosis::of(self.judge(&evidence))
    }

    /// Journals and pods' logs may hold secrets, and findings end up in CI logs.
    fn judge(&self, evidence: &Evidence) -> Vec<Finding> {
        let mut findings = rules::judge(evidence);
        for finding in &mut findings {
            finding.evidence = self.redactor.clean(&finding.evidence);
            if let Some(machine) = evidence.only_autoscaled(&finding.machines)
                && finding.help.contains("kedger update cluster")
            {
                finding.help = format!(
                    "an update does not repair autoscaled machines; `kedger delete instance {machine} --yes` removes it"
                );
            }
        }
        findings
    }

    async fn gather_all(&self) -> Evidence {
        if self.state.read(|record| record.location.is_none()) {
            return self.gather().await;
        }
        let (mut evidence, survey, balancer) =
            tokio::join!(self.gather(), self.survey(), self.ask_balancer());
        (evidence.survey, evidence.balancer) = (survey, balancer);
        evidence
    }
}
