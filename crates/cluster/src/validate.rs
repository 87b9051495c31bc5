//! Finding out whether a cluster works.

use std::time::Duration;

use kedger_cloud::{Blueprint, Cloud};
use kedger_engine::Failure;
use kedger_spec::Group;
use tokio::time::{Instant, sleep_until};

use crate::health::{Examiner, Finding, Health};
use crate::ledger::Ledger;
use crate::{Error, Kedger, blueprint};

#[derive(Clone, Copy, Debug)]
pub struct Validate {
    /// How long to keep trying.
    pub wait: Duration,
    /// How many passes in a row are needed.
    pub count: u32,
    pub interval: Duration,
}

#[derive(Clone, Debug)]
pub struct Validation {
    pub groups: Vec<Group>,
    /// The last examination. It has failures unless the cluster passed.
    pub health: Health,
}

impl Kedger {
    /// Examines the cluster until it has passed often enough, or the time is up. It needs no lock.
    pub async fn validate(&self, name: &str, validate: Validate) -> Result<Validation, Error> {
        let deadline = crate::deadline(validate.wait);
        let (cluster, mut record) = self.open(name).await?;
        let kube = cluster.kube(&cluster.api(&record)?)?;
        let blueprint =
            blueprint::draw(&cluster.spec, &mut record, cluster.distribution.api_port())?;
        let cloud = cluster.cloud(&Ledger::new(record.clone(), None));
        let mut examiner = Examiner::new(&blueprint, &record.releases, kube)?;
        let examining = async {
            let mut passes = 0;
            loop {
                let off = every_machine_is_running(cloud.as_deref(), &blueprint).await;
                let health = if off.is_empty() {
                    examiner.examine().await
                } else {
                    examiner.glance(off).await
                };
                passes = if health.failures.is_empty() {
                    passes + 1
                } else {
                    0
                };
                match health.failures.first() {
                    None if passes >= validate.count => return Ok(health),
                    Some(_) if Instant::now() >= deadline => return Ok(health),
                    Some(finding) => self.note(format!("not ready yet: {}", finding.message)),
                    None => self.note(format!("passed {passes} of {} times", validate.count)),
                }
                let next = crate::deadline(validate.interval);
                sleep_until(if passes == 0 {
                    next.min(deadline)
                } else {
                    next
                })
                .await;
            }
        };
        let health = self.unless_interrupted(examining).await;
        examiner.tidy().await;
        Ok(Validation {
            groups: cluster.spec.groups.clone(),
            health: health?,
        })
    }
}

/// Kubernetes takes most of a minute to miss a machine; the cloud knows at once. The other checks
/// need no cloud, so an operator who cannot ask it still gets an answer.
async fn every_machine_is_running(
    cloud: Result<&dyn Cloud, &Failure>,
    blueprint: &Blueprint,
) -> Vec<Finding> {
    let asking = async { cloud.map_err(Failure::clone)?.inventory().await };
    let Ok(inventory) = asking
        .await
        .inspect_err(|failure| tracing::debug!("the cloud was not asked: {failure}"))
    else {
        return Vec::new();
    };
    let running: std::collections::BTreeMap<_, _> = inventory
        .machines()
        .into_iter()
        .map(|seen| (seen.name, seen.running))
        .collect();
    let findings =
        blueprint
            .machines
            .iter()
            .filter_map(|machine| match running.get(&machine.name) {
                None => Some(Finding::about(
                    "Machine",
                    machine,
                    "does not exist; `kedger update cluster --yes` makes it",
                )),
                Some(false) => Some(Finding::about(
                    "Machine",
                    machine,
                    "is powered off; `kedger update cluster --yes` starts it",
                )),
                Some(true) => None,
            });
    findings.collect()
}
