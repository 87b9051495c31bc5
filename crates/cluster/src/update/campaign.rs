//! What the passes and moves of one operation share.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kedger_cloud::{Cloud, Intent, Inventory, Offer};
use kedger_release::Release;
use kedger_spec::Role;
use kedger_state::Locked;
use tokio::time::Instant;

use super::courier::Courier;
use super::observe::Seen;
use super::{Care, Phase, Update, departure};
use crate::cluster::Cluster;
use crate::downloads::Supply;
use crate::fleet::Fleet;
use crate::impossible::refuse_impossible;
use crate::ledger::Ledger;
use crate::record::{Record, Releases};
use crate::settings::cluster_settings;
use crate::{Error, Kedger, blueprint, expiry};

pub(super) struct Campaign<'k> {
    pub kedger: &'k Kedger,
    /// As its manifests want it.
    pub cluster: Cluster,
    pub ledger: Arc<Ledger>,
    pub cloud: Box<dyn Cloud>,
    pub offer: Offer,
    /// Of the version that the manifests want.
    pub releases: Releases,
    pub update: Update,
    pub care: Care,
    pub deadline: Instant,
    pub supply: Supply,
    pub courier: Courier,
    notes: Mutex<Notes>,
}

/// What a campaign has decided for itself, and need not store.
#[derive(Default)]
pub(super) struct Notes {
    /// The machines that a roll has yet to take.
    pub scheduled: BTreeSet<String>,
    /// The machines that are unwell and about to go, so that nothing waits for them.
    pub excused: BTreeSet<String>,
    /// Whether the last graph found the API at the address that it had.
    pub api_stays: bool,
}

/// What exists at one moment.
pub(super) struct Sight {
    pub inventory: Box<dyn Inventory>,
    pub seen: Seen,
}

impl<'k> Campaign<'k> {
    /// Does all that can fail by the operator's input, and stores nothing.
    pub async fn begin(
        kedger: &'k Kedger,
        (mut cluster, mut record): (Cluster, Record),
        locked: Option<Locked>,
        update: Update,
        care: Care,
        deadline: Instant,
    ) -> Result<(Self, Sight), Error> {
        kedger
            .settle_version(&mut cluster.spec, &mut record)
            .await?;
        refuse_impossible(&cluster, &record, None)?;
        kedger.warn(crate::versions::warnings(&cluster.spec, cluster.provider));
        kedger.let_restore_lapse(&mut record);
        record.enrol_pools(&cluster)?;
        let ledger = Ledger::new(record, locked);
        let cloud = kedger.cloud_of(&cluster.spec.name, Some(&cluster.keys), &ledger)?;
        let supply = kedger.supply(&cluster)?;
        let listeners = cluster.distribution.listeners();
        let blueprint = ledger.stage(|record| {
            record.remember(&cluster.spec, &cluster.keys);
            blueprint::draw(&cluster.spec, record, listeners)
        })?;
        if update.apply {
            Box::pin(kedger.take_over(&cluster, &*cloud, &ledger, deadline)).await?;
        }
        let record = ledger.read(Record::clone);
        let looking = async {
            let intent = match update.apply {
                true => Intent::Apply,
                false => Intent::Preview,
            };
            let mut widest = departure::with_former_groups(&cluster.spec, &record, |_| true);
            // A group that is leaving needs nothing from the cloud.
            let former = widest
                .groups
                .iter_mut()
                .filter(|group| cluster.spec.group(&group.name).is_none());
            former.for_each(|group| group.min_size = 0);
            let offer = cloud.preflight(&widest, listeners, intent).await;
            let offer = offer.map_err(Error::Failed)?;
            let inventory = cloud.inventory().await?;
            let machines = inventory.machines();
            let fleet = Fleet::new(&*cloud, &cluster.keys.ssh, &ledger);
            let observing = async {
                if update.phase == Phase::Cluster {
                    expiry::observe(&cluster, &blueprint, &ledger, &fleet, &machines).await;
                }
            };
            let seeing = Seen::look(&cluster, &record, machines.clone(), update.phase);
            let (seen, ()) = tokio::join!(seeing, observing);
            let seen = seen?;
            Ok((offer, Sight { inventory, seen }))
        };
        let (offer, sight) = kedger.unless_interrupted(looking).await?;
        offer.notes.iter().for_each(|note| kedger.note(note));
        let home = record.home.map_or_else(|| cluster.provider.home(), Ok)?;
        ledger.stage(|record| {
            record.home = Some(home);
            record.applied_by = Some(env!("CARGO_PKG_VERSION").to_owned());
            record.built_with = cluster_settings(&cluster);
            departure::choose_leavers(&cluster, record, &sight.seen);
        });
        let mut campaign = Self {
            courier: Courier::new(kedger, supply.source()),
            releases: Releases::new(),
            notes: Mutex::default(),
            kedger,
            cluster,
            ledger,
            cloud,
            offer,
            update,
            care,
            deadline,
            supply,
        };
        campaign.find_releases(&sight.seen).await?;
        Ok((campaign, sight))
    }

