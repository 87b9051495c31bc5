//! One observation, together with the desired state and the connections to the machines and the API.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use kedger_cloud::{Blueprint, Cloud, Machine, MachinePlan};
use kedger_diagnosis::debounce::Waiter;
use kedger_distro::Shell;
use kedger_engine::{Failure, Progress};
use kedger_plan::state::ClusterRecord;
use kedger_plan::{DesiredConfig, PendingUpdate, Scope, blueprint};
use kedger_remote::kubernetes::Kube;

use super::Observation;
use crate::access::ssh_pool::SshPool;
use crate::cluster::Cluster;
use crate::desired::Desired;
use crate::desired::config::ClusterConfig;
use crate::diagnosis::{EvidenceCollector, Watch};
use crate::store::writer::StateWriter;

const CONNECT_LIMIT: Duration = Duration::from_secs(5);

pub(crate) struct Snapshot<'a> {
    pub config: ClusterConfig,
    /// The blueprint without the machines that nothing waits for.
    pub awaited: Blueprint,
    /// The manifests' own spec, without the groups that linger in `config`.
    pub final_spec: &'a kedger_spec::Spec,
    pub seen: Observation,
    pub ssh_pool: SshPool<'a>,
    pub state: &'a StateWriter,
}

impl<'a> Snapshot<'a> {
    /// With the cluster as it can be now. New machines' entries are staged in `state`.
    pub fn current(
        desired: &'a Desired,
        (cloud, state): (&'a dyn Cloud, &'a StateWriter),
        seen: Observation,
        scope: &Scope,
    ) -> Result<Self, Failure> {
        let (spec, distribution) = (&desired.cluster.spec, desired.cluster.distribution);
        let (config, awaited) = state.stage(|record| {
            let blueprint = blueprint::current(spec, record, distribution.listeners(), &seen)?;
            let config = desired.config(blueprint, record);
            let mut awaited = config.blueprint.clone();
            (awaited.machines).retain(|plan| scope.awaits(plan, record, &seen));
            Ok::<_, Failure>((config, awaited))
        })?;
        Ok(Self {
            final_spec: &desired.cluster.spec,
            ssh_pool: SshPool::new(cloud, &desired.cluster.keys.ssh, state),
            config,
            awaited,
            seen,
            state,
        })
    }

    /// With the cluster as it will be in the end. `copy` must be a copy of the state that is never stored.
    pub fn at_goal(
        desired: &'a Desired,
        (cloud, copy): (&'a dyn Cloud, &'a StateWriter),
        seen: Observation,
    ) -> Result<Self, Failure> {
        let config = copy.stage(|record| desired.final_config(record))?;
        Ok(Self {
            final_spec: &desired.cluster.spec,
            ssh_pool: SshPool::new(cloud, &desired.cluster.keys.ssh, copy),
            awaited: config.blueprint.clone(),
            config,
            seen,
            state: copy,
        })
    }

    /// Leaves for a later reconciliation what must wait for the control planes.
    pub fn hold_back(&mut self) {
        self.state.read(|record| {
            blueprint::hold_back(&mut self.config.blueprint, record, &self.seen);
        });
        let remaining = &self.config.blueprint.machines;
        let remaining = BTreeSet::from_iter(remaining.iter().map(|plan| &plan.name));
        (self.awaited.machines).retain(|plan| remaining.contains(&plan.name));
    }

    pub fn plan(&self, name: &str) -> Result<&MachinePlan, Failure> {
        let mut machines = self.config.blueprint.machines.iter();
        (machines.find(|plan| plan.name == name)).ok_or_else(|| gone(name))
    }

