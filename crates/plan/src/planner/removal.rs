//! Taking machines out of service: drain, deregister, delete.

use kedger_cloud::MachinePlan;
use kedger_spec::Role;

use super::{Phase, Planner};
use crate::{Action, Afterwards, Deletion, DrainFor, Facts};

impl Planner {
    /// One batch of the machines that their groups have no room for: workers first, and control
    /// planes one at a time.
    pub(super) fn remove_surplus(&mut self, facts: &Facts) -> Vec<Action> {
        let surplus = facts.blueprint.machines.iter().filter(|plan| plan.leaving);
        let Some(first) = surplus.clone().max_by_key(|plan| plan.role) else {
            return Vec::new();
        };
        let of_group = surplus.filter(|plan| plan.group == first.group);
        let size = u32::try_from(of_group.clone().count()).unwrap_or(u32::MAX);
        let group = facts.blueprint.spec.group(&first.group);
        let at_once = group.map_or(1, |it| it.rolling_update.limits(size).unavailable.max(1));
        let batch = Vec::from_iter(of_group.take(at_once as usize).map(|it| it.name.clone()));
        let mut actions = Vec::new();
        // A roll that was cut off may have left replacements that nobody has seen to work.
        let replacements = self.replacements_of(first, facts);
        if !replacements.is_empty() {
            actions.extend(self.note_failures(replacements.clone()));
            actions.extend(self.validate(replacements));
        }
        self.then([Phase::RemoveSurplus]);
        [actions, self.decommission(&batch, facts)].concat()
    }

    /// The current machines of its group, if the surplus one is outdated.
    fn replacements_of(&self, surplus: &MachinePlan, facts: &Facts) -> Vec<String> {
        let (record, observed) = (facts.record, facts.observed);
        let is_outdated = |plan: &MachinePlan| {
            let entry = record.machines.get(&plan.name);
            entry.is_some_and(|entry| observed.is_outdated(&plan.name, entry))
        };
        let replacements = facts.blueprint.nodes().filter(|plan| {
            plan.group == surplus.group
                && !plan.leaving
                && self.scope.awaits(plan, record, observed)
                && is_outdated(surplus)
                && !is_outdated(plan)
        });
        replacements.map(|plan| plan.name.clone()).collect()
    }

    pub(super) fn decommission(&mut self, machines: &[String], facts: &Facts) -> Vec<Action> {
        let deletions = machines.iter().filter_map(|name| deletion(name, facts));
        [
            self.drain(machines, DrainFor::Shutdown, facts),
            deregister(machines, facts),
            vec![Action::Delete(deletions.collect())],
        ]
        .concat()
    }

    /// Evicting pods that no other node could take would only stop them sooner.
    pub(super) fn drain(
        &mut self,
        machines: &[String],
        purpose: DrainFor,
        facts: &Facts,
    ) -> Vec<Action> {
        let is_worth_draining = |name: &&String| {
            let mut others = facts.blueprint.nodes().filter(|it| it.name != **name);
            match (facts.role_of(name), purpose) {
                (Some(Role::Bastion), _) => false,
                (Some(Role::Node), DrainFor::Restart) => others.any(|it| it.role == Role::Node),
                _ => others.next().is_some(),
            }
        };
        let machines = Vec::from_iter(machines.iter().filter(is_worth_draining).cloned());
        if machines.is_empty() {
            return Vec::new();
        }
        let drain = self.with_kubernetes(Action::Drain(machines, purpose));
        [self.check_pod_start(), drain].concat()
    }
}

/// For those that are control planes, if another can take their work.
pub(super) fn deregister(machines: &[String], facts: &Facts) -> Vec<Action> {
    let control_planes = facts.blueprint.control_planes();
    let control_planes = Vec::from_iter(control_planes.map(|plan| &plan.name));
    let own = machines.iter().filter(|name| control_planes.contains(name));
    let own = own.filter(|_| control_planes.len() > 1);
    own.cloned().map(Action::Deregister).collect()
}

/// For machines that need no drain.
pub(super) fn delete_in_turn(machines: &[String], facts: &Facts) -> Vec<Action> {
    let deletions = machines.iter().filter_map(|name| deletion(name, facts));
    deletions.map(|one| Action::Delete(vec![one])).collect()
}

fn deletion(name: &str, facts: &Facts) -> Option<Deletion> {
    let (entry, role) = (facts.record.machines.get(name)?, facts.role_of(name));
    let observed = facts.observed.machines.get(name);
    // Others know a control plane or a bastion by its address, so its replacement takes its place.
    // So does that of a worker with data volumes, unless they cannot follow it to another zone.
    let group = facts.spec.group(&entry.group);
    let has_volumes =
        group.is_some_and(|it| !it.volumes.is_empty() && it.zones.contains(&entry.zone));
    let keeps_its_place = (role != Some(Role::Node) || has_volumes) && !entry.is_surplus;
    let afterwards = if role == Some(Role::Bastion) && observed.is_some_and(|it| it.must_move) {
        Afterwards::ForgetEntry
    } else if keeps_its_place || !facts.observed.api_answers {
        Afterwards::KeepEntry
    } else {
        Afterwards::DeleteNode
    };
    Some(Deletion {
        machine: name.to_owned(),
        leaves_etcd: (entry.address)
            .filter(|_| role == Some(Role::ControlPlane) && entry.is_surplus),
        afterwards,
    })
}
