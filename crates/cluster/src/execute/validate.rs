//! Validating that a cluster is healthy before the next machine is disturbed.

use std::collections::BTreeSet;
use std::time::Duration;

use kedger_cloud::Blueprint;
use kedger_engine::{AfterFailure, Failure, Graph, Name, Progress, Work};
use kedger_plan::Observed;
use kedger_plan::state::Releases;
use kedger_spec::{Networking, Spec};
use kedger_workloads::health::{HealthChecker, Symptom, SymptomKind};
use tokio::time::Instant;

use super::{POLL, Steps, Supervisor};
use crate::desired::config::any_release;
use crate::diagnosis::Watch;
use crate::observe::{Connector, Snapshot};
use crate::{Error, Kedger};

/// On how many nodes a new pod is tried. One that starts is enough.
const TRIED_NODES: usize = 5;
/// How long that pod may take to start, allowing for a controller manager's leader election.
const POD_PATIENCE: Duration = Duration::from_secs(120);
/// How long the API may reject that pod, allowing for a webhook that is only restarting.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(15);

/// The failures from before a change, which the change therefore did not cause.
#[derive(Clone, Default)]
pub(super) struct KnownFailures(BTreeSet<String>);

impl KnownFailures {
    /// A pod that is moved gets another name, so only machines are told apart.
    fn key(symptom: &Symptom) -> &str {
        match symptom.instance_group {
            Some(_) => &symptom.name,
            None => symptom.kind,
        }
    }

    fn cover(&self, symptom: &Symptom) -> bool {
        !symptom.is_of_api() && self.0.contains(Self::key(symptom))
    }
}

/// With `cni` networking, nodes become Ready only once the operator has installed a plug-in. A spec
/// that lists charts or manifests is assumed to include it.
pub(crate) fn awaits_own_network(spec: &Spec, symptom: &Symptom) -> bool {
    spec.networking == Networking::Cni
        && spec.charts.is_empty()
        && spec.manifests.is_empty()
        && symptom.sign == SymptomKind::NoPodNetwork
}

#[derive(Clone, Copy)]
pub(super) struct Validator<'a> {
    awaited: &'a Blueprint,
    releases: &'a Releases,
    api: Connector<'a>,
}

impl<'a> Validator<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>) -> Self {
        Self {
            awaited: &snapshot.awaited,
            releases: &snapshot.config.releases,
            api: snapshot.api(),
        }
    }

    fn checker<'b>(self, blueprint: &'b Blueprint) -> Result<HealthChecker<'b>, Failure>
    where
        'a: 'b,
    {
        HealthChecker::new(blueprint, any_release(self.releases)?, self.api.kube()?)
    }

    /// What is wrong now, except with these machines.
    pub async fn failures(
        self,
        kedger: &Kedger,
        except: &[String],
    ) -> Result<KnownFailures, Error> {
        let checker = self.checker(self.awaited)?;
        let looking = async { Ok(checker.check_without_pods().await) };
        let symptoms = kedger.unless_interrupted(looking).await?;
        let others = symptoms.iter().filter(|one| !except.contains(&one.name));
        let keys = others.map(|symptom| KnownFailures::key(symptom).to_owned());
        Ok(KnownFailures(keys.collect()))
    }

    /// Waits until nothing is wrong but what is `known`, and test pods work on `canaries`.
    pub async fn run(
        self,
        steps: Steps<'_>,
        supervisor: &Supervisor<'_>,
        known: &KnownFailures,
        canaries: &[String],
    ) -> Result<(), Error> {
        let (rolling, was_healthy) = (steps.options.rolling, known.0.is_empty());
        let work = Work::new(|(), progress| async move {
            (self.await_health(known, rolling.validate_count, &progress)).await?;
            match was_healthy && !canaries.is_empty() {
                true => (self.await_pods(canaries, &supervisor.watch, &progress)).await,
                false => Ok(()),
            }
        });
        let mut graph = Graph::new();
        graph.wait(Name::new("health", &self.awaited.spec.name), (), work);
        let deadline = crate::deadline(rolling.validation_timeout).min(steps.options.deadline);
        if !was_healthy {
            return steps.kedger.run(graph, deadline, AfterFailure::Stop).await;
        }
        supervisor.start_diagnosing();
        Box::pin(supervisor.run(steps.kedger, graph, deadline)).await
    }

    async fn await_health(
        self,
        known: &KnownFailures,
        times: u32,
        progress: &Progress,
    ) -> Result<(), Failure> {
        let (checker, mut passes) = (self.checker(self.awaited)?, 0);
        loop {
            let mut symptoms = checker.check_without_pods().await;
            symptoms.retain(|it| !known.cover(it) && !awaits_own_network(&self.awaited.spec, it));
            match symptoms.first() {
                Some(symptom) => {
                    passes = 0;
                    progress.status(&symptom.message);
                }
                None => passes += 1,
            }
            if passes >= times {
                return Ok(());
            }
            progress.pause(POLL).await?;
        }
    }

    /// Runs test pods on `machines`, and on one other node as their peer.
    async fn await_pods(
        self,
        machines: &[String],
        watch: &Watch<'_>,
        progress: &Progress,
    ) -> Result<(), Failure> {
        let mut pair = self.awaited.clone();
        let other = (self.awaited.nodes()).find(|plan| !machines.contains(&plan.name));
        (pair.machines).retain(|plan| machines.contains(&plan.name) || Some(plan) == other);
        let mut checker = self.checker(&pair)?;
        let outcome = loop {
            let symptoms = checker.check_all().await.failures;
            watch.examined(&symptoms);
            match symptoms.first() {
                Some(symptom) if !awaits_own_network(&pair.spec, symptom) => {
                    progress.status(&symptom.message);
                }
                _ => break Ok(()),
            }
            if let Err(halted) = progress.pause(POLL).await {
                break Err(halted);
            }
        };
        checker.clean_up().await;
        outcome
    }

    /// Skips nodes that are not Ready. If no node is Ready, a drain can do no harm.
    pub async fn await_new_pod(
        self,
        observed: &Observed,
        progress: Progress,
    ) -> Result<(), Failure> {
        let mut ready = self.awaited.clone();
        ready.machines.retain(|plan| observed.is_ready(&plan.name));
        ready.machines.truncate(TRIED_NODES);
        if ready.machines.is_empty() {
            return Ok(());
        }
        let (mut checker, start) = (self.checker(&ready)?, Instant::now());
        let outcome = loop {
            let Some(symptom) = checker.why_no_pod_runs().await else {
                break Ok(());
            };
            let patience = match symptom.sign {
                SymptomKind::Refused => REFUSAL_PATIENCE,
                _ => POD_PATIENCE,
            };
            if start.elapsed() > patience {
                break Err(Failure::permanent("no new pod starts, so evicted pods would not come back")
                    .with("evidence", symptom.message)
                    .help("correct that, and run this again; a rolling update with --fail-on-validate-error=false continues anyway"));
            }
            progress.status(&symptom.message);
            if let Err(halted) = progress.pause(POLL).await {
                break Err(halted);
            }
        };
        checker.clean_up().await;
        outcome
    }
}
