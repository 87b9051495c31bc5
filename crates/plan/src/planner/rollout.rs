//! The order in which a rolling update takes its machines, and what it waits for in between.

use std::collections::BTreeSet;
use std::time::Duration;

use kedger_spec::{Group, Role};

use super::batch::Batch;
use super::{Phase, Planner, Scope, in_place, removal};
use crate::state::{ClusterRecord, MachineRecord};
use crate::{Action, Depth, DrainFor, Facts, Observed, Pending, Selected, StateChange, Strategy};

#[derive(Clone, Debug, Default)]
pub struct Rollout {
    pub strategy: Strategy,
    pub selected: Selected,
    /// Whether a worker's replacement comes first even where its group allows no surge.
    pub surge: bool,
    pub intervals: Intervals,
    /// Whether the operator confirms each selected machine.
    pub is_interactive: bool,
}

/// The pause after each machine of a role.
#[derive(Clone, Copy, Debug, Default)]
pub struct Intervals {
    pub bastion: Duration,
    pub control_plane: Duration,
    pub node: Duration,
}

/// One batch of one group.
#[derive(Clone, Debug)]
pub(super) struct GroupBatch {
    group: String,
    machines: Vec<String>,
    /// How many of them, from the first on, get their replacements beforehand.
    surge: usize,
    is_first: bool,
    /// All machines in the state when it began.
    before: BTreeSet<String>,
}

impl GroupBatch {
    /// The machines that it has created or rebooted so far. A replacement may have the old name.
    pub fn new_machines(&self, record: &ClusterRecord) -> Vec<String> {
        let is_new = |name: &&String| {
            !self.before.contains(*name) || self.machines.contains(name) && self.surge == 0
        };
        record.machines.keys().filter(is_new).cloned().collect()
    }
}

/// Nothing waits for an unhealthy machine that is about to go, since replacing it is the cure. If the
/// operator has named machines, nothing waits for any other silent worker either.
pub(super) fn scope(
    selected: &Selected,
    pending: &Pending,
    record: &ClusterRecord,
    observed: &Observed,
) -> Scope {
    let mut scheduled = selected.machines.clone();
    scheduled.retain(|name| !pending.out_of_service.contains(name));
    let is_ignored = |name: &String, entry: &MachineRecord| match record.role(entry) {
        None | Some(Role::Bastion) => false,
        _ if scheduled.contains(name) => observed.api_answers && !observed.is_ready(name),
        Some(role) => {
            role == Role::Node
                && selected.are_named
                && entry.is_set_up()
                && observed.is_silent(name)
        }
    };
    let machines = record.machines.iter();
    let ignored = machines.filter(|(name, entry)| is_ignored(name, entry));
    Scope {
        ignored: ignored.map(|(name, _)| name.clone()).collect(),
        scheduled,
    }
}

impl Planner {
    pub(super) fn schedule_upgrade(&mut self, facts: &Facts) -> Vec<Action> {
        let record = facts.record;
        let behind = record.machines.iter().filter(|(name, entry)| {
            let mut updates = self.pending.updates.iter();
            record.role(entry) != Some(Role::Bastion)
                && facts.observed.exists(name)
                && (entry.kubernetes.as_ref() != record.version()
                    || updates.any(|due| due.plan.name == **name && due.is_upgrade()))
        });
        self.scope.scheduled = behind.map(|(name, _)| name.clone()).collect();
        Vec::new()
    }

    /// They come before updates in place, since no other control plane can restart meanwhile.
    pub(super) fn roll_unhealthy_control_planes(&mut self, facts: &Facts) -> Vec<Action> {
        let mut groups = facts.spec.groups.iter();
        let Some(group) = groups.find(|group| {
            group.role == Role::ControlPlane
                && self.rollout.selected.takes(group)
                && self.has_unhealthy(group, facts.record)
        }) else {
            return Vec::new();
        };
        self.then([first_turn(group), Phase::RollUnhealthyControlPlanes]);
        self.note_failures(Vec::new())
    }

    /// With the API down nothing can be kept serving, and one control plane may not come up without
    /// the next.
    pub(super) fn replace_all_at_once(&mut self, facts: &Facts) -> Vec<Action> {
        let groups = facts.spec.groups.iter();
        let groups = groups.filter(|group| self.rollout.selected.takes(group));
        let machines = Vec::from_iter(groups.flat_map(|it| self.scheduled_of(it, facts.record)));
        if let Some(question) = self.confirm(&machines, Phase::ReplaceAllAtOnce) {
            return question;
        }
        self.scope.cross_off(&machines);
        [
            reserve(&machines),
            removal::delete_in_turn(&machines, facts),
        ]
        .concat()
    }

    /// Bastions, then control planes, then workers. Within a role, groups with unhealthy machines
    /// come first.
    pub(super) fn roll(&mut self, facts: &Facts) -> Vec<Action> {
        if self.scope.scheduled.is_empty() {
            return Vec::new();
        }
        let mut groups = Vec::from_iter(&facts.spec.groups);
        groups.sort_by_key(|group| {
            let is_healthy = !self.has_unhealthy(group, facts.record);
            (group.role != Role::Bastion, group.role, is_healthy)
        });
        self.then(groups.into_iter().map(first_turn));
        // Pods on an unhealthy machine are unhealthy too, and the roll is the cure for both.
        // During an upgrade, a missing worker is created only after the last control plane.
        self.tolerates = false;
        let awaits_upgrade = facts.record.is_upgrading() && in_place::lacks_workers(facts);
        let noting = match self.scope.ignored.is_empty() && !awaits_upgrade {
            true => Vec::new(),
            false => self.note_failures(Vec::new()),
        };
        let canaries = self.already_updated(facts.record);
        [noting, self.check_pod_start(), self.validate(canaries)].concat()
    }

