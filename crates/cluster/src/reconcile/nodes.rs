//! From a machine that is set up to a node that reports, labelled and certified.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kedger_cloud::{Blueprint, Machine, MachinePlan};
use kedger_engine::{Done, Failure, Found, Graph, Handle, Name, Progress, Work};
use kedger_remote::k8s_openapi::api::core::v1::Node;
use kedger_remote::kube::api::{Api, DeleteParams, Patch, PatchParams};
use kedger_remote::kubernetes::{Kube, KubeError};
use kedger_spec::Role;
use kedger_workloads::health::{is_of_predecessor, kubelet_answers, list_nodes, silence};
use kedger_workloads::{drain, from_kube};
use tokio::time::Instant;

use super::{former_node, labels};
use crate::access::ssh_pool::SshPool;
use crate::desired::config::ClusterConfig;
use crate::execute::POLL;
use crate::observe::{Observation, Snapshot};
use crate::store::writer::StateWriter;

/// How often a machine that has not joined is asked whether its certificate has expired.
const ENQUIRY_INTERVAL: Duration = Duration::from_secs(5);
/// How long a running kubelet may take to register, or to get its certificate.
const PATIENCE: Duration = Duration::from_secs(180);
/// How long a kubelet that serves may take to ask again. A cloud controller can be configured to
/// take the public address away, and then it never does.
const SECOND_REQUEST: Duration = Duration::from_secs(30);

type Nodes = Arc<BTreeMap<String, Node>>;

/// One list of nodes for all the steps that wait for theirs.
#[derive(Default)]
struct NodeCache(tokio::sync::Mutex<Option<(Instant, Nodes)>>);

impl NodeCache {
    async fn nodes(&self, kube: &Kube) -> Result<Nodes, KubeError> {
        let mut last = self.0.lock().await;
        if let Some((_, nodes)) = last.as_ref().filter(|(when, _)| when.elapsed() < POLL) {
            return Ok(Arc::clone(nodes));
        }
        let nodes = Arc::new(list_nodes(kube).await?);
        *last = Some((Instant::now(), Arc::clone(&nodes)));
        Ok(nodes)
    }
}

pub(super) struct NodeSteps<'a> {
    pub config: &'a ClusterConfig,
    awaited: &'a Blueprint,
    pub state: &'a StateWriter,
    pub ssh_pool: &'a SshPool<'a>,
    pub seen: &'a Observation,
    /// The machines that a rolling update has yet to take.
    scheduled: &'a BTreeSet<String>,
    node_cache: NodeCache,
}

