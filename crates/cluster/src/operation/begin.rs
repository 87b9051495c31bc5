//! The beginning of an operation: the checks, the first observation, and the lookups.

use kedger_cloud::{Blueprint, Cloud, Intent, Inventory, Offer};
use kedger_plan::state::{Record, Releases};
use kedger_plan::{Scope, blueprint, surplus};
use kedger_spec::{Problems, Spec};
use kedger_state::Locked;

use super::{Operation, Options, Sight, Stamp};
use crate::cluster::Cluster;
use crate::desired::Desired;
use crate::execute::{Courier, Memory};
use crate::fleet::Fleet;
use crate::impossible::refuse_impossible;
use crate::ledger::Ledger;
use crate::observe::{Seen, Snapshot, faults};
use crate::settings::cluster_settings;
use crate::{Error, Kedger, Phase, cloud_credential, clouds, maintenance, serial, versions};

impl<'k> Operation<'k> {
    /// Does all that can fail by the operator's input, and stores nothing. In Terraform's state it
    /// first deletes the machines that an apply which was cut off never set up.
    pub async fn begin(
        kedger: &'k Kedger,
        (mut cluster, mut record): (Cluster, Record),
        locked: Option<Locked>,
        options: Options,
    ) -> Result<(Self, Sight), Error> {
        (kedger.settle_version(&mut cluster.spec, &mut record)).await?;
        refuse_impossible(&cluster, &record, None)?;
        if cluster.spec.components.always_allow {
            return Err(Problems::from(clouds::always_allow(None)).into());
        }
        let stored = record.clone();
        kedger.warn(versions::warnings(&cluster.spec, cluster.provider));
        kedger.let_restore_lapse(&mut record);
        cluster.enrol_pools(&mut record)?;
        let ledger = Ledger::new(record, locked);
        let cloud = kedger.cloud_of(&cluster.spec.name, Some(&cluster.keys), &ledger)?;
        let supply = kedger.supply(&cluster)?;
        let blueprint = ledger.stage(|record| {
            record.remember(&cluster.spec, cluster.keys.in_use());
            blueprint::draw(&cluster.spec, record, cluster.distribution.listeners())
        })?;
        if options.apply {
            Box::pin(kedger.take_over(&cluster, &*cloud, &ledger, options.deadline)).await?;
        }
        let survey = Survey {
            kedger,
            cluster: &cluster,
            cloud: &*cloud,
            ledger: &ledger,
            stored: &stored,
            options,
        };
        let surveying = Box::pin(survey.take(&blueprint));
        let (offer, mut sight) = kedger.unless_interrupted(surveying).await?;
        if options.phase == Phase::Cluster {
            let name = &cluster.spec.name;
            Box::pin(kedger.forget_operators_key(name, &ledger, options.apply)).await?;
        }
        offer.notes.iter().for_each(|note| kedger.note(note));
        let home = (stored.home.clone()).map_or_else(|| cluster.provider.home(), Ok)?;
        ledger.stage(|record| {
            record.home = Some(home);
            record.applied_by = Some(env!("CARGO_PKG_VERSION").to_owned());
            record.built_with = cluster_settings(&cluster);
            surplus::mark(&cluster.spec, record, &sight.seen);
        });
        let mut operation = Self {
            courier: Courier::new(kedger, supply.source()),
            stamp: Stamp::of(&stored, &*sight.inventory),
            memory: Memory::default(),
            desired: Desired {
                cluster,
                offer,
                supply,
                releases: Releases::new(),
                chart_pins: None,
                has_patches: false,
            },
            kedger,
            ledger,
            cloud,
            options,
        };
        let (lookup, desired) = operation.lookup();
        lookup.releases(desired, &sight.seen).await?;
        sight.seen = operation.with_drift(sight.seen).await?;
        Ok((operation, sight))
    }

    /// The desired files of failing machines are known only once the releases are.
    async fn with_drift(&self, seen: Seen) -> Result<Seen, Error> {
        let mut machines = seen.machines.values();
        if !machines.any(|it| it.fault.as_ref().is_some_and(|fault| fault.is_failing)) {
            return Ok(seen);
        }
        let (copy, scope) = (self.ledger.copy(), Scope::default());
        let snapshot = Snapshot::current(&self.desired, (&*self.cloud, &copy), seen, &scope)?;
        let comparing = async { Ok(faults::with_drift(snapshot).await) };
        self.kedger.unless_interrupted(Box::pin(comparing)).await
    }
}

/// The first observation, which also proves that the state is not behind the cluster.
struct Survey<'a> {
    kedger: &'a Kedger,
    cluster: &'a Cluster,
    cloud: &'a dyn Cloud,
    ledger: &'a Ledger,
    /// The record as it was read.
    stored: &'a Record,
    options: Options,
}

impl Survey<'_> {
    async fn take(self, blueprint: &Blueprint) -> Result<(Offer, Sight), Error> {
        let Self {
            cluster,
            cloud,
            ledger,
            stored,
            options,
            ..
        } = self;
        let (name, record) = (&cluster.spec.name, ledger.read(Record::clone));
        let widest = with_every_known_group(&cluster.spec, &record);
        let intent = match options.apply {
            true => Intent::Apply,
            false => Intent::Preview,
        };
        let offer = cloud
            .preflight(&widest, blueprint.listeners(), intent)
            .await;
        let offer = offer.map_err(Error::Failed)?;
        let inventory: Box<dyn Inventory> = cloud.inventory().await?;
        let sightings = inventory.machines();
        let mut verdict = serial::check_inventory(name, stored, &*inventory, &volumes(&widest));
        let on_machines = async {
            if options.phase == Phase::Infrastructure || verdict.is_err() {
                return Default::default();
            }
            let fleet = Fleet::new(cloud, &cluster.keys.ssh, ledger);
            let shells = fleet.control_planes(blueprint, &sightings).await;
            let (kept, databases, faults) = tokio::join!(
                serial::check_machines(name, stored.serial, &shells),
                maintenance::databases(cluster, &shells),
                faults::find(cluster, ledger, &fleet, (blueprint, &sightings)),
            );
            verdict = kept;
            (databases, faults)
        };
        let in_api = async {
            let seen = Seen::look(cluster, &record, sightings.clone(), options.phase).await?;
            if seen.api_answers {
                // Installing asks again, and fails for what fails here.
                _ = cloud_credential::keep(cloud, &cluster.kube(&cluster.api(&record)?)?).await;
            }
            Ok::<_, Error>(seen)
        };
        let (seen, (databases, faults)) = tokio::join!(in_api, on_machines);
        if verdict.is_err()
            && (options.apply || !self.kedger.has_moved_on(name, stored.serial).await?)
        {
            verdict?;
        }
        let mut seen = seen?;
        seen.summary.databases = databases;
        for (name, fault) in faults {
            seen.summary.machines.entry(name).or_default().fault = Some(fault);
        }
        Ok((offer, Sight { inventory, seen }))
    }
}

/// A group that the spec has dropped is in it too, but needs nothing from the cloud.
fn with_every_known_group(spec: &Spec, record: &Record) -> Spec {
    let mut widest = surplus::with_former_groups(spec, record, |_| true);
    let groups = widest.groups.iter_mut();
    let former = groups.filter(|group| spec.group(&group.name).is_none());
    former.for_each(|group| group.min_size = 0);
    widest
}

fn volumes(spec: &Spec) -> Vec<String> {
    let names = spec.etcd.iter().flat_map(|etcd| {
        let members = etcd.members.iter();
        members.map(move |member| spec.volume_name(etcd, member))
    });
    names.collect()
}
