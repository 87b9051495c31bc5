//! From a spec to everything that should exist.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use kedger_cloud::{Blueprint, Listeners, MachinePlan, VolumePlan};
use kedger_engine::Failure;
use kedger_spec::{Group, Role, Spec};
use ring::digest::{SHA256, digest};

use crate::state::{ClusterRecord, Lifecycle, MachineRecord};
use crate::{Observed, data_volumes, surplus};

/// Each machine's share of the pod range.
const POD_PREFIX: u8 = 24;

/// The blueprint, with a name and a slot entered in `record` for each machine that had none.
/// Machines that are no longer wanted keep their entries, and so their slots, until they are gone.
pub fn draw(
    spec: &Spec,
    record: &mut ClusterRecord,
    listeners: Listeners,
) -> Result<Blueprint, Failure> {
    draw_with(spec, record, listeners, &BTreeSet::new())
}

/// What should exist for now: with the surplus machines that have yet to be drained, and at the
/// version that the cluster has been given.
pub fn current(
    spec: &Spec,
    record: &mut ClusterRecord,
    listeners: Listeners,
    observed: &Observed,
) -> Result<Blueprint, Failure> {
    let lingering = surplus::lingering(record, observed);
    let mut spec = surplus::with_former_groups(spec, record, |name| lingering.contains(name));
    if let Some(running) = record.version() {
        spec.kubernetes_version = running.clone();
    }
    draw_with(&spec, record, listeners, &lingering)
}

/// Leaves for a later reconciliation what must wait for the control planes: traffic to one that has
/// yet to restart, and new workers, which may not be newer than any API server.
pub fn hold_back(blueprint: &mut Blueprint, record: &ClusterRecord, observed: &Observed) {
    let (restarting, others): (Vec<_>, Vec<_>) = blueprint.control_planes().partition(|plan| {
        let entry = record.machines.get(&plan.name);
        entry.is_some_and(|entry| entry.lifecycle == Lifecycle::Restarting)
    });
    if !others.is_empty() {
        blueprint.withdrawn = restarting.iter().map(|plan| plan.name.clone()).collect();
    }
    if record.oldest_among(|role| role == Role::ControlPlane) < record.version() {
        (blueprint.machines).retain(|plan| plan.role != Role::Node || observed.exists(&plan.name));
    }
}

/// The machines that would be created if these were deleted now.
pub fn replacements(
    machines: &[String],
    spec: &Spec,
    record: &ClusterRecord,
    listeners: Listeners,
) -> Result<Vec<MachinePlan>, Failure> {
    // Otherwise its replacement has another name, and maybe another zone.
    let keeps_its_place = |entry: &MachineRecord| {
        let group = spec.group(&entry.group);
        group.is_some_and(|group| {
            (group.role != Role::Node || !group.volumes.is_empty())
                && group.zones.contains(&entry.zone)
        })
    };
    let mut after = record.clone();
    for (name, entry) in &record.machines {
        if entry.is_surplus || machines.contains(name) && !keeps_its_place(entry) {
            after.forget(name);
        }
    }
    let mut plans = draw(spec, &mut after, listeners)?.machines;
    plans.retain(|plan| machines.contains(&plan.name) || !record.machines.contains_key(&plan.name));
    Ok(plans)
}

fn draw_with(
    spec: &Spec,
    record: &mut ClusterRecord,
    listeners: Listeners,
    lingering: &BTreeSet<String>,
) -> Result<Blueprint, Failure> {
    register(spec, record);
    data_volumes::assign(spec, record);
    let mut members: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for entry @ (_, machine) in &record.machines {
        members.entry(&machine.group).or_default().push(entry);
    }
    let mut machines = Vec::new();
    for group in &spec.groups {
        let mut members = members.remove(group.name.as_str()).unwrap_or_default();
        members.sort_by_key(|(_, machine)| (machine.is_surplus, machine.slot));
        for (index, (name, machine)) in members.into_iter().enumerate() {
            if index < group.min_size as usize || lingering.contains(name) {
                machines.push(plan(spec, group, name, machine)?);
            }
        }
    }
    let volumes = volumes(spec, &machines);
    Ok(Blueprint {
        spec: spec.clone(),
        data_volumes: data_volumes::plans(spec, record, &machines),
        machines,
        volumes,
        withdrawn: BTreeSet::new(),
        api_port: listeners.api_port,
        api_health_path: listeners.api_health_path,
        join_port: listeners.join_port,
        downloads: None,
    })
}

fn register(spec: &Spec, record: &mut ClusterRecord) {
    for group in &spec.groups {
        let members = record
            .machines
            .values()
            .filter(|entry| entry.group == group.name);
        let lacking = (group.min_size as usize).saturating_sub(members.count());
        register_more(group, record, lacking);
    }
}

/// Adds entries for new machines of a group, each in the zone that has the fewest.
pub(crate) fn register_more(group: &Group, record: &mut ClusterRecord, count: usize) {
    if count == 0 {
        return;
    }
    let taken: BTreeSet<_> = record.machines.values().map(|entry| entry.slot).collect();
    let staying = || {
        record
            .machines
            .values()
            .filter(|entry| entry.group == group.name && !entry.is_surplus)
    };
    let census = |zone: &String| {
        (
            staying().filter(|entry| entry.zone == *zone).count(),
            zone.clone(),
        )
    };
    let mut zones: Vec<_> = group.zones.iter().map(census).collect();
    // Without a load balancer, the control plane with the lowest slot has the API's address.
    let planes = record
        .machines
        .values()
        .filter(|entry| group.role == Role::ControlPlane && record.role(entry) == Some(group.role));
    let first = planes.map(|entry| entry.slot).min().unwrap_or(0);
    for slot in (first..).filter(|slot| !taken.contains(slot)).take(count) {
        let Some((population, zone)) = zones.iter_mut().min_by_key(|zone| zone.0) else {
            return;
        };
        *population += 1;
        let machine = MachineRecord {
            group: group.name.clone(),
            slot,
            zone: zone.clone(),
            ..MachineRecord::default()
        };
        record
            .machines
            .insert(unused_name(record, &group.name_prefix(), slot), machine);
    }
}

