//! Server groups, which keep machines on different hosts.

use std::collections::BTreeMap;

use kedger_cloud::MachinePlan;
use kedger_engine::Handle;
use serde_json::json;

use super::{Steps, found};
use crate::layout::Placement;
use crate::model::ServerGroup;

/// The microversion from which a group has one policy, not a list.
const ONE_POLICY: u16 = 64;

/// For each machine that is yet to be created, its group, if it has one.
pub(super) type Placements<'a> = BTreeMap<&'a str, (Placement, Handle<ServerGroup>)>;

impl<'a> Steps<'a, '_> {
    pub(super) fn placement(&self, plan: &MachinePlan) -> Option<Placement> {
        self.layout.placement(self.spec.group(&plan.group)?)
    }

    /// A server joins a group only as it is created. Once a group is full, the rest go without.
    pub(super) fn placements(&mut self) -> Placements<'a> {
        let inventory = self.inventory;
        let mut joining: BTreeMap<Placement, Vec<&str>> = BTreeMap::new();
        for plan in &self.blueprint.machines {
            if let (None, Some(placement)) = (inventory.server(&plan.name), self.placement(plan)) {
                joining.entry(placement).or_default().push(&plan.name);
            }
        }
        let mut placements = Placements::new();
        for (placement, machines) in joining {
            let existing = inventory.find(&inventory.server_groups, &placement.purpose());
            let members = existing.iter().flat_map(|group| &group.members);
            let staying = members
                .filter(|member| !self.leaving.contains_key(*member))
                .count();
            let limit = self.layout.group_limit.filter(|_| !placement.is_strict());
            let room = limit.map_or(usize::MAX, |limit| limit.saturating_sub(staying));
            let group = self.server_group(&placement, existing);
            let joined = machines.into_iter().take(room);
            placements.extend(joined.map(|machine| (machine, (placement.clone(), group.clone()))));
        }
        placements
    }

    fn server_group(
        &mut self,
        placement: &Placement,
        existing: Option<&ServerGroup>,
    ) -> Handle<ServerGroup> {
        let purpose = placement.purpose();
        let name = self.project.marks.name(&purpose);
        let fields = match self.layout.microversion >= ONE_POLICY {
            true => json!({ "name": name, "policy": placement.policy }),
            false => json!({ "name": name, "policies": [placement.policy] }),
        };
        let found = found(existing, &placement.policy);
        self.simple((placement.name.clone(), purpose), found, (), move |()| {
            fields.clone()
        })
    }
}
