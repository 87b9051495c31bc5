//! Spare servers. Only a running server proves that Nova has capacity for a machine's replacement, but the
//! replacement may need the machine's port and volumes. So a server without either holds the capacity
//! while the machine is removed, and is deleted just before the replacement is ordered.

use futures::future::{join_all, try_join_all};
use kedger_cloud::MachinePlan;
use kedger_engine::{Failure, FailureKind, Progress};
use kedger_spec::Spec;
use serde_json::json;

use super::order::Order;
use super::volumes;
use crate::layout::{Layout, boot_volume};
use crate::marks::SPARE;
use crate::model::{Server, Volume};
use crate::project::Project;
use crate::removal::{remove_server, remove_volume};

/// The microversion from which a server can be created without a network.
const NO_NETWORK: u16 = 37;

/// Creates a spare for each of the machines. If one cannot be created, all are deleted.
pub(crate) async fn reserve(
    project: &Project,
    layout: &Layout,
    spec: &Spec,
    machines: &[MachinePlan],
    progress: &Progress,
) -> Result<(), Failure> {
    if layout.microversion < NO_NETWORK {
        return Ok(());
    }
    // An earlier attempt may have left some.
    release(project).await.map_err(Failure::repeatable)?;
    let orders = (machines.iter()).map(|plan| order(project, layout, plan, progress));
    let outcomes = machines.iter().zip(join_all(orders).await);
    let failures: Vec<_> = outcomes
        .filter_map(|(plan, outcome)| Some((plan, outcome.err()?)))
        .collect();
    if failures.is_empty() {
        return Ok(());
    }
    release(project).await.map_err(Failure::repeatable)?;
    for (plan, failure) in failures {
        if failure.kind != FailureKind::Permanent {
            return Err(failure.repeatable());
        }
        let failure = failure.with("as", "a spare, before its predecessor is removed");
        // Nova and Cinder have no error codes for these, only messages.
        let said = failure.message.to_lowercase();
        if !said.contains("no valid host") && !said.contains("quota") {
            return Err(failure
                .with_other_help("nothing was removed; correct the cause, and run this again"));
        }
        let group = spec.group(&plan.group);
        if !group.is_some_and(|group| group.rolling_update.allows_delete_first(group.min_size)) {
            return Err(failure.with_other_help(
                "choose another flavor, or make room for one more server; or set spec.rollingUpdate.maxUnavailable, which without room lets machines go before their successors are certain",
            ));
        }
    }
    Ok(())
}

async fn order(
    project: &Project,
    layout: &Layout,
    plan: &MachinePlan,
    progress: &Progress,
) -> Result<(), Failure> {
    let order = Order::new(project, layout, plan, None, true)?;
    let boot = match order.boot.clone() {
        Some(fields) => Some(volumes::place(project, fields).await?),
        None => None,
    };
    let base = json!({ "server": { "networks": "none" } });
    order.place(&base, boot, &[], progress).await.map(drop)
}

/// Deletes the spares with their boot volumes.
async fn release(project: &Project) -> Result<(), Failure> {
    let mut spares: Vec<Server> = project.list().await?;
    spares.retain(|server| project.marks.purpose(server) == Some(SPARE));
    try_join_all(spares.iter().map(|one| remove_server(project, &one.id))).await?;
    let mut disks: Vec<Volume> = project.list_if_served().await?;
    disks.retain(|volume| project.marks.purpose(volume) == Some(&boot_volume(SPARE)));
    try_join_all(disks.iter().map(|one| remove_volume(project, &one.id))).await?;
    Ok(())
}
