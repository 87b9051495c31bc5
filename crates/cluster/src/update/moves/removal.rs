//! Removing machines that are in use: for good, or so that a pass makes them anew.

use kedger_cloud::MachinePlan;
use kedger_engine::{Action, Failure, Progress};
use kedger_spec::Role;

use super::super::Up;
use super::super::campaign::Campaign;
use super::vacate::Purpose;
use crate::Error;
use crate::record::{MachineRecord, Record};

impl Campaign<'_> {
    /// Removes machines that need no drain.
    pub(in crate::update) async fn discard(&self, machines: &[String]) -> Result<(), Error> {
        if machines.is_empty() {
            return Ok(());
        }
        let view = self.glance().await?;
        let up = view.up();
        for name in machines {
            let work = |name: &String, progress| up.remove(name.clone(), progress);
            self.each((Action::Delete, "machine"), [name], work).await?;
        }
        Ok(())
    }

    /// Drains and removes the machines that their groups have no room for: workers first, and
    /// control planes one at a time.
    pub(in crate::update) async fn see_off_leavers(&self) -> Result<(), Error> {
        let is_leaving = |record: &Record| record.machines.values().any(|entry| entry.leaving);
        while self.ledger.read(is_leaving) {
            let view = self.glance().await?;
            let up = view.up();
            let machines = up.recipe.blueprint.machines.iter();
            let leavers: Vec<_> = machines.filter(|plan| up.entry(plan).leaving).collect();
            let Some(first) = leavers.iter().max_by_key(|plan| plan.role) else {
                break;
            };
            let group = leavers.iter().filter(|plan| plan.group == first.group);
            let size = u32::try_from(group.clone().count()).unwrap_or(u32::MAX);
            let limits = up.recipe.cluster.group(first)?.rolling_update.limits(size);
            let batch: Vec<_> = group
                .take(limits.unavailable.max(1) as usize)
                .copied()
                .collect();
            self.see_off(&up, &batch).await?;
        }
        Ok(())
    }

    pub(in crate::update) async fn see_off(
        &self,
        up: &Up<'_>,
        batch: &[&MachinePlan],
    ) -> Result<(), Error> {
        self.vacate(up, batch, Purpose::Shutdown).await?;
        self.stand_by(up, batch).await?;
        let names = batch.iter().map(|plan| &plan.name);
        let work = |name: &String, progress| up.remove(name.clone(), progress);
        self.each((Action::Delete, "machine"), names, work).await
    }
}

impl Up<'_> {
    async fn remove(&self, name: String, progress: Progress) -> Result<(), Failure> {
        let name = name.as_str();
        let known = self.ledger.read(|record| {
            let entry = record.machines.get(name)?;
            Some((entry.clone(), record.role(entry)))
        });
        let Some((entry, role)) = known else {
            return Ok(());
        };
        (self
            .ledger
            .store(|record| record.machine(name, |entry| entry.removing = true)))
        .await?;
        if role == Some(Role::ControlPlane) {
            self.shut_down(name, entry.address.filter(|_| entry.leaving), &progress)
                .await?;
        }
        progress.status("removing it from the cloud");
        self.fleet.cloud.remove_machine(name).await?;
        // Others know a control plane or a bastion by its address, so its successor takes its place.
        let has_successor = role != Some(Role::Node) && !entry.leaving;
        if has_successor || !self.seen.api_answers() {
            return self
                .ledger
                .store(|record| record.machine(name, MachineRecord::vacate))
                .await;
        }
        self.retire(self.kube()?, name.to_owned()).await
    }

    /// Stops a control plane in good order, if it answers, and takes `member` out of etcd.
    async fn shut_down(
        &self,
        name: &str,
        member: Option<std::net::Ipv4Addr>,
        progress: &Progress,
    ) -> Result<(), Failure> {
        let cluster = &self.recipe.cluster;
        let (etcd, spec) = (cluster.distribution.etcd(), &cluster.spec);
        let plan = self
            .recipe
            .blueprint
            .control_planes()
            .find(|plan| plan.name == name);
        let plan = plan.filter(|plan| plan.is_set_up);
        let shell = self.knock(name).await.filter(|_| plan.is_some());
        if let Some((shell, plan)) = shell.as_ref().zip(plan) {
            progress.status("stopping its API server");
            let held = self.leases_of(plan).await;
            cluster.distribution.stop_serving(shell).await?;
            if self.recipe.blueprint.control_planes().count() > 1 {
                self.free_leases(held).await;
            }
        }
        if let Some(address) = member {
            progress.status("taking it out of etcd");
            etcd.dismiss(&self.healthy_peer(Some(name)).await?, spec, address)
                .await?;
        }
        match &shell {
            Some(shell) => etcd.stop(shell, spec).await,
            None => Ok(()),
        }
    }
}
