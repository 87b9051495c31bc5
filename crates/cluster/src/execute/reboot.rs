//! Rebooting a machine that is in use.

use kedger_cloud::MachinePlan;
use kedger_distro::power;
use kedger_engine::{Failure, Progress};
use kedger_spec::Role;
use kedger_workloads::drain;

use super::POLL;
use super::leases::Held;
use super::restart::await_report;
use crate::observe::{Connector, Hosts};
use crate::store::writer::StateWriter;

/// Without `api`, it waits only until the machine has booted.
pub(super) async fn reboot(
    hosts: Hosts<'_>,
    state: &StateWriter,
    api: Option<Connector<'_>>,
    plan: &MachinePlan,
    progress: Progress,
) -> Result<(), Failure> {
    let (name, before) = (&plan.name, state.machine(&plan.name).reboot_from);
    let held = match api.filter(|_| plan.role == Role::ControlPlane) {
        Some(api) => Some(Held::by(name, api).await),
        None => None,
    };
    let shell = hosts.shell(name, &progress).await?;
    if Some(power::boot_id(&shell).await?) == before {
        power::reboot(&shell).await?;
    }
    let boot = loop {
        progress.status("waiting for it to boot");
        // A connection from before the reboot may hang rather than break.
        hosts.ssh_pool.leave(name);
        if let Some(shell) = hosts.try_connect(name).await
            && let Ok(Ok(boot)) = tokio::time::timeout(POLL * 25, power::boot_id(&shell)).await
            && Some(&boot) != before.as_ref()
        {
            break boot;
        }
        progress.pause(POLL).await?;
    };
    if let Some(api) = api.filter(|_| plan.role != Role::Bastion) {
        if let Some(held) = held {
            held.release(api).await;
            hosts.sync_targets(None).await?;
        }
        await_report(api, name, |info| info.boot_id == boot, &progress).await?;
        drain::uncordon(&api.kube()?, name).await?;
    }
    (state.store_machine(name, |entry| entry.reboot_from = None)).await
}
