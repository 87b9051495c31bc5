//! Which machines a rolling update takes.

use std::collections::{BTreeMap, BTreeSet};

use kedger_engine::Failure;
use kedger_spec::{Group, Role, Spec};
use serde::{Deserialize, Serialize};

use crate::state::ClusterRecord;
use crate::{NodeState, Observed, PoolStatus, surplus};

/// What a rolling update does to each machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    #[default]
    Replace,
    Reboot,
}

/// The machines that an operation may take. An empty list leaves nothing out.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub groups: Vec<String>,
    pub roles: Vec<Role>,
    /// By name, or by the cloud's ID.
    pub machines: Vec<String>,
    /// Whether to also take machines that need no update.
    pub force: bool,
}

/// What a machine says of its current boot.
#[derive(Clone, Debug)]
pub struct Boot {
    pub id: String,
    pub needs_reboot: bool,
}

/// The result of a [`Selection`].
#[derive(Clone, Debug, Default)]
pub struct Selected {
    pub groups: Vec<GroupStatus>,
    pub machines: BTreeSet<String>,
    pub autoscaled: BTreeSet<String>,
    /// Whether the operator named the machines.
    pub are_named: bool,
}

/// A row of kOps' table.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupStatus {
    pub name: String,
    pub need_update: usize,
    pub ready: usize,
    pub min: u32,
    pub max: u32,
    pub nodes: usize,
}

impl Selection {
    pub fn has(&self, group: &Group) -> bool {
        (self.groups.is_empty() || self.groups.contains(&group.name))
            && (self.roles.is_empty() || self.roles.contains(&group.role))
    }

    /// The existing machines that it covers, autoscaled ones included, each with its group.
    pub fn candidates<'a>(
        &self,
        spec: &'a Spec,
        record: &ClusterRecord,
        observed: &Observed,
    ) -> Result<Vec<(String, &'a Group)>, Failure> {
        if let Some(unknown) = self.groups.iter().find(|name| spec.group(name).is_none()) {
            let names = Vec::from_iter(spec.groups.iter().map(|group| group.name.as_str()));
            let message = format!("{} has no instance group {unknown}", spec.name);
            return Err(
                Failure::permanent(message).help(format!("choose from {}", names.join(", ")))
            );
        }
        let named = self.machines.iter().map(|sought| {
            observed.name_of(sought).ok_or_else(|| {
                Failure::permanent(format!("{} has no instance {sought}", spec.name))
                    .help("`kedger get instances` lists them")
            })
        });
        let named = named.collect::<Result<BTreeSet<_>, _>>()?;
        let own = record.machines.iter().filter(|(_, it)| !it.is_surplus);
        let own = own.map(|(name, entry)| (name, &entry.group));
        let autoscaled = observed.autoscaled().map(|(name, it)| (name, &it.group));
        Ok(own
            .chain(autoscaled)
            .filter(|(name, _)| named.is_empty() || named.contains(name.as_str()))
            .filter_map(|(name, group)| Some((name.clone(), spec.group(group)?)))
            .filter(|(name, group)| observed.exists(name) && self.has(group))
            .collect())
    }

    /// Chooses the machines, and marks in `record` what must be remembered if the run is interrupted. A
    /// reboot takes only machines that are in `boots`.
    pub fn select(
        &self,
        (strategy, boots): (Strategy, &BTreeMap<String, Boot>),
        spec: &Spec,
        record: &mut ClusterRecord,
        observed: &Observed,
    ) -> Result<Selected, Failure> {
        let are_named = !self.machines.is_empty();
        let groups = spec.groups.iter().filter(|group| self.has(group));
        let mut selected = Selected {
            groups: groups.map(GroupStatus::empty).collect(),
            are_named,
            ..Selected::default()
        };
        // Repeating the command continues a forced rolling update, and does not restart it.
        let begun = record.forced.clone();
        for (name, group) in self.candidates(spec, record, observed)? {
            let is_forced = self.force && (are_named || begun.get(&group.name) != Some(&strategy));
            let pool = observed.machines.get(&name).and_then(|it| it.pool.as_ref());
            let needs_it = match (pool, record.machines.get_mut(&name)) {
                (Some(pool), _) => {
                    strategy == Strategy::Replace
                        && (self.force || pool.status != PoolStatus::Current)
                }
                (None, Some(entry)) if strategy == Strategy::Replace => {
                    entry.must_be_replaced |= is_forced;
                    observed.is_outdated(&name, entry)
                }
                (None, Some(entry)) => boots.get(&name).is_some_and(|boot| {
                    if is_forced || boot.needs_reboot {
                        entry.reboot_from.get_or_insert_with(|| boot.id.clone());
                    }
                    entry.reboot_from.is_some()
                }),
                (None, None) => false,
            };
            if is_forced && !are_named && pool.is_none() {
                record.forced.insert(group.name.clone(), strategy);
            }
            for row in selected
                .groups
                .iter_mut()
                .filter(|it| it.name == group.name)
            {
                row.need_update += usize::from(needs_it);
                row.ready += usize::from(!needs_it);
                row.nodes += usize::from(observed.node_state(&name) != NodeState::Absent);
            }
            match pool.map(|pool| pool.status) {
                _ if !needs_it => {}
                None => _ = selected.machines.insert(name),
                // The update that precedes the rolling update removes it anyway.
                Some(PoolStatus::Obsolete(_)) => {}
                Some(_) => (selected.autoscaled).extend(selected.takes(group).then_some(name)),
            }
        }
        surplus::mark(spec, record, observed);
        Ok(selected)
    }
}

impl Selected {
    /// Whether a group's machines are taken out of service, and not only tainted.
    pub(crate) fn takes(&self, group: &Group) -> bool {
        group.rolling_update.drain_and_terminate || self.are_named
    }

    pub fn names(&self) -> Vec<String> {
        let all = self.machines.iter().chain(&self.autoscaled);
        all.cloned().collect()
    }
}

impl GroupStatus {
    fn empty(group: &Group) -> Self {
        Self {
            name: group.name.clone(),
            need_update: 0,
            ready: 0,
            min: group.min_size,
            max: group.max_size,
            nodes: 0,
        }
    }
}
