//! What `kedger-cluster`'s `observe` makes of the world.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use jiff::Timestamp;
use kedger_cloud::{Blueprint, MachinePlan};
use kedger_distro::etcd::Database;
use kedger_distro::{Distribution, Upstream};
use kedger_node::{ConfigHashes, NodeComponent};
use kedger_plan::state::{ClusterRecord, RestoreStage};
use kedger_plan::{
    DesiredConfig, Fault, NodeState, Observed, ObservedMachine, PendingUpdate, PoolMember,
    PoolStatus, Power, Scope, blueprint,
};
use kedger_spec::Role;

use super::world::Server;
use super::{Run, Stop, Unit};

/// The one setting that only a new machine can have, and the name of the one pool.
pub const MACHINE_TYPE: &str = "spec.machineType";
pub const POOL: &str = "pool";

/// One observation, with what should exist beside it.
pub struct Snapshot {
    pub observed: Observed,
    pub blueprint: Blueprint,
    pub running_addresses: BTreeSet<Ipv4Addr>,
    not_awaited: Vec<String>,
}

impl Snapshot {
    pub fn awaits(&self, name: &str) -> bool {
        !self.not_awaited.iter().any(|other| other == name)
    }

    pub fn awaited(&self) -> impl Iterator<Item = &MachinePlan> {
        (self.blueprint.machines.iter()).filter(|plan| self.awaits(&plan.name))
    }

    pub fn awaited_nodes(&self) -> impl Iterator<Item = &MachinePlan> {
        self.awaited().filter(|plan| plan.role != Role::Bastion)
    }

    pub fn plan(&self, name: &str) -> Result<&MachinePlan, Stop> {
        let plan = self.blueprint.machines.iter().find(|it| it.name == name);
        plan.ok_or_else(|| Stop::Failed(format!("{name} no longer exists")))
    }
}

