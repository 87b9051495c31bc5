//! Detects a stale state: one that is behind its cluster.
//!
//! An operation that changes a cluster raises the serial in its state, and records it in the cloud,
//! both before its first change and after its last. Control planes and the backup store get it with
//! their copies of the state. A state with a lower serial than any of those may change nothing.

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use kedger_cloud::{Inventory, Serial};
use kedger_distro::{Shell, journal};
use kedger_engine::Failure;
use kedger_plan::state::{ClusterRecord, RECORD};

use crate::cluster::required;
use crate::store::journal::is_unknown;
use crate::store::writer::StateWriter;
use crate::{Error, Kedger};

/// How long a command that changes only the state waits for the cloud and for the backup store.
const PATIENCE: Duration = Duration::from_secs(5);
const RECOVER: &str = "name the store that has the later state, or bring this one up to date with `kedger recover state`";

/// Serials follow the clock, so that of two copies of one state, the one used later has the higher serial.
pub(crate) fn next(serial: u64) -> u64 {
    (serial + 1).max(Timestamp::now().as_millisecond().unsigned_abs())
}

fn behind(name: &str, evidence: String) -> Failure {
    Failure::permanent(format!(
        "the state of {name} is behind its cluster, so nothing was changed"
    ))
    .with_code("state-behind")
    .about(name)
    .with("evidence", evidence)
}

fn when(serial: u64) -> String {
    let time = i64::try_from(serial)
        .ok()
        .and_then(|it| Timestamp::from_millisecond(it).ok());
    time.map_or_else(|| serial.to_string(), |time| format!("{time:.0}"))
}

fn check_cloud(name: &str, record: &ClusterRecord, serial: Option<Serial>) -> Result<(), Failure> {
    let Some(Serial { value, removal }) = serial.filter(|it| it.value > record.serial) else {
        return Ok(());
    };
    let evidence = format!(
        "the cloud has recorded a change by a state of {}",
        when(value)
    );
    Err(behind(name, evidence).help(format!(
        "{RECOVER}. If that state is lost for good, {removal}"
    )))
}

/// Fails if the cloud has a later serial, or a machine or an etcd volume that is not in the state.
/// `volumes` are the volumes that the state has.
pub(crate) fn check_inventory(
    name: &str,
    record: &ClusterRecord,
    inventory: &dyn Inventory,
    volumes: &[String],
) -> Result<(), Failure> {
    check_cloud(name, record, inventory.serial())?;
    // Terraform loses an interrupted run's state, so its unknown machines are checked by their journals.
    if record.journal.is_some() {
        return Ok(());
    }
    let machines = inventory.machines().into_iter();
    let machines = machines.filter(|seen| seen.pool.is_none() && is_unknown(record, seen));
    let machines = machines.map(|seen| format!("machine {}", seen.name));
    let volumes = inventory.volumes_besides(volumes).into_iter();
    let unknown: Vec<_> = machines
        .chain(volumes.map(|name| format!("volume {name}")))
        .collect();
    if unknown.is_empty() {
        return Ok(());
    }
    let evidence = format!(
        "the cloud has these with the cluster's ID, and the state has never heard of them: {}",
        unknown.join(", ")
    );
    Err(behind(name, evidence).help(format!(
        "{RECOVER}. If that state is lost for good, look at what they hold before you remove any in the cloud"
    )))
}

/// Fails if one of these control planes keeps a later state. One that does not answer proves nothing.
pub(crate) async fn check_machines(
    name: &str,
    serial: u64,
    shells: &[Shell],
) -> Result<(), Failure> {
    let asking = shells.iter().map(|shell| async move {
        let kept = tokio::time::timeout(PATIENCE, journal::serial(shell)).await;
        Some((kept.ok()?.ok()??, shell.machine()))
    });
    match join_all(asking).await.into_iter().flatten().max() {
        Some((kept, machine)) if kept > serial => {
            Err(behind(name, format!("{machine} keeps a state of {}", when(kept))).help(RECOVER))
        }
        _ => Ok(()),
    }
}

impl Kedger {
    /// For a command that changes only the state, and so must work without the cloud's credentials.
    /// It fails if the cloud or the backup store answers, and knows of a later state.
    pub(crate) async fn require_current(&self, name: &str) -> Result<(), Error> {
        let record: ClusterRecord = required(&self.store.cluster(name)?, RECORD).await?;
        let in_cloud = async {
            let cloud = self
                .cloud_of(name, None, &StateWriter::new(record.clone(), None))
                .ok()?;
            cloud.serial().await.ok()?
        };
        let with_backups = async {
            let found = self.backup_locations(name).await.ok()?;
            let copies = join_all(found.archives().map(|archive| archive.state())).await;
            copies
                .into_iter()
                .flatten()
                .flatten()
                .max_by_key(|copy| copy.serial)
        };
        let asking = async {
            Ok(tokio::join!(
                tokio::time::timeout(PATIENCE, in_cloud),
                tokio::time::timeout(PATIENCE, with_backups)
            ))
        };
        let (serial, copy) = self.unless_interrupted(Box::pin(asking)).await?;
        check_cloud(name, &record, serial.ok().flatten())?;
        match copy
            .ok()
            .flatten()
            .filter(|copy| copy.serial > record.serial)
        {
            Some(copy) => {
                let evidence = format!("{} is a state of {}", copy.address, when(copy.serial));
                Err(behind(name, evidence).help(RECOVER).into())
            }
            None => Ok(()),
        }
    }

    /// Whether another command may have changed the cluster since a preview read its state.
    pub(crate) async fn has_moved_on(&self, name: &str, serial: u64) -> Result<bool, Error> {
        let store = self.store.cluster(name)?;
        let is_locked = !store.holders().await?.is_empty();
        Ok(is_locked || required::<ClusterRecord>(&store, RECORD).await?.serial > serial)
    }
}
