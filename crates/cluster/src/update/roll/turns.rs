//! The order in which a roll takes its machines, and what it waits for in between.

use std::collections::BTreeSet;
use std::time::Duration;

use kedger_cloud::MachinePlan;
use kedger_engine::Action;
use kedger_spec::{Group, Role};

use super::batch::Batch;
use super::{Means, Roll, Rolled};
use crate::record::Record;
use crate::update::campaign::Campaign;
use crate::update::moves::Tolerance;
use crate::update::{Depth, Pending};
use crate::{Error, blueprint};

impl Campaign<'_> {
    pub(super) async fn update_and_roll(
        &self,
        roll: &Roll,
        pending: &Pending,
    ) -> Result<bool, Error> {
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
    pub(super) async fn replace_blindly(
        &self,
        roll: &Roll,
        pending: &Pending,
    ) -> Result<bool, Error> {
        let groups = self
            .cluster
            .spec
            .groups
            .iter()
            .filter(|group| roll.takes(group));
        let names: Vec<_> = groups.flat_map(|group| self.scheduled_of(group)).collect();
        if !roll.has_consent(self.kedger, &names).await? {
            return Ok(false);
        }
        self.reserve_successors(&names, &self.glance().await?.seen)
            .await?;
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
    pub(in crate::update) async fn roll(&self, roll: &Roll) -> Result<bool, Error> {
        if self.notes().scheduled.is_empty() {
            return Ok(true);
        }
        let (tolerance, view) = (self.tolerance_for_roll().await?, self.glance().await?);
        self.require_new_pod(&view.up()).await?;
        self.gate(&view.up(), &tolerance, &self.forerunners())
            .await?;
        drop(view);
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
            if !roll.has_consent(self.kedger, &names).await? {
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
        self.reserve_successors(&names[surge..], &view.seen).await?;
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
    pub(super) async fn finish_roll(&self, rolled: &mut Rolled) -> Result<(), Error> {
        self.notes().scheduled.clear();
        if rolled.declined {
            return self.pass(Depth::Joined).await.map(drop);
        }
        self.refresh_all().await?;
        self.notes().excused.clear();
        self.renew_pools().await?;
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

    /// Of each group that a roll has yet to finish, a machine that it need not take. That may be
    /// the replacement for which an earlier run stopped.
    fn forerunners(&self) -> Vec<String> {
        let (record, notes) = (self.ledger.read(Record::clone), self.notes());
        let unfinished = notes
            .scheduled
            .iter()
            .filter_map(|name| record.machines.get(name));
        let groups: BTreeSet<_> = unfinished
            .filter(|entry| record.role(entry) == Some(Role::Node))
            .map(|entry| &entry.group)
            .collect();
        let done = record
            .machines
            .iter()
            .filter(|(name, _)| !notes.scheduled.contains(*name) && !notes.excused.contains(*name));
        let one_of = |group| {
            done.clone()
                .find(|(_, entry)| entry.group == group)
                .map(|(name, _)| name.clone())
        };
        groups
            .into_iter()
            .filter_map(|group| one_of(group.as_str()))
            .collect()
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
