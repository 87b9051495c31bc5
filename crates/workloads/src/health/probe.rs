//! The check that needs test pods: one on each node, which resolves a DNS name and fetches
//! full-size packets from the pod on the next node.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use kedger_cloud::{Blueprint, MachinePlan};
use kedger_remote::k8s_openapi::api::batch::v1::Job;
use kedger_remote::k8s_openapi::api::core::v1::Pod;
use kedger_remote::kube::ResourceExt;
use kedger_remote::kube::api::{Api, DeleteParams, ListParams, PostParams};
use kedger_remote::kubernetes::{Kube, KubeError};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::events::{self, FAILED_CREATE, FAILED_SANDBOX};
use super::workloads::trouble;
use super::{PodFailure, PodState, SYSTEM, Symptom, SymptomKind};

/// Enough that most of its packets have the full size.
const PAYLOAD: usize = 65_536;
/// How long add-ons are waited for before the network is suspected of holding them up.
const SUSPICION: Duration = Duration::from_secs(20);
/// After this the Job ends and removes itself, in case kedger does not.
const LIFETIME: Duration = Duration::from_secs(600);
const AT_ONCE: usize = 16;

/// The check's timeouts.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    /// For the pods to start, including the image pull.
    start: Duration,
    /// For each DNS lookup or download, in seconds.
    answer: &'static str,
}

impl Pace {
    pub const PATIENT: Self = Self {
        start: Duration::from_secs(45),
        answer: "4",
    };
    pub const QUICK: Self = Self {
        start: Duration::from_secs(15),
        answer: "2",
    };
}

/// The pods belong to a Job, which tests the controller manager and the scheduler as well.
pub(super) struct Probe<'a> {
    blueprint: &'a Blueprint,
    image: &'a str,
    kube: Kube,
    job: Option<(String, Instant)>,
}

/// A probe pod that runs.
struct ProbePod<'a> {
    machine: &'a MachinePlan,
    pod: String,
    address: String,
}

impl<'a> Probe<'a> {
    pub fn new(blueprint: &'a Blueprint, image: &'a str, kube: Kube) -> Self {
        Self {
            blueprint,
            image,
            kube,
            job: None,
        }
    }

    pub async fn start(&mut self) -> Result<(), KubeError> {
        if self
            .job
            .as_ref()
            .is_some_and(|(_, since)| since.elapsed() < LIFETIME / 2)
        {
            return Ok(());
        }
        self.stop().await;
        let jobs = Api::<Job>::namespaced(self.kube.client(), SYSTEM);
        let job = serde_json::from_value(self.job_object())
            .map_err(kedger_remote::kube::Error::SerdeError)?;
        self.job = Some((
            jobs.create(&PostParams::default(), &job).await?.name_any(),
            Instant::now(),
        ));
        Ok(())
    }

    pub async fn stop(&self) {
        let Some((job, _)) = &self.job else { return };
        let jobs = Api::<Job>::namespaced(self.kube.client(), SYSTEM);
        if let Err(error) = jobs.delete(job, &DeleteParams::background()).await {
            tracing::debug!("{job} is left to remove itself: {error}");
        }
    }

    pub async fn pods_resolve_names_and_reach_each_other(
        &self,
        pace: Pace,
    ) -> Result<Vec<Symptom>, KubeError> {
        let Some((job, since)) = &self.job else {
            return Ok(Vec::new());
        };
        let is_hopeless = |symptom: &Symptom| {
            symptom.sign == SymptomKind::Refused
                || symptom
                    .pod_failure()
                    .is_some_and(|pod| matches!(pod.state, PodState::NoImage { .. }))
        };
        let mut symptoms = loop {
            match self.probe_pods(job).await? {
                Ok(probe_pods) => break self.try_ring(&probe_pods, pace).await,
                Err(symptoms)
                    if since.elapsed() > pace.start || symptoms.iter().any(is_hopeless) =>
                {
                    break self.with_events(symptoms).await?;
                }
                Err(_) => sleep(Duration::from_millis(200)).await,
            }
        };
        symptoms
            .iter_mut()
            .for_each(|symptom| symptom.by_probe = true);
        Ok(symptoms)
    }

