//! The backups that control planes keep on their own disks.

use futures::future::join_all;
use kedger_backup::{Archive, Backup, MANAGE_SCRIPT, OWN_SNAPSHOTS};
use kedger_distro::Shell;
use kedger_engine::Failure;
use kedger_remote::ssh::Streams;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use crate::Kedger;
use crate::access::ssh_pool::BRIEF;
use crate::error::from_state;

/// Each backup of the cluster with that ID, and the control plane that has it.
pub(super) async fn list<'s>(
    control_planes: &'s [Shell],
    cluster_id: &str,
) -> Vec<(Backup, &'s Shell)> {
    let asking = control_planes.iter().map(|shell| async move {
        let words = ["list".to_owned()];
        let text = tokio::time::timeout(BRIEF, shell.script(MANAGE_SCRIPT, &words)).await;
        let text = text.ok().and_then(Result::ok).unwrap_or_default();
        let backups = text
            .lines()
            .filter_map(|line| Backup::parse(line.as_bytes()));
        let own = backups.filter(|backup| backup.cluster_id == cluster_id);
        Vec::from_iter(own.map(|backup| (backup, shell)))
    });
    join_all(asking).await.into_iter().flatten().collect()
}

impl Kedger {
    /// Copies a backup, as it is stored, to an archive that lasts as long as the folder.
    pub(super) async fn download(
        &self,
        backup: &Backup,
        from: &Shell,
    ) -> Result<(Archive, TempDir), Failure> {
        let folder = kedger_backup::private_folder()?;
        let own = folder.path().join(&backup.cluster_id);
        let unwritable =
            |cause| Failure::permanent(format!("cannot write in {}: {cause}", own.display()));
        tokio::fs::create_dir(&own).await.map_err(unwritable)?;
        for name in backup.files() {
            let mut file = tokio::fs::File::create(own.join(&name))
                .await
                .map_err(unwritable)?;
            let mut said = Vec::new();
            let streams = Streams {
                stdin: &mut tokio::io::empty(),
                stdout: &mut file,
                stderr: &mut said,
                terminal: None,
            };
            if from
                .attach_as_root(&["cat", &format!("{OWN_SNAPSHOTS}/{name}")], streams)
                .await?
                != 0
            {
                let message = format!("cannot read backup {} on {}", backup.id, from.machine());
                return Err(
                    Failure::permanent(message).with("evidence", String::from_utf8_lossy(&said))
                );
            }
            file.flush().await.map_err(unwritable)?;
        }
        let blob_store = self
            .store
            .blob_store(&folder.path().to_string_lossy(), "TMPDIR");
        let archive = Archive::new(
            blob_store.map_err(|error| from_state(&error))?,
            &backup.cluster_id,
        );
        Ok((archive, folder))
    }
}
