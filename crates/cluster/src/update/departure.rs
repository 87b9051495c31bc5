//! Which machines leave a cluster, and how the cluster looks until they have. Nothing here does I/O.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use kedger_cloud::MachinePlan;
use kedger_spec::{Role, Spec};

use super::observe::Seen;
use crate::cluster::Cluster;
use crate::record::{MachineRecord, Record};
use crate::settings::staleness;

/// Marks the machines that their groups have no room for. The stale go before the others, so a
/// roll that was cut off with a machine too many goes on, or back, as the spec now says.
pub(super) fn choose_leavers(cluster: &Cluster, record: &mut Record, seen: &Seen) {
    record
        .machines
        .values_mut()
        .for_each(|entry| entry.leaving = true);
    for group in &cluster.spec.groups {
        let members = record.machines.iter_mut();
        let mut members: Vec<_> = members
            .filter(|(_, entry)| entry.group == group.name)
            .collect();
        members.sort_by_cached_key(|(name, entry)| {
            let is_stale = !staleness(cluster, group, entry, seen.node(name)).is_empty();
            let serves = entry.set_up && seen.is_running(name) && !seen.is_silent(name);
            (entry.removing, is_stale, Reverse(serves), entry.slot)
        });
        for (_, entry) in members.into_iter().take(group.min_size as usize) {
            entry.leaving = false;
        }
    }
}

/// The leaving machines that must stay until they are drained, out of etcd, or relieved.
pub(super) fn lingering(record: &Record, seen: &Seen) -> BTreeSet<String> {
    let lacks_bastion = record.machines.iter().any(|(name, entry)| {
        record.role(entry) == Some(Role::Bastion) && !entry.leaving && !seen.is_running(name)
    });
    let lingers = |name: &str, entry: &MachineRecord| match record.role(entry) {
        // The others may have no quorum without it.
        Some(Role::ControlPlane) => entry.address.is_some(),
        Some(Role::Node) => entry.set_up && seen.is_running(name),
        Some(Role::Bastion) => lacks_bastion && entry.set_up && seen.is_running(name),
        None => false,
    };
    let machines = record.machines.iter();
    machines
        .filter(|(name, entry)| entry.leaving && lingers(name, entry))
        .map(|(name, _)| name.clone())
        .collect()
}

/// Whether a pass need not wait for a machine that is leaving.
pub(super) fn can_do_without(plan: &MachinePlan, seen: &Seen) -> bool {
    plan.role != Role::ControlPlane || seen.is_silent(&plan.name)
}

/// The spec, and the groups and etcd members that it has dropped but that some of `stay` belong to.
pub(super) fn with_former_groups(
    spec: &Spec,
    record: &Record,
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