    /// Only the packet loss between the test pods, once they have had time to start and all run.
    pub async fn lost_packets(&self) -> Result<Vec<Symptom>, KubeError> {
        if self
            .job
            .as_ref()
            .is_none_or(|(_, since)| since.elapsed() < SUSPICION)
        {
            return Ok(Vec::new());
        }
        let at_once = Pace {
            start: Duration::ZERO,
            ..Pace::QUICK
        };
        let mut symptoms = self
            .pods_resolve_names_and_reach_each_other(at_once)
            .await?;
        symptoms.retain(|symptom| {
            matches!(
                symptom.sign,
                SymptomKind::NoPackets | SymptomKind::NoLargePackets
            )
        });
        Ok(symptoms)
    }

    pub async fn why_none_runs(&self) -> Result<Option<Symptom>, KubeError> {
        let Some((job, _)) = &self.job else {
            return Ok(None);
        };
        let symptoms = self.probe_pods(job).await?.err().unwrap_or_default();
        let of_nodes = symptoms
            .iter()
            .filter(|it| it.instance_group.is_some())
            .count();
        if (1..self.blueprint.nodes().count()).contains(&of_nodes) {
            return Ok(None);
        }
        Ok(self.with_events(symptoms).await?.into_iter().next())
    }

    /// Adds what the kubelet says of the first pod that has no sandbox.
    async fn with_events(&self, mut symptoms: Vec<Symptom>) -> Result<Vec<Symptom>, KubeError> {
        let pending = |symptom: &Symptom| {
            Some(
                symptom
                    .pod_failure()
                    .filter(|pod| pod.state == PodState::Pending)?
                    .pod
                    .clone(),
            )
        };
        if let Some((pod, symptom)) = symptoms.iter_mut().find_map(|it| Some((pending(it)?, it)))
            && let Some(said) = events::latest(&self.kube, FAILED_SANDBOX, SYSTEM, &pod).await?
        {
            symptom.message += &format!(": {said}");
        }
        Ok(symptoms)
    }

