//! Replacing or rebooting machines while the cluster keeps serving.
//!
//! A roll keeps no list of its own. What is left to do follows from the record and the spec, so it
//! resumes after any interruption, and goes back when the spec does.

mod batch;
mod choice;
mod pools;
mod reserve;
mod turns;

use std::sync::Arc;
use std::time::Duration;

use kedger_engine::Failure;
use kedger_spec::{Group, Role};
use kedger_state::Locked;
use serde::{Deserialize, Serialize};

pub use self::choice::{GroupStatus, Selection};
use super::campaign::Campaign;
use super::{Care, Outcome, Update};
use crate::{Error, Kedger};

/// What happens to each machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Means {
    Replace,
    Reboot,
}

/// Asked before each machine; `false` ends the roll. It may block.
pub type Consent = Arc<dyn Fn(&str) -> bool + Send + Sync>;

#[derive(Clone)]
pub struct Roll {
    /// Whether to do it. If not, nothing is locked, stored or made.
    pub apply: bool,
    pub means: Means,
    pub selection: Selection,
    /// Whether a worker's replacement comes first even where its group allows no surge.
    pub surge: bool,
    pub care: Care,
    /// A pause after each bastion, control plane and worker.
    pub intervals: [Duration; 3],
    pub consent: Option<Consent>,
}

/// What a roll did, or would do.
#[derive(Clone, Debug)]
pub struct Rolled {
    /// As they were before.
    pub groups: Vec<GroupStatus>,
    pub machines: Vec<String>,
    /// The update that comes with it.
    pub update: Outcome,
    /// Whether the API has another address now, as it can without a public balancer.
    pub has_moved: bool,
    /// Whether it ended early for want of consent.
    pub declined: bool,
}

impl Roll {
    /// Replaces what is stale, with the usual care.
    pub fn of_stale(apply: bool) -> Self {
        Self {
            apply,
            means: Means::Replace,
            selection: Selection::default(),
            surge: false,
            care: Care::default(),
            intervals: [Duration::ZERO; 3],
            consent: None,
        }
    }

    /// Whether it removes a group's machines, and does not only taint them.
    fn takes(&self, group: &Group) -> bool {
        group.rolling_update.drain_and_terminate || !self.selection.machines.is_empty()
    }

    /// The lock must go on being renewed while somebody thinks it over.
    pub(super) async fn has_consent(
        &self,
        kedger: &Kedger,
        machines: &[String],
    ) -> Result<bool, Error> {
        let Some(asks) = self.consent.clone() else {
            return Ok(true);
        };
        let machines = machines.to_vec();
        let asking = tokio::task::spawn_blocking(move || machines.iter().all(|name| asks(name)));
        kedger
            .unless_interrupted(async { Ok(asking.await.unwrap_or(false)) })
            .await
    }

    fn interval(&self, role: Role) -> Duration {
        let [bastion, control_plane, node] = self.intervals;
        match role {
            Role::Bastion => bastion,
            Role::ControlPlane => control_plane,
            Role::Node => node,
        }
    }
}

impl Kedger {
    /// Updates the cluster, and then replaces or reboots the selected machines that need it.
    pub async fn roll(&self, name: &str, roll: Roll) -> Result<Rolled, Error> {
        let work = |locked| self.roll_locked(name, &roll, locked);
        self.holding_if(roll.apply, name, "rolling-update cluster", work)
            .await
    }

    async fn roll_locked(
        &self,
        name: &str,
        roll: &Roll,
        locked: Option<Locked>,
    ) -> Result<Rolled, Error> {
        // Replacing one machine is a job of its own.
        let (cluster, record) = match roll.selection.machines.is_empty() {
            true => self.open(name).await?,
            false => self.open_applied(name, None).await?,
        };
        let api = cluster.api(&record)?;
        let update = Update::unhurried(roll.apply);
        let deadline = crate::deadline(update.timeout);
        let begun = Campaign::begin(self, (cluster, record), locked, update, roll.care, deadline);
        let (mut campaign, sight) = begun.await?;
        let (mut groups, chosen) = campaign.choose(roll, &sight.seen).await?;
        let autoscaled = campaign.choose_pool_servers(roll, &sight.seen, &mut groups);
        let is_blind = !sight.seen.api_answers();
        if roll.apply
            && is_blind
            && !(chosen.is_empty() && autoscaled.is_empty())
            && !roll.care.cloud_only
            && !campaign.is_amid_roll()
        {
            let failure = Failure::permanent(format!(
                "the API of {name} does not answer, so no node can be drained"
            ));
            return Err(failure
                .help("`kedger diagnose cluster` says why; --cloudonly goes on without Kubernetes")
                .into());
        }
        let pending = campaign.pending(&sight.seen)?;
        let scheduled = &chosen - &pending.discarded.iter().cloned().collect();
        campaign.excuse_unwell(&scheduled, roll, &sight.seen);
        if roll.means == Means::Replace {
            campaign.require_successors(&chosen)?;
        }
        let mut rolled = Rolled {
            groups,
            machines: chosen.iter().chain(&autoscaled).cloned().collect(),
            update: campaign.foresee(sight, &pending).await?,
            has_moved: false,
            declined: false,
        };
        if !roll.apply {
            return Ok(rolled);
        }
        if !chosen.is_empty() {
            campaign.secure_downloads().await?;
        }
        campaign.notes().scheduled = scheduled;
        let rolling = async {
            if !rolled.machines.is_empty() {
                campaign.begin_changes().await?;
            }
            rolled.declined =
                !match is_blind && roll.care.cloud_only && roll.means == Means::Replace {
                    true => {
                        campaign.remove_pool_servers(&autoscaled, roll).await?
                            && campaign.replace_blindly(roll, &pending).await?
                    }
                    false => {
                        campaign.update_and_roll(roll, &pending).await?
                            && campaign.remove_pool_servers(&autoscaled, roll).await?
                    }
                };
            campaign.finish_roll(&mut rolled).await
        };
        campaign.conclude(rolling).await?;
        rolled.has_moved = campaign.ledger.read(|record| {
            record
                .api
                .as_ref()
                .is_some_and(|now| now.external != api.external)
        });
        Ok(rolled)
    }
}
