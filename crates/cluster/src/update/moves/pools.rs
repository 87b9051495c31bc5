//! Removing autoscaled machines. The autoscaler makes their successors, if pods need any.

use std::collections::BTreeSet;

use kedger_cloud::MachinePlan;
use kedger_engine::{Action, Failure, Progress};

use super::vacate::Purpose;
use crate::pools::Standing;
use crate::record::Record;
use crate::update::campaign::Campaign;
use crate::update::observe::Seen;
use crate::update::{Depth, Roll, Up};
use crate::{Error, drain};

/// The autoscaler may have ordered more just before it was told.
const ROUNDS: usize = 3;

impl Campaign<'_> {
    /// Every autoscaled machine, and what is to become of it.
    pub(in crate::update) fn pool_servers(&self, seen: &Seen) -> Vec<(MachinePlan, Standing)> {
        let sightings = seen.sightings();
        self.ledger.read(|record| {
            let servers = sightings.iter().filter_map(|one| {
                let standing = (self.cluster).standing(&record.id, one, seen.node(&one.name))?;
                Some((record.pool_server(one)?, standing))
            });
            servers.collect()
        })
    }

    /// Those that an update removes, and why.
    pub(in crate::update) fn due_pool_servers(&self, seen: &Seen) -> Vec<(String, &'static str)> {
        let servers = self.pool_servers(seen).into_iter();
        let due = servers.filter_map(|(plan, standing)| match standing {
            _ if self.cluster.held.contains(&plan.group) => None,
            Standing::Due(reason) => Some((plan.name, reason)),
            Standing::Current | Standing::Stale(_) => None,
        });
        due.collect()
    }

    /// Removes the autoscaled machines that cannot stay, and forgets the pools that are not wanted.
    /// Call it once the control planes have all that they should.
    pub(in crate::update) async fn renew_pools(&self) -> Result<(), Error> {
        if !self.ledger.read(|record| record.has_had_pools) {
            return Ok(());
        }
        if !self.ledger.read(|record| record.has_ceded_ranges) {
            let cede = |record: &mut Record| record.has_ceded_ranges = true;
            self.ledger.store(cede).await?;
        }
        self.complete_pool_images().await?;
        self.give_pool_servers_defaults().await?;
        let former = self
            .ledger
            .read(|record| record.former_pools(&self.cluster));
        if former.is_empty() && self.due_pool_servers(&self.glance().await?.seen).is_empty() {
            return Ok(());
        }
        // The autoscaler is told first, or it would make more of the same.
        self.pass(Depth::Installed).await?;
        for _ in 0..ROUNDS {
            let due = self.due_pool_servers(&self.glance().await?.seen);
            if due.is_empty() {
                let forget = |record: &mut Record| {
                    record.pools.retain(|name, _| !former.contains(name));
                };
                return Ok(self.ledger.store(forget).await?);
            }
            let names = due.into_iter().map(|(name, _)| name).collect();
            self.remove_pool_servers(&names, &Roll::of_stale(true))
                .await?;
        }
        let failure = Failure::permanent("the autoscaler goes on making machines that cannot stay");
        Err(failure
            .help("see that only kedger's own autoscaler runs, and run this again")
            .into())
    }

    /// Drains and removes these, one at a time. It says whether it got to the end with consent.
    pub(in crate::update) async fn remove_pool_servers(
        &self,
        names: &BTreeSet<String>,
        roll: &Roll,
    ) -> Result<bool, Error> {
        for name in names {
            if !roll
                .has_consent(self.kedger, std::slice::from_ref(name))
                .await?
            {
                return Ok(false);
            }
            let view = self.glance().await?;
            let mut servers = self.pool_servers(&view.seen).into_iter();
            // The autoscaler may have been first.
            let Some((plan, _)) = servers.find(|(plan, _)| plan.name == *name) else {
                continue;
            };
            let is_last = Some(name) == names.last();
            let has_successor =
                (self.cluster.spec.group(&plan.group)).is_some_and(|one| one.autoscale);
            let waits = has_successor && !is_last && !self.care.cloud_only;
            self.remove_pool_server(&view.up(), &plan, waits).await?;
        }
        Ok(true)
    }

    /// With `waits`, it returns only once its pods have room elsewhere. Otherwise a whole pool would
    /// be gone before the autoscaler had made one machine.
    async fn remove_pool_server(
        &self,
        up: &Up<'_>,
        plan: &MachinePlan,
        waits: bool,
    ) -> Result<(), Error> {
        let kube = &up.kube()?;
        let homeless = match waits {
            true => Some(drain::count_homeless(kube).await?),
            false => None,
        };
        self.vacate(up, &[plan], Purpose::Shutdown).await?;
        let work = |plan: &MachinePlan, _| up.remove_pool_server(plan.name.clone());
        self.each((Action::Delete, "machine"), [plan], work).await?;
        let Some(before) = homeless else {
            return Ok(());
        };
        let work =
            |_, progress: Progress| async move { drain::await_room(kube, before, &progress).await };
        self.each((Action::Wait, "room for the pods of"), [plan], work)
            .await
    }
}

impl Up<'_> {
    async fn remove_pool_server(&self, name: String) -> Result<(), Failure> {
        self.fleet.cloud.remove_machine(&name).await?;
        match self.seen.api_answers() {
            true => self.retire(self.kube()?, name).await,
            false => Ok(()),
        }
    }
}