    async fn find_releases(&mut self, seen: &Seen) -> Result<(), Error> {
        let record = self.ledger.read(Record::clone);
        let wanted = &self.cluster.spec.kubernetes_version;
        let staying = || record.machines.iter().filter(|(_, entry)| !entry.leaving);
        // A pool may be the first to need an architecture, and its user data holds the sums.
        let is_unknown = |group: &kedger_spec::Group| {
            let arch = self.offer.architectures.get(&group.name);
            group.autoscale
                && arch
                    .is_some_and(|arch| !record.releases.get(arch).is_some_and(Release::has_sums))
        };
        let lacks_machines = staying().any(|(name, _)| !seen.is_set_up(name, &record))
            || self.cluster.spec.groups.iter().any(is_unknown);
        let is_behind = staying().any(|(_, entry)| {
            record.role(entry) != Some(Role::Bastion)
                && entry.kubernetes.as_ref().is_some_and(|v| v != wanted)
        });
        // Until an upgrade has begun, new machines get the version that the cluster runs.
        let mut earlier = None;
        if let Some(running) = record.version().filter(|running| *running < wanted) {
            earlier = Some(self.releases_of(running, lacks_machines).await?);
        }
        self.releases = self
            .releases_of(wanted, lacks_machines || is_behind)
            .await?;
        let current = earlier.as_ref().unwrap_or(&self.releases);
        self.ledger.stage(|record| record.adopt(current));
        Ok(())
    }

    /// Makes sure that new machines can have their downloads, before any is removed for one.
    pub async fn secure_downloads(&mut self) -> Result<(), Error> {
        let version = &self.cluster.spec.kubernetes_version;
        self.releases = self.releases_of(version, true).await?;
        if !self.awaits_upgrade() {
            self.ledger.stage(|record| record.adopt(&self.releases));
        }
        Ok(())
    }

    async fn releases_of(
        &self,
        version: &semver::Version,
        needed: bool,
    ) -> Result<Releases, Error> {
        let (frozen, mut architectures) = self.ledger.read(|record| {
            let machines = record.machines.values();
            let architectures: BTreeSet<_> = machines.filter_map(|entry| entry.arch).collect();
            (record.releases.clone(), architectures)
        });
        architectures.extend(self.offer.architectures.values());
        let (supply, deadline) = (&self.supply, self.deadline);
        match self.update.apply && needed {
            true => {
                let providing =
                    (self.kedger).provide(supply, version, &architectures, &frozen, deadline);
                providing.await
            }
            false => Ok(supply.foresee(version, &architectures, &frozen).await?),
        }
    }

    /// Whether the manifests want a version that no machine has been given yet.
    pub fn awaits_upgrade(&self) -> bool {
        let wanted = &self.cluster.spec.kubernetes_version;
        (self.ledger).read(|record| record.version().is_some_and(|running| running < wanted))
    }

    /// Whether some machines have been given a version that others lack.
    pub fn is_amid_upgrade(&self) -> bool {
        self.ledger.read(|record| {
            let nodes = record
                .machines
                .values()
                .filter(|entry| entry.set_up && record.role(entry) != Some(Role::Bastion));
            let mut versions = nodes.filter_map(|entry| entry.kubernetes.as_ref());
            record.founded && versions.any(|version| Some(version) != record.version())
        })
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn look(&self) -> Result<Sight, Error> {
        let looking = async {
            let inventory = self.cloud.inventory().await?;
            let record = self.ledger.read(Record::clone);
            let seen = Seen::look(
                &self.cluster,
                &record,
                inventory.machines(),
                self.update.phase,
            );
            let seen = seen.await?;
            Ok(Sight { inventory, seen })
        };
        self.kedger.unless_interrupted(looking).await
    }
}
