//! Changing and removing autoscaled machines. The autoscaler replaces them, if pods need that.

use kedger_engine::Failure;

use super::{Phase, Planner};
use crate::{Action, Depth, DrainFor, Facts, StateChange};

/// The autoscaler may have ordered more just before it was told.
const ROUNDS: usize = 3;

/// One at a time.
pub(super) fn removals(machines: impl ExactSizeIterator<Item = String>) -> Vec<Phase> {
    let count = machines.len();
    let removal = |(index, machine)| Phase::RemoveAutoscaled {
        machine,
        is_last: index + 1 == count,
    };
    machines.enumerate().map(removal).collect()
}

pub(super) fn update(facts: &Facts) -> Vec<Action> {
    let machines = facts.autoscaled_lacking_defaults().into_iter();
    machines.map(Action::UpdateAutoscaled).collect()
}

impl Planner {
    /// Comes once the control planes have all that they should.
    pub(super) fn update_pools(&mut self, facts: &Facts) -> Vec<Action> {
        let record = facts.record;
        if !record.has_had_pools {
            return Vec::new();
        }
        self.then([Phase::UpdateAutoscaled, Phase::RetirePools]);
        let cede = Action::Store(StateChange::CedePodRanges);
        let mut actions = Vec::from_iter((!record.has_ceded_ranges).then_some(cede));
        // Until the autoscaler is told, it creates machines whose user data lacks the images. So those
        // that exist get them before the charts change, and again afterwards.
        if facts.autoscaled_lack_images() {
            let import = |is_last| Action::ImportImagesOnAutoscaled { is_last };
            actions.extend([import(false), Action::Reconcile(Depth::Installed)]);
            self.then([Phase::Do(vec![import(true)])]);
        }
        actions
    }

    /// The autoscaler is told first, or it would create more of the same.
    pub(super) fn retire_pools(&mut self, facts: &Facts) -> Vec<Action> {
        if facts.observed.former_pools.is_empty() && facts.obsolete_autoscaled().is_empty() {
            return Vec::new();
        }
        self.then([Phase::RemoveObsolete {
            rounds_left: ROUNDS,
        }]);
        vec![Action::Reconcile(Depth::Installed)]
    }

    pub(super) fn remove_obsolete(
        &mut self,
        rounds_left: usize,
        facts: &Facts,
    ) -> Result<Vec<Action>, Failure> {
        let obsolete = facts.obsolete_autoscaled();
        if obsolete.is_empty() {
            let former = facts.observed.former_pools.clone();
            return Ok(vec![Action::Store(StateChange::ForgetPools(former))]);
        }
        let rounds_left = rounds_left.checked_sub(1).ok_or_else(|| {
            Failure::permanent("the autoscaler goes on making machines that cannot stay")
                .help("see that only kedger's own autoscaler runs, and run this again")
        })?;
        self.then([Phase::RemoveObsolete { rounds_left }]);
        self.then(removals(obsolete.into_iter().map(|(name, _)| name)));
        Ok(Vec::new())
    }

    /// Before the next one goes, this one's pods must have room elsewhere. Otherwise a whole pool
    /// would be gone before the autoscaler had created one machine.
    pub(super) fn remove_autoscaled(
        &mut self,
        machine: String,
        is_last: bool,
        facts: &Facts,
    ) -> Vec<Action> {
        // The autoscaler may have been first.
        let mut autoscaled = facts.observed.autoscaled();
        let Some((_, member)) = autoscaled.find(|(name, _)| **name == machine) else {
            return Vec::new();
        };
        let group = facts.spec.group(&member.group);
        let waits = group.is_some_and(|it| it.autoscale) && !is_last && !self.cloud_only;
        let machines = [machine.clone()];
        let again = Phase::RemoveAutoscaled {
            machine: machine.clone(),
            is_last,
        };
        if self.rollout.selected.autoscaled.contains(&machine)
            && let Some(question) = self.confirm(&machines, again)
        {
            return question;
        }
        let mut actions = Vec::from_iter(waits.then_some(Action::CountUnschedulable));
        actions.extend(self.drain(&machines, DrainFor::Shutdown, facts));
        actions.push(Action::DeleteAutoscaled(machine.clone()));
        actions.extend(waits.then_some(Action::AwaitRoom(machine)));
        actions
    }
}
