//! The operations on a cluster, as a library that reports events and never prints.
//!
//! Each operation is a method of [`Kedger`], in a module of its name. None of them knows which
//! cloud it is on.

mod access;
mod backup;
mod cluster;
mod dependencies;
mod desired;
mod diagnosis;
mod error;
mod execute;
mod observe;
mod operation;
mod ops;
mod reconcile;
mod store;
mod terraform;

use std::sync::Arc;
use std::time::Duration;

pub use access::redactor::Redactor;
pub use backup::{Backup, ListedBackup, Recovery};
pub use dependencies::{Dependencies, KubeClient, Providers};
pub use desired::charts::Charts;
pub use error::Error;
pub use kedger_cloud::{Cost, DeleteOptions, Intent, Kept, MachineType, Price, Quota, Zone};
pub use kedger_diagnosis::{Diagnosis, Finding, Link};
use kedger_engine::{AfterFailure, CancellationToken, Graph, Run};
pub use kedger_plan::{GroupStatus, Intervals, Outdated, Selection, Strategy};
pub use kedger_remote::Stream;
pub use kedger_remote::ssh::{Streams, Terminal};
use kedger_spec::{Place, Problem, Problems};
use kedger_state::Store;
pub use kedger_workloads::health::{Health, NodeStatus, Symptom};
pub use ops::apply::{Applied, Apply, Input, SavedPlan};
pub use ops::assets::{Asset, Assets};
pub use ops::check_addons::ChartCheck;
pub use ops::delete::{Delete, Deletion, External};
pub use ops::dump::{Dump, Extent, Instance, Sink};
pub use ops::edit::Edited;
pub use ops::export::{ADMIN_LIFETIME, Route, User};
pub use ops::installed_addons::InstalledAddon;
pub use ops::instances::InstanceStatus;
pub use ops::keypairs::{KeypairInfo, Rotation};
pub use ops::render::Rendered;
pub use ops::restore::Restore;
pub use ops::rolling_update::{Confirmation, RollingUpdateOutcome, RollingUpdateRequest};
pub use ops::ssh::{Logs, SshSession};
pub use ops::status::{Condition, Status};
pub use ops::tunnel::ApiTunnel;
pub use ops::update::{Outcome, Phase, RollingUpdateOptions, Update};
pub use ops::upgrade::{Upgrade, Upgraded};
pub use ops::validate::{Validate, Validation};
pub use store::applied::Removal;
pub use terraform::declare::the_cluster;
pub use terraform::identity::Summary;
use tokio::time::Instant;

/// What an operation reports while it runs.
#[derive(Clone, Debug)]
pub enum Event {
    /// A warning about the user's manifests or flags.
    Warning(Problem),
    /// Any other message.
    Note(String),
    Step(kedger_engine::Event),
}

/// The state store, dependencies and settings that all operations share.
#[derive(Clone)]
pub struct Kedger {
    pub store: Store,
    pub dependencies: Dependencies,
    /// Where downloads come from, in place of each cluster's own setting.
    pub mirror: Option<String>,
    pub report: Arc<dyn Fn(Event) + Send + Sync>,
    /// Cancels an operation, at a point from which the next run can continue.
    pub interrupt: CancellationToken,
    /// Whether an unknown field is an error, and not only a warning.
    pub strict: bool,
    /// Where to reach a cluster's API, in place of its own address.
    pub api_server: Option<String>,
}

impl Kedger {
    fn note(&self, text: impl Into<String>) {
        (self.report)(Event::Note(text.into()));
    }

    /// A copy that reports no events.
    fn quiet(&self) -> Self {
        Self {
            report: Arc::new(|_| {}),
            ..self.clone()
        }
    }

    /// Returns the warnings about manifests. An unknown field is an error instead if a flag has set it,
    /// or in strict mode.
    pub fn judge(&self, mut warnings: Vec<Problem>) -> Result<Vec<Problem>, Problems> {
        let is_refused = |it: &Problem| {
            it.is_unknown_field() && (self.strict || matches!(it.place, Some(Place::Flag(_))))
        };
        if warnings.iter().any(is_refused) {
            warnings.retain(is_refused);
            return Err(Problems(warnings));
        }
        Ok(warnings)
    }

    /// The same for manifests that are to be stored, where a misspelt field is an error too: it may
    /// be the one that protects the cluster. `known` are the warnings about the stored ones.
    fn judge_change(
        &self,
        warnings: Vec<Problem>,
        known: &[Problem],
    ) -> Result<Vec<Problem>, Problems> {
        let mut warnings = self.judge(warnings)?;
        let is_new =
            |it: &Problem| it.is_misspelling() && known.iter().all(|old| old.message != it.message);
        if warnings.iter().any(is_new) {
            warnings.retain(is_new);
            return Err(Problems(warnings));
        }
        Ok(warnings)
    }

    fn warn(&self, warnings: Vec<Problem>) {
        warnings
            .into_iter()
            .for_each(|warning| (self.report)(Event::Warning(warning)));
    }

    async fn run(
        &self,
        graph: Graph<'_>,
        deadline: Instant,
        after_failure: AfterFailure,
    ) -> Result<(), Error> {
        let report = Arc::clone(&self.report);
        let observer = Arc::new(move |event| report(Event::Step(event)));
        let run = Run {
            observer,
            interrupt: self.interrupt.clone(),
            deadline,
            after_failure,
        };
        graph
            .run(&run)
            .await
            .map_err(|stopped| match self.interrupt.is_cancelled() {
                true => Error::Interrupted,
                false => stopped.into(),
            })
    }

    /// Runs read-only work, which is safe to drop at any moment, until the user interrupts.
    async fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.interrupt
            .run_until_cancelled(work)
            .await
            .unwrap_or(Err(Error::Interrupted))
    }
}

/// The instant `timeout` from now, capped so that a huge timeout cannot overflow the clock.
fn deadline(timeout: Duration) -> Instant {
    Instant::now() + timeout.min(Duration::from_secs(u32::MAX.into()))
}
