//! Updating one running machine's files and programs, and waiting until it is back.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use kedger_distro::etcd::DataDirectory;
use kedger_distro::setup;
use kedger_engine::{Failure, Progress};
use kedger_node::NodeComponent;
use kedger_plan::PendingUpdate;
use kedger_remote::k8s_openapi::api::core::v1::{Node, NodeSystemInfo};
use kedger_remote::kube::Api;
use kedger_spec::Role;
use kedger_workloads::health::silence;
use kedger_workloads::{drain, from_kube};
use semver::Version;
use tokio::time::Instant;

use super::leases::Held;
use super::{Installer, POLL};
use crate::desired::config::ClusterConfig;
use crate::observe::{Connector, Hosts};
use crate::reconcile::certify;

/// How long a kubelet that runs may take to report.
const PATIENCE: Duration = Duration::from_secs(180);

/// The state still marks `components` as outdated on the machine, so that an orderly restart follows once
/// the cluster works again.
pub(super) async fn repair(
    hosts: Hosts<'_>,
    installer: Installer<'_>,
    (name, components): &(String, BTreeSet<NodeComponent>),
    progress: Progress,
) -> Result<(), Failure> {
    let mut plans = hosts.blueprint.machines.iter();
    let Some(plan) = plans.find(|plan| plan.name == *name) else {
        return Ok(());
    };
    let shell = hosts.shell(name, &progress).await?;
    let cluster = &installer.config.cluster;
    let is_damaged = async || {
        let stores = cluster
            .distribution
            .etcd()
            .stores(&shell, &cluster.spec)
            .await;
        stores.is_ok_and(|stores| stores.values().any(|it| *it == DataDirectory::Damaged))
    };
    let restarts_etcd = plan.role == Role::ControlPlane && plan.is_set_up && !components.is_empty();
    let was_damaged = restarts_etcd && is_damaged().await;
    if !components.is_empty() {
        let files = installer
            .node_config(plan)?
            .for_repair(components, plan.is_set_up);
        let files = files.map_err(Failure::permanent)?;
        (installer
            .state
            .store_machine(name, |it| it.invalidate(components)))
        .await?;
        setup::install(&shell, &files).await?;
    }
    // The reconciliation waits for an unfinished set-up, which starts the units itself.
    if !plan.is_set_up {
        return Ok(());
    }
    if !components.is_empty() {
        (installer.follow_setup(plan, hosts.machine(name)?, &progress)).await?;
    }
    let unit_layout = cluster.unit_layout_of(plan, installer.state, None);
    setup::start_units(
        &shell,
        unit_layout.units.iter().map(|(unit, _)| unit.as_str()),
    )
    .await?;
    // Damage shows only while etcd keeps crashing on it, and the next reconciliation must see it.
    let deadline = Instant::now() + PATIENCE;
    while was_damaged && Instant::now() < deadline && !is_damaged().await {
        progress.status("waiting for etcd to read its data");
        progress.pause(POLL).await?;
    }
    Ok(())
}

/// The updates whose machines can be reached over SSH right now.
pub(super) async fn reachable<'a>(
    hosts: Hosts<'_>,
    all: &'a [PendingUpdate],
) -> Vec<&'a PendingUpdate> {
    let shells = join_all(all.iter().map(|due| hosts.try_connect(&due.plan.name))).await;
    let both = all.iter().zip(shells);
    both.filter_map(|(due, shell)| shell.and(Some(due)))
        .collect()
}

pub(super) async fn update_files(
    hosts: Hosts<'_>,
    installer: Installer<'_>,
    due: &PendingUpdate,
    progress: Progress,
) -> Result<(), Failure> {
    let name = &due.plan.name;
    hosts.shell(name, &progress).await?;
    (installer.update(due, hosts.machine(name)?, &progress)).await?;
    hosts.ssh_pool.leave_unless_bastion(&due.plan);
    Ok(())
}

pub(super) async fn download(
    hosts: Hosts<'_>,
    installer: Installer<'_>,
    due: &PendingUpdate,
    progress: Progress,
) -> Result<(), Failure> {
    let name = &due.plan.name;
    hosts.shell(name, &progress).await?;
    (installer.download(due, hosts.machine(name)?, &progress)).await
}

pub(super) async fn restart(
    hosts: Hosts<'_>,
    installer: Installer<'_>,
    api: Connector<'_>,
    due: &PendingUpdate,
    progress: Progress,
) -> Result<(), Failure> {
    let name = &due.plan.name;
    hosts.shell(name, &progress).await?;
    let ready = drain::ready_pods(&api.kube()?, name).await?;
    let held = match due.restarts_api() {
        true => Some(Held::by(name, api).await),
        false => None,
    };
    (installer.update(due, hosts.machine(name)?, &progress)).await?;
    if let Some(held) = held {
        held.release(api).await;
    }
    // A restarted kubelet reports its pods as not ready until it has probed them.
    drain::await_ready(&api.kube()?, name, &ready, &progress).await
}

pub(super) async fn rejoin(
    hosts: Hosts<'_>,
    config: &ClusterConfig,
    api: Connector<'_>,
    due: &PendingUpdate,
    progress: Progress,
) -> Result<(), Failure> {
    let (plan, kube) = (&due.plan, api.kube()?);
    if due.restarts_api() {
        hosts.sync_targets(None).await?;
    }
    let is_new = |info: &NodeSystemInfo| {
        let mut versions = due.versions.iter();
        versions.all(|(_, wanted)| is_release_of(&info.kubelet_version, wanted))
    };
    await_report(api, &plan.name, is_new, &progress).await?;
    if due.components.contains(&NodeComponent::Credential) {
        let machine = hosts.machine(&plan.name)?.clone();
        certify(config, plan, kube.clone(), machine, progress).await?;
    }
    hosts.ssh_pool.leave_unless_bastion(plan);
    drain::uncordon(&kube, &plan.name).await
}

/// Waits until a machine's kubelet reports what `is_new` wants.
pub(super) async fn await_report(
    api: Connector<'_>,
    name: &str,
    is_new: impl Fn(&NodeSystemInfo) -> bool,
    progress: &Progress,
) -> Result<(), Failure> {
    let (nodes, start) = (Api::<Node>::all(api.kube()?.client()), Instant::now());
    loop {
        let node = nodes.get(name).await;
        let node = node.map_err(|error| from_kube(error.into()))?;
        let info = node.status.as_ref().and_then(|it| it.node_info.as_ref());
        if silence(&node).is_none() && info.is_some_and(&is_new) {
            return Ok(());
        }
        if start.elapsed() > PATIENCE {
            let message = format!("the kubelet of {name} has not reported since it started");
            return Err(Failure::permanent(message));
        }
        progress.status("waiting for its kubelet to report");
        progress.pause(POLL).await?;
    }
}

/// Builders add their own suffixes to what a kubelet reports.
fn is_release_of(reported: &str, wanted: &Version) -> bool {
    let (major, minor, patch) = (wanted.major, wanted.minor, wanted.patch);
    let rest = reported.strip_prefix(&format!("v{major}.{minor}.{patch}"));
    rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
}
