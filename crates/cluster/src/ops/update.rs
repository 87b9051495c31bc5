//! Bringing a cluster to its spec: the first time, after a change, or after a host's reboot.

use std::time::Duration;

use kedger_cloud::{Cost, Quota};
use kedger_engine::Plan;
use kedger_plan::state::ClusterRecord;
use kedger_plan::{Goal, Outdated, Selection};
use kedger_state::Locked;

use super::scope;
use crate::cluster::Cluster;
use crate::operation::{Operation, Options};
use crate::{Error, Kedger, Removal};

/// How far an update goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Until the cloud's resources exist.
    Infrastructure,
    /// Until the cluster passes validation.
    Cluster,
}

#[derive(Clone, Copy, Debug)]
pub struct Update {
    /// Whether to carry the plan out. If not, nothing is locked, stored or made.
    pub apply: bool,
    pub phase: Phase,
    pub timeout: Duration,
}

/// How machines that are in use are drained and validated when they change.
#[derive(Clone, Copy, Debug)]
pub struct RollingUpdateOptions {
    pub drain_timeout: Duration,
    /// How long the cluster may take to be healthy again after each machine.
    pub validation_timeout: Duration,
    /// How many validations in a row must pass.
    pub validate_count: u32,
    pub post_drain_delay: Duration,
    pub fail_on_drain_error: bool,
    pub fail_on_validate_error: bool,
    /// Whether to do without Kubernetes: no drains, and no checks between machines.
    pub cloud_only: bool,
}

impl Default for RollingUpdateOptions {
    fn default() -> Self {
        Self {
            drain_timeout: Duration::from_secs(900),
            validation_timeout: Duration::from_secs(900),
            validate_count: 1,
            post_drain_delay: Duration::ZERO,
            fail_on_drain_error: true,
            fail_on_validate_error: true,
            cloud_only: false,
        }
    }
}

/// What an update did, or would do.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub plan: Plan,
    /// The machines that only a rolling update can bring to the spec.
    pub outdated: Vec<Outdated>,
    pub cost: Option<Cost>,
    pub quotas: Vec<Quota>,
    /// Whether the cluster passed validation. It is false for a cluster that waits for the
    /// operator's own CNI, although kedger has done all that it can.
    pub works: bool,
    /// Whether the API keeps the address that it had, even if the outdated machines are replaced.
    pub keeps_address: bool,
    /// Why the API is unavailable for a time, if the plan is carried out and the outdated machines are replaced.
    pub api_downtime: Vec<String>,
    /// The running machines that did not answer over SSH, so that their units are unknown.
    pub uninspected: Vec<String>,
    /// Of the objects that `spec.addons` leads to.
    pub manifests_digest: String,
}

impl Kedger {
    /// Plans the changes from what exists to the stored spec and, with `apply`, makes them.
    pub async fn update(&self, name: &str, update: Update) -> Result<Outcome, Error> {
        let options = Options::of_update(update);
        let work =
            async |locked| (self.update_opened(self.open(name).await?, options, locked)).await;
        self.holding_if(update.apply, name, "update cluster", work)
            .await
    }

    /// The same for the groups and roles of `selection`, and for what belongs to no group.
    pub async fn update_groups(
        &self,
        name: &str,
        update: Update,
        selection: &Selection,
    ) -> Result<Outcome, Error> {
        let options = Options::of_update(update);
        let work = async |locked| {
            let (mut cluster, record) = self.open(name).await?;
            scope::narrow(&mut cluster, &record, selection)?;
            if !selection.groups.is_empty() || !selection.roles.is_empty() {
                cluster.manifests = self.applied_but_held(&cluster).await?.map(Into::into);
            }
            (self.update_opened((cluster, record), options, locked)).await
        };
        self.holding_if(update.apply, name, "update cluster", work)
            .await
    }

    /// Applies a removal from the manifests, and no other pending edit.
    pub async fn remove(
        &self,
        name: &str,
        removal: Removal<'_>,
        update: Update,
    ) -> Result<Outcome, Error> {
        let options = Options::of_update(update);
        let work = async |locked| {
            let opened = self.open_applied(name, Some(removal)).await?;
            self.update_opened(opened, options, locked).await
        };
        self.holding_if(update.apply, name, "delete instancegroup", work)
            .await
    }

    pub(super) async fn update_opened(
        &self,
        opened: (Cluster, ClusterRecord),
        options: Options,
        locked: Option<Locked>,
    ) -> Result<Outcome, Error> {
        let (mut operation, observation) = Operation::begin(self, opened, locked, options).await?;
        let pending = operation.pending(&observation.seen)?;
        if pending.is_empty() {
            let outcome = Box::pin(operation.reconcile_once(observation)).await;
            return operation.conclude(outcome).await;
        }
        let goal = match options.phase {
            Phase::Infrastructure => Goal::Infrastructure,
            Phase::Cluster => Goal::Update,
        };
        let planner = operation.planner(goal, pending, &observation.seen);
        let mut outcome = operation
            .preview(observation, planner.pending(), None)
            .await?;
        if options.apply {
            let ending = operation.run(planner, None).await;
            outcome.works = operation.conclude(ending).await?.works;
        }
        Ok(outcome)
    }
}
