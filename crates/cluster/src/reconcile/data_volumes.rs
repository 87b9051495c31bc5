//! The steps that mount workers' data volumes.

use kedger_cloud::{Infrastructure, Machine, MachinePlan};
use kedger_distro::setup;
use kedger_engine::{Failure, Found, Graph, Handle, Inputs, Name, Progress, Work};
use kedger_node::File;
use kedger_node::data_volumes::{APPLY_SCRIPT, Attached, files};
use kedger_spec::Role;

use super::Request;
use super::machines::powered;
use super::preparations::{Preparations, fingerprint};
use crate::observe::Snapshot;

/// Adds a step for each worker whose mounts are not as its group has them.
pub(super) fn mount<'a>(
    graph: &mut Graph<'a>,
    infrastructure: &Infrastructure,
    request: Request<'a>,
    preparations: &mut Preparations<'a>,
) -> Result<(), Failure> {
    let (snapshot, blueprint) = (request.snapshot, &request.snapshot.awaited);
    for plan in blueprint.nodes().filter(|plan| plan.role == Role::Node) {
        let has = snapshot.state.machine(&plan.name).mounts;
        let has = has.filter(|_| snapshot.seen.exists(&plan.name));
        let own = || {
            blueprint
                .data_volumes_of(&plan.name)
                .filter(|it| it.mount.is_some())
        };
        let devices = own().filter_map(|it| infrastructure.volumes.get(&it.name).cloned());
        let devices: Vec<Handle<String>> = devices.collect();
        let wanted = devices.values().map(|devices| of(snapshot, plan, &devices));
        if has.is_none() && devices.is_empty()
            || has == wanted.transpose()?.map(|it| fingerprint(&it)) && has.is_some()
        {
            continue;
        }
        let paths =
            own().filter_map(|it| Some(format!("{} ({} GB)", it.mount.as_ref()?.path, it.size_gb)));
        let detail = match Vec::from_iter(paths).join(", ") {
            none if none.is_empty() => "none from its next boot on".to_owned(),
            paths => paths,
        };
        let found = if has.is_some() {
            Found::Differs(detail)
        } else {
            Found::Missing(detail)
        };
        let jump_host = preparations.jump_host(graph, infrastructure)?;
        let machine = graph.after(jump_host, &powered(infrastructure, plan)?);
        let work = Work::new(move |(machine, devices), progress| {
            apply(request, plan, machine, devices, progress)
        });
        let step = graph.ensure(
            Name::new("mounts", &plan.name),
            (machine, devices),
            found,
            work,
        );
        preparations.steps.insert(&plan.name, step.done());
    }
    Ok(())
}

/// A machine's files, given the devices of those of its volumes that are mounted.
fn of(snapshot: &Snapshot, plan: &MachinePlan, devices: &[String]) -> Result<Vec<File>, Failure> {
    let own = snapshot.awaited.data_volumes_of(&plan.name);
    let mounted = own.filter_map(|volume| Some((volume.size_gb, volume.mount.as_ref()?)));
    let attached = (mounted.zip(devices)).map(|((size_gb, mount), device)| Attached {
        device,
        size_gb,
        mount,
    });
    files(&Vec::from_iter(attached)).map_err(Failure::permanent)
}

async fn apply(
    request: Request<'_>,
    plan: &MachinePlan,
    machine: Machine,
    devices: Vec<String>,
    progress: Progress,
) -> Result<(), Failure> {
    let snapshot = request.snapshot;
    let files = of(snapshot, plan, &devices)?;
    let shell = snapshot
        .ssh_pool
        .reach(&plan.name, &machine, &progress)
        .await?;
    // A change that is cut off is made again, even if the spec is reverted.
    let note = |has| (snapshot.state).store_machine(&plan.name, |entry| entry.mounts = Some(has));
    note(String::new()).await?;
    setup::put(&shell, &files).await?;
    for folder in shell.script(APPLY_SCRIPT, &[]).await?.lines() {
        request.steps.kedger.note(format!(
            "{folder} of {} grows at its next boot, which `kedger rolling-update cluster --reboot --force` brings about",
            plan.name
        ));
    }
    note(fingerprint(&files)).await
}
