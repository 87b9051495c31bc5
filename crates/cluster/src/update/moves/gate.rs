//! Seeing that a cluster is well before the next machine is disturbed.

use std::collections::BTreeSet;
use std::time::Duration;

use kedger_engine::{Action, AfterFailure, Failure, Graph, Name, Progress, Work};
use kedger_spec::Role;
use tokio::time::Instant;

use crate::Error;
use crate::health::{Examiner, Sign, Symptom, unreadiness};
use crate::update::campaign::Campaign;
use crate::update::pass::awaits_own_network;
use crate::update::{POLL, Up};

/// On how many nodes a new pod is tried. One that starts is enough.
const TRIED_NODES: usize = 5;
/// How long it may take, with a controller manager that has yet to be elected.
const POD_PATIENCE: Duration = Duration::from_secs(120);
/// How long the API may refuse it, with a webhook that is only restarting.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(15);

/// What was wrong before the first move, and so cannot be held against it. Changing machines may be
/// the cure.
#[derive(Clone, Default)]
pub(in crate::update) struct Tolerance(BTreeSet<String>);

impl Tolerance {
    /// A pod that is moved gets another name, so only machines are told apart.
    fn key(symptom: &Symptom) -> &str {
        match symptom.instance_group {
            Some(_) => &symptom.name,
            None => symptom.kind,
        }
    }

    fn covers(&self, symptom: &Symptom) -> bool {
        symptom.kind != "API" && self.0.contains(Self::key(symptom))
    }
}

impl Up<'_> {
    /// Tolerates what is wrong now, except with the machines that are `on_trial`.
    pub(in crate::update) async fn tolerance(
        &self,
        on_trial: &[String],
    ) -> Result<Tolerance, Error> {
        let examiner = Examiner::new(self.tended, &self.recipe.releases, self.kube()?)?;
        let looking = async { Ok(examiner.look_over().await) };
        let symptoms = self.kedger.unless_interrupted(looking).await?;
        let keys = symptoms
            .iter()
            .filter(|one| !on_trial.contains(&one.name))
            .map(Tolerance::key);
        Ok(Tolerance(keys.map(str::to_owned).collect()))
    }

    async fn await_health(
        &self,
        tolerance: &Tolerance,
        progress: &Progress,
    ) -> Result<(), Failure> {
        let examiner = Examiner::new(self.tended, &self.recipe.releases, self.kube()?)?;
        let spec = &self.recipe.cluster.spec;
        let mut passes = 0;
        loop {
            let mut symptoms = examiner.look_over().await;
            symptoms.retain(|one| !tolerance.covers(one) && !awaits_own_network(spec, one));
            match symptoms.first() {
                Some(symptom) => {
                    passes = 0;
                    progress.status(&symptom.message);
                }
                None => passes += 1,
            }
            if passes >= self.care.validate_count {
                return Ok(());
            }
            progress.pause(POLL).await?;
        }
    }

    /// Tries pods on some machines against one on another.
    async fn await_pods(&self, machines: &[String], progress: &Progress) -> Result<(), Failure> {
        let mut pair = self.tended.clone();
        let mut others = self
            .tended
            .nodes()
            .filter(|plan| !machines.contains(&plan.name));
        let other = others.find(|plan| plan.role != Role::Bastion);
        (pair.machines).retain(|plan| machines.contains(&plan.name) || Some(plan) == other);
        let mut examiner = Examiner::new(&pair, &self.recipe.releases, self.kube()?)?;
        let outcome = loop {
            let symptoms = examiner.examine().await.failures;
            self.watch.examined(&symptoms);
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
        examiner.tidy().await;
        outcome
    }
}

impl Up<'_> {
    /// Nodes that are not Ready take no part. If there are only such, there is nothing to lose.
    async fn await_new_pod(&self, progress: Progress) -> Result<(), Failure> {
        let mut ready = self.tended.clone();
        let is_ready = |name: &str| {
            self.seen.is_running(name)
                && self
                    .seen
                    .node(name)
                    .is_some_and(|node| unreadiness(node).is_none())
        };
        ready.machines.retain(|plan| is_ready(&plan.name));
        ready.machines.truncate(TRIED_NODES);
        if ready.machines.is_empty() {
            return Ok(());
        }
        let (mut examiner, start) = (
            Examiner::new(&ready, &self.recipe.releases, self.kube()?)?,
            Instant::now(),
        );
        let outcome = loop {
            let Some(symptom) = examiner.why_no_pod_runs().await else {
                break Ok(());
            };
            let patience = if symptom.sign == Sign::Refused {
                REFUSAL_PATIENCE
            } else {
                POD_PATIENCE
            };
            if start.elapsed() > patience {
                break Err(Failure::permanent("no new pod starts, so evicted pods would not come back")
                    .with("evidence", symptom.message)
                    .help("correct that, and run this again; a roll with --fail-on-validate-error=false goes on regardless"));
            }
            progress.status(&symptom.message);
            if let Err(halted) = progress.pause(POLL).await {
                break Err(halted);
            }
        };
        examiner.tidy().await;
        outcome
    }
}

impl Campaign<'_> {
    /// Comes before an operation's first drain.
    pub(in crate::update) async fn require_new_pod(&self, up: &Up<'_>) -> Result<(), Error> {
        if self.care.cloud_only || std::mem::replace(&mut self.notes().has_seen_pod_start, true) {
            return Ok(());
        }
        let work = |_, progress| up.await_new_pod(progress);
        match self
            .each(
                (Action::Wait, "a new pod in"),
                [&self.cluster.spec.name],
                work,
            )
            .await
        {
            Err(error @ Error::Failed(_)) if !self.care.fail_on_validate_error => {
                self.kedger.note(format!("going on, though {error}"));
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Waits until nothing is wrong but what is tolerated, and test pods work on `canaries`.
    pub(in crate::update) async fn gate(
        &self,
        up: &Up<'_>,
        tolerance: &Tolerance,
        canaries: &[String],
    ) -> Result<(), Error> {
        if self.care.cloud_only {
            return Ok(());
        }
        let was_well = tolerance.0.is_empty();
        let work = Work::new(|(), progress| async move {
            up.await_health(tolerance, &progress).await?;
            match was_well && !canaries.is_empty() {
                true => up.await_pods(canaries, &progress).await,
                false => Ok(()),
            }
        });
        let mut graph = Graph::new();
        graph.wait(Name::new("health", &self.cluster.spec.name), (), work);
        let deadline = crate::deadline(self.care.validation_timeout).min(self.deadline);
        let outcome = if was_well {
            _ = up.resources_exist.set(());
            Box::pin(self.kedger.run_watched(up, graph, deadline)).await
        } else {
            self.kedger.run(graph, deadline, AfterFailure::Stop).await
        };
        match outcome {
            Err(error @ Error::Failed(_)) if !self.care.fail_on_validate_error => {
                self.kedger
                    .note(format!("going on, though the cluster is not well: {error}"));
                Ok(())
            }
            outcome => outcome,
        }
    }
}
