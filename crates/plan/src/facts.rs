//! Everything that a decision may depend on.

use std::collections::{BTreeMap, BTreeSet};

use kedger_cloud::{Blueprint, MachinePlan};
use kedger_spec::{Role, Spec};

use crate::state::ClusterRecord;
use crate::{Observed, PendingUpdate, PoolStatus};

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    /// What the manifests want in the end.
    pub spec: &'a Spec,
    /// The groups that this operation leaves as they are.
    pub held: &'a BTreeSet<String>,
    pub record: &'a ClusterRecord,
    /// What should exist for now. See [`crate::blueprint::current`].
    pub blueprint: &'a Blueprint,
    pub observed: &'a Observed,
    /// What each existing machine lacks of its desired configuration, by its name.
    pub due: &'a BTreeMap<String, PendingUpdate>,
}

impl<'a> Facts<'a> {
    pub(crate) fn plan_of(&self, name: &str) -> Option<&'a MachinePlan> {
        self.blueprint.machines.iter().find(|it| it.name == name)
    }

    pub(crate) fn role_of(&self, name: &str) -> Option<Role> {
        self.record.role(self.record.machines.get(name)?)
    }

    /// Whether SSH goes through a bastion, and none is running.
    pub(crate) fn lacks_bastion(&self) -> bool {
        let machines = self.blueprint.machines.iter();
        let mut bastions = machines.filter(|it| it.role == Role::Bastion).peekable();
        bastions.peek().is_some() && bastions.all(|it| !self.observed.is_running(&it.name))
    }

    /// The in-place updates of the blueprint's machines: control planes first, and no held group's.
    pub(crate) fn updates(&self) -> Vec<&'a PendingUpdate> {
        let machines = self.blueprint.machines.iter();
        let machines = machines.filter(|plan| !self.held.contains(&plan.group));
        let mut updates = Vec::from_iter(machines.filter_map(|plan| self.due.get(&plan.name)));
        updates.sort_by_key(|due| due.plan.role);
        updates
    }

    /// The autoscaled machines that any update removes, each with the reason.
    pub(crate) fn obsolete_autoscaled(&self) -> Vec<(String, &'static str)> {
        let machines = self.observed.autoscaled();
        let obsolete = machines.filter_map(|(name, member)| match member.status {
            PoolStatus::Obsolete(reason) if !self.held.contains(&member.group) => {
                Some((name.clone(), reason))
            }
            _ => None,
        });
        obsolete.collect()
    }

    /// The autoscaled machines that stay, and were created with older node defaults. An outdated one
    /// is left out, since its new files would also bring it the settings that wait for a rolling update.
    pub(crate) fn autoscaled_lacking_defaults(&self) -> Vec<String> {
        let observed = self.observed;
        let lacking = observed.autoscaled().filter(|(name, member)| {
            member.status == PoolStatus::Current
                && !member.has_defaults
                && !self.held.contains(&member.group)
                && observed.api_answers
                && observed.is_running(name)
                && !observed.is_silent(name)
        });
        lacking.map(|(name, _)| name.clone()).collect()
    }

    pub(crate) fn autoscaled_lack_images(&self) -> bool {
        let version = &self.spec.kubernetes_version;
        !self.record.images.are_on_pool_servers(version)
    }
}
