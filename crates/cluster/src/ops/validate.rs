//! Finding out whether a cluster works.

use std::collections::BTreeMap;
use std::time::Duration;

use kedger_cloud::{Blueprint, MachinePlan};
use kedger_diagnosis::Diagnosis;
use kedger_diagnosis::debounce::Waiter;
use kedger_engine::Failure;
use kedger_plan::state::{ClusterRecord, RECORD};
use kedger_spec::{Group, Role};
use kedger_workloads::health::{Health, HealthChecker, Symptom, SymptomKind};
use tokio::time::{Instant, sleep_until};

use crate::access::ssh_pool::SshPool;
use crate::access::view::ClusterView;
use crate::desired::config::any_release;
use crate::diagnosis::Watch;
use crate::{Error, Kedger};

#[derive(Clone, Copy, Debug)]
pub struct Validate {
    /// How long to keep trying.
    pub wait: Duration,
    /// How many passes in a row are needed.
    pub count: u32,
    pub interval: Duration,
    /// How many workers may be missing or not Ready.
    pub max_unready: usize,
}

#[derive(Clone, Debug)]
pub struct Validation {
    pub groups: Vec<Group>,
    /// The result of the last health check. It has failures unless the cluster passed.
    pub health: Health,
    /// The causes of those failures.
    pub diagnosis: Diagnosis,
    /// Problems that do not yet keep the cluster from working.
    pub warnings: Vec<Symptom>,
}

/// The state that the health checks of one validation share.
struct ValidationRun<'a> {
    view: &'a ClusterView,
    ssh_pool: Option<&'a SshPool<'a>>,
    watch: &'a Watch<'a>,
    checker: HealthChecker<'a>,
    health: Health,
    max_unready: usize,
    /// What is wrong with the workers that `max_unready` tolerates.
    tolerated: Vec<Symptom>,
}

impl Kedger {
    /// Checks the cluster until it has passed often enough, the wait times out, or a fault shows
    /// that it will not pass. It needs no lock.
    pub async fn validate(&self, name: &str, validate: Validate) -> Result<Validation, Error> {
        let view = self.view(name).await?;
        let (record, ssh_pool) = (view.state.read(ClusterRecord::clone), view.ssh_pool());
        let kube = view.cluster.kube(&view.cluster.api(&record)?)?;
        let watch = Watch::new(view.collector(&ssh_pool), Waiter::Validation);
        let mut run = ValidationRun {
            view: &view,
            ssh_pool: ssh_pool.as_ref().ok(),
            watch: &watch,
            checker: HealthChecker::new(&view.blueprint, any_release(&record.releases)?, kube)?,
            health: Health::default(),
            max_unready: validate.max_unready,
            tolerated: Vec::new(),
        };
        // The watch would end the wait because of a worker that is tolerated.
        let may_give_up = !validate.wait.is_zero() && validate.max_unready == 0;
        let validating = async {
            Ok(tokio::select! {
                biased;
                passed = self.keep_examining(&mut run, validate) => match passed {
                    true => Diagnosis::default(),
                    false => watch.conclude().await,
                },
                diagnosis = self.until_permanent_fault(&view, &watch), if may_give_up => diagnosis,
            })
        };
        let both = async {
            let concerns = self.concerns(&view, ssh_pool.as_ref().ok());
            let (diagnosis, mut concerns): (Result<_, Error>, _) =
                tokio::join!(validating, concerns);
            // They may have been fixed during the wait.
            if !validate.wait.is_zero() && concerns.iter().any(|concern| concern.fails) {
                concerns = self.concerns(&view, view.ssh_pool().ok().as_ref()).await;
            }
            Ok((diagnosis?, concerns))
        };
        let outcome = self.unless_interrupted(both).await;
        run.checker.clean_up().await;
        let (mut health, (mut diagnosis, concerns)) = (run.health, outcome?);
        if concerns.iter().any(|it| it.fails && it.is_of_etcd()) {
            diagnosis = crate::diagnosis::with_concerns(diagnosis, &concerns);
        }
        let (failing, warnings): (Vec<_>, Vec<_>) = concerns.into_iter().partition(|it| it.fails);
        let warnings = warnings.into_iter().map(|concern| concern.symptom);
        let warnings = warnings.chain(run.tolerated).collect();
        if health.failures.is_empty() {
            // The fault was confirmed while a health check was still running.
            let findings = diagnosis.findings.iter();
            health.failures = findings
                .map(|finding| Symptom::new("Cluster", name, finding.message.clone()))
                .collect();
        }
        // etcd's failures come first, since they explain the rest. Overdue maintenance comes last.
        let (causes, due): (Vec<_>, Vec<_>) = failing.into_iter().partition(|it| it.is_of_etcd());
        let [causes, due] = [causes, due].map(|all| all.into_iter().map(|it| it.symptom));
        health.failures = causes.chain(health.failures).chain(due).collect();
        Ok(Validation {
            groups: view.cluster.spec.groups.clone(),
            health,
            diagnosis,
            warnings,
        })
    }