impl<'a> NodeSteps<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>, scheduled: &'a BTreeSet<String>) -> Self {
        Self {
            config: &snapshot.config,
            awaited: &snapshot.awaited,
            state: snapshot.state,
            ssh_pool: &snapshot.ssh_pool,
            seen: &snapshot.seen,
            scheduled,
            node_cache: NodeCache::default(),
        }
    }

    pub(super) fn admit_nodes(
        &'a self,
        graph: &mut Graph<'a>,
        kube: &Handle<Kube>,
        machines: Vec<Handle<Machine>>,
    ) -> Result<Vec<Done>, Failure> {
        let mut ends = Vec::new();
        for (plan, mut machine) in self.awaited.nodes().zip(machines) {
            // A machine that was off may still have a Node that looks as if it reports.
            let has_joined = self.seen.is_running(&plan.name)
                && self.seen.node(&plan.name).is_some_and(|node| {
                    let is_inherited = |machine| is_of_predecessor(node, machine);
                    silence(node).is_none() && !machine.known().is_some_and(is_inherited)
                });
            if !has_joined {
                let work = Work::new(move |(kube, machine), progress| {
                    self.join(plan, kube, machine, progress)
                });
                machine = graph.wait(
                    Name::new("joining of", &plan.name),
                    (kube.clone(), machine),
                    work,
                );
            }
            ends.push(self.mark(graph, plan, kube, &machine)?);
            let mut inside = self.seen.inside.iter();
            let is_uncertified = inside.any(|it| it.uncertified.contains(&plan.name));
            if !has_joined || is_uncertified {
                let work = Work::new(move |(kube, machine), progress| {
                    certify(self.config, plan, kube, machine, progress)
                });
                let (name, inputs) = (
                    Name::new("certificate", &plan.name),
                    (kube.clone(), machine),
                );
                let step = match self.due(plan, "for logs and exec".to_owned()) {
                    // A kubelet that is only stopped keeps its certificate.
                    Found::Differs(_) if !is_uncertified => graph.wait(name, inputs, work),
                    found => graph.ensure(name, inputs, found, work),
                };
                ends.push(step.done());
            }
        }
        Ok(ends)
    }

    /// How the plan describes work on a machine's Node.
    fn due(&self, plan: &MachinePlan, what: String) -> Found<()> {
        match self
            .state
            .read(|record| self.seen.is_set_up(&plan.name, record))
        {
            false => Found::Missing(what),
            true if self.seen.api_answers => Found::Differs(what),
            true => Found::Unknown,
        }
    }

    async fn join(
        &self,
        plan: &MachinePlan,
        kube: Kube,
        machine: Machine,
        progress: Progress,
    ) -> Result<Machine, Failure> {
        let (name, distribution) = (&plan.name, self.config.cluster.distribution);
        let start = Instant::now();
        // A machine from an earlier run may have missed its join window, whatever its node says.
        let mut enquire_at = if self.seen.exists(name) {
            start
        } else {
            start + ENQUIRY_INTERVAL
        };
        former_node::allow_registration(
            distribution,
            self.ssh_pool,
            plan,
            &kube,
            &machine,
            &progress,
        )
        .await?;
        loop {
            if Instant::now() >= enquire_at {
                let shell = self.ssh_pool.reach(name, &machine, &progress).await?;
                if distribution
                    .readmit(&shell, &self.config.node(plan)?)
                    .await?
                {
                    progress.status("its certificate had expired, so it got another");
                }
                enquire_at = Instant::now() + ENQUIRY_INTERVAL;
            }
            let nodes = self.node_cache.nodes(&kube).await.map_err(from_kube)?;
            let Some(reason) = nodes.get(name).map_or_else(
                || Some("its kubelet has not registered".to_owned()),
                silence,
            ) else {
                self.ssh_pool.leave(name);
                return Ok(machine);
            };
            if start.elapsed() > PATIENCE {
                return Err(Failure::permanent(format!("{name} did not join: {reason}")));
            }
            progress.status(reason);
            progress.pause(POLL).await?;
        }
    }

    fn mark(
        &'a self,
        graph: &mut Graph<'a>,
        plan: &'a MachinePlan,
        kube: &Handle<Kube>,
        joined: &Handle<Machine>,
    ) -> Result<Done, Failure> {
        let cluster = &self.config.cluster;
        let (group, node) = (cluster.group(plan)?, self.seen.node(&plan.name));
        let mut wanted = cluster
            .distribution
            .labels_and_taints(&cluster.spec, group, &plan.zone);
        let is_kept_stale = !group.rolling_update.drain_and_terminate
            && self
                .seen
                .is_outdated(&plan.name, &self.state.machine(&plan.name));
        if plan.role == Role::Node && (is_kept_stale || self.scheduled.contains(&plan.name)) {
            wanted.taints.push(labels::scheduled());
        }
        let wanted = Arc::new(wanted);
        let pod_range = self.range_to_give(plan);
        let found = match node.zip(joined.known().or(self.seen.machine(&plan.name))) {
            Some((node, _)) if drain::is_cordoned_by_kedger(node) => {
                Found::Differs("uncordon it, after a drain that was cut off".to_owned())
            }
            Some((node, machine)) => match labels::patch(node, &wanted, machine, pod_range) {
                Some(patch) => self.due(plan, labels::describe(node, &patch)),
                None => Found::Matches(()),
            },
            _ => self.due(plan, format!("role, labels and taints of {}", plan.group)),
        };
        let work = Work::new(move |(kube, machine): (Kube, Machine), _| {
            let (nodes, wanted) = (Api::<Node>::all(kube.client()), Arc::clone(&wanted));
            async move {
                drain::uncordon(&kube, &plan.name).await?;
                let node = nodes
                    .get(&plan.name)
                    .await
                    .map_err(|error| from_kube(error.into()))?;
                if let Some(patch) = labels::patch(&node, &wanted, &machine, pod_range) {
                    nodes
                        .patch(&plan.name, &PatchParams::default(), &Patch::Merge(patch))
                        .await
                        .map_err(|error| from_kube(error.into()))?;
                }
                Ok(())
            }
        });
        let (name, inputs) = (
            Name::new("node", &plan.name),
            (kube.clone(), joined.clone()),
        );
        let step = match found {
            // Its Node is right for now, and is checked again once the machine is back.
            Found::Matches(()) if joined.known().is_none() => graph.wait(name, inputs, work),
            found => graph.ensure(name, inputs, found, work),
        };
        Ok(step.done())
    }

    /// Forgets the machines that the blueprint no longer has, once the cloud has removed them.
    pub(super) fn retire_nodes(
        &'a self,
        graph: &mut Graph<'a>,
        kube: &Handle<Kube>,
        removed: &[Done],
    ) -> Vec<Done> {
        let wanted: BTreeSet<_> = self
            .config
            .blueprint
            .machines
            .iter()
            .map(|machine| &machine.name)
            .collect();
        let retired: Vec<_> = self.state.read(|record| {
            record
                .machines
                .iter()
                .filter(|(name, entry)| entry.is_surplus && !wanted.contains(name))
                .map(|(name, _)| name.clone())
                .collect()
        });
        let steps = retired.into_iter().map(|name| {
            let step = Name::new("node", &name);
            let work = Work::new(move |(kube, _): (Kube, _), _| self.retire(kube, name.clone()));
            graph
                .ensure(
                    step,
                    (kube.clone(), removed.to_vec()),
                    Found::Differs("is drained, and leaves the cluster".to_owned()),
                    work,
                )
                .done()
        });
        steps.collect()
    }

    async fn retire(&self, kube: Kube, name: String) -> Result<(), Failure> {
        delete_node(&kube, &name).await?;
        self.state.store(|record| record.forget(&name)).await
    }
}