    pub(super) fn roll_group(&mut self, name: &str, is_first: bool, facts: &Facts) -> Vec<Action> {
        let Some(group) = facts.spec.group(name) else {
            return Vec::new();
        };
        let mut machines = self.scheduled_of(group, facts.record);
        if machines.is_empty() {
            return Vec::new();
        }
        if !self.rollout.selected.takes(group) {
            let note = format!("the machines of {name} stay, since drainAndTerminate is false");
            return vec![Action::Note(note)];
        }
        let batch = Batch::next(group, &self.rollout, machines.len(), is_first);
        machines.truncate(batch.size());
        let again = |is_first| Phase::RollGroup {
            group: name.to_owned(),
            is_first,
        };
        if let Some(question) = self.confirm(&machines, again(is_first)) {
            return question;
        }
        let turn = GroupBatch {
            group: name.to_owned(),
            machines: machines.clone(),
            surge: batch.surge,
            is_first,
            before: facts.record.machines.keys().cloned().collect(),
        };
        self.then([Phase::ValidateTurn(turn.clone()), again(false)]);
        match self.rollout.strategy {
            Strategy::Reboot => self.reboot(&machines, facts),
            Strategy::Replace if batch.surge == 0 => self.replace(&turn, facts),
            Strategy::Replace => {
                self.then([Phase::ValidateSurge(turn.clone()), Phase::Replace(turn)]);
                let surge = StateChange::Surge {
                    group: name.to_owned(),
                    machines: machines[..batch.surge].to_vec(),
                };
                vec![Action::Store(surge), Action::Reconcile(Depth::Joined)]
            }
        }
    }

    pub(super) fn replace(&mut self, turn: &GroupBatch, facts: &Facts) -> Vec<Action> {
        // One that was stopped is gone already, once its replacement has been created.
        let mut machines = turn.machines.clone();
        machines.retain(|name| facts.plan_of(name).is_some());
        self.scope.cross_off(&turn.machines);
        [
            reserve(&turn.machines[turn.surge..]),
            self.decommission(&machines, facts),
            vec![Action::Reconcile(Depth::Joined)],
        ]
        .concat()
    }

    fn reboot(&mut self, machines: &[String], facts: &Facts) -> Vec<Action> {
        self.scope.cross_off(machines);
        [
            self.drain(machines, DrainFor::Shutdown, facts),
            removal::deregister(machines, facts),
            vec![Action::Reboot(machines.to_vec())],
        ]
        .concat()
    }

    /// What fails on one machine of a group is likely to on all, so only the first runs test pods.
    pub(super) fn validate_turn(&self, turn: &GroupBatch, facts: &Facts) -> Vec<Action> {
        let role = facts.spec.group(&turn.group).map(|group| group.role);
        let is_untested = turn.is_first && turn.surge < turn.machines.len();
        let mut actions = self.validate(match is_untested && role != Some(Role::Bastion) {
            true => turn.new_machines(facts.record),
            false => Vec::new(),
        });
        let interval = match role {
            Some(Role::Bastion) => self.rollout.intervals.bastion,
            Some(Role::ControlPlane) => self.rollout.intervals.control_plane,
            _ => self.rollout.intervals.node,
        };
        let group = turn.group.clone();
        actions.extend((!interval.is_zero()).then_some(Action::Pause { group, interval }));
        actions
    }

    /// The question to the operator, if one is due. An answer can take long, so the phase that asks
    /// is decided `again` from new facts.
    pub(super) fn confirm(&mut self, machines: &[String], again: Phase) -> Option<Vec<Action>> {
        let mut unasked = machines.to_vec();
        unasked.retain(|name| self.rollout.is_interactive && self.asked.insert(name.clone()));
        (!unasked.is_empty()).then(|| {
            self.then([again]);
            vec![Action::Confirm(unasked)]
        })
    }

    /// From each worker group that the roll has yet to finish, a machine that it need not take. That
    /// may be the replacement for which an earlier run stopped.
    fn already_updated(&self, record: &ClusterRecord) -> Vec<String> {
        let Scope { scheduled, ignored } = &self.scope;
        let unfinished = scheduled.iter().filter_map(|it| record.machines.get(it));
        let workers = unfinished.filter(|entry| record.role(entry) == Some(Role::Node));
        let groups = BTreeSet::from_iter(workers.map(|entry| &entry.group));
        let one_of = |group: &String| {
            let (name, _) = record.machines.iter().find(|(name, entry)| {
                entry.group == *group && !scheduled.contains(*name) && !ignored.contains(*name)
            })?;
            Some(name.clone())
        };
        groups.into_iter().filter_map(one_of).collect()
    }

    /// A group's scheduled machines, the unhealthy first.
    fn scheduled_of(&self, group: &Group, record: &ClusterRecord) -> Vec<String> {
        let is_own = |name: &&String| {
            let entry = record.machines.get(*name);
            entry.is_some_and(|entry| entry.group == group.name)
        };
        let mut names = Vec::from_iter(self.scope.scheduled.iter().filter(is_own).cloned());
        names.sort_by_key(|name| !self.scope.ignored.contains(name));
        names
    }

    fn has_unhealthy(&self, group: &Group, record: &ClusterRecord) -> bool {
        let names = self.scheduled_of(group, record);
        names.iter().any(|name| self.scope.ignored.contains(name))
    }
}

fn first_turn(group: &Group) -> Phase {
    Phase::RollGroup {
        group: group.name.clone(),
        is_first: true,
    }
}

fn reserve(machines: &[String]) -> Vec<Action> {
    Vec::from_iter((!machines.is_empty()).then(|| Action::Reserve(machines.to_vec())))
}