    async fn try_ring(&self, probe_pods: &[ProbePod<'_>], pace: Pace) -> Vec<Symptom> {
        let pairs = probe_pods.iter().zip(probe_pods.iter().cycle().skip(1));
        let ring: Vec<_> = pairs
            .map(|(source, next)| self.try_from(source, next, pace))
            .collect();
        let symptoms: Vec<_> = stream::iter(ring).buffered(AT_ONCE).collect().await;
        symptoms.into_iter().flatten().collect()
    }

    /// A running pod for each machine, or why there is not.
    async fn probe_pods(
        &self,
        job: &str,
    ) -> Result<Result<Vec<ProbePod<'a>>, Vec<Symptom>>, KubeError> {
        let own = ListParams::default().labels(&format!("job-name={job}"));
        let pods = Api::<Pod>::namespaced(self.kube.client(), SYSTEM)
            .list(&own)
            .await?;
        if pods.items.len() < self.blueprint.nodes().count()
            && let Some(said) = events::latest(&self.kube, FAILED_CREATE, SYSTEM, job).await?
        {
            let message = format!("no pod can be created in {SYSTEM}: {said}");
            return Ok(Err(vec![
                Symptom::new("Job", job, message).with(SymptomKind::Refused),
            ]));
        }
        if pods.items.is_empty() {
            return Ok(Err(vec![Symptom::new(
                "ControlPlane",
                "kube-controller-manager",
                format!("no pod was made for the Job {SYSTEM}/{job}"),
            )]));
        }
        let by_node: BTreeMap<_, _> = pods
            .iter()
            .map(|pod| {
                (
                    pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()),
                    pod,
                )
            })
            .collect();
        let (mut probe_pods, mut symptoms) = (Vec::new(), Vec::new());
        for machine in self.blueprint.nodes() {
            let pod = by_node.get(&Some(&machine.name)).or(by_node.get(&None));
            let address = pod.and_then(|pod| pod.status.as_ref()?.pod_ip.clone());
            match (pod, pod.and_then(|pod| trouble(pod)), address) {
                (Some(pod), None, Some(address)) => probe_pods.push(ProbePod {
                    machine,
                    pod: pod.name_any(),
                    address,
                }),
                (_, cause, _) => symptoms.push(
                    Symptom::about(
                        "Node",
                        machine,
                        &format!(
                            "does not run a test pod: {}",
                            cause.as_deref().unwrap_or("none was made")
                        ),
                    )
                    .with(pod.map_or(SymptomKind::Other, |pod| {
                        SymptomKind::Pod(PodFailure::of(pod))
                    })),
                ),
            }
        }
        Ok(if symptoms.is_empty() {
            Ok(probe_pods)
        } else {
            Err(symptoms)
        })
    }

    async fn try_from(
        &self,
        source: &ProbePod<'_>,
        next: &ProbePod<'_>,
        pace: Pace,
    ) -> Option<Symptom> {
        let spec = &self.blueprint.spec;
        let name = format!("kubernetes.default.svc.{}.", spec.dns_domain);
        let [large, small] =
            ["payload", "small"].map(|file| format!("http://{}:8080/{file}", next.address));
        let lookup = ["timeout", pace.answer, "nslookup", &name];
        let [large, small] =
            [&large, &small].map(|url| ["timeout", pace.answer, "wget", "-q", "-O", "-", url]);
        let run = |command| self.kube.exec(SYSTEM, &source.pod, command);
        let about = |kind, sign, predicate: String| {
            Some(Symptom::about(kind, source.machine, predicate.trim_end()).with(sign))
        };
        let (looked_up, fetched, small) =
            match futures::try_join!(run(&lookup), run(&large), run(&small)) {
                Ok(outputs) => outputs,
                Err(error) => {
                    return about(
                        "Node",
                        SymptomKind::NoExec,
                        format!("does not run commands in pods: {error}"),
                    );
                }
            };
        if fetched.stdout.len() != PAYLOAD {
            let (sign, packets) = match small.stdout.is_empty() {
                true => (SymptomKind::NoPackets, "packets"),
                false => (SymptomKind::NoLargePackets, "full-size packets"),
            };
            let got = format!(
                "{} of {PAYLOAD} bytes came from {}",
                fetched.stdout.len(),
                next.address
            );
            let (from, said) = (&next.machine.name, fetched.stderr.trim());
            return about(
                "Network",
                sign,
                format!("gets no {packets} from pods on {from}: {got}. {said}"),
            );
        }
        let expected = spec.api_service_address().to_string();
        if looked_up
            .stdout
            .split_whitespace()
            .any(|word| word == expected)
        {
            return None;
        }
        about(
            "DNS",
            SymptomKind::NoDns,
            format!("gets no answer for {name} from {}", spec.dns_address()),
        )
    }

    fn job_object(&self) -> serde_json::Value {
        let names: Vec<_> = self
            .blueprint
            .nodes()
            .map(|machine| &machine.name)
            .collect();
        let on_these = json!({ "nodeSelectorTerms": [{ "matchExpressions": [{ "key": "kubernetes.io/hostname", "operator": "In", "values": names }] }] });
        // The label spreads this run's pods over the nodes, regardless of another run's pods.
        let labels = json!({ "kedger/probe": jiff::Timestamp::now().as_nanosecond().to_string() });
        let apart = json!({ "topologyKey": "kubernetes.io/hostname", "labelSelector": { "matchLabels": labels } });
        json!({
            "metadata": { "generateName": "kedger-probe-" },
            "spec": {
                "parallelism": names.len(),
                "activeDeadlineSeconds": LIFETIME.as_secs(),
                "ttlSecondsAfterFinished": 0,
                "template": {
                    "metadata": { "labels": labels },
                    "spec": {
                        "restartPolicy": "OnFailure",
                        "terminationGracePeriodSeconds": 0,
                        "automountServiceAccountToken": false,
                        "tolerations": [{ "operator": "Exists" }],
                        "affinity": {
                            "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": on_these },
                            "podAntiAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": [apart] },
                        },
                        "securityContext": { "runAsNonRoot": true, "runAsUser": 65534 },
                        "containers": [{
                            "name": "probe",
                            "image": self.image,
                            "imagePullPolicy": "IfNotPresent",
                            "command": ["sh", "-c", include_str!("probe.sh"), "probe", PAYLOAD.to_string()],
                            "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } },
                        }],
                    },
                },
            },
        })
    }
}
