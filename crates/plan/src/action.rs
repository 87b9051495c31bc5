//! What the planner asks for. Each action is safe to interrupt and to repeat.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::time::Duration;

use kedger_distro::etcd::Database;
use kedger_node::NodeComponent;

use crate::PendingUpdate;

/// Machines are given by name. An action that lists several works on them concurrently.
#[derive(Clone, Debug)]
pub enum Action {
    /// Tells the operator something.
    Note(String),
    /// Asks the operator before these machines are disturbed.
    Confirm(Vec<String>),
    Store(StateChange),
    /// Runs the step graph that creates and starts what the blueprint has, and removes the rest.
    Reconcile(Depth),
    /// Gives broken machines the files of these components and starts their units. It waits for no
    /// health, since that may need the other machines' repair too.
    Repair(Vec<(String, BTreeSet<NodeComponent>)>),
    Defragment(Database),
    /// Takes a backup, and fails without a healthy etcd.
    BackUp,
    /// Imports images on those of the machines that can be reached.
    ImportImages(Vec<PendingUpdate>),
    /// Applies changes that restart nothing.
    UpdateFiles(Vec<PendingUpdate>),
    Download(Vec<PendingUpdate>),
    /// Fails unless a new pod starts, since evicted pods would not come back.
    CheckPodStart,
    Drain(Vec<String>, DrainFor),
    /// Takes a control plane out of the load balancer and out of etcd's leadership. It fails if etcd
    /// would have no quorum without it.
    Deregister(String),
    /// Gives machines their new files and restarts their units.
    Restart(Vec<PendingUpdate>),
    /// Waits until restarted machines report, and lets them take traffic and pods again.
    Rejoin(Vec<PendingUpdate>),
    /// Waits until pods can read the new CA bundle, and notes which ones have the old.
    AwaitCaBundle,
    /// Evicts a machine's pods that have the old CA bundle.
    RestartPods(String),
    /// Has the cloud reserve the capacity for these machines' replacements.
    Reserve(Vec<String>),
    Delete(Vec<Deletion>),
    Reboot(Vec<String>),
    /// Notes what is wrong with the cluster now, except with these machines.
    NoteFailures {
        except: Vec<String>,
    },
    /// Waits until nothing is wrong, and test pods work on the canaries.
    Validate {
        /// Whether the failures that were last noted may remain.
        tolerates: bool,
        canaries: Vec<String>,
    },
    Pause {
        group: String,
        interval: Duration,
    },
    /// Imports the add-ons' images on the autoscaled machines. If `is_last` and none was missed, the
    /// state then says that they all have them.
    ImportImagesOnAutoscaled {
        is_last: bool,
    },
    /// Gives an autoscaled machine the current node defaults.
    UpdateAutoscaled(String),
    /// Counts the pods that no node has room for.
    CountUnschedulable,
    DeleteAutoscaled(String),
    /// Waits until there are no more unschedulable pods than were last counted.
    AwaitRoom(String),
}

/// How far a reconciliation goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// Until the cloud's resources exist.
    Infrastructure,
    /// Until every machine is a node.
    Joined,
    /// Until the add-ons are installed too.
    Installed,
    /// Until the cluster is seen to work. It comes last, when every machine has what it should.
    Verified,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DrainFor {
    /// Pods survive a restart, so those that have nowhere else to go may stay.
    Restart,
    Shutdown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deletion {
    pub machine: String,
    /// The address of its etcd members, if those are removed. A replacement takes them over instead.
    pub leaves_etcd: Option<Ipv4Addr>,
    pub afterwards: Afterwards,
}

/// What becomes of a deleted machine's entry in the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Afterwards {
    /// It stays, with its name, slot and address: for a replacement, or until its Node can be deleted.
    KeepEntry,
    ForgetEntry,
    /// Its Node is deleted, and then its entry.
    DeleteNode,
}

/// See [`crate::state::ClusterRecord::apply`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StateChange {
    /// From now on, machines get the versions that the operation has looked up.
    BeginUpgrade,
    /// While control planes restart, any of them may sign with an old CA or publish an old bundle.
    /// So kubelets' certificates, or all pods, count as outdated until they are made again afterwards.
    Invalidate {
        credentials: bool,
        pods: bool,
    },
    /// Marks these machines of a group as surplus, and adds entries for as many new ones.
    Surge {
        group: String,
        machines: Vec<String>,
    },
    /// From now on Kubernetes chooses nodes' pod ranges.
    CedePodRanges,
    ForgetPools(Vec<String>),
    /// A forced rolling update of these groups has ended.
    EndForcedRoll(Vec<String>),
}
