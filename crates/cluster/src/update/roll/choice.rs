//! Which machines a roll takes.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use kedger_distro::power;
use kedger_engine::Failure;
use kedger_spec::{Group, Role};
use serde::Serialize;

use super::{Means, Roll};
use crate::Error;
use crate::diagnosis::AT_ONCE;
use crate::health::unreadiness;
use crate::record::{MachineRecord, Record};
use crate::settings::staleness;
use crate::update::campaign::Campaign;
use crate::update::departure;
use crate::update::observe::Seen;

/// The machines that a roll may take. An empty list leaves nothing out.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub groups: Vec<String>,
    pub roles: Vec<Role>,
    /// By name, or by the cloud's ID.
    pub machines: Vec<String>,
    /// Whether to take those that have no need of it too.
    pub force: bool,
}

/// A row of kOps' table.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupStatus {
    pub name: String,
    pub need_update: usize,
    pub ready: usize,
    pub min: u32,
    pub max: u32,
    pub nodes: usize,
}

type Candidates<'a> = Vec<(&'a String, &'a MachineRecord, &'a Group)>;

impl Campaign<'_> {
    /// Chooses the machines, and stages what must be remembered if the roll is cut off.
    pub(super) async fn choose(
        &self,
        roll: &Roll,
        seen: &Seen,
    ) -> Result<(Vec<GroupStatus>, BTreeSet<String>), Error> {
        let record = self.ledger.read(Record::clone);
        let candidates = self.candidates(&roll.selection, &record, seen)?;
        // The same command again carries on with a forced roll, and does not start it afresh.
        let is_named = !roll.selection.machines.is_empty();
        let is_forced = |group: &Group| {
            roll.selection.force
                && (is_named || record.forced.get(&group.name) != Some(&roll.means))
        };
        let chosen: BTreeSet<_> = match roll.means {
            Means::Replace => {
                let is_stale = |name, entry, group| {
                    !staleness(&self.cluster, group, entry, seen.node(name)).is_empty()
                };
                let chosen = candidates.iter().filter(|(name, entry, group)| {
                    is_forced(group) || is_stale(name, entry, group)
                });
                chosen.map(|(name, ..)| (*name).clone()).collect()
            }
            Means::Reboot => self.choose_for_reboot(&candidates, is_forced).await?,
        };
        self.ledger.stage(|record| {
            for (name, _, group) in candidates.iter().filter(|(.., group)| is_forced(group)) {
                record.machine(name, |entry| {
                    entry.condemned |= roll.means == Means::Replace
                });
                record
                    .forced
                    .extend((!is_named).then(|| (group.name.clone(), roll.means)));
            }
            departure::choose_leavers(&self.cluster, record, seen);
        });
        Ok((
            self.statuses(&roll.selection, &candidates, &chosen, seen),
            chosen,
        ))
    }

    fn candidates<'a>(
        &'a self,
        selection: &Selection,
        record: &'a Record,
        seen: &Seen,
    ) -> Result<Candidates<'a>, Failure> {
        let spec = &self.cluster.spec;
        if let Some(unknown) = selection
            .groups
            .iter()
            .find(|name| spec.group(name).is_none())
        {
            let names: Vec<_> = spec
                .groups
                .iter()
                .map(|group| group.name.as_str())
                .collect();
            let failure =
                Failure::permanent(format!("{} has no instance group {unknown}", spec.name));
            return Err(failure.help(format!("choose from {}", names.join(", "))));
        }
        let named = selection.machines.iter().map(|sought| {
            seen.name_of(sought).ok_or_else(|| {
                Failure::permanent(format!("{} has no instance {sought}", spec.name))
                    .help("`kedger get instances` lists them")
            })
        });
        let named = named.collect::<Result<BTreeSet<_>, _>>()?;
        let machines = record.machines.iter();
        let machines =
            machines.filter_map(|(name, entry)| Some((name, entry, spec.group(&entry.group)?)));
        Ok(machines
            .filter(|(name, entry, group)| {
                !entry.leaving
                    && seen.exists(name)
                    && selection.has(group)
                    && (named.is_empty() || named.contains(name.as_str()))
            })
            .collect())
    }

    async fn choose_for_reboot(
        &self,
        candidates: &Candidates<'_>,
        is_forced: impl Fn(&Group) -> bool + Copy,
    ) -> Result<BTreeSet<String>, Error> {
        let view = self.glance().await?;
        let up = &view.up();
        let asking = candidates.iter().map(|&(name, entry, group)| async move {
            let Some(shell) = up.knock(name).await else {
                self.kedger.note(format!(
                    "{name} cannot be reached over SSH, and is left out"
                ));
                return Ok(None);
            };
            let boot = power::boot_id(&shell).await?;
            let from = match &entry.reboot_from {
                Some(from) => Some(from.clone()),
                None => (is_forced(group) || power::wants_reboot(&shell).await?).then_some(boot),
            };
            Ok::<_, Failure>(from.map(|from| (name.clone(), from)))
        });
        let answers: Vec<_> = stream::iter(Vec::from_iter(asking))
            .buffered(AT_ONCE)
            .collect()
            .await;
        let answers = answers.into_iter().filter_map(Result::transpose);
        let boots = answers.collect::<Result<BTreeMap<_, _>, _>>()?;
        for (name, boot) in &boots {
            self.ledger.stage(|record| {
                record.machine(name, |entry| entry.reboot_from = Some(boot.clone()))
            });
        }
        Ok(boots.into_keys().collect())
    }

    fn statuses(
        &self,
        selection: &Selection,
        candidates: &Candidates,
        chosen: &BTreeSet<String>,
        seen: &Seen,
    ) -> Vec<GroupStatus> {
        let groups = self.cluster.spec.groups.iter();
        let statuses = groups.filter(|group| selection.has(group)).map(|group| {
            let own = candidates.iter().filter(|(.., own)| own.name == group.name);
            let names = own.map(|(name, ..)| *name);
            let need_update = names.clone().filter(|name| chosen.contains(*name)).count();
            GroupStatus {
                name: group.name.clone(),
                need_update,
                ready: names.clone().count() - need_update,
                min: group.min_size,
                max: group.max_size,
                nodes: names.filter(|name| seen.node(name).is_some()).count(),
            }
        });
        statuses.collect()
    }

    /// A machine that is about to go is not waited for, or the one that most needs to never would.
    /// Nor, when machines are named, is any other worker that is silent.
    pub(super) fn excuse_unwell(&self, scheduled: &BTreeSet<String>, roll: &Roll, seen: &Seen) {
        let record = self.ledger.read(Record::clone);
        let is_excused = |name: &String, entry: &MachineRecord| match record.role(entry) {
            None | Some(Role::Bastion) => false,
            _ if scheduled.contains(name) => {
                let is_unready = seen
                    .node(name)
                    .is_none_or(|node| unreadiness(node).is_some());
                seen.api_answers() && (is_unready || !seen.is_running(name))
            }
            Some(role) => {
                role == Role::Node
                    && !roll.selection.machines.is_empty()
                    && entry.set_up
                    && seen.is_silent(name)
            }
        };
        let excused = record
            .machines
            .iter()
            .filter(|(name, entry)| is_excused(name, entry));
        self.notes().excused = excused.map(|(name, _)| name.clone()).collect();
    }

    /// Refuses to remove machines whose successors could not be made.
    pub(in crate::update) fn require_successors(
        &self,
        machines: &BTreeSet<String>,
    ) -> Result<(), Error> {
        let recipe = self.final_recipe(&self.scratch())?;
        let plans = || {
            recipe
                .blueprint
                .machines
                .iter()
                .filter(|plan| machines.contains(&plan.name))
        };
        let groups: BTreeSet<_> = plans().map(|plan| &plan.group).collect();
        let obstacles = self
            .offer
            .obstacles
            .iter()
            .filter(|(group, _)| groups.contains(group));
        match obstacles
            .map(|(_, failure)| failure.clone())
            .collect::<Vec<_>>()
        {
            none if none.is_empty() => Ok(recipe.measure_user_data(plans())?),
            failures => Err(Error::Failed(failures)),
        }
    }

    /// Whether a control plane is away because an earlier run was cut off.
    pub(super) fn is_amid_roll(&self) -> bool {
        self.ledger.read(|record| {
            let planes = record.machines.values();
            let mut planes = planes.filter(|entry| record.role(entry) != Some(Role::Node));
            planes.any(|entry| {
                entry.removing || entry.restarting || !entry.set_up || entry.reboot_from.is_some()
            })
        })
    }
}

impl Selection {
    pub(in crate::update) fn has(&self, group: &Group) -> bool {
        (self.groups.is_empty() || self.groups.contains(&group.name))
            && (self.roles.is_empty() || self.roles.contains(&group.role))
    }
}
