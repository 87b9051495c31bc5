//! The check that only pods can make: one on each node, which asks DNS for a name and fetches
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

use super::workloads::trouble;
use super::{Finding, SYSTEM};

/// Enough that most of its packets have the full size.
const PAYLOAD: usize = 65_536;
/// How long the pods may take to start, pulling their image included.
const START_PATIENCE: Duration = Duration::from_secs(45);
/// After this the Job ends and removes itself, should kedger not.
const LIFETIME: Duration = Duration::from_secs(600);
const AT_ONCE: usize = 16;

/// The pods belong to a Job, which proves the controller manager and the scheduler as well.
pub(super) struct Probe<'a> {
    blueprint: &'a Blueprint,
    image: &'a str,
    kube: Kube,
    job: Option<(String, Instant)>,
}

/// A probe pod that runs.
struct Post<'a> {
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

    pub async fn pods_resolve_names_and_reach_each_other(&self) -> Result<Vec<Finding>, KubeError> {
        let Some((job, since)) = &self.job else {
            return Ok(Vec::new());
        };
        let posts = loop {
            match self.posts(job).await? {
                Ok(posts) => break posts,
                Err(findings) if since.elapsed() > START_PATIENCE => return Ok(findings),
                Err(_) => sleep(Duration::from_millis(200)).await,
            }
        };
        let ring: Vec<_> = posts
            .iter()
            .zip(posts.iter().cycle().skip(1))
            .map(|(post, next)| self.try_from(post, next))
            .collect();
        let findings: Vec<_> = stream::iter(ring).buffered(AT_ONCE).collect().await;
        Ok(findings.into_iter().flatten().collect())
    }

    /// A running pod for each machine, or why there is not.
    async fn posts(&self, job: &str) -> Result<Result<Vec<Post<'a>>, Vec<Finding>>, KubeError> {
        let own = ListParams::default().labels(&format!("job-name={job}"));
        let pods = Api::<Pod>::namespaced(self.kube.client(), SYSTEM)
            .list(&own)
            .await?;
        if pods.items.is_empty() {
            return Ok(Err(vec![Finding::new(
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
        let (mut posts, mut findings) = (Vec::new(), Vec::new());
        for machine in self.blueprint.nodes() {
            let pod = by_node.get(&Some(&machine.name)).or(by_node.get(&None));
            let address = pod.and_then(|pod| pod.status.as_ref()?.pod_ip.clone());
            match (pod, pod.and_then(|pod| trouble(pod)), address) {
                (Some(pod), None, Some(address)) => posts.push(Post {
                    machine,
                    pod: pod.name_any(),
                    address,
                }),
                (_, cause, _) => findings.push(Finding::about(
                    "Node",
                    machine,
                    &format!(
                        "does not run a test pod: {}",
                        cause.as_deref().unwrap_or("none was made")
                    ),
                )),
            }
        }
        Ok(if findings.is_empty() {
            Ok(posts)
        } else {
            Err(findings)
        })
    }

    async fn try_from(&self, post: &Post<'_>, next: &Post<'_>) -> Option<Finding> {
        let spec = &self.blueprint.spec;
        let name = format!("kubernetes.default.svc.{}.", spec.dns_domain);
        let url = format!("http://{}:8080/payload", next.address);
        let (lookup, fetch) = (
            ["timeout", "3", "nslookup", &name],
            ["timeout", "5", "wget", "-q", "-O", "-", &url],
        );
        let outputs = futures::try_join!(
            self.kube.exec(SYSTEM, &post.pod, &lookup),
            self.kube.exec(SYSTEM, &post.pod, &fetch)
        );
        let (kind, predicate) = match outputs {
            Err(error) => ("Node", format!("does not run commands in pods: {error}")),
            Ok((_, fetched)) if fetched.stdout.len() != PAYLOAD => {
                let said = fetched.stderr.trim();
                let got = format!(
                    "{} of {PAYLOAD} bytes came from {}",
                    fetched.stdout.len(),
                    next.address
                );
                (
                    "Network",
                    format!(
                        "gets no full-size packets from pods on {}: {got}. {said}",
                        next.machine.name
                    ),
                )
            }
            Ok((looked_up, _))
                if !looked_up
                    .stdout
                    .split_whitespace()
                    .any(|word| word == spec.api_service_address().to_string()) =>
            {
                (
                    "DNS",
                    format!("gets no answer for {name} from {}", spec.dns_address()),
                )
            }
            Ok(_) => return None,
        };
        Some(Finding::about(kind, post.machine, predicate.trim_end()))
    }

    fn job_object(&self) -> serde_json::Value {
        let names: Vec<_> = self
            .blueprint
            .nodes()
            .map(|machine| &machine.name)
            .collect();
        let on_these = json!({ "nodeSelectorTerms": [{ "matchExpressions": [{ "key": "kubernetes.io/hostname", "operator": "In", "values": names }] }] });
        // The label keeps this run's pods apart without minding those of another run.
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
