//! The work that one pass cannot do, because it disturbs machines in use. Nothing here does I/O.

use std::collections::BTreeSet;

use kedger_cloud::MachinePlan;
use kedger_distro::etcd::Database;
use kedger_engine::{Action, Change, Failure, Name};
use kedger_node::Aspect;
use kedger_spec::Role;
use semver::Version;

use super::campaign::Campaign;
use super::observe::Seen;
use super::{Outdated, departure};
use crate::pools::Standing;
use crate::recipe::Recipe;
use crate::record::{MachineRecord, Record};
use crate::settings::{outdated, staleness};
use crate::{expiry, maintenance};

#[derive(Default)]
pub(super) struct Pending {
    /// Machines that serve nobody, and go before anything else is done.
    pub discarded: Vec<String>,
    /// Whether machines must be started for that, since one has yet to be taken out of etcd.
    pub needs_power: bool,
    /// Machines to drain and remove.
    pub leavers: Vec<String>,
    pub is_upgrade: bool,
    pub due: Vec<Due>,
    pub to_defragment: Vec<Database>,
    /// Autoscaled machines to drain and remove, and why.
    pub autoscaled: Vec<(String, &'static str)>,
    /// Autoscaled machines that get the node defaults in place.
    pub lacking_defaults: Vec<MachinePlan>,
    /// A pool that is no longer wanted may get a machine until the autoscaler is told.
    pub changes_pools: bool,
}

/// What a running machine lacks.
#[derive(Clone, Debug)]
pub(super) struct Due {
    pub plan: MachinePlan,
    pub aspects: BTreeSet<Aspect>,
    /// The version that it runs and the one that it should, if they differ.
    pub versions: Option<(Version, Version)>,
    /// Whether its certificates are near their end.
    pub renewal: bool,
    /// Whether its pods must start again, since they read the authorities only once.
    pub pods: bool,
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.discarded.is_empty()
            && self.leavers.is_empty()
            && self.due.is_empty()
            && self.to_defragment.is_empty()
            && !self.is_upgrade
            && self.autoscaled.is_empty()
            && self.lacking_defaults.is_empty()
            && !self.changes_pools
    }

    /// Whether a line of the plan is about a machine that gets another version.
    pub fn upgrades(&self, line: &Name) -> bool {
        let mut due = self.due.iter();
        line.kind == "machine" && due.any(|due| due.plan.name == line.name && due.is_upgrade())
    }

    /// Its lines of the plan. Those of leaving machines come from the pass.
    pub fn changes(&self) -> Vec<Change> {
        let change = |action, kind, name: &str, detail: String| Change {
            action,
            name: Name::new(kind, name),
            detail,
        };
        let discarded = self.discarded.iter().map(|name| {
            let detail = "it is out of service, and goes first".to_owned();
            change(Action::Delete, "machine", name, detail)
        });
        let backup = self.is_upgrade.then(|| {
            change(
                Action::Create,
                "backup",
                "of etcd",
                "before the upgrade".to_owned(),
            )
        });
        let due = self.due.iter();
        let due = due.map(|due| change(Action::Update, "machine", &due.plan.name, due.describe()));
        let autoscaled = self.autoscaled.iter().map(|(name, reason)| {
            let detail = format!("autoscaled; it is drained and removed, since {reason}");
            change(Action::Delete, "machine", name, detail)
        });
        let lacking = self.lacking_defaults.iter().map(|plan| {
            let detail = format!("autoscaled; in place: {}, {}", Aspect::Setup, Aspect::Agent);
            change(Action::Update, "machine", &plan.name, detail)
        });
        let etcd = self.to_defragment.iter().map(|database| {
            let alarm = if database.is_full {
                ", and its alarm is cleared"
            } else {
                ""
            };
            let detail = format!(
                "its members are defragmented in turn{alarm}: {}",
                maintenance::describe(database)
            );
            change(Action::Update, "etcd", &database.cluster, detail)
        });
        let own = etcd.chain(discarded).chain(backup).chain(due);
        own.chain(autoscaled).chain(lacking).collect()
    }
}

impl Due {
    /// `None` if the machine has all that it should, as far as it has been given anything.
    pub fn of(
        recipe: &Recipe,
        record: &Record,
        plan: &MachinePlan,
    ) -> Result<Option<Self>, Failure> {
        let entry = record.machines.get(&plan.name);
        let Some(entry) = entry.filter(|entry| entry.bearings.is_some()) else {
            return Ok(None);
        };
        let outfit = recipe.outfit(plan, entry, record.api.as_ref())?;
        let prints = outfit.prints().into_iter();
        let mut aspects: BTreeSet<_> = prints
            .filter(|(aspect, print)| {
                entry
                    .prints
                    .get(aspect)
                    .map_or(entry.set_up, |had| had != print)
            })
            .map(|(aspect, _)| aspect)
            .collect();
        let renewal = expiry::needs_renewal(entry.certificates_expire, outfit.expires());
        if renewal {
            aspects.insert(outfit.renewal());
            aspects.extend(outfit.renewal().is_secret().then_some(Aspect::Api));
        }
        let wanted = &recipe.cluster.spec.kubernetes_version;
        let versions = entry.kubernetes.clone().filter(|has| has != wanted);
        let trusted = recipe.cluster.keys.kubernetes.trusted_ids();
        let is_node = plan.role != Role::Bastion;
        let due = Self {
            plan: plan.clone(),
            aspects,
            versions: versions
                .filter(|_| is_node)
                .map(|has| (has, wanted.clone())),
            renewal,
            pods: is_node && !trusted.is_subset(&entry.trusts),
        };
        Ok((due.pods || !due.aspects.is_empty()).then_some(due))
    }

