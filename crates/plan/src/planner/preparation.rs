//! What comes before any working machine is changed: the cluster is repaired and grows, it is backed
//! up if an upgrade is due, and it loses the machines that it no longer needs.

use std::collections::BTreeSet;

use kedger_cloud::MachinePlan;
use kedger_node::NodeComponent;
use kedger_spec::Role;

use super::{AT_ONCE, Phase, Planner, removal};
use crate::state::Lifecycle;
use crate::{Action, Depth, DrainFor, Facts, Pending, PendingUpdate, StateChange, Strategy};

pub(super) fn phases(pending: &Pending) -> Vec<Phase> {
    let defragment = pending.to_defragment.iter().cloned();
    let upgrade = [Action::BackUp, Action::Store(StateChange::BeginUpgrade)];
    vec![
        Phase::PowerOn,
        Phase::Repair,
        Phase::Do(defragment.map(Action::Defragment).collect()),
        Phase::DeleteOutOfService,
        Phase::ImportImages,
        Phase::Grow,
        Phase::Do(upgrade.into_iter().filter(|_| pending.is_upgrade).collect()),
        Phase::RemoveSurplus,
    ]
}

impl Planner {
    /// Repairs and deletions come before the first full reconciliation, but need SSH.
    pub(super) fn power_on(&self, facts: &Facts) -> Vec<Action> {
        let pending = &self.pending;
        let is_control_plane = |name: &String| facts.role_of(name) == Some(Role::ControlPlane);
        let needs_ssh =
            !pending.broken.is_empty() || pending.out_of_service.iter().any(is_control_plane);
        let is_needed = pending.needs_power
            || needs_ssh && facts.lacks_bastion()
            || (pending.broken.iter()).any(|(name, _)| !facts.observed.is_running(name));
        Vec::from_iter(is_needed.then_some(Action::Reconcile(Depth::Infrastructure)))
    }

    /// Add-ons for the new version wait until every machine has it.
    pub(super) fn grow(&mut self, facts: &Facts) -> Vec<Action> {
        let nodes = facts.blueprint.nodes();
        let postponed = nodes.filter(|plan| self.must_not_restart_yet(plan, facts));
        let postponed = Vec::from_iter(postponed.map(|plan| plan.name.clone()));
        self.ignore_for_now(postponed);
        vec![Action::Reconcile(match facts.record.is_upgrading() {
            true => Depth::Joined,
            false => Depth::Installed,
        })]
    }

    /// A reconciliation repeats a restart that was interrupted, whatever else is down. So it leaves out a
    /// machine that has come back by itself while another of its role has yet to.
    fn must_not_restart_yet(&self, plan: &MachinePlan, facts: &Facts) -> bool {
        let (name, observed) = (&plan.name, facts.observed);
        let is_restarting = |name: &String| {
            let entry = facts.record.machines.get(name);
            entry.is_some_and(|entry| entry.lifecycle == Lifecycle::Restarting)
        };
        let is_back = is_restarting(name)
            && observed.is_ready(name)
            && !self.faulty.contains(name)
            && !facts.due.get(name).is_some_and(|due| due.renewal);
        let peers = || facts.blueprint.nodes().filter(|it| it.role == plan.role);
        // etcd's members are changed through a control plane that is not left out.
        let stays = |it: &MachinePlan| observed.is_ready(&it.name) && !is_restarting(&it.name);
        // The Node of a machine that has just been repaired may show its status from before.
        let is_repaired = |name: &String| self.pending.broken.iter().any(|(it, _)| it == name);
        is_back
            && peers().any(|it| !observed.is_ready(&it.name) || is_repaired(&it.name))
            && (plan.role == Role::Node || peers().any(stays))
    }

    /// Nothing waits for these machines until the phases that are put first after this.
    fn ignore_for_now(&mut self, mut machines: Vec<String>) {
        machines.retain(|name| self.scope.ignored.insert(name.clone()));
        self.then([Phase::AwaitAgain(machines)]);
    }

