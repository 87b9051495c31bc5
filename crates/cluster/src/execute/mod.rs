//! Executes the planner's actions. Each executor is a function that takes what it uses, and is
//! safe to interrupt and to repeat.

mod autoscaled;
mod delete;
mod deregister;
mod drain;
pub(crate) mod etcd;
mod install;
mod leases;
mod reboot;
mod restart;
mod steps;
mod supervisor;
mod validate;

use std::collections::BTreeSet;
use std::time::Duration;

use kedger_engine::Action::{Create, Delete, Update, Wait};
use kedger_engine::Progress;
use kedger_plan::{Action, StateChange};

pub(crate) use self::install::{Installer, Uploader};
pub(crate) use self::steps::Steps;
pub(crate) use self::supervisor::Supervisor;
pub(crate) use self::validate::awaits_own_network;
use self::validate::{KnownFailures, Validator};
use crate::desired::Desired;
use crate::observe::Snapshot;
use crate::store::writer::StateWriter;
use crate::{Confirmation, Error, Kedger};

/// The polling interval of waits.
pub(crate) const POLL: Duration = Duration::from_millis(200);

/// What one action records for a later one of the same run.
#[derive(Default)]
pub(crate) struct Memory {
    failures: KnownFailures,
    /// The UIDs of the pods that have the old CA bundle.
    pods_with_old_ca: BTreeSet<String>,
    unschedulable_pods: usize,
}

