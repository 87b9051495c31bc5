//! Installing the backup schedule on control planes over SSH, and running it once as a check.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kedger_backup::{BackupCredentials, MANAGE_SCRIPT, Schedule, Target, generation, sha256};
use kedger_cloud::Cloud;
use kedger_distro::Shell;
use kedger_engine::Failure;
use kedger_mirror::{Event, Location};
use kedger_plan::blueprint;
use kedger_plan::state::{ClusterRecord, RECORD};
use kedger_release::{AGE_VERSION, Tool};
use kedger_state::{Cipher, Place};
use serde_json::Value;
use tokio::sync::Mutex;

use super::SETTING;
use crate::access::ssh_pool::SshPool;
use crate::cluster::Cluster;
use crate::diagnosis::maintenance::in_one_line;
use crate::error::{from_mirror, from_state};
use crate::store::writer::StateWriter;
use crate::{Error, Kedger};

/// A schedule, and the folder on this computer that it needs, if any.
pub(crate) struct ScheduleSetup {
    pub schedule: Schedule,
    pub folder: Option<PathBuf>,
    /// Why backups stay on the control planes, if they do.
    why_local: Option<Failure>,
    /// Whether a first run has put a backup in the store.
    pub has_stored: AtomicBool,
    /// The mirror that age comes from. The lock makes control planes take turns to fill the cache.
    mirror: Mutex<Option<String>>,
}

impl Kedger {
    /// Finds out what schedule the control planes should have, and stages their bucket credentials.
    pub(crate) async fn arrange_backups(
        &self,
        cluster: &Cluster,
        state: &StateWriter,
    ) -> Result<ScheduleSetup, Failure> {
        let (spec, record) = (&cluster.spec, state.read(ClusterRecord::clone));
        let archive = self.archive(spec, &record)?;
        let (place, address) = (archive.blob_store().place(), archive.address());
        let (mut folder, mut backup_credentials) = (None, None);
        let target = match place {
            Place::Folder(path) => {
                let shared = cluster.provider.shared_folder();
                folder = shared.map(|_| path);
                shared
                    .map(|path| Target::Folder(path.to_owned()))
                    .ok_or_else(|| {
                        Failure::permanent("machines cannot write to a folder on this computer")
                            .help(format!(
                                "set {SETTING} to a bucket or a container, or move the state to one"
                            ))
                    })
            }
            Place::Bucket { bucket, prefix }
            | Place::Container {
                container: bucket,
                prefix,
            } => {
                let chosen =
                    BackupCredentials::choose(&self.store, &address, record.backup_credentials)
                        .await?;
                backup_credentials = chosen.clone().ok();
                chosen.map(|backup_credentials| Target::Bucket {
                    bucket,
                    prefix,
                    backup_credentials: Box::new(backup_credentials),
                })
            }
        };
        state.stage(|record| record.backup_credentials = backup_credentials);
        let cipher = async { self.store.cluster(&spec.name)?.cipher().await };
        let cipher = cipher.await.map_err(|error| from_state(&error))?;
        let public_key = cipher.as_ref().map(Cipher::public_key);
        let schedule = Schedule {
            cluster: spec.name.clone(),
            cluster_id: record.id,
            kubernetes_version: spec.kubernetes_version.clone(),
            etcd: spec.etcd.iter().map(|etcd| etcd.name.clone()).collect(),
            interval: spec.backups.interval,
            retention_days: spec.backups.retention_days,
            generation: generation(&cluster.keys, public_key.as_deref())?,
            public_key,
            age_version: AGE_VERSION,
            address,
            target: target.clone().ok(),
            proxy_variables: spec.proxy_variables(),
            snapshot_script: cluster.distribution.snapshot_script(),
        };
        Ok(ScheduleSetup {
            schedule,
            folder,
            why_local: target.err(),
            has_stored: AtomicBool::new(false),
            mirror: Mutex::new(self.mirror.clone().or(spec.file_repository.clone())),
        })
    }

