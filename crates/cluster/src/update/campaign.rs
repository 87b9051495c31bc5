//! What the passes and moves of one operation share.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kedger_addons::Frozen;
use kedger_cloud::{Cloud, Intent, Inventory, Offer};
use kedger_distro::etcd::Database;
use kedger_engine::Failure;
use kedger_spec::{Problems, Role, Spec};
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
use crate::{Error, Kedger, blueprint, cloud_credential, clouds, expiry, maintenance, serial};

pub(super) struct Campaign<'k> {
    pub kedger: &'k Kedger,
    /// As its manifests want it.
    pub cluster: Cluster,
    pub ledger: Arc<Ledger>,
    pub cloud: Box<dyn Cloud>,
    pub offer: Offer,
    /// Of the version that the manifests want.
    pub releases: Releases,
    /// The charts' versions that an upgrade has found.
    pub chart_pins: Option<Frozen>,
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
    /// Whether programs or charts are to change their versions, even if Kubernetes keeps its own.
    pub awaits_patches: bool,
    /// Of each etcd cluster that needs it, the database of one member.
    pub to_defragment: Vec<Database>,
    /// Whether the cloud has something that can carry the state's serial.
    pub has_resources: bool,
    /// Whether it lacks that serial.
    pub is_unstamped: bool,
    /// Whether the operation has begun to change the cluster.
    pub has_begun: bool,
    /// Whether a new pod has been seen to start.
    pub has_seen_pod_start: bool,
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
        if cluster.spec.components.always_allow {
            return Err(Problems::from(clouds::always_allow(None)).into());
        }
        let stored = record.clone();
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
            let name = &cluster.spec.name;
            let known = etcd_volumes(&widest);
            let mut verdict = serial::check_inventory(name, &stored, &*inventory, &known);
            let observing = async {
                if update.phase == Phase::Infrastructure || verdict.is_err() {
                    return Vec::new();
                }
                let shells = fleet.control_planes(&blueprint, &machines).await;
                let (kept, databases, ()) = tokio::join!(
                    serial::check_machines(name, stored.serial, &shells),
                    maintenance::databases(&cluster, &shells),
                    expiry::observe(&cluster, &ledger, &shells),
                );
                verdict = kept;
                databases
            };
            let seeing = async {
                let seen = Seen::look(&cluster, &record, machines.clone(), update.phase).await?;
                if seen.api_answers() {
                    // Installing asks again, and fails for what fails here.
                    _ = cloud_credential::keep(&*cloud, &cluster.kube(&cluster.api(&record)?)?)
                        .await;
                }
                Ok::<_, Failure>(seen)
            };
            let (seen, mut databases) = tokio::join!(seeing, observing);
            if verdict.is_err()
                && (update.apply || !kedger.has_moved_on(name, stored.serial).await?)
            {
                verdict?;
            }
            databases
                .retain(|it| maintenance::needs_defragmenting(it) && record.restoration.is_none());
            let has_resources = !inventory.volumes_besides(&[]).is_empty();
            let notes = Notes {
                to_defragment: databases,
                has_resources,
                is_unstamped: (stored.journal.is_none() || stored.founded)
                    && inventory
                        .serial()
                        .is_none_or(|it| it.value != stored.serial),
                ..Notes::default()
            };
            Ok((
                offer,
                Sight {
                    inventory,
                    seen: seen?,
                },
                notes,
            ))
        };
        let (offer, sight, notes) = kedger.unless_interrupted(Box::pin(looking)).await?;
        if update.phase == Phase::Cluster {
            Box::pin(kedger.forget_operators_key(&cluster.spec.name, &ledger, update.apply))
                .await?;
        }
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
            chart_pins: None,
            notes: Mutex::new(notes),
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

    /// Whether the cluster is to get versions that no machine has been given yet.
    pub fn awaits_upgrade(&self) -> bool {
        let wanted = &self.cluster.spec.kubernetes_version;
        let awaits_patches = self.notes().awaits_patches;
        awaits_patches
            || (self.ledger).read(|record| record.version().is_some_and(|running| running < wanted))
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

fn etcd_volumes(spec: &Spec) -> Vec<String> {
    let members = spec
        .etcd
        .iter()
        .flat_map(|etcd| etcd.members.iter().map(move |member| (etcd, member)));
    members
        .map(|(etcd, member)| spec.volume_name(etcd, member))
        .collect()
}
