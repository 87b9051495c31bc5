//! What happens to backups when the state is moved or deleted.

use std::time::Duration;

use kedger_backup::Archive;
use kedger_cloud::Kept;
use kedger_engine::Failure;
use kedger_plan::state::ClusterRecord;
use kedger_state::Store;

use super::Reason;
use super::state_copy::briefly;
use crate::{Error, Kedger};

/// A deletion must finish, even if etcd or the backup store is unavailable.
const LAST_BACKUP_LIMIT: Duration = Duration::from_secs(120);

impl Kedger {
    /// Moves a cluster's state to another store, and the backups that are beside it. Run again
    /// after any failure, it continues.
    pub async fn move_cluster(&self, name: &str, to: &Store) -> Result<(), Error> {
        let there = Self {
            store: to.clone(),
            ..self.clone()
        };
        let moving = async {
            let source = self.store.cluster(name)?;
            let has_moved = match source.move_to(to).await {
                // An earlier run has moved the state, and may have left the rest.
                Err(kedger_state::Error::NotFound { .. }) if to.cluster(name)?.exists().await? => {
                    false
                }
                moved => moved.map(|()| true)?,
            };
            let has_moved_backups = self.move_backups(name, &there).await?;
            there.keep_state_copy(name).await;
            Ok(has_moved || has_moved_backups)
        };
        let has_moved = self.unless_interrupted(Box::pin(moving)).await?;
        there.renew_schedules(name).await?;
        if has_moved {
            return Ok(());
        }
        let failure = Failure::permanent(format!(
            "{name} is in {to} already, and not in {}",
            self.store
        ));
        Err(failure
            .help("if a move was interrupted at its last step, it is complete")
            .into())
    }

    /// Takes a last backup of a cluster that is about to be deleted, if a control plane gives one at once.
    pub(crate) async fn back_up_before_deletion(&self, name: &str) {
        let Ok(view) = self.quiet().view(name).await else {
            return;
        };
        let (cluster, record) = (&view.cluster, view.state.read(ClusterRecord::clone));
        if !record.founded || !self.keeps_backups_unasked(cluster) {
            return;
        }
        let taking = async {
            let shells = view.control_planes().await;
            let shell = shells
                .first()
                .ok_or_else(|| Failure::permanent("no control plane answers over SSH"))?;
            self.back_up(cluster, &record, shell, Reason::Delete).await
        };
        let slow = |_| Err(Failure::permanent("it took too long"));
        self.note(
            match tokio::time::timeout(LAST_BACKUP_LIMIT, taking)
                .await
                .unwrap_or_else(slow)
            {
                Ok(backup) => format!("took a last backup, {}", backup.id),
                Err(failure) => format!("no last backup was taken: {}", failure.message),
            },
        );
    }

    /// Moves the backups of a state that has moved, and returns whether there were any.
    async fn move_backups(&self, name: &str, there: &Self) -> Result<bool, Error> {
        let found = there.backup_locations(name).await?;
        let id = &found.record.id;
        let (old, new) = (
            self.archive_at(None, name, id)?,
            there.archive_at(None, name, id)?,
        );
        // Two stores can share a place for backups, as all of Terraform's states do.
        let is_old = |other: &Archive| other.shares_place_with(&old);
        if is_old(&new)
            || found.named.as_ref().is_some_and(is_old)
            || !old.catalogue().await?.has_state()
        {
            return Ok(false);
        }
        old.copy_to(&new).await?;
        old.clear().await?;
        let source = self.store.cluster(name)?;
        source.blob_store()?.clean_up().await;
        // The lock removes the cluster's folder as it goes, now that nothing is in it.
        source.lock("move cluster").await?.release().await?;
        Ok(true)
    }

    /// Handles the backups of a cluster whose state is about to be deleted, and returns those that stay.
    /// Unless they are to be deleted, their store cannot stop a deletion.
    pub(crate) async fn leave_backups(
        &self,
        name: &str,
        delete: bool,
        apply: bool,
    ) -> Result<Vec<Kept>, Error> {
        let found = match self.backup_locations(name).await {
            Err(error) if !delete => {
                self.note(format!(
                    "any backups stay, with the cluster's keys, and could not be listed: {error}"
                ));
                return Ok(Vec::new());
            }
            found => found?,
        };
        let mut kept = Vec::new();
        for archive in found.archives() {
            match delete {
                true => self.delete_backups(archive, apply).await?,
                false => kept.extend(spare(archive, apply).await),
            }
        }
        if apply {
            self.store.cluster(name)?.blob_store()?.clean_up().await;
        }
        Ok(kept)
    }

    async fn delete_backups(&self, archive: &Archive, apply: bool) -> Result<(), Error> {
        let count = archive.catalogue().await?.complete.len();
        if apply {
            self.unless_interrupted(async { Ok(archive.clear().await?) })
                .await?;
        }
        let verb = if apply { "deleted" } else { "to be deleted" };
        self.note(format!(
            "{verb}: {} in {}",
            backups(count),
            archive.address()
        ));
        if apply && archive.blob_store().is_versioned() {
            self.note(format!(
                "the bucket keeps old versions of them and of the cluster's keys; \
                 delete the old versions under {}/",
                archive.address()
            ));
        }
        Ok(())
    }
}

/// An archive stays if it has a backup. A copy of the state is of no use without one.
async fn spare(archive: &Archive, apply: bool) -> Option<Kept> {
    let counting = async {
        let count = archive.catalogue().await?.complete.len();
        if count == 0 && apply {
            archive.clear().await?;
        }
        Ok(count)
    };
    let reason = match briefly(archive, counting).await {
        Ok(0) => return None,
        Ok(count) => format!(
            "it holds {}, with the cluster's keys, and --delete-backups is not given",
            backups(count)
        ),
        Err(failure) => failure.message,
    };
    Some(Kept {
        kind: "backups",
        name: archive.address(),
        reason,
        monthly: None,
    })
}

fn backups(count: usize) -> String {
    format!("{count} backup{}", if count == 1 { "" } else { "s" })
}
