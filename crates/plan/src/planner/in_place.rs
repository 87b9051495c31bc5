//! The order in which running machines get new files and programs.

use kedger_node::NodeComponent;
use kedger_spec::Role;

use super::{AT_ONCE, Phase, Planner, removal};
use crate::{Action, Depth, DrainFor, Facts, PendingUpdate, StateChange};

impl Planner {
    /// Those of the machines that the run waits for.
    pub(super) fn updates<'a>(&self, facts: &Facts<'a>) -> Vec<&'a PendingUpdate> {
        let mut updates = facts.updates();
        updates.retain(|due| self.scope.awaits(&due.plan, facts.record, facts.observed));
        updates
    }

    /// First what restarts nothing, then control planes one at a time, then the others.
    pub(super) fn update_in_place(&mut self, facts: &Facts) -> Vec<Action> {
        let updates = self.updates(facts).into_iter().cloned();
        let (quiet, disruptive): (Vec<_>, Vec<_>) = updates.partition(PendingUpdate::is_quiet);
        let batches = quiet.chunks(AT_ONCE);
        let mut actions = Vec::from_iter(batches.map(|it| Action::UpdateFiles(it.to_vec())));
        if disruptive.is_empty() {
            return actions;
        }
        // A full etcd fills up again at once if its data does not fit. A larger quota takes effect
        // only when its members have restarted, so the alarm is cleared once more after that.
        let full = self.pending.to_defragment.iter().filter(|it| it.is_full);
        let disarm = Phase::Do(full.cloned().map(Action::Defragment).collect());
        self.then([
            Phase::UpdateControlPlanes,
            disarm,
            Phase::CreateHeldBackWorkers,
            Phase::UpdateOthers,
            Phase::RestartPods,
        ]);
        actions.extend(self.note_failures(Vec::new()));
        actions
    }

    pub(super) fn update_control_planes(&mut self, facts: &Facts) -> Vec<Action> {
        let updates = self.updates(facts);
        let invalidate = StateChange::Invalidate {
            credentials: (updates.iter())
                .any(|due| due.components.contains(&NodeComponent::Credential)),
            pods: updates.iter().any(|due| due.pods),
        };
        let own = updates.iter().filter(|due| is_of_api_server(due));
        let phases = Vec::from_iter(own.map(|due| Phase::Restart(vec![due.plan.name.clone()])));
        let actions = Vec::from_iter((!phases.is_empty()).then_some(Action::Store(invalidate)));
        self.then(phases);
        actions
    }

    /// Group by group, within each one's `maxUnavailable`.
    pub(super) fn update_others(&mut self, facts: &Facts) -> Vec<Action> {
        let (updates, mut phases) = (self.updates(facts), Vec::new());
        for group in &facts.spec.groups {
            let own = updates.iter().filter(|due| due.plan.group == group.name);
            let own = own.filter(|due| !due.components.is_empty());
            let names = Vec::from_iter(own.map(|due| due.plan.name.clone()));
            let at_once = group.rolling_update.limits(group.min_size).unavailable;
            let batches = canary_first(&names, at_once.max(1) as usize);
            phases.extend(batches.map(|batch| Phase::Restart(batch.to_vec())));
        }
        self.then(phases);
        Vec::new()
    }

    pub(super) fn restart(&mut self, machines: &[String], facts: &Facts) -> Vec<Action> {
        let updates = machines.iter().filter_map(|name| facts.due.get(name));
        let mut batch = Vec::from_iter(updates.cloned());
        // Until the last control plane is done, any may sign with an old CA.
        for due in batch.iter_mut().filter(|due| is_of_api_server(due)) {
            due.components.remove(&NodeComponent::Credential);
        }
        if batch.is_empty() {
            return Vec::new();
        }
        let names = |wanted: fn(&PendingUpdate) -> bool| {
            let chosen = batch.iter().filter(|due| wanted(due));
            Vec::from_iter(chosen.map(|due| due.plan.name.clone()))
        };
        let mut downloads = batch.clone();
        downloads.retain(|due| due.components.contains(&NodeComponent::Programs));
        [
            Vec::from_iter((!downloads.is_empty()).then_some(Action::Download(downloads))),
            self.drain(&names(PendingUpdate::needs_drain), DrainFor::Restart, facts),
            removal::deregister(&names(PendingUpdate::restarts_api), facts),
            vec![Action::Restart(batch.clone()), Action::Rejoin(batch)],
            self.validate(Vec::new()),
        ]
        .concat()
    }

    /// Pods read the CA bundle once, so they must restart before a new CA signs.
    pub(super) fn restart_pods(&self, facts: &Facts) -> Vec<Action> {
        let mut actions = Vec::new();
        for due in self.updates(facts).into_iter().filter(|due| due.pods) {
            actions.extend(actions.is_empty().then_some(Action::AwaitCaBundle));
            actions.push(Action::RestartPods(due.plan.name.clone()));
            actions.extend(self.validate(Vec::new()));
        }
        actions
    }
}

/// A worker that was lost during an upgrade has had to wait for the control planes. It is created
/// before other workers restart, since it counts against its group's `maxUnavailable`.
pub(super) fn create_held_back_workers(facts: &Facts) -> Vec<Action> {
    Vec::from_iter(lacks_workers(facts).then_some(Action::Reconcile(Depth::Joined)))
}

pub(super) fn lacks_workers(facts: &Facts) -> bool {
    let mut workers = facts.blueprint.nodes().filter(|it| it.role == Role::Node);
    workers.any(|plan| !facts.observed.exists(&plan.name))
}

fn is_of_api_server(due: &PendingUpdate) -> bool {
    due.plan.role == Role::ControlPlane && due.restarts_api()
}

/// One alone, so that a change that breaks machines breaks only one, and then `at_once` at a time.
fn canary_first<T>(all: &[T], at_once: usize) -> impl Iterator<Item = &[T]> {
    let (first, rest) = all.split_at(all.len().min(1));
    first.chunks(1).chain(rest.chunks(at_once))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_machine_goes_first_and_none_is_left_out() {
        let batches = |all: &'static [u8]| canary_first(all, 2).collect::<Vec<_>>();
        assert_eq!(batches(&[1, 2, 3, 4]), [&[1][..], &[2, 3], &[4]]);
        assert!(batches(&[]).is_empty());
    }
}
