//! Spread placement groups, which keep a group's machines on different hosts.

use std::collections::BTreeMap;

use kedger_cloud::MachinePlan;
use kedger_engine::{Found, Handle};
use kedger_spec::Role;
use serde_json::json;

use super::Steps;
use super::spares::Assigned;
use crate::api::{Id, PlacementGroup, Resource};

/// The most servers that one group takes.
pub(crate) const SPREAD: usize = 10;

impl<'a> Steps<'a, '_> {
    /// The group of each machine that is yet to be created. Others stay where they are: a server can
    /// join a group only while it is off.
    pub(super) fn placements(&mut self, spares: &Assigned) -> BTreeMap<&'a str, Handle<Id>> {
        let (inventory, blueprint, naming) = (self.inventory, self.blueprint, &self.project.naming);
        let mut groups: BTreeMap<String, (Handle<Id>, usize)> = BTreeMap::new();
        let mut placements = BTreeMap::new();
        let is_placed = |plan: &MachinePlan| {
            let mut members = inventory
                .placement_groups
                .iter()
                .flat_map(|one| &one.servers);
            let spare = spares.get(plan.name.as_str());
            spare.is_some_and(|spare| members.any(|id| *id == spare.id()))
        };
        let new = blueprint
            .machines
            .iter()
            .filter(|plan| inventory.server(&plan.name).is_none() && !is_placed(plan));
        for plan in new.filter(|plan| plan.role != Role::Bastion) {
            for index in 1.. {
                let name = naming.placement_group(plan.role, &plan.group, index);
                let (group, members) = groups
                    .entry(name.clone())
                    .or_insert_with(|| self.placement_group(name));
                if *members < SPREAD {
                    *members += 1;
                    placements.insert(plan.name.as_str(), group.clone());
                    break;
                }
            }
        }
        placements
    }

    /// A group, and how many servers it has.
    fn placement_group(&mut self, name: String) -> (Handle<Id>, usize) {
        match self
            .inventory
            .named(&self.inventory.placement_groups, &name)
        {
            Some(group) => (self.graph.given((), group.id()), group.servers.len()),
            None => {
                let found = Found::Missing(format!("spreads up to {SPREAD} machines"));
                (
                    self.simple::<PlacementGroup>(name, found, json!({ "type": "spread" })),
                    0,
                )
            }
        }
    }
}
