//! What the cloud, the Kubernetes API and the machines said at one moment, as plain data.

use std::collections::{BTreeMap, BTreeSet};

use kedger_distro::etcd::Database;
use kedger_node::NodeComponent;

use crate::state::{ClusterRecord, MachineRecord};

/// The annotation by which anybody can ask for a node to be replaced.
pub const NEEDS_UPDATE: &str = "kops.k8s.io/needs-update";

#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub api_answers: bool,
    /// Those that the state or the cloud knows of.
    pub machines: BTreeMap<String, ObservedMachine>,
    /// The autoscaled pools in the state that the spec no longer has.
    pub former_pools: Vec<String>,
    /// For each etcd cluster, the database of one member. Only an operation's first observation has them.
    pub databases: Vec<Database>,
}

#[derive(Clone, Debug, Default)]
pub struct ObservedMachine {
    /// Its ID in the cloud.
    pub id: String,
    pub power: Power,
    pub node: NodeState,
    /// The settings that have changed since it was created, and that only a new machine can have.
    pub outdated: Vec<String>,
    /// Whether one of those is its zone or subnet, so that a replacement cannot have its address.
    pub must_move: bool,
    /// Whether its Node has the annotation [`NEEDS_UPDATE`].
    pub is_annotated: bool,
    /// Present if the autoscaler created it.
    pub pool: Option<PoolMember>,
    /// What was found wrong on the machine itself. Only an operation's first observation has it.
    pub fault: Option<Fault>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Power {
    /// The cloud has no such machine.
    #[default]
    Missing,
    Off,
    On,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NodeState {
    /// There is no Node, or the API does not answer.
    #[default]
    Absent,
    /// Its kubelet has stopped reporting.
    Unknown,
    NotReady,
    Ready,
}

#[derive(Clone, Debug)]
pub struct PoolMember {
    pub group: String,
    pub status: PoolStatus,
    /// Whether it has the current revision of kedger's settings for nodes.
    pub has_defaults: bool,
}

/// Whether an autoscaled machine stays or is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolStatus {
    /// As far as can be told: a machine without a Node has not said what it was made from.
    Current,
    /// A rolling update removes it, for this reason.
    Outdated(&'static str),
    /// Any update removes it, for this reason.
    Obsolete(&'static str),
}

/// What is wrong on a machine that answers over SSH.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fault {
    /// The units that should run, and that systemd is not going to start.
    pub stopped_units: Vec<String>,
    /// Whether a unit keeps crashing, or its own API server is not ready.
    pub is_failing: bool,
    /// The components of a failing machine whose files are not the desired ones, whatever the state says.
    pub drifted: BTreeSet<NodeComponent>,
}

impl Observed {
    fn is(&self, name: &str, test: impl FnOnce(&ObservedMachine) -> bool) -> bool {
        self.machines.get(name).is_some_and(test)
    }

    pub fn exists(&self, name: &str) -> bool {
        self.is(name, |machine| machine.power != Power::Missing)
    }

    pub fn is_running(&self, name: &str) -> bool {
        self.is(name, |machine| machine.power == Power::On)
    }

    pub fn is_set_up(&self, name: &str, record: &ClusterRecord) -> bool {
        self.exists(name) && record.is_set_up(name)
    }

    pub fn node_state(&self, name: &str) -> NodeState {
        let machine = self.machines.get(name);
        machine.map(|machine| machine.node).unwrap_or_default()
    }

    pub fn is_ready(&self, name: &str) -> bool {
        self.is_running(name) && self.node_state(name) == NodeState::Ready
    }

    /// Whether the API answers, and the machine's kubelet does not report to it.
    pub fn is_silent(&self, name: &str) -> bool {
        self.api_answers
            && matches!(
                self.node_state(name),
                NodeState::Absent | NodeState::Unknown
            )
    }

    /// The name of the machine that has this name, or this ID in its cloud.
    pub fn name_of(&self, sought: &str) -> Option<&str> {
        let mut existing = self.machines.iter().filter(|(name, _)| self.exists(name));
        let (name, _) = existing.find(|(name, machine)| *name == sought || machine.id == sought)?;
        Some(name)
    }

    /// Why a rolling update would replace a machine. A current one has no reasons.
    pub fn reasons_to_replace(&self, name: &str, entry: &MachineRecord) -> Vec<String> {
        let machine = self.machines.get(name);
        let mut reasons = machine.map(|it| it.outdated.clone()).unwrap_or_default();
        let is_annotated = machine.is_some_and(|machine| machine.is_annotated);
        reasons.extend(is_annotated.then(|| format!("the annotation {NEEDS_UPDATE}")));
        reasons.extend((entry.must_be_replaced).then(|| "an unfinished roll".to_owned()));
        reasons
    }

    pub fn is_outdated(&self, name: &str, entry: &MachineRecord) -> bool {
        !self.reasons_to_replace(name, entry).is_empty()
    }

    /// The machines that the autoscaler has created.
    pub fn autoscaled(&self) -> impl Iterator<Item = (&String, &PoolMember)> {
        let machines = self.machines.iter();
        machines.filter_map(|(name, machine)| Some((name, machine.pool.as_ref()?)))
    }
}
