//! An update of some instance groups alone. The others stay as the last update knew them.

use kedger_engine::Failure;
use kedger_plan::Selection;
use kedger_plan::state::ClusterRecord;
use kedger_spec::{Group, Role};

use crate::cluster::Cluster;

/// Removes the changes to other groups from the cluster's spec, and marks their machines as held.
pub(super) fn narrow(
    cluster: &mut Cluster,
    record: &ClusterRecord,
    selection: &Selection,
) -> Result<(), Failure> {
    let is_chosen = |group: &Group| selection.has(group);
    let spec = &mut cluster.spec;
    let is_known = |name: &&String| spec.group(name).is_some() || record.groups.contains_key(*name);
    if let Some(name) = selection.groups.iter().find(|name| !is_known(name)) {
        let failure = Failure::permanent(format!("{} has no instance group {name:?}", spec.name));
        return Err(failure.help("`kedger get instancegroups` lists them"));
    }
    let known = record.groups.values().map(|known| &known.group);
    let held: Vec<_> = known.filter(|group| !is_chosen(group)).cloned().collect();
    let others: Vec<_> = spec.groups.iter().filter(|it| !is_chosen(it)).collect();
    let names = |groups: Vec<&Group>| -> Vec<_> {
        let planes = groups
            .into_iter()
            .filter(|it| it.role == Role::ControlPlane);
        planes.map(|group| group.name.clone()).collect()
    };
    let (held_planes, other_planes) = (names(held.iter().collect()), names(others.clone()));
    let oldest_plane = record.oldest_among(|role| role == Role::ControlPlane);
    let cause = if held_planes != other_planes {
        Some("control planes are to be made or removed")
    } else if !held_planes.is_empty()
        && oldest_plane.is_some_and(|it| *it < spec.kubernetes_version)
    {
        Some("control planes must be upgraded first")
    } else if !held_planes.is_empty()
        && !record.has_ceded_ranges
        && spec.groups.iter().any(|group| group.autoscale)
    {
        Some("control planes must learn of the first autoscaled pool")
    } else if (record.keys_in_use.iter()).any(|has| *has != cluster.keys.in_use()) {
        Some("new keys must reach every machine")
    } else {
        None
    };
    if let Some(cause) = cause.filter(|_| !held.is_empty() || !others.is_empty()) {
        let failure = Failure::permanent(format!("those groups cannot be updated alone: {cause}"));
        return Err(failure.help("leave out --instance-group and --instance-group-roles"));
    }
    // A new bastion is always kept, since private machines cannot be reached without it.
    let is_held = |group: &Group| held.iter().any(|other| other.name == group.name);
    (spec.groups).retain(|it| !is_held(it) && (is_chosen(it) || it.role == Role::Bastion));
    cluster.held = held.iter().map(|group| group.name.clone()).collect();
    spec.groups.extend(held);
    spec.groups.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(())
}
