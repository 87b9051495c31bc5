//! Bringing a cluster to its spec: the first time, after a change, or after a host's reboot.
//!
//! Most updates are one `pass`, in which all steps run at once. What would disturb a working
//! cluster is done between two passes instead, in `moves` that take a few machines at a time.

mod addons;
mod backups;
mod campaign;
mod chart_versions;
mod courier;
mod credential;
mod departure;
mod images;
mod keys;
mod machines;
mod marks;
mod members;
mod moves;
mod nodes;
mod observe;
mod pass;
mod pending;
mod pools;
mod pulls;
mod releases;
mod restore;
mod roll;
mod scope;
mod stamp;
mod succession;
mod upgrade;
mod view;
mod watching;

use std::time::Duration;

use kedger_cloud::{Cost, Quota};
use kedger_engine::Plan;
use kedger_state::Locked;
use serde::Serialize;
use tokio::time::Instant;

use self::campaign::{Campaign, Sight};
use self::pass::{Depth, Up};
use self::pending::Pending;
pub use self::restore::Restore;
pub use self::roll::{Consent, GroupStatus, Means, Roll, Rolled, Selection};
pub use self::upgrade::{Upgrade, Upgraded};
use crate::cluster::Cluster;
use crate::record::Record;
use crate::{Error, Kedger, Removal};

const POLL: Duration = Duration::from_millis(200);

/// How far an update goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Until the cloud's resources exist.
    Infrastructure,
    /// Until the cluster is seen to work.
    Cluster,
}

#[derive(Clone, Copy, Debug)]
pub struct Update {
    /// Whether to carry the plan out. If not, nothing is locked, stored or made.
    pub apply: bool,
    pub phase: Phase,
    pub timeout: Duration,
}

impl Update {
    /// For an operation that lasts as long as its machines are many.
    fn unhurried(apply: bool) -> Self {
        Self {
            apply,
            phase: Phase::Cluster,
            timeout: Duration::MAX,
        }
    }
}

/// How carefully machines that are in use are changed.
#[derive(Clone, Copy, Debug)]
pub struct Care {
    pub drain_timeout: Duration,
    /// How long the cluster may take to be well again after each machine.
    pub validation_timeout: Duration,
    /// How many times in a row it must be seen to be.
    pub validate_count: u32,
    pub post_drain_delay: Duration,
    pub fail_on_drain_error: bool,
    pub fail_on_validate_error: bool,
    /// Whether to do without Kubernetes: no drains, and no checks between machines.
    pub cloud_only: bool,
}

impl Default for Care {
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
    /// The machines that only a roll can bring to the spec.
    pub outdated: Vec<Outdated>,
    pub cost: Option<Cost>,
    pub quotas: Vec<Quota>,
    /// Whether the cluster was seen to work. One that waits for the operator's own pod network
    /// has been taken as far as kedger can take it, and does not.
    pub works: bool,
    /// Whether the API keeps the address that it had, even if the outdated machines are replaced.
    pub keeps_address: bool,
}

/// A machine that must be replaced, and for which settings.
#[derive(Clone, Debug, Serialize)]
pub struct Outdated {
    pub machine: String,
    pub reasons: Vec<String>,
}

impl Kedger {
    /// Plans the way from what exists to the stored spec and, if asked to, goes it.
    pub async fn update(&self, name: &str, update: Update) -> Result<Outcome, Error> {
        let deadline = crate::deadline(update.timeout);
        let work = |locked| self.update_locked(name, update, deadline, locked);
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
        let deadline = crate::deadline(update.timeout);
        let work = async |locked| {
            let (mut cluster, record) = self.open(name).await?;
            scope::narrow(&mut cluster, &record, selection)?;
            if !selection.groups.is_empty() || !selection.roles.is_empty() {
                cluster.manifests = self.applied_but_held(&cluster).await?.map(Into::into);
            }
            (self.update_opened((cluster, record), update, deadline, locked)).await
        };
        self.holding_if(update.apply, name, "update cluster", work)
            .await
    }

    /// Carries out a removal from the manifests, and no other edit that is waiting.
    pub async fn remove(
        &self,
        name: &str,
        removal: Removal<'_>,
        update: Update,
    ) -> Result<Outcome, Error> {
        let deadline = crate::deadline(update.timeout);
        let work = async |locked| {
            let opened = self.open_applied(name, Some(removal)).await?;
            self.update_opened(opened, update, deadline, locked).await
        };
        self.holding_if(update.apply, name, "delete instancegroup", work)
            .await
    }

    pub(crate) async fn update_locked(
        &self,
        name: &str,
        update: Update,
        deadline: Instant,
        locked: Option<Locked>,
    ) -> Result<Outcome, Error> {
        let opened = self.open(name).await?;
        self.update_opened(opened, update, deadline, locked).await
    }

    async fn update_opened(
        &self,
        opened: (Cluster, Record),
        update: Update,
        deadline: Instant,
        locked: Option<Locked>,
    ) -> Result<Outcome, Error> {
        let begun = Campaign::begin(self, opened, locked, update, Care::default(), deadline);
        let (campaign, sight) = begun.await?;
        campaign.conclude(campaign.update(sight)).await
    }
}

impl Campaign<'_> {
    async fn update(&self, sight: Sight) -> Result<Outcome, Error> {
        let pending = self.pending(&sight.seen)?;
        if pending.is_empty() {
            return self.only_pass(sight).await;
        }
        let mut outcome = self.foresee(sight, &pending).await?;
        if self.update.apply {
            self.prepare(&pending).await?;
            if self.update.phase == Phase::Cluster {
                self.refresh_all().await?;
                self.renew_pools().await?;
                outcome.works = self.pass(Depth::Verified).await?;
            }
        }
        Ok(outcome)
    }

    /// What comes before any machine is changed or replaced: the cluster is mended and grows, it is
    /// backed up if an upgrade is due, and it loses the machines that it no longer needs.
    async fn prepare(&self, pending: &Pending) -> Result<(), Error> {
        if !pending.is_empty() {
            self.begin_changes().await?;
        }
        if self.update.phase == Phase::Infrastructure {
            return self.pass(Depth::Infrastructure).await.map(drop);
        }
        if pending.needs_power {
            self.pass(Depth::Infrastructure).await?;
        }
        self.defragment().await?;
        self.discard(&pending.discarded).await?;
        self.import_images().await?;
        let depth = match self.is_amid_upgrade() {
            true => Depth::Joined,
            false => Depth::Installed,
        };
        self.pass(depth).await?;
        self.begin_upgrade().await?;
        self.see_off_leavers().await
    }
}
