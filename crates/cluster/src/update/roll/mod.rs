//! Replacing or rebooting machines while the cluster keeps serving.
//!
//! A roll keeps no list of its own. What is left to do follows from the record and the spec, so it
//! resumes after any interruption, and goes back when the spec does.

mod batch;
mod choice;

use std::collections::BTreeSet;
use std::time::Duration;

use kedger_cloud::MachinePlan;
use kedger_engine::{Action, Failure};
use kedger_spec::{Group, Role};
use kedger_state::Locked;
use serde::{Deserialize, Serialize};

use self::batch::Batch;
pub use self::choice::{GroupStatus, Selection};
use super::campaign::Campaign;
use super::moves::Tolerance;
use super::{Care, Depth, Outcome, Pending, Phase, Update};
use crate::{Error, Kedger, blueprint};

/// What happens to each machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Means {
    Replace,
    Reboot,
}

/// Asked before each machine; `false` ends the roll.
pub type Consent = std::sync::Arc<dyn Fn(&str) -> bool + Send + Sync>;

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

    fn has_consent(&self, machines: &[String]) -> bool {
        let mut machines = machines.iter();
        machines.all(|name| self.consent.as_ref().is_none_or(|asks| asks(name)))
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
        let (cluster, record) = self.open(name).await?;
        let api = cluster.api(&record)?;
        let update = Update::unhurried(roll.apply);
        let deadline = crate::deadline(update.timeout);
        let begun = Campaign::begin(self, (cluster, record), locked, update, roll.care, deadline);
        let (mut campaign, sight) = begun.await?;
        let (groups, chosen) = campaign.choose(roll, &sight.seen).await?;
        let is_blind = !sight.seen.api_answers();
        if roll.apply
            && is_blind
            && !chosen.is_empty()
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
            machines: chosen.into_iter().collect(),
            update: campaign.foresee(sight, &pending).await?,
            has_moved: false,
            declined: false,
        };
        if !roll.apply {
            return Ok(rolled);
        }
        if !rolled.machines.is_empty() {
            campaign.secure_downloads().await?;
        }
        campaign.notes().scheduled = scheduled;
        rolled.declined = !match is_blind && roll.care.cloud_only && roll.means == Means::Replace {
            true => campaign.replace_blindly(roll, &pending).await?,
            false => campaign.update_and_roll(roll, &pending).await?,
        };
        campaign.finish_roll(&mut rolled).await?;
        rolled.has_moved = campaign.ledger.read(|record| {
            record
                .api
                .as_ref()
                .is_some_and(|now| now.external != api.external)
        });
        Ok(rolled)
    }
}

impl Update {
    /// For an operation that lasts as long as its machines are many.
    pub(super) fn unhurried(apply: bool) -> Self {
        Self {
            apply,
            phase: Phase::Cluster,
            timeout: Duration::MAX,
        }
    }
}

