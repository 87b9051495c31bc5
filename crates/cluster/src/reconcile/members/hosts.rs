//! The control planes, as they become reachable while other steps create them.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use kedger_cloud::{Infrastructure, Machine, MachinePlan};
use kedger_distro::Shell;
use kedger_distro::etcd::{ControlPlane, DataDirectory};
use kedger_engine::{Failure, Handle};
use kedger_plan::state::RestoreStage;

use super::super::machines::powered;
use super::EtcdSteps;

const CONNECT_LIMIT: Duration = Duration::from_secs(3);

/// A control plane of the blueprint.
pub(super) struct EtcdHost<'a> {
    pub plan: &'a MachinePlan,
    /// Whether this reconciliation sets it up.
    pub is_arriving: bool,
    /// Whether this reconciliation sets it up, starts it, gives it a volume, or restores it.
    pub is_awaited: bool,
    /// `None` if nothing is to wait for it.
    machine: Option<Handle<Machine>>,
    /// The devices of its volumes, by etcd cluster.
    devices: BTreeMap<String, Handle<String>>,
}

impl EtcdHost<'_> {
    /// Its machine, once that is on.
    pub fn machine(&self) -> Option<&Machine> {
        self.machine.as_ref()?.known()
    }

    pub fn address(&self) -> Option<Ipv4Addr> {
        self.machine()
            .map(|machine| machine.address)
            .or(self.plan.address)
    }
}

impl<'a> EtcdSteps<'a> {
    pub(super) fn hosts(
        &self,
        infrastructure: &Infrastructure,
    ) -> Result<Vec<EtcdHost<'a>>, Failure> {
        let is_restoring = self.is_restore_before(RestoreStage::Serving);
        let host = |plan: &'a MachinePlan| {
            let machine = powered(infrastructure, plan)?;
            let is_in_scope = is_restoring
                || self
                    .awaited
                    .machines
                    .iter()
                    .any(|one| one.name == plan.name);
            let is_set_up = self
                .state
                .read(|record| self.seen.is_set_up(&plan.name, record));
            let volumes = self.config.volumes(plan).into_iter();
            let devices: BTreeMap<_, _> = volumes
                .filter_map(|(etcd, name)| Some((etcd, infrastructure.volumes.get(&name)?.clone())))
                .collect();
            let is_ready = is_set_up
                && machine.known().is_some()
                && devices.values().all(|device| device.known().is_some());
            Ok(EtcdHost {
                plan,
                is_arriving: is_in_scope && !is_set_up,
                is_awaited: is_restoring || (is_in_scope && !is_ready),
                machine: is_in_scope.then_some(machine),
                devices,
            })
        };
        self.config.blueprint.control_planes().map(host).collect()
    }

    /// Its machine, once that is on and has its permanent host key.
    pub(super) fn arrived<'p>(&self, host: &'p EtcdHost) -> Option<&'p Machine> {
        let machine = host.machine()?;
        let is_settled = self.state.read(|record| {
            let entry = record.machines.get(&host.plan.name);
            entry.is_some_and(|entry| entry.host_key_replaced)
        });
        is_settled.then_some(machine)
    }

    /// A connection to it, if it can be reached right now.
    pub(super) async fn call_on(&self, host: &EtcdHost<'a>) -> Option<Shell> {
        let trying = self
            .ssh_pool
            .try_connect(&host.plan.name, self.arrived(host)?, CONNECT_LIMIT);
        trying.await.ok()
    }

    /// What its volumes hold. A machine that has outlived a volume is told of the new one.
    pub(super) async fn stores_of(
        &self,
        host: &EtcdHost<'a>,
        shell: &Shell,
    ) -> Result<BTreeMap<String, DataDirectory>, Failure> {
        let cluster = &self.config.cluster;
        let etcd = cluster.distribution.etcd();
        let stores = etcd.stores(shell, &cluster.spec).await?;
        for (name, device) in &host.devices {
            let is_lacking = self.seen.exists(&host.plan.name)
                && stores.get(name) == Some(&DataDirectory::Absent);
            if let Some(device) = device.known().filter(|_| is_lacking) {
                etcd.mount(shell, name, device).await?;
            }
        }
        Ok(stores)
    }

    pub(super) fn plane(
        &self,
        host: &EtcdHost<'a>,
        shell: Shell,
    ) -> Result<ControlPlane<'a>, Failure> {
        let unplaced = || Failure::permanent(format!("{} has no address", host.plan.name));
        Ok(ControlPlane {
            shell,
            node: self.config.node(host.plan)?,
            address: host.address().ok_or_else(unplaced)?,
        })
    }
}
