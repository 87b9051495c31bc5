//! Which worker has which data volumes. As in a StatefulSet, volumes go by an ordinal, so a group that
//! shrinks and grows again gets its old data back.

use std::collections::BTreeSet;

use kedger_cloud::{MachinePlan, VolumePlan};
use kedger_spec::Spec;

use crate::state::ClusterRecord;

/// Gives each machine that lacks an ordinal the lowest that is free in its group and zone.
pub(crate) fn assign(spec: &Spec, record: &mut ClusterRecord) {
    for group in spec.groups.iter().filter(|it| !it.volumes.is_empty()) {
        let mut members = Vec::from_iter(
            record
                .machines
                .values_mut()
                .filter(|it| it.group == group.name),
        );
        members.sort_by_key(|entry| entry.slot);
        let mut taken = BTreeSet::from_iter(
            members
                .iter()
                .filter_map(|it| Some((it.zone.clone(), it.ordinal?))),
        );
        for entry in members.into_iter().filter(|it| it.ordinal.is_none()) {
            entry.ordinal = (0..).find(|ordinal| taken.insert((entry.zone.clone(), *ordinal)));
        }
    }
}

pub(crate) fn plans(
    spec: &Spec,
    record: &ClusterRecord,
    machines: &[MachinePlan],
) -> Vec<VolumePlan> {
    let mut plans = Vec::new();
    for machine in machines {
        let ordinal = record.machines.get(&machine.name).and_then(|it| it.ordinal);
        let Some((group, ordinal)) = spec.group(&machine.group).zip(ordinal) else {
            continue;
        };
        plans.extend(group.volumes.iter().map(|volume| VolumePlan {
            name: VolumePlan::data_name(
                ordinal,
                &volume.name,
                &group.name,
                &machine.zone,
                &record.id,
            ),
            size_gb: volume.size_gb,
            volume_type: volume.volume_type.clone(),
            zone: machine.zone.clone(),
            machine: machine.name.clone(),
            mount: volume.mount.clone(),
        }));
    }
    plans
}