    async fn keep_examining(&self, run: &mut ValidationRun<'_>, validate: Validate) -> bool {
        let deadline = crate::deadline(validate.wait);
        let mut passes = 0;
        loop {
            run.check_all().await;
            let failure = run.health.failures.first();
            passes = if failure.is_none() { passes + 1 } else { 0 };
            match failure {
                None if passes >= validate.count => return true,
                Some(_) if Instant::now() >= deadline => return false,
                Some(symptom) => self.note(format!("not ready yet: {}", symptom.message)),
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
    }

    /// A fault is permanent only if no other command has been working on the cluster meanwhile.
    async fn until_permanent_fault(&self, view: &ClusterView, watch: &Watch<'_>) -> Diagnosis {
        let mut told = BTreeMap::new();
        loop {
            let diagnosis = watch.until_fault(|stages| {
                for (machine, stage) in stages {
                    if told.insert(machine.clone(), stage.clone()).as_ref() != Some(&stage) {
                        self.note(format!("{machine} is in stage {stage}"));
                    }
                }
            });
            let diagnosis = diagnosis.await;
            if !self.catch_up(view).await.unwrap_or(false) {
                return diagnosis;
            }
        }
    }

    /// Reloads the record, and returns whether another command holds the lock or has changed it.
    async fn catch_up(&self, view: &ClusterView) -> Result<bool, kedger_state::Error> {
        let store = self.store.cluster(&view.cluster.spec.name)?;
        let is_locked = !store.holders().await?.is_empty();
        let Some(stored) = store.read::<ClusterRecord>(RECORD).await? else {
            return Ok(false);
        };
        let has_changed = view
            .state
            .stage(|record| std::mem::replace(record, stored.clone()) != stored);
        Ok(is_locked || has_changed)
    }
}

impl ValidationRun<'_> {
    async fn check_all(&mut self) {
        let autoscaled = self.view.pool_servers(self.ssh_pool).await;
        let off = every_machine_is_running(self.ssh_pool, &self.view.blueprint, &autoscaled).await;
        self.health = match off.is_empty() {
            true => self.checker.check_all().await,
            false => self.checker.with_nodes(off).await,
        };
        self.checker.include(&autoscaled, &mut self.health).await;
        self.tolerated = self.ignore_workers().await.unwrap_or_default();
        self.watch.examined(&self.health.failures);
    }

    /// If only a few workers fail, checks the rest of the cluster without them.
    async fn ignore_workers(&mut self) -> Option<Vec<Symptom>> {
        let (cluster, mut blueprint) = (&self.view.cluster, self.view.blueprint.clone());
        let (mut ignored, mut failures) = (Vec::<Symptom>::new(), self.health.failures.clone());
        let is_workers = |symptom: &Symptom| {
            let group = symptom.instance_group.as_ref();
            let group = group.and_then(|name| cluster.spec.group(name));
            matches!(symptom.kind, "Machine" | "Node")
                && symptom.sign == SymptomKind::Other
                && group.is_some_and(|group| group.role == Role::Node)
        };
        // Machines that are off hide those that are only not Ready.
        while !failures.is_empty() && failures.iter().all(is_workers) {
            if ignored.len() + failures.len() > self.max_unready {
                return None;
            }
            ignored.append(&mut failures);
            let is_ignored = |name: &String| ignored.iter().any(|one| one.name == *name);
            blueprint.machines.retain(|plan| !is_ignored(&plan.name));
            let record = self.view.state.read(ClusterRecord::clone);
            let kube = cluster.kube(record.api.as_ref()?).ok()?;
            let checker =
                HealthChecker::new(&blueprint, any_release(&record.releases).ok()?, kube).ok()?;
            let mut checker =
                checker.ignoring(ignored.iter().map(|one| one.name.clone()).collect());
            failures = checker.check_all().await.failures;
            checker.clean_up().await;
        }
        self.health.failures = failures;
        Some(ignored)
    }
}

/// Kubernetes takes most of a minute to notice a lost machine; the cloud knows at once. The other
/// checks need no cloud, so an operator who cannot reach it still gets an answer.
async fn every_machine_is_running(
    ssh_pool: Option<&SshPool<'_>>,
    blueprint: &Blueprint,
    autoscaled: &[MachinePlan],
) -> Vec<Symptom> {
    let Some(ssh_pool) = ssh_pool else {
        return Vec::new();
    };
    let unasked = |failure: &Failure| tracing::debug!("the cloud was not asked: {failure}");
    let Ok(instances) = ssh_pool.instances().await.inspect_err(unasked) else {
        return Vec::new();
    };
    let symptoms = blueprint.machines.iter().filter_map(|machine| {
        let predicate = match instances.iter().find(|seen| seen.name == machine.name) {
            None => "does not exist; `kedger update cluster --yes` makes it",
            Some(seen) if !seen.running => {
                "is powered off; `kedger update cluster --yes` starts it"
            }
            Some(_) => return None,
        };
        Some(Symptom::about("Machine", machine, predicate))
    });
    let is_off = |plan: &&MachinePlan| {
        let mut stopped = instances.iter().filter(|seen| !seen.running);
        stopped.any(|seen| seen.name == plan.name)
    };
    let predicate = "is not running; unless it is new, `kedger delete instance` removes it";
    let off = autoscaled.iter().filter(is_off);
    let off = off.map(|machine| Symptom::about("Machine", machine, predicate));
    symptoms.chain(off).collect()
}