/// Clouds want names that no other cluster has, and a preview must show the names that will be.
fn unused_name(record: &ClusterRecord, group: &str, slot: u32) -> String {
    let seed = format!("{} {group} {slot} {}", record.id, record.departures);
    let mut hash = digest(&SHA256, seed.as_bytes());
    loop {
        let name = format!("{group}-{:.5}", hex::encode(hash));
        if !record.machines.contains_key(&name) {
            return name;
        }
        hash = digest(&SHA256, hash.as_ref());
    }
}

fn plan(
    spec: &Spec,
    group: &Group,
    name: &str,
    machine: &MachineRecord,
) -> Result<MachinePlan, Failure> {
    let start = u64::from(spec.pod_cidr.network().to_bits())
        + (u64::from(machine.slot) << (32 - POD_PREFIX));
    let pod_range = u32::try_from(start)
        .ok()
        .and_then(|start| Ipv4Net::new(Ipv4Addr::from_bits(start), POD_PREFIX).ok());
    let full = || {
        Failure::permanent(format!(
            "the pod range {} has no /{POD_PREFIX} left for {name}",
            spec.pod_cidr
        ))
    };
    Ok(MachinePlan {
        name: name.to_owned(),
        slot: machine.slot,
        group: group.name.clone(),
        role: group.role,
        zone: machine.zone.clone(),
        machine_type: group.machine_type.clone(),
        alternative_types: group.alternative_types.clone(),
        image: group.image.clone(),
        pod_range: pod_range
            .filter(|range| spec.pod_cidr.contains(range))
            .ok_or_else(full)?,
        address: machine.address,
        is_set_up: machine.is_set_up(),
        leaving: machine.is_surplus,
    })
}

fn volumes(spec: &Spec, machines: &[MachinePlan]) -> Vec<VolumePlan> {
    let members = spec
        .etcd
        .iter()
        .flat_map(|etcd| etcd.members.iter().map(move |member| (etcd, member)));
    let volumes = members.filter_map(|(etcd, member)| {
        let machine = machines
            .iter()
            .find(|machine| machine.group == member.group)?;
        Some(VolumePlan {
            name: spec.volume_name(etcd, member),
            size_gb: member.volume_size_gb,
            volume_type: member.volume_type.clone(),
            zone: machine.zone.clone(),
            machine: machine.name.clone(),
            mount: None,
        })
    });
    volumes.collect()
}

#[cfg(test)]
mod tests {
    use kedger_distro::{Distribution, Upstream};
    use kedger_spec::Options;

    use super::*;

    fn cluster(workers: u32) -> (Spec, ClusterRecord) {
        let options = Options {
            name: "a.k8s.local".to_owned(),
            control_plane_count: Some(3),
            node_count: Some(workers),
            zones: vec!["a".to_owned()],
            control_plane_size: Some("small".to_owned()),
            node_size: Some("small".to_owned()),
            image: Some("debian".to_owned()),
            network_cidr: Some("10.0.0.0/16".to_owned()),
            networking: Some("kubenet".to_owned()),
            ..Options::default()
        };
        let rules = kedger_spec::CloudRules::basic("any");
        let manifests = kedger_spec::new_cluster(&options, &rules).unwrap();
        let spec = kedger_spec::check(&manifests, &rules, &rules.defaults)
            .unwrap()
            .spec;
        (
            spec,
            ClusterRecord::new("id".to_owned(), "any", rules.defaults),
        )
    }

    #[test]
    fn thousands_of_machines_get_names_and_pod_ranges_of_their_own() {
        let (spec, mut record) = cluster(4000);
        let machines = draw(&spec, &mut record, Upstream.listeners())
            .unwrap()
            .machines;
        assert_eq!(
            machines
                .iter()
                .map(|machine| &machine.name)
                .collect::<BTreeSet<_>>()
                .len(),
            4003
        );
        assert_eq!(
            machines
                .iter()
                .map(|machine| machine.pod_range)
                .collect::<BTreeSet<_>>()
                .len(),
            4003
        );
        assert!(
            machines
                .iter()
                .all(|machine| machine.name.starts_with(&machine.group))
        );
    }

    #[test]
    fn growing_and_shrinking_a_group_leaves_the_other_machines_as_they_are() {
        let (spec, mut record) = cluster(2);
        let before = draw(&spec, &mut record, Upstream.listeners())
            .unwrap()
            .machines;
        let grown = draw(&cluster(4).0, &mut record, Upstream.listeners())
            .unwrap()
            .machines;
        assert_eq!((grown.len(), &grown[..5]), (7, &before[..]));
        assert_eq!(
            draw(&spec, &mut record, Upstream.listeners())
                .unwrap()
                .machines,
            before
        );
    }

    #[test]
    fn each_etcd_member_has_a_volume_on_its_own_control_plane() {
        let (spec, mut record) = cluster(2);
        let blueprint = draw(&spec, &mut record, Upstream.listeners()).unwrap();
        assert_eq!(blueprint.volumes.len(), 6);
        for machine in blueprint.control_planes() {
            assert_eq!(
                blueprint
                    .volumes
                    .iter()
                    .filter(|volume| volume.machine == machine.name)
                    .count(),
                2
            );
        }
    }
}
