//! What the passes and moves of one operation share, and the view that each of them starts from.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kedger_cloud::{Blueprint, Cloud, Intent, Inventory, MachinePlan, Offer};
use kedger_engine::Failure;
use kedger_spec::Role;
use kedger_state::Locked;
use tokio::sync::SetOnce;
use tokio::time::Instant;

use super::addons::Addons;
use super::courier::Courier;
use super::nodes::Roster;
use super::observe::Seen;
use super::{Care, Phase, Up, Update, departure};
use crate::cluster::Cluster;
use crate::diagnosis::{Investigator, Waiter, Watch};
use crate::downloads::Supply;
use crate::fleet::Fleet;
use crate::impossible::refuse_impossible;
use crate::ledger::Ledger;
use crate::recipe::Recipe;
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
    supply: Supply,
    /// Of the version that the cluster runs, while an upgrade is due and has not begun.
    earlier: Option<Releases>,
    courier: Courier,
    notes: Mutex<Notes>,
}

/// What a campaign has decided for itself, and need not store.
#[derive(Default)]
pub(super) struct Notes {
    /// The machines that a roll has yet to take.
    pub scheduled: BTreeSet<String>,
    /// The machines that are unwell and about to go, so that nothing waits for them.
    pub excused: BTreeSet<String>,
}

/// What exists at one moment.
pub(super) struct Sight {
    pub inventory: Box<dyn Inventory>,
    pub seen: Seen,
}

/// What the steps of one graph borrow.
pub(super) struct View<'c> {
    campaign: &'c Campaign<'c>,
    ledger: &'c Ledger,
    pub recipe: Recipe,
    /// The blueprint without the machines that nothing waits for.
    pub tended: Blueprint,
    pub fleet: Fleet<'c>,
    pub seen: Seen,
    pub addons: Addons,
}

impl<'k> Campaign<'k> {
    /// Does all that can fail by the operator's input, and stores nothing.
    pub async fn begin(
        kedger: &'k Kedger,
        (cluster, record): (Cluster, Record),
        locked: Option<Locked>,
        update: Update,
        care: Care,
        deadline: Instant,
    ) -> Result<(Self, Sight), Error> {
        refuse_impossible(&cluster, &record, None)?;
        let ledger = Ledger::new(record, locked);
        let cloud = cluster.cloud(&ledger)?;
        let supply = kedger.supply(&cluster)?;
        let port = cluster.distribution.api_port();
        let blueprint = ledger.stage(|record| {
            record.remember(&cluster.spec, &cluster.keys);
            blueprint::draw(&cluster.spec, record, port)
        })?;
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
            let offer = cloud.preflight(&widest, intent).await;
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
            record.built_with = cluster_settings(&cluster);
            departure::choose_leavers(&cluster, record, &sight.seen);
        });
        let mut campaign = Self {
            courier: Courier::new(kedger, supply.source()),
            releases: Releases::new(),
            earlier: None,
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
        let lacks_machines = staying().any(|(name, _)| !seen.is_set_up(name, &record));
        let is_behind = staying().any(|(_, entry)| {
            record.role(entry) != Some(Role::Bastion)
                && entry.kubernetes.as_ref().is_some_and(|v| v != wanted)
        });
        if let Some(running) = record.version().filter(|running| *running < wanted) {
            self.earlier = Some(self.releases_of(running, lacks_machines).await?);
        }
        self.releases = self
            .releases_of(wanted, lacks_machines || is_behind)
            .await?;
        let current = self.earlier.as_ref().unwrap_or(&self.releases);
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

    /// The cluster as it is now, for steps that make nothing in the cloud.
    pub async fn glance(&self) -> Result<View<'_>, Error> {
        let looking = async {
            let (machines, record) = (
                self.cloud.sightings().await?,
                self.ledger.read(Record::clone),
            );
            Ok(Seen::look(&self.cluster, &record, machines, Phase::Cluster).await?)
        };
        self.view(self.kedger.unless_interrupted(looking).await?)
    }

    /// The cluster as it can be now: with the machines that have yet to leave, and at the version
    /// that it has been given.
    pub fn view(&self, seen: Seen) -> Result<View<'_>, Error> {
        let mut cluster = self.cluster.clone();
        let record = self.ledger.read(Record::clone);
        let lingering = departure::lingering(&record, &seen);
        cluster.spec =
            departure::with_former_groups(&cluster.spec, &record, |name| lingering.contains(name));
        if let Some(running) = record.version() {
            cluster.spec.kubernetes_version = running.clone();
        }
        let recipe = self.recipe(cluster, &self.ledger, &lingering)?;
        let mut view = self.assemble(recipe, &self.ledger, seen)?;
        let excused = self.notes().excused.clone();
        let View { tended, seen, .. } = &mut view;
        tended.machines.retain(|plan| {
            let is_leaving = lingering.contains(&plan.name);
            !(excused.contains(&plan.name) || is_leaving && departure::can_do_without(plan, seen))
        });
        Ok(view)
    }

    /// The cluster as it will be in the end. What its steps would store goes to `scratch`.
    pub fn goal<'c>(&'c self, scratch: &'c Ledger, seen: Seen) -> Result<View<'c>, Error> {
        self.assemble(self.final_recipe(scratch)?, scratch, seen)
    }

    pub fn final_recipe(&self, scratch: &Ledger) -> Result<Recipe, Failure> {
        scratch.stage(|record| record.adopt(&self.releases));
        self.recipe(self.cluster.clone(), scratch, &BTreeSet::new())
    }

    /// A copy of the record, whose changes are never stored.
    pub fn scratch(&self) -> Arc<Ledger> {
        Ledger::new(self.ledger.read(Record::clone), None)
    }

    fn recipe(
        &self,
        cluster: Cluster,
        ledger: &Ledger,
        lingering: &BTreeSet<String>,
    ) -> Result<Recipe, Failure> {
        let port = cluster.distribution.api_port();
        let mut blueprint =
            ledger.stage(|record| blueprint::draw_with(&cluster.spec, record, port, lingering))?;
        let releases = ledger.read(|record| record.releases.clone());
        let coming = self.releases.values();
        blueprint.downloads = self.supply.served(releases.values().chain(coming));
        Ok(Recipe {
            cluster,
            blueprint,
            offer: self.offer.clone(),
            releases,
            mirror: self.supply.url(),
        })
    }

    fn assemble<'c>(
        &'c self,
        recipe: Recipe,
        ledger: &'c Ledger,
        seen: Seen,
    ) -> Result<View<'c>, Error> {
        Ok(View {
            campaign: self,
            ledger,
            tended: recipe.blueprint.clone(),
            fleet: Fleet::new(&*self.cloud, &self.cluster.keys.ssh, ledger),
            addons: self.kedger.no_addons(&recipe.cluster.spec)?,
            recipe,
            seen,
        })
    }
}

