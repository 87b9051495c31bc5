//! Making a cluster what its files say, or showing what that would do.

mod converge;
mod saved;

use std::time::Duration;

use jiff::Timestamp;
use kedger_cloud::Intent;
use kedger_engine::Failure;
use kedger_pki::Keys;
use kedger_plan::state::{ClusterRecord, KEYS, RECORD};
use kedger_spec::{Document, FieldChange, Kind, Manifests};
use kedger_state::Locked;

use self::converge::Commit;
pub use self::saved::SavedPlan;
use super::create::Mode;
use crate::access::field_diff::masked_diff;
use crate::cluster::required;
use crate::operation::Options;
use crate::{Error, Kedger, Outcome, Phase, RollingUpdateOptions};

/// What is applied.
pub enum Input {
    /// With `prune`, the stored groups and keys that the documents lack are removed.
    Files {
        documents: Vec<Document>,
        prune: bool,
    },
    Plan(Box<SavedPlan>),
}

#[derive(Clone, Copy, Debug)]
pub struct Apply {
    /// Whether to do it. If not, nothing is locked, stored or made.
    pub apply: bool,
    /// Defaults to the saved plan's, or else to the whole cluster.
    pub phase: Option<Phase>,
    /// For the whole operation. Without it, only each wait is limited.
    pub timeout: Option<Duration>,
    pub rolling: RollingUpdateOptions,
    /// Whether an access list may shut this computer out.
    pub allows_lockout: bool,
}

/// What an apply did, or would do.
pub struct Applied {
    pub phase: Phase,
    /// From the manifests that were last applied. Secrets are masked.
    pub fields: Vec<FieldChange>,
    /// The edits that were stored and never applied, and that the files undo.
    pub discarded: Vec<FieldChange>,
    /// The stored groups and keys that the files lack, and that stay.
    pub unlisted: Vec<Document>,
    pub update: Outcome,
    draft: Draft,
}

/// A cluster as it is stored, if it is, and the manifests that it is to have.
#[derive(Clone)]
struct Draft {
    manifests: Manifests,
    stored: Option<Manifests>,
    applied: Option<Manifests>,
    record: ClusterRecord,
    /// Those of a new cluster serve only its preview.
    keys: Keys,
}

impl Input {
    /// The one cluster that it is about.
    pub fn cluster_name(&self) -> Result<&str, Failure> {
        let documents = match self {
            Self::Plan(plan) => return Ok(plan.cluster_name()),
            Self::Files { documents, prune } if *prune && !has_cluster(documents) => {
                let failure = Failure::permanent("--prune needs the Cluster among the manifests");
                return Err(failure.help("give the folder that has all of the cluster's files"));
            }
            Self::Files { documents, .. } => documents,
        };
        let mut names = Vec::from_iter(documents.iter().filter_map(Document::cluster_name));
        names.sort_unstable();
        names.dedup();
        match names[..] {
            [name] => Ok(name),
            [] => Err(Failure::permanent("the manifests name no cluster")
                .help("add the Cluster, or the label kops.k8s.io/cluster")),
            _ => Err(Failure::permanent(format!(
                "the manifests are of {} clusters: {}",
                names.len(),
                names.join(", ")
            ))
            .help("keep each cluster in a folder of its own, and apply one at a time")),
        }
    }
}

fn has_cluster(documents: &[Document]) -> bool {
    documents.iter().any(|it| it.kind() == Kind::Cluster)
}

impl Kedger {
    /// Stores the manifests once all checks have passed, and then creates, updates, upgrades and rolls.
    pub async fn apply(&self, input: &Input, apply: Apply) -> Result<Applied, Error> {
        let name = input.cluster_name()?;
        if !apply.apply {
            return Box::pin(self.apply_locked(input, apply, None)).await;
        }
        // Bad input must not even create the store's folder.
        self.quiet().draft_of(input).await?;
        let work = |locked| self.apply_locked(input, apply, Some(locked));
        self.holding(&self.store.cluster(name)?, "apply", work)
            .await
    }

    async fn apply_locked(
        &self,
        input: &Input,
        apply: Apply,
        locked: Option<Locked>,
    ) -> Result<Applied, Error> {
        let (mut draft, unlisted) = self.draft_of(input).await?;
        let (phase, saved) = match input {
            Input::Files { .. } => (apply.phase.unwrap_or(Phase::Cluster), None),
            Input::Plan(plan) => (plan.phase(apply.phase)?, Some(&**plan)),
        };
        let mut options = Options::without_deadline(apply.apply, apply.rolling);
        options.phase = phase;
        if let Some(timeout) = apply.timeout {
            (options.deadline, options.each_wait) = (crate::deadline(timeout), None);
        }
        if !apply.allows_lockout {
            self.refuse_lockout(&draft, options).await?;
        }
        if let Some(plan) = saved {
            let reviewed = Options {
                phase: plan.phase(None)?,
                ..options
            };
            plan.verify(&draft, &self.quiet().preview_draft(&draft, reviewed).await?)?;
            draft.record.saved_plan = Some((plan.signature().to_owned(), false));
        }
        let update = match locked {
            None => self.preview_draft(&draft, options).await?,
            Some(locked) => {
                let completes_plan = saved.is_some_and(|plan| plan.phase(None) == Ok(phase));
                (self.carry_out(&draft, locked, options, completes_plan)).await?
            }
        };
        Ok(Applied {
            fields: draft.fields(),
            discarded: draft.discarded(),
            phase,
            unlisted,
            update,
            draft,
        })
    }

