//! Rebuilding a lost state from the copy that is kept with the backups. No machine is touched.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kedger_backup::{Archive, StateCopy};
use kedger_engine::Failure;
use kedger_pki::Keys;

use crate::cluster::required;
use crate::record::{KEYS, RECORD, Record, RestoreStage};
use crate::{Error, Kedger};

/// The copy of a state that was recovered, or would be.
#[derive(Clone, Debug)]
pub struct Recovery {
    pub name: String,
    /// Where the copy is.
    pub address: String,
    /// When the state was last seen to change.
    pub saved: Timestamp,
}

impl Kedger {
    /// Finds the state of a cluster at `from`, which is where its backups went, and if asked to,
    /// puts it in a store that has no cluster of that name.
    pub async fn recover_state(
        &self,
        from: &str,
        name: Option<&str>,
        apply: bool,
    ) -> Result<Recovery, Error> {
        let recovering = async {
            let found = kedger_backup::search(&self.store, from, "--from").await?;
            let (copy, archive) = choose(found, name)?;
            self.require_room(&copy.cluster).await?;
            let state = copy.open(&self.store)?;
            let manifests = state.manifests().await?;
            required::<Keys>(&state, KEYS).await?;
            let record: Record = required(&state, RECORD).await?;
            if apply {
                // They go first, since a cluster that exists is not recovered again.
                let beside = self.archive_at(None, &copy.cluster, &record.id)?;
                if manifests.backup_store().is_none() && beside.address() != archive.address() {
                    archive.copy_to(&beside).await?;
                }
                state.copy_to(&self.store, "recover state").await?;
                self.disarm_restore(&copy.cluster, record).await?;
            }
            Ok(Recovery {
                name: copy.cluster,
                address: copy.address,
                saved: copy.saved,
            })
        };
        self.unless_interrupted(recovering).await
    }

    /// The copy may be older than the restore's end, and doing it again would lose every write since.
    async fn disarm_restore(&self, name: &str, mut record: Record) -> Result<(), Error> {
        if let Some(restoration) = record
            .restoration
            .take_if(|one| one.stage < RestoreStage::InPlace)
        {
            let locked = self.store.cluster(name)?.lock("recover state").await?;
            locked.write(RECORD, &record).await?;
            let backup = restoration.backup;
            self.note(format!("a restore of {backup} had begun; if it did not end, run `kedger restore cluster --backup {backup}`"));
        }
        Ok(())
    }

    async fn require_room(&self, name: &str) -> Result<(), Error> {
        if !self.store.cluster(name)?.exists().await? {
            return Ok(());
        }
        let failure = Failure::permanent(format!("{name} exists already in {}", self.store));
        Err(failure
            .help("nothing is overwritten; name another store with --state")
            .into())
    }
}

/// The one cluster that can be meant. Of several copies of its state, the newest counts.
fn choose(
    mut found: Vec<(StateCopy, Archive)>,
    name: Option<&str>,
) -> Result<(StateCopy, Archive), Failure> {
    let describe = |found: &[(StateCopy, Archive)]| {
        let lines = found.iter().map(|(copy, archive)| {
            format!(
                "{}, as of {}, in {}",
                copy.cluster,
                copy.saved,
                archive.address()
            )
        });
        lines.collect::<Vec<_>>().join("\n")
    };
    let all = describe(&found);
    found.retain(|(copy, _)| name.is_none_or(|name| name == copy.cluster));
    let ids: BTreeSet<_> = found.iter().map(|(copy, _)| &copy.cluster_id).collect();
    if ids.len() > 1 {
        return Err(
            Failure::permanent("--from holds the backups of several clusters")
                .with("found", describe(&found))
                .help("choose one with --name, or give its own address with --from"),
        );
    }
    let newest = found.into_iter().max_by_key(|(copy, _)| copy.saved);
    newest.ok_or_else(|| {
        let whose = name.unwrap_or("any cluster");
        Failure::permanent(format!("--from holds no copy of the state of {whose}"))
            .with("found", all)
            .help("give the cluster's backupStore, or the state store that its backups were beside")
    })
}
