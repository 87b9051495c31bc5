//! Rebooting machines that are in use.

use kedger_cloud::MachinePlan;
use kedger_distro::power;
use kedger_engine::{Action, Failure, Progress};
use kedger_spec::Role;

use super::vacate::Purpose;
use crate::update::campaign::Campaign;
use crate::update::{POLL, Up};
use crate::{Error, drain};

impl Campaign<'_> {
    pub(in crate::update) async fn reboot(
        &self,
        up: &Up<'_>,
        batch: &[&MachinePlan],
    ) -> Result<(), Error> {
        self.vacate(up, batch, Purpose::Shutdown).await?;
        self.stand_by(up, batch).await?;
        let work = |plan, progress| up.reboot(plan, progress);
        let outcome = self.each((Action::Wait, "reboot of"), batch.iter().copied(), work);
        up.explained(outcome.await).await
    }
}

impl Up<'_> {
    async fn reboot(&self, plan: &MachinePlan, progress: Progress) -> Result<(), Failure> {
        let (name, before) = (&plan.name, self.entry(plan).reboot_from);
        let held = self.leases_of(plan).await;
        let shell = self.shell(name, &progress).await?;
        if Some(power::boot_id(&shell).await?) == before {
            power::reboot(&shell).await?;
        }
        let boot = loop {
            progress.status("waiting for it to boot");
            // A connection from before the reboot may hang rather than break.
            self.fleet.leave(name);
            if let Some(shell) = self.knock(name).await
                && let Ok(Ok(boot)) = tokio::time::timeout(POLL * 25, power::boot_id(&shell)).await
                && Some(&boot) != before.as_ref()
            {
                break boot;
            }
            progress.pause(POLL).await?;
        };
        if plan.role != Role::Bastion && !self.care.cloud_only {
            if plan.role == Role::ControlPlane {
                self.free_leases(held).await;
                self.aim(None).await?;
            }
            self.await_report(plan, |info| info.boot_id == boot, &progress)
                .await?;
            drain::uncordon(&self.kube()?, name).await?;
        }
        self.note_on(plan, |entry| entry.reboot_from = None).await
    }
}
