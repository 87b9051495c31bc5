//! Whether a cluster works: a list of checks, each of which presumes the ones before it.

mod addons;
mod events;
mod nodes;
mod pod_failure;
mod pools;
mod probe;
mod sandbox;
mod workloads;

use std::collections::BTreeSet;
use std::time::Duration;

use kedger_cloud::Blueprint;
use kedger_engine::Failure;
use kedger_release::{ImageRole, Release};
use kedger_remote::kubernetes::{Kube, KubeError};
pub use nodes::{
    architecture, condition, is_of_predecessor, kubelet_answers, lacks_pod_network, list_nodes,
    silence, unreadiness,
};
pub use pod_failure::{PodFailure, PodState};
pub use sandbox::explain_pending;
use serde::Serialize;
pub use workloads::trouble;

use self::probe::{Pace, Probe};

pub const SYSTEM: &str = "kube-system";
const API: &str = "API";
/// The timeout for removing the test pods, which must not delay the result.
const CLEAN_UP_LIMIT: Duration = Duration::from_secs(3);

/// The outcome of one health check, in the shape of kOps' JSON.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Health {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Symptom>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeStatus>,
}

/// Something that does not work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Symptom {
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub name: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_group: Option<String>,
    #[serde(skip)]
    pub sign: SymptomKind,
    /// Whether it took test pods to see it.
    #[serde(skip)]
    pub by_probe: bool,
}

/// What a symptom shows, for code that acts on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SymptomKind {
    /// A node has no network plug-in.
    NoPodNetwork,
    Pod(PodFailure),
    /// A command cannot be run in a pod.
    NoExec,
    NoPackets,
    NoLargePackets,
    NoDns,
    /// The API refuses to create a pod, or the Job that would make one.
    Refused,
    /// A check that could not be made, or that failed for a reason that no rule knows.
    Unexplained,
    Other,
}