impl Run<'_> {
    pub(super) fn snapshot(&mut self, scope: &Scope) -> Result<Snapshot, Stop> {
        let (observed, spec) = (self.observe(), &self.manifest.spec);
        let blueprint = blueprint::current(spec, &mut self.state, Upstream.listeners(), &observed)?;
        let plans = blueprint.machines.iter();
        let not_awaited = plans.filter(|plan| !scope.awaits(plan, &self.state, &observed));
        let running = self.world.servers.values().filter(|server| server.is_on);
        Ok(Snapshot {
            not_awaited: not_awaited.map(|plan| plan.name.clone()).collect(),
            running_addresses: running.map(|server| server.address).collect(),
            observed,
            blueprint,
        })
    }

    pub(super) fn observe(&self) -> Observed {
        let (world, state) = (&self.world, &self.state);
        let api_answers = world.api_answers() && !self.is_restore_before(RestoreStage::Serving);
        let summarize = |name: &String| {
            let server = world.servers.get(name);
            let is_outdated = state.machines.get(name).is_some_and(|entry| {
                let group = self.manifest.spec.group(&entry.group);
                let both = group.zip(entry.built_with.get(MACHINE_TYPE));
                both.is_some_and(|(group, had)| *had != group.machine_type)
            });
            let node = match api_answers && world.nodes.contains_key(name) {
                false => NodeState::Absent,
                true if world.is_ready(name) => NodeState::Ready,
                true => NodeState::Unknown,
            };
            let autoscaled = server.filter(|server| server.is_autoscaled);
            let machine = ObservedMachine {
                power: match server {
                    None => Power::Missing,
                    Some(server) if server.is_on => Power::On,
                    Some(_) => Power::Off,
                },
                node,
                outdated: Vec::from_iter(is_outdated.then(|| MACHINE_TYPE.to_owned())),
                pool: autoscaled.map(|it| self.pool_member(it, node != NodeState::Absent)),
                ..ObservedMachine::default()
            };
            (name.clone(), machine)
        };
        let unknown = (world.servers.keys()).filter(|name| !state.machines.contains_key(*name));
        let former_pools = (state.pools.keys()).filter(|_| self.manifest.pool().is_none());
        Observed {
            api_answers,
            machines: state
                .machines
                .keys()
                .chain(unknown)
                .map(summarize)
                .collect(),
            former_pools: former_pools.cloned().collect(),
            databases: Vec::new(),
        }
    }

    fn pool_member(&self, server: &Server, has_node: bool) -> PoolMember {
        let status = match self.manifest.pool() {
            None => PoolStatus::Obsolete("its pool is no longer wanted"),
            Some(_) if !has_node => PoolStatus::Current,
            Some(_) if server.version != self.manifest.spec.kubernetes_version => {
                PoolStatus::Obsolete("it was made for another version")
            }
            Some(group) if group.machine_type != server.machine_type => {
                PoolStatus::Outdated("its group's settings")
            }
            Some(_) => PoolStatus::Current,
        };
        PoolMember {
            group: server.group.clone(),
            status,
            has_defaults: !has_node || server.has_node_defaults,
        }
    }

    /// Adds what only an operation's first observation has: faults, and the size of etcd.
    pub(super) fn inspect(&self, blueprint: &Blueprint, observed: &mut Observed) {
        let world = &self.world;
        let plans = blueprint.machines.iter();
        for plan in plans.filter(|plan| plan.is_set_up && world.answers_ssh(&plan.name)) {
            let server = &world.servers[&plan.name];
            let mut fault = Fault {
                stopped_units: server.stopped.iter().map(|it| format!("{it:?}")).collect(),
                is_failing: Unit::ALL.iter().any(|unit| server.crashes(*unit))
                    || plan.role == Role::ControlPlane && !world.serves_api(server),
                ..Fault::default()
            };
            if fault.is_failing {
                let version = self.state.version();
                let version = version.unwrap_or(&self.manifest.spec.kubernetes_version);
                let desired =
                    (self.manifest).files_of(plan.role, version, self.state.has_had_pools);
                let parts = desired.keys().copied();
                let drifted = parts.filter(|part| server.files.get(part) != desired.get(part));
                fault.drifted = drifted
                    .filter(|part| *part != NodeComponent::Programs)
                    .collect();
            }
            let machine = observed.machines.entry(plan.name.clone()).or_default();
            machine.fault = (fault != Fault::default()).then_some(fault);
            if world.is_fragmented && world.serves_api(server) {
                observed.databases = vec![Database {
                    cluster: "main".to_owned(),
                    size: 1 << 30,
                    size_in_use: 1 << 20,
                    is_full: false,
                    is_corrupt: false,
                }];
            }
        }
    }

    pub(super) fn desired_files(&self, role: Role, blueprint: &Blueprint) -> ConfigHashes {
        let version = &blueprint.spec.kubernetes_version;
        (self.manifest).files_of(role, version, self.state.has_had_pools)
    }

    /// What each existing machine of the blueprint lacks.
    pub(super) fn updates(
        &self,
        blueprint: &Blueprint,
        state: &ClusterRecord,
    ) -> BTreeMap<String, PendingUpdate> {
        let (mut by_role, mut updates) = (BTreeMap::new(), BTreeMap::new());
        for plan in &blueprint.machines {
            let entry = &state.machines[&plan.name];
            if entry.endpoints.is_none() || !self.world.servers.contains_key(&plan.name) {
                continue;
            }
            let desired = by_role.entry(plan.role).or_insert_with(|| DesiredConfig {
                hashes: self.desired_files(plan.role, blueprint),
                kubernetes: blueprint.spec.kubernetes_version.clone(),
                trusts: self.manifest.cas.clone(),
                certificates_expire: None,
                renewed_with: NodeComponent::Etcd,
            });
            let update = PendingUpdate::of(plan, entry, desired, Timestamp::UNIX_EPOCH);
            updates.extend(update.map(|update| (plan.name.clone(), update)));
        }
        updates
    }

    pub(super) fn is_restore_before(&self, stage: RestoreStage) -> bool {
        (self.state.restore.as_ref()).is_some_and(|restore| restore.stage < stage)
    }
}
