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

use self::batch::Batch;
pub use self::choice::{GroupStatus, Selection};
use super::campaign::Campaign;
use super::moves::Tolerance;
use super::{Care, Depth, Outcome, Phase, Update};
use crate::{Error, Kedger, blueprint};

/// What happens to each machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
        cluster.api(&record)?;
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
        campaign.excuse_unwell(&chosen, &sight.seen);
        let mut rolled = Rolled {
            groups,
            machines: chosen.iter().cloned().collect(),
            update: campaign.foresee(sight, &pending).await?,
            declined: false,
        };
        if !roll.apply {
            return Ok(rolled);
        }
        if !chosen.is_empty() {
            campaign.secure_downloads().await?;
        }
        let chosen = &chosen - &pending.discarded.iter().cloned().collect();
        campaign.notes().scheduled = chosen;
        if is_blind && roll.care.cloud_only && roll.means == Means::Replace {
            // Nothing can be kept serving, and one control plane may not come up without the next.
            campaign.discard(&rolled.machines).await?;
            campaign.prepare(&pending).await?;
            *campaign.notes() = Default::default();
        } else {
            campaign.prepare(&pending).await?;
            campaign.refresh_all().await?;
            rolled.declined = !campaign.roll(roll).await?;
        }
        campaign.finish_roll(&mut rolled.update).await?;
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
    /// Takes the scheduled machines: bastions, control planes, workers. It says whether it got to
    /// the end with consent.
    pub(super) async fn roll(&self, roll: &Roll) -> Result<bool, Error> {
        if self.notes().scheduled.is_empty() {
            return Ok(true);
        }
        let tolerance = {
            let view = self.glance().await?;
            let up = view.up();
            // Pods on a machine that is unwell are unwell too, and a roll is the cure for both.
            let is_well = self.notes().excused.is_empty();
            let tolerance = match is_well {
                true => Tolerance::default(),
                false => up.tolerance().await?,
            };
            self.gate(&up, &tolerance, &[]).await?;
            tolerance
        };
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
        if !left.is_empty()
            && !group.rolling_update.drain_and_terminate
            && roll.selection.machines.is_empty()
        {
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
            let consents = |name: &String| roll.consent.as_ref().is_none_or(|asks| asks(name));
            if !names.iter().all(consents) {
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
    pub(super) async fn finish_roll(&self, outcome: &mut Outcome) -> Result<(), Error> {
        self.notes().scheduled.clear();
        self.refresh_all().await?;
        outcome.works = match self.pass(Depth::Verified).await {
            Err(error @ Error::Failed(_)) if !self.care.fail_on_validate_error => {
                self.kedger
                    .note(format!("the cluster is not well: {error}"));
                false
            }
            outcome => outcome?,
        };
        outcome.outdated = self.outdated(&self.glance().await?.seen);
        Ok(())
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
