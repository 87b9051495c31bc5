//! The control planes, as they become reachable while other steps make them.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use kedger_cloud::{Infrastructure, Machine, MachinePlan};
use kedger_distro::Shell;
use kedger_distro::etcd::{Plane, Store};
use kedger_engine::{Failure, Handle};

use super::super::machines::powered;
use super::EtcdSteps;
use kedger_plan::state::RestoreStage;

const KNOCK: Duration = Duration::from_secs(3);

/// A control plane of the blueprint.
pub(super) struct Post<'a> {
    pub plan: &'a MachinePlan,
    /// Whether this pass sets it up.
    pub is_arriving: bool,
    /// Whether this pass sets it up, starts it, gives it a volume, or restores it.
    pub is_awaited: bool,
    /// `None` if nothing is to wait for it.
    machine: Option<Handle<Machine>>,
    /// Of its volumes, by etcd cluster.
    devices: BTreeMap<String, Handle<String>>,
}

impl Post<'_> {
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
    pub(super) fn posts(&self, infrastructure: &Infrastructure) -> Result<Vec<Post<'a>>, Failure> {
        let is_restoring = self.is_restore_before(RestoreStage::Serving);
        let post = |plan: &'a MachinePlan| {
            let machine = powered(infrastructure, plan)?;
            let is_tended = is_restoring
                || self
                    .awaited
                    .machines
                    .iter()
                    .any(|one| one.name == plan.name);
            let is_set_up = self
                .ledger
                .read(|record| self.seen.is_set_up(&plan.name, record));
            let volumes = self.recipe.volumes(plan).into_iter();
            let devices: BTreeMap<_, _> = volumes
                .filter_map(|(etcd, name)| Some((etcd, infrastructure.volumes.get(&name)?.clone())))
                .collect();
            let is_ready = is_set_up
                && machine.known().is_some()
                && devices.values().all(|device| device.known().is_some());
            Ok(Post {
                plan,
                is_arriving: is_tended && !is_set_up,
                is_awaited: is_restoring || (is_tended && !is_ready),
                machine: is_tended.then_some(machine),
                devices,
            })
        };
        self.recipe.blueprint.control_planes().map(post).collect()
    }

    /// Its machine, once that is on and has a host key that will stay.
    pub(super) fn arrived<'p>(&self, post: &'p Post) -> Option<&'p Machine> {
        let machine = post.machine()?;
        let is_settled = self.ledger.read(|record| {
            let entry = record.machines.get(&post.plan.name);
            entry.is_some_and(|entry| entry.host_key_replaced)
        });
        is_settled.then_some(machine)
    }

    /// A connection to it, if one can be had now.
    pub(super) async fn call_on(&self, post: &Post<'a>) -> Option<Shell> {
        let knocking = self
            .fleet
            .knock(&post.plan.name, self.arrived(post)?, KNOCK);
        knocking.await.ok()
    }

    /// What its volumes hold. A machine that has outlived a volume is told of the new one.
    pub(super) async fn stores_of(
        &self,
        post: &Post<'a>,
        shell: &Shell,
    ) -> Result<BTreeMap<String, Store>, Failure> {
        let cluster = &self.recipe.cluster;
        let etcd = cluster.distribution.etcd();
        let stores = etcd.stores(shell, &cluster.spec).await?;
        for (name, device) in &post.devices {
            let is_lacking =
                self.seen.exists(&post.plan.name) && stores.get(name) == Some(&Store::Absent);
            if let Some(device) = device.known().filter(|_| is_lacking) {
                etcd.mount(shell, name, device).await?;
            }
        }
        Ok(stores)
    }

    pub(super) fn plane(&self, post: &Post<'a>, shell: Shell) -> Result<Plane<'a>, Failure> {
        let unplaced = || Failure::permanent(format!("{} has no address", post.plan.name));
        Ok(Plane {
            shell,
            node: self.recipe.node(post.plan)?,
            address: post.address().ok_or_else(unplaced)?,
        })
    }
}
