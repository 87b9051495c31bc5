//! Reading from the machines themselves whether their units run, and which files they really have.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use kedger_cloud::{Blueprint, CloudInstance, MachinePlan};
use kedger_distro::inspection::{self, Inspection, Part, UnitLayout};
use kedger_distro::setup;
use kedger_node::setup::{Report, State};
use kedger_plan::Fault;
use kedger_spec::Role;
use tokio::time::timeout;

use super::{Observation, Snapshot};
use crate::access::ssh_pool::{BRIEF, SshPool};
use crate::cluster::Cluster;
use crate::diagnosis::{AT_ONCE, expiry};
use crate::store::writer::StateWriter;

/// Inspects each machine that is set up and answers at once, and returns its fault, if any. It also
/// stages when the control planes' certificates expire.
pub(crate) async fn find(
    cluster: &Cluster,
    state: &StateWriter,
    ssh_pool: &SshPool<'_>,
    (blueprint, instances): (&Blueprint, &[CloudInstance]),
) -> BTreeMap<String, Option<Fault>> {
    let inspect = async |plan: &MachinePlan| {
        let seen = instances
            .iter()
            .find(|it| it.name == plan.name && it.running)?;
        let shell = ssh_pool
            .try_connect(&plan.name, seen.machine.as_ref()?, BRIEF)
            .await;
        let unit_layout = questions(cluster.unit_layout_of(plan, state, None), plan.role);
        let inspection = inspection::inspect(&shell.ok()?, &unit_layout, &[], &[]).await;
        let inspection = inspection.ok()?;
        if plan.role == Role::Node {
            ssh_pool.leave(&plan.name);
        }
        expiry::note(state, &plan.name, &inspection);
        Some((plan.name.clone(), fault(&unit_layout, &inspection)))
    };
    let set_up = blueprint.machines.iter().filter(|plan| plan.is_set_up);
    let inspections = Vec::from_iter(set_up.map(|plan| timeout(BRIEF * 2, inspect(plan))));
    let found = stream::iter(inspections).buffer_unordered(AT_ONCE);
    let found: Vec<_> = found.collect().await;
    found.into_iter().flatten().flatten().collect()
}

/// Far less than diagnosis asks, since every operation begins with it.
fn questions(all: UnitLayout, role: Role) -> UnitLayout {
    let mut unit_layout = match role {
        Role::ControlPlane => UnitLayout {
            etcd: Vec::new(),
            folders: Vec::new(),
            credential: None,
            ..all
        },
        _ => UnitLayout {
            units: all.units,
            programs: all.programs,
            ..UnitLayout::default()
        },
    };
    // An agent's journal would be read in any case.
    (unit_layout.units.iter_mut()).for_each(|(_, part)| *part = Part::Host);
    unit_layout
}

fn fault(unit_layout: &UnitLayout, inspection: &Inspection) -> Option<Fault> {
    // A set-up that is running or has failed may have stopped units itself.
    let (report, _) = Report::latest_report(&inspection.reports)?;
    let units = unit_layout.units.iter();
    let units = units.filter_map(|(name, _)| inspection.units.get_key_value(name));
    let stopped = units.clone().filter(|(_, unit)| {
        report.state == State::Complete && (unit.is_stopped() || unit.state == "failed")
    });
    let fault = Fault {
        stopped_units: stopped.map(|(name, _)| name.clone()).collect(),
        is_failing: units.clone().any(|(_, unit)| unit.is_crashing())
            || inspection.programs.values().any(|it| it.is_crashing)
            || inspection.api.as_ref().is_some_and(|api| !api.is_ready()),
        ..Fault::default()
    };
    (fault != Fault::default()).then_some(fault)
}

/// Compares the files on each failing machine with the desired ones. A machine that does not answer
/// is assumed to have what the state says.
pub(crate) async fn with_drift(snapshot: Snapshot<'_>) -> Observation {
    let compare = async |name: &String| {
        let plan = snapshot.plan(name).ok()?;
        let shell = snapshot.hosts().try_connect(name).await?;
        let node_config = snapshot.state.read(|record| {
            let entry = record.machines.get(name)?;
            (snapshot
                .config
                .node_config(plan, entry, record.api.as_ref()))
            .ok()
        })?;
        Some((
            name.clone(),
            setup::drifted(&shell, &node_config).await.ok()?,
        ))
    };
    let machines = snapshot.seen.machines.iter();
    let failing = machines.filter(|(_, it)| it.fault.as_ref().is_some_and(|it| it.is_failing));
    let comparisons = Vec::from_iter(failing.map(|(name, _)| timeout(BRIEF * 3, compare(name))));
    let found: Vec<_> = stream::iter(comparisons)
        .buffer_unordered(AT_ONCE)
        .collect()
        .await;
    let mut seen = snapshot.seen;
    for (name, drifted) in found.into_iter().flatten().flatten() {
        let machine = seen.summary.machines.entry(name).or_default();
        machine.fault.get_or_insert_default().drifted = drifted;
    }
    seen
}