impl View<'_> {
    /// Finds out what the add-ons need, so that a pass can install them.
    pub async fn add_addons(&mut self, update: Update) -> Result<(), Error> {
        let campaign = self.campaign;
        let context = (&self.recipe, &*campaign.cloud, self.ledger, &self.seen);
        let preparing = (campaign.kedger).prepare_addons(context, update, campaign.deadline);
        self.addons = preparing.await?;
        Ok(())
    }

    /// Leaves for a later pass what must wait for the control planes: traffic to one that has yet to
    /// restart, and new workers, which may not be newer than any API server.
    pub fn hold_back(&mut self) {
        let (record, blueprint) = (self.ledger.read(Record::clone), &mut self.recipe.blueprint);
        let is_restarting = |plan: &&MachinePlan| {
            record
                .machines
                .get(&plan.name)
                .is_some_and(|entry| entry.restarting)
        };
        let (restarting, others): (Vec<_>, Vec<_>) =
            blueprint.control_planes().partition(is_restarting);
        if !others.is_empty() {
            blueprint.withdrawn = restarting.iter().map(|plan| plan.name.clone()).collect();
        }
        if record.oldest_among(|role| role == Role::ControlPlane) < record.version() {
            for blueprint in [blueprint, &mut self.tended] {
                (blueprint.machines)
                    .retain(|plan| plan.role != Role::Node || self.seen.exists(&plan.name));
            }
        }
    }

    pub fn up(&self) -> Up<'_> {
        let cluster = &self.recipe.cluster;
        let investigator = Investigator::new(cluster, &self.tended, self.ledger, Ok(&self.fleet));
        Up {
            kedger: self.campaign.kedger,
            care: self.campaign.care,
            recipe: &self.recipe,
            tended: &self.tended,
            ledger: self.ledger,
            fleet: &self.fleet,
            watch: Watch::new(investigator, Waiter::Mender),
            courier: &self.campaign.courier,
            rescuing: tokio::sync::Mutex::default(),
            resources_exist: SetOnce::new(),
            examiner: tokio::sync::Mutex::default(),
            seen: &self.seen,
            roster: Roster::default(),
            addons: &self.addons,
            backups: None,
            scheduled: self.campaign.notes().scheduled.clone(),
        }
    }
}
