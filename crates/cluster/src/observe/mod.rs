//! Finding out what exists: in the cloud, in the Kubernetes API, and on the machines.

pub(crate) mod faults;
mod snapshot;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use kedger_cloud::{CloudInstance, Machine};
use kedger_engine::Failure;
use kedger_plan::state::{ClusterRecord, Lifecycle, RestoreStage};
use kedger_plan::{NEEDS_UPDATE, NodeState, Observed, ObservedMachine, Power};
use kedger_remote::k8s_openapi::api::core::v1::Node;
use kedger_remote::kube::ResourceExt;
use kedger_remote::kubernetes::{Kube, KubeError};
use kedger_workloads::health::{list_nodes, silence, unreadiness};

pub(crate) use self::snapshot::{Connector, Hosts, Snapshot};
use crate::Phase;
use crate::cluster::Cluster;
use crate::desired::settings;

/// One observation: the planner's summary, with the details that executors need.
pub(crate) struct Observation {
    pub summary: Observed,
    instances: BTreeMap<String, CloudInstance>,
    /// `None` if the API does not answer.
    pub inside: Option<Inside>,
    /// The running machines that an operation's first observation could not inspect over SSH.
    pub uninspected: Vec<String>,
}

/// What the API said.
#[derive(Default)]
pub(crate) struct Inside {
    pub nodes: BTreeMap<String, Node>,
    /// The nodes that wait for a serving certificate.
    pub uncertified: BTreeSet<String>,
}

impl Deref for Observation {
    type Target = Observed;

    fn deref(&self) -> &Observed {
        &self.summary
    }
}

impl Observation {
    /// Adds what the API says to what the cloud has said.
    pub async fn look(
        cluster: &Cluster,
        record: &ClusterRecord,
        instances: Vec<CloudInstance>,
        phase: Phase,
    ) -> Result<Self, Failure> {
        let mut inside = None;
        let api = record.api.as_ref();
        if let Some(api) = api.filter(|_| phase == Phase::Cluster && can_ask(record, &instances)) {
            let asked = ask(cluster, &cluster.kube(api)?, &instances).await;
            let log = |error: &_| tracing::debug!("the API does not answer: {error}");
            inside = asked.inspect_err(log).ok();
        }
        Ok(Self::of(cluster, record, instances, inside))
    }

    pub fn of(
        cluster: &Cluster,
        record: &ClusterRecord,
        instances: Vec<CloudInstance>,
        inside: Option<Inside>,
    ) -> Self {
        let instances = instances.into_iter().map(|it| (it.name.clone(), it));
        let mut seen = Self {
            summary: Observed::default(),
            instances: instances.collect(),
            inside,
            uninspected: Vec::new(),
        };
        let names = record.machines.keys().chain(seen.instances.keys());
        let summarize = |name: &String| (name.clone(), seen.summarize(name, cluster, record));
        seen.summary = Observed {
            api_answers: seen.inside.is_some(),
            machines: BTreeSet::from_iter(names)
                .into_iter()
                .map(summarize)
                .collect(),
            former_pools: cluster.former_pools(record),
            databases: Vec::new(),
        };
        seen
    }

    fn summarize(&self, name: &str, cluster: &Cluster, record: &ClusterRecord) -> ObservedMachine {
        let (instance, node) = (self.instances.get(name), self.node(name));
        let entry = record.machines.get(name);
        let outdated = entry.and_then(|entry| {
            let group = cluster.spec.group(&entry.group)?;
            Some(settings::outdated(cluster, group, entry))
        });
        let outdated = outdated.unwrap_or_default();
        ObservedMachine {
            id: instance.map(|it| it.id.clone()).unwrap_or_default(),
            power: match instance {
                None => Power::Missing,
                Some(instance) if instance.running => Power::On,
                Some(_) => Power::Off,
            },
            node: match node {
                None => NodeState::Absent,
                Some(node) if silence(node).is_some() => NodeState::Unknown,
                Some(node) if unreadiness(node).is_some() => NodeState::NotReady,
                Some(_) => NodeState::Ready,
            },
            must_move: outdated.iter().any(|it| settings::is_placement(it)),
            outdated,
            is_annotated: node.is_some_and(|node| node.annotations().contains_key(NEEDS_UPDATE)),
            pool: instance.and_then(|instance| cluster.pool_member(record, instance, node)),
            fault: None,
        }
    }

    pub fn machine(&self, name: &str) -> Option<&Machine> {
        self.instances.get(name)?.machine.as_ref()
    }

    pub fn instances(&self) -> Vec<CloudInstance> {
        self.instances.values().cloned().collect()
    }

    pub fn node(&self, machine: &str) -> Option<&Node> {
        self.inside.as_ref()?.nodes.get(machine)
    }
}

/// Whether the API may answer, and its answer would stay valid.
fn can_ask(record: &ClusterRecord, instances: &[CloudInstance]) -> bool {
    let mut restore = record.restore.iter();
    let awaits_restore = restore.any(|restore| restore.stage < RestoreStage::Serving);
    let mut running = instances.iter().filter(|seen| seen.running);
    // Until each control plane has a certificate for a new address, requests fail at random.
    let awaits_certificate = |seen: &CloudInstance| {
        let both = record.machines.get(&seen.name).zip(record.api.as_ref());
        both.is_some_and(|(it, api)| it.lifecycle == Lifecycle::Restarting && it.lacks_address(api))
    };
    !awaits_restore && running.clone().next().is_some() && !running.any(awaits_certificate)
}

async fn ask(
    cluster: &Cluster,
    kube: &Kube,
    instances: &[CloudInstance],
) -> Result<Inside, KubeError> {
    let nodes = list_nodes(kube).await?;
    let machines = instances.iter();
    let machines = machines.filter_map(|seen| Some((seen.name.clone(), seen.machine.clone()?)));
    let machines = machines.collect();
    let uncertified = cluster.distribution.uncertified(kube, &machines).await?;
    Ok(Inside {
        nodes,
        uncertified: uncertified.into_iter().collect(),
    })
}