    pub fn hosts(&self) -> Hosts<'_> {
        Hosts {
            ssh_pool: &self.ssh_pool,
            blueprint: &self.config.blueprint,
            seen: &self.seen,
        }
    }

    pub fn api(&self) -> Connector<'_> {
        Connector {
            cluster: &self.config.cluster,
            state: self.state,
        }
    }

    pub fn watch(&self) -> Watch<'_> {
        let cluster = &self.config.cluster;
        let collector =
            EvidenceCollector::new(cluster, &self.awaited, self.state, Ok(&self.ssh_pool));
        Watch::new(collector, Waiter::Update)
    }
}

impl ClusterConfig {
    /// The pending update of each existing machine of the blueprint.
    pub fn all_due(
        &self,
        record: &ClusterRecord,
        seen: &Observation,
    ) -> Result<BTreeMap<String, PendingUpdate>, Failure> {
        let mut all = BTreeMap::new();
        for plan in (self.blueprint.machines.iter()).filter(|plan| seen.exists(&plan.name)) {
            all.extend(self.due(plan, record)?.map(|due| (plan.name.clone(), due)));
        }
        Ok(all)
    }

    pub fn due(
        &self,
        plan: &MachinePlan,
        record: &ClusterRecord,
    ) -> Result<Option<PendingUpdate>, Failure> {
        let entry = record.machines.get(&plan.name);
        let Some(entry) = entry.filter(|entry| entry.endpoints.is_some()) else {
            return Ok(None);
        };
        let node_config = self.node_config(plan, entry, record.api.as_ref())?;
        let desired = DesiredConfig {
            hashes: node_config.hashes(),
            kubernetes: self.cluster.spec.kubernetes_version.clone(),
            trusts: self.cluster.keys.kubernetes.trusted_ids(),
            certificates_expire: node_config.expires(),
            renewed_with: node_config.renewal(),
        };
        Ok(PendingUpdate::of(plan, entry, &desired, Timestamp::now()))
    }
}

/// SSH to the machines of one observation.
#[derive(Clone, Copy)]
pub(crate) struct Hosts<'a> {
    pub ssh_pool: &'a SshPool<'a>,
    pub blueprint: &'a Blueprint,
    pub seen: &'a Observation,
}

impl<'a> Hosts<'a> {
    pub fn machine(self, name: &str) -> Result<&'a Machine, Failure> {
        self.seen.machine(name).ok_or_else(|| gone(name))
    }

    /// A connection, waiting for the machine to boot if need be.
    pub async fn shell(self, name: &str, progress: &Progress) -> Result<Shell, Failure> {
        (self.ssh_pool).find_bastion(self.blueprint, &self.seen.instances());
        self.ssh_pool
            .reach(name, self.machine(name)?, progress)
            .await
    }

    /// A connection, if the machine can be reached right now.
    pub async fn try_connect(self, name: &str) -> Option<Shell> {
        (self.ssh_pool).find_bastion(self.blueprint, &self.seen.instances());
        let machine = self.seen.machine(name);
        let machine = machine.filter(|_| self.seen.is_running(name))?;
        self.ssh_pool
            .try_connect(name, machine, CONNECT_LIMIT)
            .await
            .ok()
    }

    /// Has the load balancer send traffic to every control plane but this one.
    pub async fn sync_targets(self, without: Option<&String>) -> Result<(), Failure> {
        let mut blueprint = self.blueprint.clone();
        blueprint.withdrawn = without.into_iter().cloned().collect();
        self.ssh_pool.cloud.sync_targets(&blueprint).await
    }
}

/// Makes clients for the Kubernetes API. Each is new, and so holds no connection to a control plane
/// that has been stopped since.
#[derive(Clone, Copy)]
pub(crate) struct Connector<'a> {
    cluster: &'a Cluster,
    state: &'a StateWriter,
}

impl Connector<'_> {
    pub fn kube(self) -> Result<Kube, Failure> {
        let api = self.state.read(|record| self.cluster.api(record))?;
        self.cluster.kube(&api)
    }
}

fn gone(name: &str) -> Failure {
    Failure::permanent(format!("{name} no longer exists")).help("run this again")
}