    /// Kubernetes supports no change of a kubelet's minor version under running pods.
    pub fn needs_drain(&self) -> bool {
        let mut versions = self.versions.iter();
        versions.any(|(has, wanted)| has.minor != wanted.minor)
    }

    pub fn is_upgrade(&self) -> bool {
        self.versions.is_some() || self.aspects.contains(&Aspect::Programs)
    }

    pub fn restarts_api(&self) -> bool {
        self.aspects.iter().any(|aspect| aspect.is_secret())
    }

    pub fn is_quiet(&self) -> bool {
        !self.pods && self.aspects.iter().all(|aspect| aspect.is_quiet())
    }

    pub fn describe(&self) -> String {
        let mut parts: Vec<_> = match &self.versions {
            Some((has, wanted)) => vec![format!("Kubernetes {has} to {wanted}")],
            None => self.aspects.iter().map(Aspect::to_string).collect(),
        };
        parts.extend(self.renewal.then(|| "renewed certificates".to_owned()));
        parts.extend(self.needs_drain().then(|| "after a drain".to_owned()));
        parts.extend(
            self.pods
                .then(|| "pods restarted to trust the new authority".to_owned()),
        );
        format!("in place: {}", parts.join(", "))
    }
}

/// What each of the blueprint's machines that exists lacks, control planes first.
pub(super) fn all_due(recipe: &Recipe, record: &Record, seen: &Seen) -> Result<Vec<Due>, Failure> {
    let machines = recipe.blueprint.machines.iter();
    let existing = machines
        .filter(|plan| seen.exists(&plan.name) && !recipe.cluster.held.contains(&plan.group));
    let due = existing.filter_map(|plan| Due::of(recipe, record, plan).transpose());
    let mut due = due.collect::<Result<Vec<_>, _>>()?;
    due.sort_by_key(|due| due.plan.role);
    Ok(due)
}

impl Campaign<'_> {
    pub(super) fn pending(&self, seen: &Seen) -> Result<Pending, Failure> {
        let scratch = self.scratch();
        let recipe = self.final_recipe(&scratch)?;
        let record = self.ledger.read(Record::clone);
        let lingering = departure::lingering(&record, seen);
        if self.update.phase == super::Phase::Infrastructure {
            return Ok(Pending {
                leavers: lingering.into_iter().collect(),
                is_upgrade: self.awaits_upgrade(),
                ..Pending::default()
            });
        }
        let machines = record.machines.iter();
        let discarded: Vec<_> = machines
            .filter(|(name, entry)| self.is_useless(name, entry, &record, seen))
            .map(|(name, _)| name.clone())
            .collect();
        let mut due = all_due(&recipe, &record, seen)?;
        due.retain(|due| !discarded.contains(&due.plan.name));
        let needs_power =
            !seen.api_answers() && discarded.iter().any(|name| lingering.contains(name));
        let leavers = lingering
            .into_iter()
            .filter(|name| !discarded.contains(name));
        let to_defragment = self.notes().to_defragment.clone();
        Ok(Pending {
            leavers: leavers.collect(),
            is_upgrade: self.awaits_upgrade(),
            needs_power,
            to_defragment,
            discarded,
            due,
            autoscaled: self.due_pool_servers(seen),
            lacking_defaults: self.pool_servers_lacking_defaults(seen),
            changes_pools: record.is_changing_pools(&self.cluster)
                || self.pool_servers_lack_images(),
        })
    }

    fn is_useless(&self, name: &str, entry: &MachineRecord, record: &Record, seen: &Seen) -> bool {
        if entry.removing {
            return true;
        }
        if entry.leaving {
            // etcd takes no new member while it has a dead one.
            let is_dead = !entry.set_up || !seen.is_running(name) || seen.is_silent(name);
            return record.role(entry) == Some(Role::ControlPlane) && seen.api_answers() && is_dead;
        }
        // It never came up, and would be wrong if it did.
        let spec = &self.cluster.spec;
        let version = record.version().unwrap_or(&spec.kubernetes_version);
        let is_wrong = |group| {
            entry.condemned
                || !outdated(&self.cluster, group, entry).is_empty()
                || entry.kubernetes.as_ref().is_some_and(|has| has != version)
        };
        !entry.set_up && seen.exists(name) && spec.group(&entry.group).is_some_and(is_wrong)
    }

    pub(super) fn outdated(&self, seen: &Seen) -> Vec<Outdated> {
        let autoscaled = self.pool_servers(seen).into_iter();
        let autoscaled = autoscaled.filter_map(|(plan, standing)| match standing {
            Standing::Stale(reason) => Some(Outdated {
                machine: plan.name,
                reasons: vec![reason.to_owned()],
            }),
            Standing::Current | Standing::Due(_) => None,
        });
        self.ledger.read(|record| {
            let machines = record.machines.iter();
            let staying = machines.filter(|(name, entry)| !entry.leaving && seen.exists(name));
            let outdated = staying.filter_map(|(name, entry)| {
                let group = self.cluster.spec.group(&entry.group)?;
                let reasons = staleness(&self.cluster, group, entry, seen.node(name));
                (!reasons.is_empty()).then(|| Outdated {
                    machine: name.clone(),
                    reasons,
                })
            });
            outdated.chain(autoscaled).collect()
        })
    }
}
