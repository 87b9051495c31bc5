//! Which autoscaled machines a roll takes.

use std::collections::BTreeSet;

use super::{GroupStatus, Means, Roll};
use crate::pools::Standing;
use crate::update::campaign::Campaign;
use crate::update::observe::Seen;

impl Campaign<'_> {
    /// Chooses them, and counts them in their groups' rows. Those that the update before the roll
    /// removes anyway are counted, and left to it.
    pub(super) fn choose_pool_servers(
        &self,
        roll: &Roll,
        seen: &Seen,
        rows: &mut [GroupStatus],
    ) -> BTreeSet<String> {
        let (selection, mut chosen) = (&roll.selection, BTreeSet::new());
        let named = selection.machines.iter();
        let named: Vec<_> = named.filter_map(|sought| seen.name_of(sought)).collect();
        for (plan, standing) in self.pool_servers(seen) {
            let row = rows.iter_mut().find(|row| row.name == plan.group);
            let Some((row, group)) = row.zip(self.cluster.spec.group(&plan.group)) else {
                continue;
            };
            if !named.is_empty() && !named.contains(&plan.name.as_str()) {
                continue;
            }
            let needs_it =
                roll.means == Means::Replace && (selection.force || standing != Standing::Current);
            row.need_update += usize::from(needs_it);
            row.ready += usize::from(!needs_it);
            row.nodes += usize::from(seen.node(&plan.name).is_some());
            if needs_it && roll.takes(group) && !matches!(standing, Standing::Due(_)) {
                chosen.insert(plan.name);
            }
        }
        chosen
    }
}
