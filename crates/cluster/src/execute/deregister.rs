//! Taking a control plane out of the load balancer and out of etcd's leadership.

use std::time::Duration;

use kedger_cloud::MachinePlan;
use kedger_distro::etcd::MemberList;
use kedger_engine::{Failure, Progress};
use tokio::time::Instant;

use super::{POLL, Steps, etcd};
use crate::cluster::Cluster;
use crate::observe::Hosts;

/// How long etcd and the load balancer may take to see that the previous control plane is back.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) async fn deregister(
    steps: Steps<'_>,
    cluster: &Cluster,
    hosts: Hosts<'_>,
    plan: &MachinePlan,
    progress: Progress,
) -> Result<(), Failure> {
    let waiting = async {
        await_quorum_without(cluster, hosts, plan, &progress).await?;
        await_other_target(hosts, plan, &progress).await
    };
    match waiting.await {
        Err(failure) if steps.options.rolling.cloud_only => {
            (steps.kedger).note(format!("going on, though {}", failure.message));
        }
        outcome => outcome?,
    }
    hosts.sync_targets(Some(&plan.name)).await?;
    match hosts.try_connect(&plan.name).await {
        Some(shell) => (cluster.distribution.etcd().step_down(&shell, &cluster.spec)).await,
        None => Ok(()),
    }
}

/// Of two members neither can be spared, so then it is enough that both are healthy.
async fn await_quorum_without(
    cluster: &Cluster,
    hosts: Hosts<'_>,
    plan: &MachinePlan,
    progress: &Progress,
) -> Result<(), Failure> {
    let Some(address) = plan.address else {
        return Ok(());
    };
    let start = Instant::now();
    loop {
        let (_, lists) = etcd::members(cluster, hosts, Some(&plan.name)).await?;
        let needs_it = |list: &&MemberList| !list.can_spare(address) && !list.is_whole();
        let Some(list) = lists.iter().find(needs_it) else {
            return Ok(());
        };
        if start.elapsed() > PATIENCE {
            let (machine, etcd) = (&plan.name, &list.name);
            let message = format!("without {machine}, etcd {etcd} would have no quorum");
            return Err(Failure::permanent(message)
                .with("members", list)
                .help("`kedger diagnose cluster` says why the others are unhealthy"));
        }
        progress.status(format!("etcd {} cannot spare it yet: {list}", list.name));
        progress.pause(POLL).await?;
    }
}

async fn await_other_target(
    hosts: Hosts<'_>,
    plan: &MachinePlan,
    progress: &Progress,
) -> Result<(), Failure> {
    let start = Instant::now();
    loop {
        let targets = hosts
            .ssh_pool
            .cloud
            .balancer_health(hosts.blueprint)
            .await?;
        let mut others = targets.iter().filter(|it| Some(it.address) != plan.address);
        // A load balancer without health checks has no result to wait for.
        let checks = targets.iter().any(|one| one.healthy.is_some());
        if !checks || others.any(|one| one.healthy == Some(true)) {
            return Ok(());
        }
        if start.elapsed() > PATIENCE {
            let name = &plan.name;
            let message = format!("the load balancer finds no control plane healthy but {name}");
            return Err(Failure::permanent(message).help("`kedger diagnose cluster` says why"));
        }
        progress.status("waiting for the load balancer to find another control plane healthy");
        progress.pause(POLL * 5).await?;
    }
}