    /// All at once, since they serve nobody, and one may need another for a quorum.
    pub(super) fn repair(&self, facts: &Facts) -> Vec<Action> {
        // A repair that fails must not keep a machine from being replaced.
        let is_replaced = |name: &String| {
            self.scope.scheduled.contains(name)
                && self.rollout.strategy == Strategy::Replace
                && facts.observed.api_answers
        };
        let broken = self.pending.broken.iter().filter(|(name, _)| {
            facts.observed.is_running(name)
                && !self.scope.ignored.contains(name)
                && !is_replaced(name)
        });
        let repairs = broken.map(|(name, fault)| {
            // New programs need their downloads, and an upgrade its order.
            let due = facts.due.get(name);
            if !fault.is_failing || due.is_some_and(PendingUpdate::is_upgrade) {
                return (name.clone(), BTreeSet::new());
            }
            let mut components = fault.drifted.clone();
            components.extend(due.iter().flat_map(|due| &due.components));
            // A kubelet gets new certificates only from an API that works.
            components.remove(&NodeComponent::Credential);
            (name.clone(), components)
        });
        let repairs = Vec::from_iter(repairs);
        let batches = repairs.chunks(AT_ONCE);
        batches.map(|it| Action::Repair(it.to_vec())).collect()
    }

    /// A control plane that etcd cannot do without yet goes once the others are back.
    pub(super) fn delete_out_of_service(&mut self, facts: &Facts) -> Vec<Action> {
        let (record, observed) = (facts.record, facts.observed);
        let mut machines = self.pending.out_of_service.clone();
        // etcd refuses to remove a live member if it would have no quorum without a dead one.
        machines.sort_by_key(|name| observed.is_ready(name));
        let machines = machines.into_iter();
        let (later, now): (Vec<_>, Vec<_>) =
            machines.partition(|name| self.must_not_go_yet(name, facts));
        if !later.is_empty() {
            // One whose server was lost is set up again, since a quorum may need its vote.
            let mut ignored = later.clone();
            ignored.retain(|name| observed.is_set_up(name, record));
            self.then([Phase::DeletePostponed(later)]);
            self.ignore_for_now(ignored);
            self.then([Phase::Grow]);
        }
        // It may have finished its set-up and got pods after kedger was interrupted.
        let mut joined = now.clone();
        joined.retain(|name| observed.is_ready(name) && !record.is_set_up(name));
        joined.retain(|name| facts.role_of(name) == Some(Role::Node));
        let drain = self.drain(&joined, DrainFor::Shutdown, facts);
        [drain, removal::delete_in_turn(&now, facts)].concat()
    }

    /// Whether a control plane still votes while another is down, or must leave an etcd that may
    /// have no quorum to remove it.
    fn must_not_go_yet(&self, name: &str, facts: &Facts) -> bool {
        let (observed, mut control_planes) = (facts.observed, facts.blueprint.control_planes());
        let Some(plan) = facts
            .plan_of(name)
            .filter(|it| it.role == Role::ControlPlane)
        else {
            return false;
        };
        let is_down = |other: &MachinePlan| {
            other.address.is_some()
                && !observed.is_ready(&other.name)
                && !self.pending.out_of_service.contains(&other.name)
        };
        match observed.api_answers {
            true => observed.is_ready(name) && control_planes.any(is_down),
            false => plan.leaving,
        }
    }

    /// Comes before the charts that name the images are installed. An unhealthy machine gets its
    /// images with whatever else it lacks, once it has been repaired.
    pub(super) fn import_images(&self, facts: &Facts) -> Vec<Action> {
        let (record, observed) = (facts.record, facts.observed);
        if record.images.files().next().is_none() {
            return Vec::new();
        }
        let lacking = self.updates(facts).into_iter().filter(|due| {
            let (name, entry) = (&due.plan.name, record.machines.get(&due.plan.name));
            due.components.contains(&NodeComponent::Images)
                && entry.is_some_and(|entry| entry.lifecycle == Lifecycle::Running)
                && observed.api_answers
                && !observed.is_silent(name)
        });
        let imports = Vec::from_iter(lacking.map(|due| PendingUpdate {
            components: [NodeComponent::Images].into(),
            ..due.clone()
        }));
        let batches = imports.chunks(AT_ONCE);
        let on_autoscaled = Action::ImportImagesOnAutoscaled { is_last: false };
        batches
            .map(|batch| Action::ImportImages(batch.to_vec()))
            .chain(facts.autoscaled_lack_images().then_some(on_autoscaled))
            .collect()
    }
}
