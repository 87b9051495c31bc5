//! What comes before any working machine is changed: the cluster is repaired and grows, it is backed
//! up if an upgrade is due, and it loses the machines that it no longer needs.

use std::collections::BTreeSet;

use kedger_node::NodeComponent;

use super::{AT_ONCE, Phase, Planner, removal};
use crate::state::Lifecycle;
use crate::{Action, Depth, Facts, Pending, PendingUpdate, StateChange};

pub(super) fn phases(pending: &Pending) -> Vec<Phase> {
    let power_on = pending.needs_power;
    let power_on = power_on.then_some(Action::Reconcile(Depth::Infrastructure));
    let defragment = pending.to_defragment.iter().cloned();
    let upgrade = [Action::BackUp, Action::Store(StateChange::BeginUpgrade)];
    vec![
        Phase::Do(Vec::from_iter(power_on)),
        Phase::Repair,
        Phase::Do(defragment.map(Action::Defragment).collect()),
        Phase::DeleteOutOfService,
        Phase::ImportImages,
        Phase::Grow,
        Phase::Do(upgrade.into_iter().filter(|_| pending.is_upgrade).collect()),
        Phase::RemoveSurplus,
    ]
}

/// Add-ons for the new version wait until every machine has it.
pub(super) fn grow(facts: &Facts) -> Vec<Action> {
    vec![Action::Reconcile(match facts.record.is_upgrading() {
        true => Depth::Joined,
        false => Depth::Installed,
    })]
}

impl Planner {
    /// All at once, since they serve nobody, and one may need another for a quorum.
    pub(super) fn repair(&self, facts: &Facts) -> Vec<Action> {
        let repairs = self.pending.broken.iter().map(|(name, fault)| {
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

    pub(super) fn delete_out_of_service(&self, facts: &Facts) -> Vec<Action> {
        removal::delete_in_turn(&self.pending.out_of_service, facts)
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