impl Symptom {
    pub fn new(kind: &'static str, name: &str, message: String) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            message,
            instance_group: None,
            sign: SymptomKind::Other,
            by_probe: false,
        }
    }

    /// Whether the API itself does not answer, or refuses the check.
    pub fn is_of_api(&self) -> bool {
        self.kind == API
    }

    pub fn with(self, sign: SymptomKind) -> Self {
        Self { sign, ..self }
    }

    pub fn unexplained(self) -> Self {
        Self {
            by_probe: true,
            ..self.with(SymptomKind::Unexplained)
        }
    }

    pub fn pod_failure(&self) -> Option<&PodFailure> {
        match &self.sign {
            SymptomKind::Pod(pod_failure) => Some(pod_failure),
            _ => None,
        }
    }

    pub fn about(kind: &'static str, machine: &kedger_cloud::MachinePlan, predicate: &str) -> Self {
        Self {
            instance_group: Some(machine.group.clone()),
            ..Self::new(kind, &machine.name, format!("{} {predicate}", machine.name))
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct NodeStatus {
    pub name: String,
    pub zone: String,
    pub role: &'static str,
    pub hostname: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
}

/// Checks the health of one cluster, as often as needed.
pub struct HealthChecker<'a> {
    blueprint: &'a Blueprint,
    kube: Kube,
    probe: Probe<'a>,
    /// The nodes whose pods may fail.
    ignored: BTreeSet<String>,
}

impl<'a> HealthChecker<'a> {
    pub fn new(
        blueprint: &'a Blueprint,
        release: &'a Release,
        kube: Kube,
    ) -> Result<Self, Failure> {
        let image = release.images.get(&ImageRole::Probe);
        let image = image.ok_or_else(|| Failure::permanent("the release has no probe image"))?;
        Ok(Self {
            blueprint,
            probe: Probe::new(blueprint, &image.reference, kube.clone()),
            kube,
            ignored: BTreeSet::new(),
        })
    }

    /// Lets the pods on these nodes fail, so that they do not keep the later checks from running.
    pub fn ignoring(self, ignored: BTreeSet<String>) -> Self {
        Self { ignored, ..self }
    }

    pub async fn check_all(&mut self) -> Health {
        let mut nodes = Vec::new();
        let failures = self
            .first_failures(&mut nodes)
            .await
            .unwrap_or_else(|error| self.failed_check(&error));
        Health { failures, nodes }
    }

    /// All that is wrong and can be seen without test pods.
    pub async fn check_without_pods(&self) -> Vec<Symptom> {
        let (blueprint, kube) = (self.blueprint, &self.kube);
        let looking = async {
            let (nodes, addons) = tokio::try_join!(list_nodes(kube), failing_addons(kube))?;
            let unready = nodes::every_machine_is_a_ready_node(blueprint.nodes(), &nodes);
            let silent = nodes::every_control_plane_serves_the_api(kube, blueprint, &nodes).await?;
            Ok([unready, silent, addons].concat())
        };
        looking.await.unwrap_or_else(|error| self.no_answer(&error))
    }

    /// Keeps the API's reason for refusing a check, such as a webhook that is down or a full etcd.
    pub fn failed_check(&self, error: &KubeError) -> Vec<Symptom> {
        let name = &self.blueprint.spec.name;
        let symptom = match error.status() {
            Some(400 | 403 | 422 | 500) => {
                let message = format!("the API refuses the check: {error}");
                Symptom::new(API, name, message).with(SymptomKind::Refused)
            }
            _ => self
                .no_answer(error)
                .remove(0)
                .with(SymptomKind::Unexplained),
        };
        vec![Symptom {
            by_probe: true,
            ..symptom
        }]
    }

    fn no_answer(&self, error: &KubeError) -> Vec<Symptom> {
        let message = format!("the API does not answer: {error}");
        vec![Symptom::new(API, &self.blueprint.spec.name, message)]
    }

    /// The nodes as the API sees them, if it answers, beside failures that are known already.
    pub async fn with_nodes(&self, failures: Vec<Symptom>) -> Health {
        let nodes = list_nodes(&self.kube).await.unwrap_or_default();
        Health {
            failures,
            nodes: nodes::statuses(self.blueprint.nodes(), &nodes),
        }
    }

    /// Makes the test pods, for [`HealthChecker::probe_quickly`].
    pub async fn start_probe(&mut self) -> Result<(), KubeError> {
        self.probe.start().await
    }

    /// Runs only the test pods' check, with short timeouts.
    pub async fn probe_quickly(&self) -> Result<Vec<Symptom>, KubeError> {
        self.probe
            .pods_resolve_names_and_reach_each_other(Pace::QUICK)
            .await
    }

    /// Why no test pod runs yet, or `None` once one does.
    pub async fn why_no_pod_runs(&mut self) -> Option<Symptom> {
        let trying = async {
            self.probe.start().await?;
            self.probe.why_none_runs().await
        };
        let outcome = trying.await;
        outcome.unwrap_or_else(|error| self.failed_check(&error).pop())
    }

    /// Removes the test pods' Job. If it is left behind, it removes itself in minutes.
    pub async fn clean_up(&self) {
        let _ = tokio::time::timeout(CLEAN_UP_LIMIT, self.probe.stop()).await;
    }

    async fn first_failures(
        &mut self,
        statuses: &mut Vec<NodeStatus>,
    ) -> Result<Vec<Symptom>, KubeError> {
        let (blueprint, kube) = (self.blueprint, &self.kube);
        let nodes = list_nodes(kube).await?;
        *statuses = nodes::statuses(blueprint.nodes(), &nodes);
        let mut symptoms = nodes::every_machine_is_a_ready_node(blueprint.nodes(), &nodes);
        if symptoms.is_empty() {
            // Its pods start while the next checks wait.
            self.probe.start().await?;
            symptoms = nodes::every_control_plane_serves_the_api(kube, blueprint, &nodes).await?;
        }
        if !symptoms.is_empty() {
            return Ok(symptoms);
        }
        symptoms = failing_addons_but(kube, &self.ignored).await?;
        match symptoms.is_empty() {
            true => {
                self.probe
                    .pods_resolve_names_and_reach_each_other(Pace::PATIENT)
                    .await
            }
            false => Ok([symptoms, self.probe.lost_packets().await?].concat()),
        }
    }
}

/// The critical pods that are not ready, and then the add-ons that have not rolled out.
pub async fn failing_addons(kube: &Kube) -> Result<Vec<Symptom>, KubeError> {
    failing_addons_but(kube, &BTreeSet::new()).await
}

async fn failing_addons_but(
    kube: &Kube,
    ignored: &BTreeSet<String>,
) -> Result<Vec<Symptom>, KubeError> {
    let unsettled = &pools::unsettled_nodes(kube).await? | ignored;
    let (mut pods, mut rollouts) = tokio::try_join!(
        workloads::every_critical_pod_is_ready(kube, &unsettled),
        addons::every_addon_has_rolled_out(kube, unsettled.len())
    )?;
    rollouts.retain(|rollout| pods.iter().all(|pod| pod.sign != rollout.sign));
    pods.append(&mut rollouts);
    Ok(pods)
}
