//! The last step, which waits until the cluster is seen to work.

use std::time::Duration;

use kedger_cloud::Blueprint;
use kedger_engine::{Done, Failure, Graph, Handle, Name, Progress, Work};
use kedger_plan::state::Releases;
use kedger_remote::kubernetes::Kube;
use kedger_workloads::health::HealthChecker;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::desired::config::any_release;
use crate::diagnosis::Watch;
use crate::execute::{POLL, awaits_own_network};
use crate::observe::Snapshot;

/// How long the same symptom may last, including the time to pull images.
const PATIENCE: Duration = Duration::from_secs(480);

pub(super) struct HealthStep<'a> {
    awaited: &'a Blueprint,
    releases: &'a Releases,
    watch: &'a Watch<'a>,
    /// Kept here so that its test pods are removed however the run ends.
    checker: Mutex<Option<HealthChecker<'a>>>,
}

impl<'a> HealthStep<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>, watch: &'a Watch<'a>) -> Self {
        Self {
            awaited: &snapshot.awaited,
            releases: &snapshot.config.releases,
            watch,
            checker: Mutex::default(),
        }
    }

    /// Its result is `false` for a cluster that waits for the operator's own pod network.
    pub fn declare(
        &'a self,
        graph: &mut Graph<'a>,
        kube: Handle<Kube>,
        rest: Vec<Done>,
    ) -> Handle<bool> {
        let work = Work::new(move |(kube, _), progress| self.await_health(kube, progress));
        graph.wait(
            Name::new("health", &self.awaited.spec.name),
            (kube, rest),
            work,
        )
    }

    pub async fn remove_test_pods(&self) {
        if let Some(checker) = self.checker.lock().await.take() {
            checker.clean_up().await;
        }
    }

    async fn await_health(&self, kube: Kube, progress: Progress) -> Result<bool, Failure> {
        let (spec, mut slot) = (&self.awaited.spec, self.checker.lock().await);
        let checker = slot.insert(HealthChecker::new(
            self.awaited,
            any_release(self.releases)?,
            kube,
        )?);
        let mut unchanged = (String::new(), Instant::now());
        loop {
            let symptoms = checker.check_all().await.failures;
            self.watch.examined(&symptoms);
            let Some(symptom) = symptoms.first() else {
                return Ok(true);
            };
            if awaits_own_network(spec, symptom) {
                return Ok(false);
            }
            if unchanged.0 != symptom.name {
                unchanged = (symptom.name.clone(), Instant::now());
            } else if unchanged.1.elapsed() > PATIENCE {
                let cause = self.watch.conclude().await.failures().into_iter().next();
                let message = format!("{} does not work: {}", spec.name, symptom.message);
                let help = "`kedger export kubeconfig --admin` lets kubectl look closer";
                return Err(cause.unwrap_or_else(|| Failure::permanent(message).help(help)));
            }
            progress.status(&symptom.message);
            progress.pause(POLL).await?;
        }
    }
}
