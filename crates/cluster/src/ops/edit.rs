//! Changing a stored cluster's manifests one piece at a time. Nothing is made in a cloud.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kedger_engine::Failure;
use kedger_plan::state::{ClusterRecord, KEYS, RECORD};
use kedger_spec::{Document, Manifests, NewGroup, Problem};

use crate::cluster::required;
use crate::desired::settings::outdated;
use crate::ops::create::{Parity, check_change};
use crate::{Error, Kedger};

/// The result of an edit.
#[derive(Clone, Debug, Default)]
pub struct Edited {
    pub is_changed: bool,
    /// Whether the cluster has machines, so that an update must apply the change to them.
    pub is_built: bool,
    /// Whether its Kubernetes API has ever answered.
    pub has_run: bool,
    pub warnings: Vec<Problem>,
    /// The groups whose machines must be replaced, each with the settings that require it.
    pub to_replace: BTreeMap<String, Vec<String>>,
}

impl Kedger {
    /// Applies `change` to the stored manifests under the lock, and stores the result if it is
    /// valid. Without `apply`, it only validates.
    pub async fn edit(
        &self,
        name: &str,
        apply: bool,
        change: impl FnOnce(&mut Manifests) -> Result<(), Error>,
    ) -> Result<Edited, Error> {
        let work = async |locked: Option<kedger_state::Locked>| {
            let store = self.store.cluster(name)?;
            let (stored, record): (_, ClusterRecord) =
                (store.manifests().await?, required(&store, RECORD).await?);
            let mut manifests = stored.clone();
            change(&mut manifests)?;
            if manifests == stored {
                return Ok(Edited::default());
            }
            if manifests.control_planes() == 0 && stored.control_planes() > 0 {
                let failure = Failure::permanent(format!(
                    "that would remove the last control plane of {name}"
                ));
                return Err(failure
                    .help("add another first, or use `kedger delete cluster`")
                    .into());
            }
            manifests.succeed(&stored);
            let now = Timestamp::now().strftime("%FT%TZ").to_string();
            (manifests.groups.iter_mut().chain(&mut manifests.ssh_keys))
                .for_each(|document| document.set_creation_timestamp(&now));
            let keys = required(&store, KEYS).await?;
            let (cluster, warnings) = check_change(
                &self.dependencies,
                &manifests,
                Some((&record, &keys)),
                Parity::Any,
            )?;
            let known =
                crate::ops::create::warnings_about(&self.dependencies, &stored, &record, &warnings);
            let mut edited = Edited {
                is_changed: true,
                is_built: record.location.is_some(),
                has_run: record.founded,
                warnings: self.judge_change(warnings, &known)?,
                ..Edited::default()
            };
            for (cluster, entry) in cluster
                .iter()
                .flat_map(|cluster| record.machines.values().map(move |entry| (cluster, entry)))
            {
                let reasons = cluster
                    .spec
                    .group(&entry.group)
                    .map(|group| outdated(cluster, group, entry));
                if let Some(reasons) = reasons.filter(|reasons| !reasons.is_empty()) {
                    edited.to_replace.insert(entry.group.clone(), reasons);
                }
            }
            for change in kedger_spec::diff(Some(&stored), &manifests) {
                if let ("spec.machineType", Some(wanted)) =
                    (change.path.as_str(), change.new.as_str())
                {
                    self.check_machine_type(&record.cloud, wanted).await;
                }
            }
            if let Some(locked) = locked {
                self.require_current(name).await?;
                locked.write_manifests(&manifests).await?;
            }
            Ok(edited)
        };
        self.holding_if(apply, name, "edit", work).await
    }

    /// The manifest that `create instancegroup`'s flags stand for.
    pub async fn draft_group(&self, name: &str, new: &NewGroup) -> Result<Document, Error> {
        let (cluster, _) = self.quiet().open(name).await?;
        let manifests = self.store.cluster(name)?.manifests().await?;
        Ok(manifests.draft_group(&cluster.spec, new))
    }
}