    /// An earlier kedger gave control planes the operator's own S3 key, and so put it in the state
    /// and in its copies. This takes it out of the copies, and then stages its removal.
    pub(crate) async fn forget_operators_key(
        &self,
        name: &str,
        state: &StateWriter,
        apply: bool,
    ) -> Result<(), Error> {
        if state.read(|record| {
            record
                .backup_credentials
                .as_ref()
                .is_none_or(|backup_credentials| backup_credentials.is_separate)
        }) {
            return Ok(());
        }
        self.note("control planes hold an operator's own S3 key, which an update takes from them and from the state; replace that key, and give them their own in KEDGER_BACKUP_ACCESS_KEY_ID and KEDGER_BACKUP_SECRET_ACCESS_KEY");
        let remove = |record: &mut Value| {
            let is_operators = record["uplink"]["isSeparate"] == false;
            if is_operators {
                record["uplink"] = Value::Null;
            }
            is_operators
        };
        for archive in self
            .backup_locations(name)
            .await?
            .archives()
            .filter(|_| apply)
        {
            if let Err(failure) = archive.edit_states(&self.store, RECORD, remove).await {
                self.note(format!(
                    "the copies of the state in {} may still hold that key: {}",
                    archive.address(),
                    failure.message
                ));
            }
        }
        state.stage(|record| record.backup_credentials = None);
        Ok(())
    }

    /// Prepares the backup store for a control plane's schedule.
    pub(crate) async fn prepare_archive(
        &self,
        setup: &ScheduleSetup,
        cloud: &dyn Cloud,
        machine: &str,
    ) -> Result<(), Failure> {
        // If this fails, so does the schedule's first run, and the operation's end tells why.
        self.quiet().keep_state_copy(&setup.schedule.cluster).await;
        match &setup.folder {
            Some(folder) => cloud.share_folder(machine, folder).await,
            None => Ok(()),
        }
    }

    pub(crate) async fn install_schedule(
        &self,
        setup: &ScheduleSetup,
        (cloud, state): (&dyn Cloud, &StateWriter),
        shell: &Shell,
    ) -> Result<(), Failure> {
        let (schedule, name) = (&setup.schedule, shell.machine());
        let note = |print: String| {
            state.store(|record| record.machine(name, |entry| entry.schedule = Some(print)))
        };
        // First, so that a failed download leaves the present schedule running.
        if schedule.public_key.is_some() {
            self.install_age(setup, shell).await?;
        }
        // If this were interrupted and the spec reverted, the machine would seem to have its old schedule.
        note(String::new()).await?;
        self.prepare_archive(setup, cloud, name).await?;
        let archive =
            kedger_distro::setup::pack(&schedule.files(name)?).map_err(Failure::permanent)?;
        let words = ["sh", "-c", MANAGE_SCRIPT, "manage", "install"];
        let output = shell.attempt(&words, archive.as_slice()).await?;
        if !output.success() {
            return Err(Failure::permanent(format!("the backup schedule of {name} does not work"))
                .with("evidence", output.stderr)
                .help("the cluster itself is not affected; correct the backup store or KEDGER_BACKUP_*, and run `kedger update cluster --yes`"));
        }
        (setup.has_stored).fetch_or(output.stdout.starts_with("stored "), Ordering::Relaxed);
        if let Some(cause) = &setup.why_local {
            self.note(format!(
                "scheduled backups stay on the control planes: {}",
                in_one_line(cause)
            ));
        }
        note(schedule.fingerprint(name)?).await
    }

