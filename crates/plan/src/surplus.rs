//! The machines beyond their groups' sizes, and how the cluster looks until they are gone.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use kedger_spec::{Role, Spec};

use crate::Observed;
use crate::state::ClusterRecord;

/// Recomputes which machines are surplus. Outdated ones go first, so a rolling update that was
/// interrupted with a surge machine continues or rolls back, as the spec now says.
pub fn mark(spec: &Spec, record: &mut ClusterRecord, observed: &Observed) {
    let entries = record.machines.values_mut();
    entries.for_each(|entry| entry.is_surplus = true);
    for group in &spec.groups {
        let members = record.machines.iter_mut();
        let mut members = Vec::from_iter(members.filter(|(_, entry)| entry.group == group.name));
        members.sort_by_cached_key(|(name, entry)| {
            let serves =
                entry.is_set_up() && observed.is_running(name) && !observed.is_silent(name);
            (
                entry.lifecycle.is_deleting(),
                observed.is_outdated(name, entry),
                Reverse(serves),
                entry.slot,
            )
        });
        for (_, entry) in members.into_iter().take(group.min_size as usize) {
            entry.is_surplus = false;
        }
    }
}

/// The surplus machines that stay in the blueprint for now. See [`lingers`].
pub fn lingering(record: &ClusterRecord, observed: &Observed) -> BTreeSet<String> {
    let names = record.machines.keys();
    let names = names.filter(|name| lingers(name, record, observed));
    names.cloned().collect()
}

/// Whether a machine is surplus, but must first be drained, leave etcd, or have its replacement.
pub(crate) fn lingers(name: &str, record: &ClusterRecord, observed: &Observed) -> bool {
    let Some(entry) = record.machines.get(name).filter(|entry| entry.is_surplus) else {
        return false;
    };
    let serves = entry.is_set_up() && observed.is_running(name);
    match record.role(entry) {
        // The others may have no quorum without it.
        Some(Role::ControlPlane) => entry.address.is_some(),
        // It may have joined and got pods after kedger was interrupted.
        Some(Role::Node) => serves || observed.is_ready(name),
        Some(Role::Bastion) => {
            serves
                && record.machines.iter().any(|(name, other)| {
                    record.role(other) == Some(Role::Bastion)
                        && !other.is_surplus
                        && !observed.is_running(name)
                })
        }
        None => false,
    }
}

/// The spec, and the groups and etcd members that it has dropped but that some of `stay` belong to.
pub fn with_former_groups(
    spec: &Spec,
    record: &ClusterRecord,
    stay: impl Fn(&str) -> bool,
) -> Spec {
    let mut spec = spec.clone();
    let staying = record.machines.iter().filter(|(name, _)| stay(name));
    let groups: BTreeSet<_> = staying.map(|(_, entry)| &entry.group).collect();
    for former in groups
        .into_iter()
        .filter_map(|name| record.groups.get(name))
    {
        if spec.group(&former.group.name).is_some() {
            continue;
        }
        let mut group = former.group.clone();
        // Its workers no longer count as workers that the cluster has.
        if group.role != Role::ControlPlane {
            (group.min_size, group.max_size) = (0, 0);
        }
        spec.groups.push(group);
        for etcd in &mut spec.etcd {
            etcd.members.extend(former.members.get(&etcd.name).cloned());
        }
    }
    spec.groups.sort_by(|one, other| one.name.cmp(&other.name));
    spec
}
