//! The manifests that an update last began to apply. A single-purpose command starts from these, so
//! that it applies no edit that is waiting for an update.

use kedger_engine::Failure;
use kedger_pki::Keys;
use kedger_plan::state::{APPLIED, ClusterRecord, RECORD};
use kedger_spec::{Document, Manifests, Role};
use ring::digest::{SHA256, digest};

use crate::cluster::{Cluster, required};
use crate::store::writer::StateWriter;
use crate::{Error, Kedger};

/// What `delete instancegroup` and `delete -f` take out of a cluster's manifests.
#[derive(Clone, Copy, Debug)]
pub struct Removal<'a> {
    pub groups: &'a [&'a str],
    pub ssh_keys: &'a [&'a Document],
}

impl Kedger {
    /// `None` if an earlier kedger made the last update.
    pub(crate) async fn applied(&self, name: &str) -> Result<Option<Manifests>, Error> {
        let store = self.store.cluster(name)?;
        if self.store.capabilities().stores_only_applied {
            return Ok(Some(store.manifests().await?));
        }
        let (record, text) = tokio::try_join!(required::<ClusterRecord>(&store, RECORD), async {
            Ok(store.read::<String>(APPLIED).await?)
        })?;
        let parsed = text
            .filter(|_| record.applied.is_some())
            .map(|text| store.parse_manifests(text.into_bytes()));
        let damaged = |reason| {
            Failure::permanent(format!(
                "the applied manifests of {name} are damaged: {reason}"
            ))
        };
        Ok(parsed.transpose().map_err(damaged)?)
    }

    /// The cluster as it was last applied, less what is to be removed.
    pub(crate) async fn open_applied(
        &self,
        name: &str,
        removal: Option<Removal<'_>>,
    ) -> Result<(Cluster, ClusterRecord), Error> {
        let mut manifests = self.applied(name).await?.ok_or_else(|| {
            Failure::permanent(format!("kedger cannot tell which edits of {name} are waiting, since no update has recorded what it applied"))
                .help("run `kedger update cluster --yes` first; with --phase infrastructure, that needs no working cluster")
        })?;
        if let Some(Removal { groups, ssh_keys }) = removal {
            groups
                .iter()
                .for_each(|group| _ = manifests.remove_group(group));
            ssh_keys
                .iter()
                .for_each(|key| _ = manifests.remove_ssh_keys(key));
        }
        let (cluster, record) = self.quiet().open_with(manifests).await?;
        if self.has_waiting_keys(&cluster, &record).await? {
            let failure = Failure::permanent(format!(
                "a change of the keys or secrets of {name} is waiting, and this would carry it out"
            ));
            return Err(failure
                .help("run `kedger update cluster --yes` first")
                .into());
        }
        Ok((cluster, record))
    }

    /// Only the present keys are stored, so a command cannot start from the earlier ones.
    async fn has_waiting_keys(
        &self,
        cluster: &Cluster,
        record: &ClusterRecord,
    ) -> Result<bool, Error> {
        let text = self
            .store
            .cluster(&cluster.spec.name)?
            .read::<String>(APPLIED)
            .await?;
        let both = text.zip(record.applied.as_ref());
        Ok(both.is_some_and(|(text, applied)| digest_of(&text, &cluster.keys) != *applied))
    }

    /// Fails if that removal cannot be made alone.
    pub async fn check_removal(&self, name: &str, removal: Removal<'_>) -> Result<(), Error> {
        match self.open_applied(name, Some(removal)).await {
            Err(Error::Input(problems)) => {
                let failure = Failure::permanent(format!(
                    "that removal needs edits of {name} that are still waiting"
                ));
                let causes = Vec::from_iter(problems.0.into_iter().map(|problem| problem.message));
                Err(failure
                    .with("evidence", causes.join("\n"))
                    .help("run `kedger update cluster --yes` first")
                    .into())
            }
            outcome => outcome.map(drop),
        }
    }

    /// Opens the applied manifests for a restore. The removal of control planes and the backups'
    /// location concern the restore itself, and so come from the stored manifests.
    pub(crate) async fn open_to_restore(
        &self,
        name: &str,
    ) -> Result<(Cluster, ClusterRecord), Error> {
        let (stored, record) = self.open(name).await?;
        let Some(mut manifests) = self.applied(name).await? else {
            self.note("no update has recorded what it applied, so any edit that is waiting is carried out too");
            return Ok((stored, record));
        };
        if self.has_waiting_keys(&stored, &record).await? {
            self.note("a change of the keys or secrets is waiting, and is carried out too");
        }
        let known = record.groups.values().map(|known| &known.group);
        for group in known
            .filter(|it| it.role == Role::ControlPlane && stored.spec.group(&it.name).is_none())
        {
            manifests.remove_group(&group.name);
        }
        if manifests.control_planes() == 0 {
            return Ok((stored, record));
        }
        let (mut cluster, record) = self.quiet().open_with(manifests).await?;
        cluster.spec.backups = stored.spec.backups;
        Ok((cluster, record))
    }

    /// The manifests that a partial update applies: the stored ones, with the held groups as last applied.
    pub(crate) async fn applied_but_held(
        &self,
        cluster: &Cluster,
    ) -> Result<Option<Manifests>, Error> {
        let (Some(stored), Some(before)) =
            (&cluster.manifests, self.applied(&cluster.spec.name).await?)
        else {
            return Ok(None);
        };
        let mut manifests = Manifests::clone(stored);
        let is_held = |group: &Document| cluster.held.contains(group.name());
        manifests
            .groups
            .retain(|group| !is_held(group) && cluster.spec.group(group.name()).is_some());
        manifests
            .groups
            .extend(before.groups.into_iter().filter(is_held));
        Ok(Some(manifests))
    }
}

fn digest_of(manifests: &str, keys: &Keys) -> String {
    let both = serde_json::json!([manifests, keys]).to_string();
    hex::encode(digest(&SHA256, both.as_bytes()))
}

/// A cluster's manifests as YAML, and the digest of them and its keys, unless already recorded as applied.
pub(crate) fn news(cluster: &Cluster, state: &StateWriter) -> Option<(String, String)> {
    let text = kedger_spec::to_yaml(&cluster.manifests.as_ref()?.documents());
    let digest = digest_of(&text, &cluster.keys);
    let is_known = |record: &ClusterRecord| {
        record.journal.is_some() || record.applied.as_ref() == Some(&digest)
    };
    (!state.read(is_known)).then_some((text, digest))
}