    /// Checks the input as storing it would. It also returns the stored documents that the files lack.
    async fn draft_of(&self, input: &Input) -> Result<(Draft, Vec<Document>), Error> {
        let (documents, mode) = match input {
            Input::Files {
                documents,
                prune: false,
            } => (documents.clone(), Mode::Replace { force: true }),
            Input::Files { documents, .. } => (documents.clone(), Mode::Prune),
            Input::Plan(plan) => {
                let store = self.store.cluster(plan.cluster_name())?;
                (plan.authenticate(&store).await?.documents(), Mode::Prune)
            }
        };
        // Its warnings are given when the cluster is opened.
        let (mut clusters, _) = self.gather(documents.clone(), mode).await?;
        let none = || Failure::permanent("the manifests name no cluster");
        let manifests = clusters.pop().ok_or_else(none)?;
        let (name, mut unlisted) = (manifests.cluster.name().to_owned(), Vec::new());
        if has_cluster(&documents) {
            unlisted = manifests.clone().prune(&documents);
        }
        let store = self.store.cluster(&name)?;
        let draft = if store.exists().await? {
            let (stored, applied, record, keys) = tokio::try_join!(
                async { Ok(store.manifests().await?) },
                self.applied(&name),
                required(&store, RECORD),
                required(&store, KEYS),
            )?;
            Draft {
                stored: Some(stored),
                manifests,
                applied,
                record,
                keys,
            }
        } else {
            let mut record = self.new_record(&manifests)?;
            if let Input::Plan(plan) = input {
                plan.cluster_id().clone_into(&mut record.id);
            }
            Draft {
                keys: Keys::generate(Timestamp::now())?,
                stored: None,
                applied: None,
                manifests,
                record,
            }
        };
        Ok((draft, unlisted))
    }

    async fn preview_draft(&self, draft: &Draft, options: Options) -> Result<Outcome, Error> {
        let cluster = self.assemble(draft.manifests.clone(), &draft.record, draft.keys.clone())?;
        let options = Options {
            apply: false,
            ..options
        };
        let mut record = draft.record.clone();
        record
            .journal
            .take_if(|_| !self.store.capabilities().saves_at_end);
        Box::pin(self.converge((cluster, record), None, options, Commit::default())).await
    }

    async fn carry_out(
        &self,
        draft: &Draft,
        locked: Locked,
        options: Options,
        completes_plan: bool,
    ) -> Result<Outcome, Error> {
        let (mut manifests, name) = (draft.manifests.clone(), draft.manifests.cluster.name());
        if draft.stored.is_none() {
            // What cannot be built is not stored.
            let quiet = self.quiet();
            tokio::try_join!(
                self.preflight(&manifests, Intent::Apply),
                quiet.preview_draft(draft, options)
            )?;
            self.store_new(&locked, manifests.clone(), &draft.record)
                .await?;
            manifests
                .cluster
                .set_config_base(&self.store.cluster(name)?.address());
        }
        let (cluster, mut record) = self.open_with(manifests).await?;
        let begun = std::mem::replace(&mut record.saved_plan, draft.record.saved_plan.clone());
        if begun != record.saved_plan {
            locked.write(RECORD, &record).await?;
        }
        let commit = Commit {
            stores_manifests: draft
                .stored
                .as_ref()
                .is_some_and(|it| *it != draft.manifests),
            completes_plan,
        };
        Box::pin(self.converge((cluster, record), Some(locked), options, commit)).await
    }

    /// A new cluster's lists shut nobody out until kedger has to reach its machines.
    async fn refuse_lockout(&self, draft: &Draft, options: Options) -> Result<(), Error> {
        let is_built = draft.record.location.is_some();
        let before = draft.applied.as_ref().or(draft.stored.as_ref());
        let manifests = (before.filter(|_| is_built), &draft.manifests);
        let found = self
            .lockout_by(manifests, &draft.record, &draft.keys)
            .await?;
        match found {
            Some(failure) if is_built || options.apply && options.phase == Phase::Cluster => {
                Err(failure.into())
            }
            found => {
                found.iter().for_each(|it| self.note(&it.message));
                Ok(())
            }
        }
    }
}

impl Draft {
    fn fields(&self) -> Vec<FieldChange> {
        masked_diff(
            self.applied.as_ref().or(self.stored.as_ref()),
            &self.manifests,
        )
    }

    fn discarded(&self) -> Vec<FieldChange> {
        let Some((stored, applied)) = self.stored.as_ref().zip(self.applied.as_ref()) else {
            return Vec::new();
        };
        let place = |it: &FieldChange| (it.kind, it.name.clone(), it.path.clone());
        let waiting = kedger_spec::diff(Some(applied), stored);
        let waiting = std::collections::BTreeSet::from_iter(waiting.iter().map(place));
        if waiting.is_empty() {
            return Vec::new();
        }
        let mut changes = masked_diff(Some(stored), &self.manifests);
        changes.retain(|it| waiting.contains(&place(it)));
        changes
    }
}

impl Applied {
    pub fn cluster_name(&self) -> &str {
        self.draft.manifests.cluster.name()
    }

    /// Whether the store had no such cluster.
    pub fn is_new(&self) -> bool {
        self.draft.stored.is_none()
    }
}