impl Campaign<'_> {
    async fn update_and_roll(&self, roll: &Roll, pending: &Pending) -> Result<bool, Error> {
        self.prepare(pending).await?;
        // No other control plane can be restarted while one is unwell.
        let groups = self.cluster.spec.groups.iter();
        for group in
            groups.filter(|group| group.role == Role::ControlPlane && self.has_excused(group))
        {
            if !self
                .roll_group(group, roll, &self.tolerance_for_roll().await?)
                .await?
            {
                return Ok(false);
            }
        }
        self.refresh_all().await?;
        self.roll(roll).await
    }

    /// With the API down nothing can be kept serving, and one control plane may not come up without
    /// the next. So all go at once.
    async fn replace_blindly(&self, roll: &Roll, pending: &Pending) -> Result<bool, Error> {
        let groups = self
            .cluster
            .spec
            .groups
            .iter()
            .filter(|group| roll.takes(group));
        let names: Vec<_> = groups.flat_map(|group| self.scheduled_of(group)).collect();
        if !roll.has_consent(&names) {
            return Ok(false);
        }
        self.discard(&names).await?;
        self.cross_off(&names);
        self.prepare(pending).await.map(|()| true)
    }

    /// Pods on a machine that is unwell are unwell too, and a roll is the cure for both.
    async fn tolerance_for_roll(&self) -> Result<Tolerance, Error> {
        if self.notes().excused.is_empty() {
            return Ok(Tolerance::default());
        }
        self.glance().await?.up().tolerance(&[]).await
    }

    /// Takes the scheduled machines: bastions, control planes, workers. It says whether it got to
    /// the end with consent.
    pub(super) async fn roll(&self, roll: &Roll) -> Result<bool, Error> {
        if self.notes().scheduled.is_empty() {
            return Ok(true);
        }
        let tolerance = self.tolerance_for_roll().await?;
        self.gate(&self.glance().await?.up(), &tolerance, &[])
            .await?;
        let mut groups: Vec<_> = self.cluster.spec.groups.iter().collect();
        groups.sort_by_key(|group| {
            (
                group.role != Role::Bastion,
                group.role,
                !self.has_excused(group),
            )
        });
        for group in groups {
            if !self.roll_group(group, roll, &tolerance).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn roll_group(
        &self,
        group: &Group,
        roll: &Roll,
        tolerance: &Tolerance,
    ) -> Result<bool, Error> {
        let mut left = self.scheduled_of(group);
        if !left.is_empty() && !roll.takes(group) {
            let name = &group.name;
            self.kedger.note(format!(
                "the machines of {name} stay, since drainAndTerminate is false"
            ));
            return Ok(true);
        }
        let mut is_first = true;
        while !left.is_empty() {
            let batch = Batch::next(group, roll, left.len(), is_first);
            let names: Vec<_> = left.drain(..batch.size()).collect();
            if !roll.has_consent(&names) {
                return Ok(false);
            }
            let fresh = match roll.means {
                Means::Replace => self.replace(group, &names, batch.surge, tolerance).await?,
                Means::Reboot => self.reboot_all(&names).await?,
            };
            // What fails in one machine of a group is likely to in all, so only the first runs test pods.
            let canaries = if is_first && group.role != Role::Bastion {
                &fresh[..]
            } else {
                &[]
            };
            let view = self.glance().await?;
            self.gate(&view.up(), tolerance, canaries).await?;
            self.pause(roll.interval(group.role), group).await?;
            is_first = false;
        }
        Ok(true)
    }

    /// Replaces machines, the first `surge` of them only once their successors work. It gives those.
    async fn replace(
        &self,
        group: &Group,
        names: &[String],
        surge: usize,
        tolerance: &Tolerance,
    ) -> Result<Vec<String>, Error> {
        let before: BTreeSet<_> = self
            .ledger
            .read(|record| record.machines.keys().cloned().collect());
        let fresh = || -> Vec<_> {
            self.ledger.read(|record| {
                let all = record.machines.keys();
                all.filter(|name| !before.contains(*name) || names.contains(name) && surge == 0)
                    .cloned()
                    .collect()
            })
        };
        if surge > 0 {
            let adding = self.ledger.store(|record| {
                for name in &names[..surge] {
                    record.machine(name, |entry| entry.leaving = true);
                }
                blueprint::enrol_more(group, record, surge);
            });
            adding.await?;
            self.pass(Depth::Joined).await?;
            let view = self.glance().await?;
            self.gate(&view.up(), tolerance, &fresh()).await?;
        }
        let view = self.glance().await?;
        let up = view.up();
        self.see_off(&up, &plans(&up.recipe.blueprint.machines, names))
            .await?;
        self.cross_off(names);
        self.pass(Depth::Joined).await?;
        Ok(if surge == names.len() {
            Vec::new()
        } else {
            fresh()
        })
    }

    async fn reboot_all(&self, names: &[String]) -> Result<Vec<String>, Error> {
        let view = self.glance().await?;
        let up = view.up();
        self.reboot(&up, &plans(&up.recipe.blueprint.machines, names))
            .await?;
        self.cross_off(names);
        Ok(names.to_vec())
    }

    /// The last pass, which takes the roll's taints back.
    async fn finish_roll(&self, rolled: &mut Rolled) -> Result<(), Error> {
        self.notes().scheduled.clear();
        if rolled.declined {
            return self.pass(Depth::Joined).await.map(drop);
        }
        self.refresh_all().await?;
        self.notes().excused.clear();
        let outcome = &mut rolled.update;
        outcome.works = match self.pass(Depth::Verified).await {
            Err(error @ Error::Failed(_)) if !self.care.fail_on_validate_error => {
                self.kedger
                    .note(format!("the cluster is not well: {error}"));
                false
            }
            outcome => outcome?,
        };
        outcome.outdated = self.outdated(&self.glance().await?.seen);
        let is_done = |name: &String| rolled.groups.iter().any(|group| group.name == *name);
        Ok(self
            .ledger
            .store(|record| record.forced.retain(|name, _| !is_done(name)))
            .await?)
    }

    async fn pause(&self, interval: Duration, group: &Group) -> Result<(), Error> {
        let subjects = Some(&group.name).filter(|_| !interval.is_zero());
        let work =
            |_, progress: kedger_engine::Progress| async move { progress.pause(interval).await };
        self.each_until(self.deadline, (Action::Wait, "interval of"), subjects, work)
            .await
    }

    /// A group's scheduled machines, the unwell first.
    fn scheduled_of(&self, group: &Group) -> Vec<String> {
        let notes = self.notes();
        let mut names: Vec<_> = self.ledger.read(|record| {
            let is_own = |name: &&String| {
                record
                    .machines
                    .get(*name)
                    .is_some_and(|entry| entry.group == group.name)
            };
            notes.scheduled.iter().filter(is_own).cloned().collect()
        });
        names.sort_by_key(|name| !notes.excused.contains(name));
        names
    }

    fn has_excused(&self, group: &Group) -> bool {
        let names = self.scheduled_of(group);
        names.iter().any(|name| self.notes().excused.contains(name))
    }

    fn cross_off(&self, names: &[String]) {
        let mut notes = self.notes();
        for name in names {
            notes.scheduled.remove(name);
            notes.excused.remove(name);
        }
    }
}

fn plans<'a>(all: &'a [MachinePlan], names: &[String]) -> Vec<&'a MachinePlan> {
    all.iter()
        .filter(|plan| names.contains(&plan.name))
        .collect()
}