/// Approves a kubelet's serving certificate, and waits until the API server can reach it.
pub(crate) async fn certify(
    config: &ClusterConfig,
    plan: &MachinePlan,
    kube: Kube,
    machine: Machine,
    progress: Progress,
) -> Result<(), Failure> {
    let (start, node) = (Instant::now(), config.node(plan)?);
    let distribution = config.cluster.distribution;
    let mut serves_since = None;
    loop {
        let answer = kubelet_answers(&kube, &plan.name).await;
        let certifying = distribution.certify(&kube, &node, &machine, answer.is_ok());
        let is_final = certifying.await.map_err(from_kube)?;
        match answer {
            Ok(()) => {
                let since = serves_since.get_or_insert_with(Instant::now);
                if is_final || since.elapsed() > SECOND_REQUEST {
                    return Ok(());
                }
                progress.status("waiting for its kubelet to ask for its public address");
            }
            Err(error) if start.elapsed() > PATIENCE => {
                let failure = Failure::permanent(format!(
                    "the API server cannot reach the kubelet of {}",
                    plan.name
                ));
                return Err(failure
                    .with("evidence", error)
                    .help("`kubectl get csr` shows whether its request was signed"));
            }
            Err(_) => progress.status("waiting for its kubelet to serve"),
        }
        progress.pause(POLL + start.elapsed() / 20).await?;
    }
}

pub(crate) async fn delete_node(kube: &Kube, name: &str) -> Result<(), Failure> {
    let nodes = Api::<Node>::all(kube.client());
    match (nodes.delete(name, &DeleteParams::default()).await).map_err(KubeError::from) {
        Err(error) if !error.is_not_found() => Err(from_kube(error)),
        _ => Ok(()),
    }
}