    /// Uploads age from this computer's cache, unless the machine has that very build.
    async fn install_age(&self, setup: &ScheduleSetup, shell: &Shell) -> Result<(), Failure> {
        let arch = shell.run(&["uname", "-m"]).await?;
        let age = Tool::Age(arch.trim().parse().map_err(Failure::permanent)?);
        let kedger = self.clone();
        let report = Arc::new(move |event| {
            if let Event::Warning(text) = event {
                kedger.note(text);
            }
        });
        let mirror = setup.mirror.lock().await;
        let from = mirror.as_deref().map(Location::parse).transpose();
        let from = from.map_err(|error| from_mirror(&error))?;
        let cached = Box::pin(kedger_mirror::cached_tool(age, from.as_ref(), report)).await;
        drop(mirror);
        let path = cached.map_err(|error| from_mirror(&error))?;
        let program = tokio::fs::read(&path).await.map_err(|cause| {
            Failure::permanent(format!("cannot read {}: {cause}", path.display()))
        })?;
        let sum = sha256(&program);
        let words = |verb| ["sh", "-c", MANAGE_SCRIPT, "manage", verb, &sum];
        if shell
            .attempt(&words("has-age"), tokio::io::empty())
            .await?
            .success()
        {
            return Ok(());
        }
        let output = shell.attempt(&words("put-age"), program.as_slice()).await?;
        if !output.success() {
            let message = format!("cannot install age on {}", shell.machine());
            return Err(Failure::permanent(message).with("evidence", output.stderr));
        }
        Ok(())
    }

    /// Tells control planes that their backups have another place or another key. It changes nothing else.
    pub(super) async fn renew_schedules(&self, name: &str) -> Result<(), Error> {
        let work = async |locked| {
            let (cluster, record) = match self.applied(name).await? {
                Some(manifests) => self.quiet().open_with(manifests).await?,
                None => self.quiet().open(name).await?,
            };
            let blueprint = blueprint::draw(
                &cluster.spec,
                &mut record.clone(),
                cluster.distribution.listeners(),
            )?;
            let had = record.machines.clone();
            let state = StateWriter::new(record, Some(locked));
            let setup = self.arrange_backups(&cluster, &state).await?;
            let mut due = Vec::new();
            for (machine, has) in had
                .iter()
                .filter_map(|(name, entry)| Some((name, entry.schedule.as_ref()?)))
            {
                due.extend((*has != setup.schedule.fingerprint(machine)?).then_some(machine));
            }
            if due.is_empty() {
                return Ok(());
            }
            self.require_current(name).await?;
            let cloud = self.cloud_of(name, Some(&cluster.keys), &state)?;
            let ssh_pool = SshPool::new(&*cloud, &cluster.keys.ssh, &state);
            let shells = ssh_pool
                .control_planes(&blueprint, &ssh_pool.instances().await?)
                .await;
            for machine in due {
                let shell = shells.iter().find(|shell| shell.machine() == machine);
                let shell = shell.ok_or_else(|| {
                    Failure::permanent(format!("{machine} does not answer over SSH"))
                })?;
                self.install_schedule(&setup, (&*cloud, &state), shell)
                    .await?;
            }
            Ok(())
        };
        let store = self.store.cluster(name)?;
        let record = store.read::<ClusterRecord>(RECORD).await.ok().flatten();
        if record.is_none_or(|record| {
            record
                .machines
                .values()
                .all(|entry| entry.schedule.is_none())
        }) {
            return Ok(());
        }
        match self
            .holding(&store, "renewing the backup schedule", work)
            .await
        {
            Err(Error::Failed(failures)) => {
                let failure = Failure::permanent(
                    "the state is changed, but scheduled backups no longer reach the backup store",
                )
                .help(format!(
                    "run `kedger update cluster --name {name} --state {} --yes`",
                    self.store
                ));
                Err(Error::Failed([failures, vec![failure]].concat()))
            }
            outcome => outcome,
        }
    }
}

impl ScheduleSetup {
    pub fn describe(&self) -> String {
        let Schedule {
            interval,
            address,
            target,
            ..
        } = &self.schedule;
        let interval = jiff::SignedDuration::try_from(*interval).unwrap_or_default();
        match target {
            Some(_) => format!("every {interval:#}, on its own disk and to {address}"),
            None => format!("every {interval:#}, on its own disk only"),
        }
    }
}
