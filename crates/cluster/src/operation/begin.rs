//! The beginning of an operation: the checks, the first observation, and the lookups.

use kedger_cloud::{Blueprint, Cloud, Intent, Inventory, PreflightResult};
use kedger_plan::state::{ClusterRecord, Releases};
use kedger_plan::{Scope, blueprint, surplus};
use kedger_spec::{Problems, Spec};
use kedger_state::Locked;

use super::{FullObservation, Operation, Options, SerialTracker};
use crate::access::cloud_credential;
use crate::access::ssh_pool::SshPool;
use crate::cluster::Cluster;
use crate::desired::immutable::refuse_impossible;
use crate::desired::settings::cluster_settings;
use crate::desired::{Desired, cloud_checks, versions};
use crate::diagnosis::maintenance;
use crate::execute::{Memory, Uploader};
use crate::observe::{Observation, Snapshot, faults};
use crate::store::serial;
use crate::store::writer::StateWriter;
use crate::{Error, Kedger, Phase};

impl<'k> Operation<'k> {
    /// Does everything that bad input can make fail, and stores nothing. In Terraform's state it
    /// first deletes the machines that an interrupted apply never set up.
    pub async fn begin(
        kedger: &'k Kedger,
        (mut cluster, mut record): (Cluster, ClusterRecord),
        locked: Option<Locked>,
        options: Options,
    ) -> Result<(Self, FullObservation), Error> {
        (kedger.settle_version(&mut cluster.spec, &mut record)).await?;
        refuse_impossible(&cluster, &record, None)?;
        if cluster.spec.components.always_allow {
            return Err(Problems::from(cloud_checks::always_allow(None)).into());
        }
        let stored = record.clone();
        kedger.warn(versions::warnings(&cluster.spec, cluster.provider));
        kedger.let_restore_lapse(&mut record);
        cluster.register_pools(&mut record)?;
        let state = StateWriter::new(record, locked);
        let cloud = kedger.cloud_of(&cluster.spec.name, Some(&cluster.keys), &state)?;
        let download_source = kedger.download_source(&cluster)?;
        let blueprint = state.stage(|record| {
            record.remember(&cluster.spec, cluster.keys.in_use());
            blueprint::draw(&cluster.spec, record, cluster.distribution.listeners())
        })?;
        if options.apply {
            Box::pin(kedger.take_over(&cluster, &*cloud, &state, options.deadline)).await?;
        }
        let survey = Survey {
            kedger,
            cluster: &cluster,
            cloud: &*cloud,
            state: &state,
            stored: &stored,
            options,
        };
        let surveying = Box::pin(survey.take(&blueprint));
        let (preflight, mut observation) = kedger.unless_interrupted(surveying).await?;
        if options.phase == Phase::Cluster {
            let name = &cluster.spec.name;
            Box::pin(kedger.forget_operators_key(name, &state, options.apply)).await?;
        }
        preflight.notes.iter().for_each(|note| kedger.note(note));
        let location = (stored.location.clone()).map_or_else(
            || {
                cluster
                    .provider
                    .default_location(&kedger.dependencies.environment)
            },
            Ok,
        )?;
        state.stage(|record| {
            record.location = Some(location);
            record.applied_by = Some(env!("CARGO_PKG_VERSION").to_owned());
            record.built_with = cluster_settings(&cluster);
            surplus::mark(&cluster.spec, record, &observation.seen);
        });
        let mut operation = Self {
            uploader: Uploader::new(kedger, download_source.source()),
            serial_tracker: SerialTracker::of(&stored, &*observation.inventory),
            memory: Memory::default(),
            desired: Desired {
                cluster,
                preflight,
                download_source,
                releases: Releases::new(),
                chart_pins: None,
                has_patches: false,
            },
            kedger,
            state,
            cloud,
            options,
        };
        let (lookup, desired) = operation.lookup();
        lookup.releases(desired, &observation.seen).await?;
        observation.seen = operation.with_drift(observation.seen).await?;
        Ok((operation, observation))
    }

    /// The desired files of failing machines are known only once the releases are.
    async fn with_drift(&self, seen: Observation) -> Result<Observation, Error> {
        let mut machines = seen.machines.values();
        if !machines.any(|it| it.fault.as_ref().is_some_and(|fault| fault.is_failing)) {
            return Ok(seen);
        }
        let (copy, scope) = (self.state.copy(), Scope::default());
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
    state: &'a StateWriter,
    /// The record as it was read.
    stored: &'a ClusterRecord,
    options: Options,
}

impl Survey<'_> {
    async fn take(
        self,
        blueprint: &Blueprint,
    ) -> Result<(PreflightResult, FullObservation), Error> {
        let Self {
            cluster,
            cloud,
            state,
            stored,
            options,
            ..
        } = self;
        let (name, record) = (&cluster.spec.name, state.read(ClusterRecord::clone));
        let widest = with_every_known_group(&cluster.spec, &record);
        let intent = match options.apply {
            true => Intent::Apply,
            false => Intent::Preview,
        };
        let preflight = cloud
            .preflight(&widest, blueprint.listeners(), intent)
            .await;
        let preflight = preflight.map_err(Error::Failed)?;
        let inventory: Box<dyn Inventory> = cloud.inventory().await?;
        let instances = inventory.machines();
        let mut verdict = serial::check_inventory(name, stored, &*inventory, &volumes(&widest));
        let on_machines = async {
            if options.phase == Phase::Infrastructure || verdict.is_err() {
                return Default::default();
            }
            let ssh_pool = SshPool::new(cloud, &cluster.keys.ssh, state);
            let shells = ssh_pool.control_planes(blueprint, &instances).await;
            let (kept, databases, faults) = tokio::join!(
                serial::check_machines(name, stored.serial, &shells),
                maintenance::databases(cluster, &shells),
                faults::find(cluster, state, &ssh_pool, (blueprint, &instances)),
            );
            verdict = kept;
            (databases, faults)
        };
        let in_api = async {
            let seen =
                Observation::look(cluster, &record, instances.clone(), options.phase).await?;
            if seen.api_answers {
                // Installing the add-ons tries this again, and reports any error.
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
        let set_up = blueprint.machines.iter().filter(|plan| plan.is_set_up);
        let running = set_up
            .map(|plan| &plan.name)
            .filter(|it| seen.is_running(it));
        let uninspected =
            running.filter(|it| options.phase == Phase::Cluster && !faults.contains_key(*it));
        seen.uninspected = uninspected.cloned().collect();
        for (name, fault) in faults {
            seen.summary.machines.entry(name).or_default().fault = fault;
        }
        Ok((preflight, FullObservation { inventory, seen }))
    }
}

/// A group that the spec has dropped is in it too, but needs nothing from the cloud.
fn with_every_known_group(spec: &Spec, record: &ClusterRecord) -> Spec {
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
