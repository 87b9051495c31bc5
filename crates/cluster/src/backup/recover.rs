//! Bringing back a state that is lost, damaged or behind its cluster. No machine is changed.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kedger_backup::{Archive, StateCopy};
use kedger_engine::Failure;
use kedger_pki::Keys;
use kedger_plan::state::{ClusterRecord, KEYS, RECORD, RestoreStage};
use kedger_state::ClusterStore;

use crate::cluster::required;
use crate::store::journal::kept_by_control_planes;
use crate::store::writer::StateWriter;
use crate::{Error, Kedger};

const PURPOSE: &str = "recover state";

/// The copy of a state that was recovered, or would be.
#[derive(Clone, Debug)]
pub struct Recovery {
    pub name: String,
    /// Where the copy is.
    pub address: String,
    /// When the state was last seen to change.
    pub saved: Timestamp,
}

/// A copy of a state, and the archive that it was found in, if any.
type Found = (StateCopy, Option<Archive>);

impl Kedger {
    /// Finds the latest copy of a cluster's state: at `from`, or else with its backups and on its
    /// control planes. If asked to, it puts that in the store, unless the stored one is at least as new.
    pub async fn recover_state(
        &self,
        from: Option<&str>,
        name: Option<&str>,
        apply: bool,
    ) -> Result<Recovery, Error> {
        let recovering = async {
            let found = match (from, name) {
                (Some(from), _) => self.copies_at(from).await?,
                (None, Some(name)) => self.own_copies(name).await?,
                (None, None) => {
                    return Err(Failure::permanent("no cluster is named")
                        .help("give its name, or with --from the address of its backups")
                        .into());
                }
            };
            let (copy, archive) = choose(found, name)?;
            let target = self.store.cluster(&copy.cluster)?;
            let state = copy.open(&self.store)?;
            let manifests = state.manifests().await?;
            required::<Keys>(&state, KEYS).await?;
            let record: ClusterRecord = required(&state, RECORD).await?;
            require_older(&target, &record).await?;
            if apply {
                // They go first, since a state that is up to date is not recovered again.
                let beside = self.archive_at(None, &copy.cluster, &record.id)?;
                let elsewhere = archive.filter(|archive| !beside.shares_place_with(archive));
                if let Some(archive) = elsewhere.filter(|_| manifests.backup_store().is_none()) {
                    archive.copy_to(&beside).await?;
                }
                if target.has_files().await? {
                    let mut locked = target.lock(PURPOSE).await?;
                    require_older(&target, &record).await?;
                    state.overwrite(&mut locked, RECORD).await?;
                    locked.release().await?;
                } else {
                    state.copy_to(&self.store, PURPOSE).await?;
                }
                self.disarm_restore(&copy.cluster, record).await?;
            }
            Ok(Recovery {
                name: copy.cluster,
                address: copy.address,
                saved: copy.saved,
            })
        };
        self.unless_interrupted(Box::pin(recovering)).await
    }

    async fn copies_at(&self, address: &str) -> Result<Vec<Found>, Error> {
        let found = kedger_backup::search(&self.store, address, "--from").await?;
        Ok(found
            .into_iter()
            .map(|(copy, archive)| (copy, Some(archive)))
            .collect())
    }

    /// The copies that can be found from what remains of a cluster's state.
    async fn own_copies(&self, name: &str) -> Result<Vec<Found>, Error> {
        let store = self.store.cluster(name)?;
        let (manifests, record, keys) = tokio::join!(
            store.manifests(),
            store.read::<ClusterRecord>(RECORD),
            store.read::<Keys>(KEYS)
        );
        let mut found = self.copies_at(&store.blob_store()?.address()).await?;
        if let Some(address) = manifests.ok().as_ref().and_then(|it| it.backup_store()) {
            found.extend(self.copies_at(address).await?);
        }
        let Ok(Some(record)) = record else {
            return Ok(found);
        };
        found.retain(|(copy, _)| copy.cluster_id == record.id);
        if let Ok(Some(keys)) = keys {
            let asking = async {
                let cloud =
                    self.cloud_of(name, Some(&keys), &StateWriter::new(record.clone(), None))?;
                kept_by_control_planes(&*cloud, &keys, &record).await
            };
            for copy in asking.await.unwrap_or_else(|failure| vec![Err(failure)]) {
                match copy {
                    Ok(copy) => found.push((copy, None)),
                    Err(failure) => self.note(failure.message),
                }
            }
        }
        Ok(found)
    }

    /// The copy may be older than the restore's end, and doing it again would lose every write since.
    async fn disarm_restore(&self, name: &str, mut record: ClusterRecord) -> Result<(), Error> {
        if let Some(restore) = record
            .restore
            .take_if(|one| one.stage < RestoreStage::InPlace)
        {
            let locked = self.store.cluster(name)?.lock(PURPOSE).await?;
            locked.write(RECORD, &record).await?;
            let backup = restore.backup;
            self.note(format!("a restore of {backup} had begun; if it did not end, run `kedger restore cluster --backup {backup}`"));
        }
        Ok(())
    }
}

/// Fails unless the store has nothing of that name, or an older or a damaged state of the same cluster.
async fn require_older(store: &ClusterStore, copy: &ClusterRecord) -> Result<(), Error> {
    let (name, address) = (store.name(), store.address());
    let (manifests, record, keys) = tokio::join!(
        store.manifests(),
        store.read::<ClusterRecord>(RECORD),
        store.read::<Keys>(KEYS)
    );
    let stored = match record {
        Ok(Some(stored)) => stored,
        Ok(None) | Err(kedger_state::Error::Damaged { .. }) => return Ok(()),
        Err(error) => return Err(error.into()),
    };
    let is_whole = manifests.is_ok() && matches!(keys, Ok(Some(_)));
    let failure = if stored.id != copy.id {
        Failure::permanent(format!(
            "another cluster named {name} exists already in {address}"
        ))
        .help("nothing is overwritten; name another store with --state")
    } else if stored.serial > copy.serial || stored.serial == copy.serial && is_whole {
        Failure::permanent(format!(
            "{name} exists already in {address}, and no later copy of its state was found"
        ))
        .help("nothing is overwritten; if its backups are elsewhere, name that place with --from")
    } else {
        return Ok(());
    };
    Err(failure.into())
}

/// The one cluster that can be meant. Of several copies of its state, the latest counts.
fn choose(mut found: Vec<Found>, name: Option<&str>) -> Result<Found, Failure> {
    let describe = |found: &[Found]| {
        let lines = found.iter().map(|(copy, archive)| {
            let address = archive
                .as_ref()
                .map_or(copy.address.clone(), Archive::address);
            format!("{}, as of {}, in {address}", copy.cluster, copy.saved)
        });
        lines.collect::<Vec<_>>().join("\n")
    };
    let all = describe(&found);
    found.retain(|(copy, _)| name.is_none_or(|name| name == copy.cluster));
    let ids: BTreeSet<_> = found.iter().map(|(copy, _)| &copy.cluster_id).collect();
    if ids.len() > 1 {
        return Err(
            Failure::permanent("the backups of several clusters were found")
                .with("found", describe(&found))
                .help("choose one with --name, or give its own address with --from"),
        );
    }
    let latest = found
        .into_iter()
        .max_by_key(|(copy, _)| (copy.serial, copy.saved));
    latest.ok_or_else(|| {
        let whose = name.unwrap_or("any cluster");
        Failure::permanent(format!("no copy of the state of {whose} was found"))
            .with("found", all)
            .help("give --from the cluster's backupStore, or the state store that its backups were beside")
    })
}
