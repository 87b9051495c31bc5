//! Finding the first broken link between a cloud and a cluster that works.
//!
//! `gather` and `inside` collect `evidence`, the `rules` judge it without any I/O, and a `watch`
//! does both again and again while something waits.

mod evidence;
mod finding;
mod gather;
mod inside;
mod rules;
mod suspicion;
mod watch;

use std::time::Duration;

use self::evidence::Evidence;
pub use self::finding::{Diagnosis, Finding, Link};
pub(crate) use self::gather::{AT_ONCE, Investigator, console};
use self::inside::{briefly, within};
pub(crate) use self::suspicion::Waiter;
pub(crate) use self::watch::Watch;
use crate::health::{Examiner, Symptom};
use crate::maintenance::Concern;
use crate::{Error, Kedger};

/// For the test pods to start and do their work.
const PROBE_LIMIT: Duration = Duration::from_secs(20);

/// The cause that an update answers by bringing the image itself.
pub(crate) const IMAGE_PULL_FAILED: &str = "image-pull-failed";

impl Kedger {
    /// Finds out why a cluster does not work. It needs no lock, and none of the cloud, SSH and the API.
    pub async fn diagnose(&self, name: &str) -> Result<Diagnosis, Error> {
        let scene = self.scene(name).await?;
        let fleet = scene.fleet();
        let investigator = scene.investigator(&fleet);
        let diagnosing = async {
            let concerns = self.concerns(&scene, fleet.as_ref().ok());
            let (diagnosis, concerns) = tokio::join!(investigator.diagnose(), concerns);
            Ok(diagnosis.with_concerns(&concerns))
        };
        self.unless_interrupted(Box::pin(diagnosing)).await
    }
}

impl Diagnosis {
    /// Adds those that fail a validation. An etcd that refuses writes explains all else, and what is
    /// only due would be noise beside a cluster that is broken.
    pub(crate) fn with_concerns(self, concerns: &[Concern]) -> Self {
        let failing = concerns.iter().filter(|concern| concern.fails);
        let (of_etcd, due): (Vec<_>, Vec<_>) = failing
            .map(Concern::to_finding)
            .partition(|it| it.link == Link::Etcd);
        let mut earlier = self.findings;
        earlier.retain(|finding| of_etcd.is_empty() || finding.link <= Link::Etcd);
        let is_broken = !of_etcd.is_empty() || earlier.iter().any(|finding| !finding.is_aside());
        let due = due.into_iter().filter(|_| !is_broken);
        Self {
            findings: of_etcd.into_iter().chain(due).chain(earlier).collect(),
        }
    }
}

impl Investigator<'_> {
    /// Looks at everything once, with test pods of its own.
    pub(crate) async fn diagnose(&self) -> Diagnosis {
        let (api, releases) = self
            .ledger
            .read(|record| (record.api.clone(), record.releases.clone()));
        let kube = api.and_then(|api| self.cluster.kube(&api).ok());
        let mut examiner =
            kube.and_then(|kube| Examiner::new(self.blueprint, &releases, kube).ok());
        // The pods start while the rest is gathered.
        let starting = async { Some(briefly(examiner.as_mut()?.start_probe()).await) };
        let (mut evidence, started) = tokio::join!(self.gather_all(), starting);
        if let Some((examiner, started)) = examiner.as_ref().zip(started) {
            if rules::judge(&evidence)
                .iter()
                .all(rules::leaves_pods_in_doubt)
            {
                let probing = async {
                    started?;
                    let (others, probed) =
                        tokio::join!(examiner.look_over(), examiner.probe_briskly());
                    let others = others
                        .into_iter()
                        .filter(|it| it.is_of_api() || it.instance_group.is_some());
                    Ok([probed?, others.map(Symptom::unexplained).collect()].concat())
                };
                let probed = within(PROBE_LIMIT, probing).await;
                evidence
                    .symptoms
                    .extend(probed.unwrap_or_else(|error| examiner.failed_check(&error)));
            }
            examiner.tidy().await;
        }
        Diagnosis::of(self.judge(&evidence))
    }

    /// Journals and pods' logs may hold secrets, and findings end up in CI logs.
    fn judge(&self, evidence: &Evidence) -> Vec<Finding> {
        let mut findings = rules::judge(evidence);
        for finding in &mut findings {
            finding.evidence = self.censor.clean(&finding.evidence);
            if let Some(machine) = evidence.only_autoscaled(&finding.machines)
                && finding.help.contains("kedger update cluster")
            {
                finding.help = format!(
                    "an update mends no autoscaled machine; `kedger delete instance {machine} --yes` removes it"
                );
            }
        }
        findings
    }

    async fn gather_all(&self) -> Evidence {
        if self.ledger.read(|record| record.home.is_none()) {
            return self.gather().await;
        }
        let (mut evidence, survey, balancer) =
            tokio::join!(self.gather(), self.survey(), self.ask_balancer());
        (evidence.survey, evidence.balancer) = (survey, balancer);
        evidence
    }
}
