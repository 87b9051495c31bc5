//! Operations on etcd as a whole: finding a member with a quorum, backing up, and defragmenting.

use kedger_cloud::{Blueprint, MachinePlan};
use kedger_distro::Shell;
use kedger_distro::etcd::{Database, Maintenance, MemberList};
use kedger_engine::{Failure, FailureKind, Progress};
use kedger_plan::state::ClusterRecord;

use crate::Kedger;
use crate::backup::Reason;
use crate::cluster::Cluster;
use crate::observe::Hosts;
use crate::store::writer::StateWriter;

/// A control plane other than `but` that has a quorum, or else any that answers, with each etcd
/// cluster as it sees it.
pub(super) async fn members(
    cluster: &Cluster,
    hosts: Hosts<'_>,
    but: Option<&str>,
) -> Result<(Shell, Vec<MemberList>), Failure> {
    let (etcd, spec) = (cluster.distribution.etcd(), &cluster.spec);
    let unreachable = "no control plane can be reached over SSH";
    let mut outcome = Err(Failure::permanent(unreachable));
    for plan in hosts.blueprint.control_planes() {
        if but != Some(&plan.name)
            && let Some(shell) = hosts.try_connect(&plan.name).await
        {
            outcome = etcd
                .member_lists(&shell, spec)
                .await
                .map(|lists| (shell, lists));
        }
        // A learner does not accept membership changes.
        let votes = |list: &MemberList| {
            list.has_quorum() && list.voters().any(|one| Some(one.address) == plan.address)
        };
        if (outcome.as_ref()).is_ok_and(|(_, lists)| lists.iter().all(votes)) {
            break;
        }
    }
    outcome
}

/// A connection to a control plane other than `but`, whose etcd has a quorum if any has.
pub(super) async fn healthy_peer(
    cluster: &Cluster,
    hosts: Hosts<'_>,
    but: Option<&str>,
) -> Result<Shell, Failure> {
    // They may be booting.
    let found = members(cluster, hosts, but)
        .await
        .map_err(|failure| Failure {
            kind: FailureKind::Transient,
            ..failure
        });
    Ok(found?.0)
}

/// An upgrade stops each control plane in turn, so none may be down already.
pub(crate) async fn require_all_healthy(
    cluster: &Cluster,
    hosts: Hosts<'_>,
) -> Result<(), Failure> {
    let refusal = |cause: String| {
        Failure::permanent(format!("{} cannot be upgraded without a healthy etcd quorum", cluster.spec.name))
            .with("evidence", cause)
            .help("`kedger diagnose cluster` says what is wrong, and `kedger update cluster --yes` fixes most of it")
    };
    let found = members(cluster, hosts, None).await;
    let (_, lists) = found.map_err(|failure| refusal(failure.message))?;
    match lists.iter().find(|list| !list.is_whole()) {
        Some(list) => Err(refusal(format!("etcd {}: {list}", list.name))),
        None => Ok(()),
    }
}

pub(super) async fn back_up(
    kedger: &Kedger,
    cluster: &Cluster,
    hosts: Hosts<'_>,
    state: &StateWriter,
    progress: Progress,
) -> Result<(), Failure> {
    require_all_healthy(cluster, hosts).await?;
    let shell = healthy_peer(cluster, hosts, None).await?;
    let record = state.read(ClusterRecord::clone);
    let taking = kedger.back_up(cluster, &record, &shell, Reason::Upgrade);
    progress.status(taking.await?.id);
    Ok(())
}

/// Defragments the members on the control planes of `awaited`, one at a time.
pub(super) async fn defragment(
    cluster: &Cluster,
    hosts: Hosts<'_>,
    awaited: &Blueprint,
    database: &Database,
    progress: Progress,
) -> Result<(), Failure> {
    let (etcd, name) = (cluster.distribution.etcd(), &database.cluster);
    let via = healthy_peer(cluster, hosts, None).await?;
    // API servers compact by themselves, unless they cannot write.
    if database.is_full {
        etcd.maintain(&via, name, Maintenance::Compact).await?;
    }
    let is_running = |plan: &&MachinePlan| plan.is_set_up && hosts.seen.is_running(&plan.name);
    for plan in awaited.control_planes().filter(is_running) {
        progress.status(format!("defragmenting its member on {}", plan.name));
        let shell = hosts.shell(&plan.name, &progress).await?;
        etcd.maintain(&shell, name, Maintenance::Defragment).await?;
    }
    match database.is_full {
        true => etcd.maintain(&via, name, Maintenance::Disarm).await,
        false => Ok(()),
    }
}