/// Executes an action that concerns the machines of `snapshot`.
pub(crate) async fn on_machines(
    action: &Action,
    (steps, snapshot, uploader): (Steps<'_>, &Snapshot<'_>, &Uploader),
    memory: &mut Memory,
) -> Result<(), Error> {
    let (hosts, api, state) = (snapshot.hosts(), snapshot.api(), snapshot.state);
    let (cluster, rolling) = (&snapshot.config.cluster, steps.options.rolling);
    let (installer, name) = (Installer::new(snapshot, uploader), [&cluster.spec.name]);
    let validator = Validator::new(snapshot);
    let explained = async |outcome| supervisor::explain(steps.kedger, snapshot, outcome).await;
    match action {
        Action::Confirm(_) | Action::Store(_) | Action::Reconcile(_) => Ok(()),
        Action::Note(text) => {
            steps.kedger.note(text);
            Ok(())
        }
        Action::Pause { group, interval } => {
            let work = |_, progress: Progress| async move { progress.pause(*interval).await };
            (steps.patient().each((Wait, "interval of"), [group], work)).await
        }

        Action::Defragment(database) => {
            let work = |_, progress| {
                etcd::defragment(cluster, hosts, &snapshot.awaited, database, progress)
            };
            steps
                .each((Update, "etcd"), [&database.cluster], work)
                .await
        }
        Action::BackUp => {
            let work = |_, progress| etcd::back_up(steps.kedger, cluster, hosts, state, progress);
            steps.each((Create, "backup of"), name, work).await
        }

        Action::Repair(repairs) => {
            let work = |repair, progress| restart::repair(hosts, installer, repair, progress);
            explained(steps.each((Update, "units of"), repairs, work).await).await
        }
        Action::ImportImages(imports) => {
            let reachable = restart::reachable(hosts, imports).await;
            let work = |due, progress| restart::update_files(hosts, installer, due, progress);
            steps.each((Update, "images on"), reachable, work).await
        }
        Action::UpdateFiles(batch) => {
            let work = |due, progress| restart::update_files(hosts, installer, due, progress);
            steps.each((Update, "machine"), batch, work).await
        }
        Action::Download(batch) => {
            let work = |due, progress| restart::download(hosts, installer, due, progress);
            explained(steps.each((Wait, "downloads of"), batch, work).await).await
        }
        Action::Restart(batch) => {
            let work = |due, progress| restart::restart(hosts, installer, api, due, progress);
            explained(steps.each((Update, "machine"), batch, work).await).await
        }
        Action::Rejoin(batch) => {
            let work = |due, progress| restart::rejoin(hosts, &snapshot.config, api, due, progress);
            explained(steps.each((Wait, "return of"), batch, work).await).await
        }
        Action::Reboot(machines) => {
            let plans = machines.iter().map(|name| snapshot.plan(name));
            let plans = plans.collect::<Result<Vec<_>, _>>()?;
            let api = (!rolling.cloud_only).then_some(api);
            let work = |plan, progress| reboot::reboot(hosts, state, api, plan, progress);
            explained(steps.each((Wait, "reboot of"), plans, work).await).await
        }

        Action::CheckPodStart => {
            let work = |_, progress| validator.await_new_pod(&snapshot.seen, progress);
            let outcome = steps.each((Wait, "a new pod in"), name, work).await;
            steps.tolerate(outcome, "going on, though ")
        }
        Action::NoteFailures { except } => {
            memory.failures = validator.failures(steps.kedger, except).await?;
            Ok(())
        }
        Action::Validate {
            tolerates,
            canaries,
        } => {
            let none = KnownFailures::default();
            let known = if *tolerates { &memory.failures } else { &none };
            let supervisor = Supervisor::new(snapshot, uploader);
            let outcome = validator.run(steps, &supervisor, known, canaries).await;
            steps.tolerate(outcome, "going on, though the cluster is not healthy: ")
        }

        Action::Drain(machines, purpose) => {
            explained(drain::drain(steps, api, machines, *purpose).await).await
        }
        Action::AwaitCaBundle => {
            memory.pods_with_old_ca = drain::await_ca_bundle(steps, api, cluster).await?;
            Ok(())
        }
        Action::RestartPods(machine) => {
            let pods = &memory.pods_with_old_ca;
            drain::restart_pods(steps, api, (cluster, state), machine, pods).await
        }
        Action::Deregister(machine) => {
            let plan = snapshot.plan(machine)?;
            let work =
                |plan, progress| deregister::deregister(steps, cluster, hosts, plan, progress);
            let outcome = steps.each((Wait, "handover from"), [plan], work).await;
            explained(drain::undo_on_failure(api, std::slice::from_ref(machine), outcome).await)
                .await
        }
        Action::Reserve(machines) => {
            delete::reserve(steps, snapshot.final_spec, hosts, state, machines).await
        }
        Action::Delete(deletions) => {
            let deleter = delete::Deleter::new(snapshot, rolling.cloud_only);
            let work = |deletion, progress| deleter.delete(deletion, progress);
            steps.each((Delete, "machine"), deletions, work).await
        }

        Action::ImportImagesOnAutoscaled { is_last } => {
            autoscaled::import_images(steps, hosts, installer, *is_last).await
        }
        Action::UpdateAutoscaled(machine) => {
            let work =
                |_, progress| autoscaled::give_defaults(hosts, installer, api, machine, progress);
            steps.each((Update, "machine"), [machine], work).await
        }
        Action::CountUnschedulable => {
            memory.unschedulable_pods =
                kedger_workloads::drain::count_unscheduled(&api.kube()?).await?;
            Ok(())
        }
        Action::DeleteAutoscaled(machine) => {
            let work = |_, _| autoscaled::delete(hosts, api, machine);
            steps.each((Delete, "machine"), [machine], work).await
        }
        Action::AwaitRoom(machine) => {
            let (kube, before) = (&api.kube()?, memory.unschedulable_pods);
            let work = |_, progress| async move {
                kedger_workloads::drain::await_room(kube, before, &progress).await
            };
            (steps.each((Wait, "room for the pods of"), [machine], work)).await
        }
    }
}

pub(crate) async fn store(
    desired: &Desired,
    state: &StateWriter,
    change: &StateChange,
) -> Result<(), Error> {
    let cluster = &desired.cluster;
    let storing = state.store(|record| {
        if *change == StateChange::BeginUpgrade {
            desired.adopt_versions(record);
        }
        record.apply(change, &cluster.spec, &cluster.keys.kubernetes.primary_id());
    });
    Ok(storing.await?)
}

/// It asks on another thread, since the lock must still be renewed while the prompt waits.
pub(crate) async fn confirm(
    kedger: &Kedger,
    confirmation: Option<&Confirmation>,
    machines: Vec<String>,
) -> Result<bool, Error> {
    let Some(asks) = confirmation.cloned() else {
        return Ok(true);
    };
    let asking = tokio::task::spawn_blocking(move || machines.iter().all(|name| asks(name)));
    let answer = async { Ok(asking.await.unwrap_or(false)) };
    kedger.unless_interrupted(answer).await
}
