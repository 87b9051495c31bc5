//! The work that one reconciliation cannot do, because it disturbs machines in use. A preview lists
//! it, and the planner starts from it.

use kedger_distro::etcd::Database;
use kedger_engine::{Action, Change, Name};
use kedger_node::NodeComponent;
use kedger_spec::{Role, Spec};
use serde::Serialize;

use crate::state::{ClusterRecord, Lifecycle, MachineRecord};
use crate::{Facts, Fault, Observed, PendingUpdate, PoolStatus, etcd, surplus};

#[derive(Clone, Debug, Default)]
pub struct Pending {
    /// Machines that are out of service, and are deleted before anything else is done.
    pub(crate) out_of_service: Vec<String>,
    /// Whether stopped machines must be started first, since one of those must leave etcd.
    pub(crate) needs_power: bool,
    /// Machines that get their files and have their units started before anything waits for them.
    pub(crate) broken: Vec<(String, Fault)>,
    /// Machines to drain and delete.
    pub(crate) surplus: Vec<String>,
    /// Whether the cluster is to get versions that no machine has been given yet.
    pub is_upgrade: bool,
    pub updates: Vec<PendingUpdate>,
    pub(crate) to_defragment: Vec<Database>,
    /// Autoscaled machines to drain and delete, and why.
    obsolete_autoscaled: Vec<(String, &'static str)>,
    /// Autoscaled machines that get the node defaults in place.
    lacking_defaults: Vec<String>,
    /// A pool that is no longer wanted may get a machine until the autoscaler is told, and what
    /// autoscaled machines need is known only once the API answers.
    changes_pools: bool,
}

/// A machine that must be replaced, and for which settings.
#[derive(Clone, Debug, Serialize)]
pub struct Outdated {
    pub machine: String,
    pub reasons: Vec<String>,
    /// The same with the old and new values, where those are known.
    pub detail: String,
}

impl Pending {
    /// The blueprint and the updates in `facts` are those of the versions that the cluster is to get.
    pub fn of(facts: &Facts, is_upgrade: bool) -> Self {
        let (record, observed) = (facts.record, facts.observed);
        let lingering = surplus::lingering(record, observed);
        let machines = record.machines.iter();
        let out_of_service: Vec<_> = machines
            .clone()
            .filter(|(name, entry)| is_out_of_service(name, entry, facts))
            .map(|(name, _)| name.clone())
            .collect();
        let stays = |name: &String| !out_of_service.contains(name);
        let broken = machines.filter(|(name, _)| stays(name));
        let updates = facts.updates().into_iter();
        let databases = observed.databases.iter();
        Self {
            needs_power: !observed.api_answers
                && out_of_service.iter().any(|name| lingering.contains(name)),
            broken: broken
                .filter_map(|(name, entry)| Some((name.clone(), repairable(name, entry, facts)?)))
                .collect(),
            surplus: lingering.into_iter().filter(stays).collect(),
            is_upgrade,
            updates: updates.filter(|it| stays(&it.plan.name)).cloned().collect(),
            to_defragment: databases
                .filter(|it| etcd::needs_defragmenting(it) && record.restore.is_none())
                .cloned()
                .collect(),
            obsolete_autoscaled: facts.obsolete_autoscaled(),
            lacking_defaults: facts.autoscaled_lacking_defaults(),
            changes_pools: facts.autoscaled_lack_images()
                || !observed.api_answers && observed.autoscaled().next().is_some()
                || record.has_had_pools
                    && !(record.has_ceded_ranges && observed.former_pools.is_empty()),
            out_of_service,
        }
    }

    /// What an update of the cloud's resources alone leaves undone, as far as those show it.
    pub fn of_infrastructure(
        record: &ClusterRecord,
        observed: &Observed,
        is_upgrade: bool,
    ) -> Self {
        Self {
            surplus: surplus::lingering(record, observed).into_iter().collect(),
            is_upgrade,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.out_of_service.is_empty()
            && self.broken.is_empty()
            && self.surplus.is_empty()
            && self.updates.is_empty()
            && self.to_defragment.is_empty()
            && !self.is_upgrade
            && self.obsolete_autoscaled.is_empty()
            && self.lacking_defaults.is_empty()
            && !self.changes_pools
    }

    /// Its lines of the plan. Those of surplus machines come from the reconciliation. `upgrade`
    /// stands in for the description of each machine that gets another version.
    pub fn changes(&self, upgrade: Option<&str>) -> Vec<Change> {
        let mut changes = Vec::new();
        let mut add = |action, name, detail: &str| {
            let detail = detail.to_owned();
            changes.push(Change {
                action,
                name,
                detail,
            });
        };
        for database in &self.to_defragment {
            let alarm = match database.is_full {
                true => ", and its alarm is cleared",
                false => "",
            };
            let size = etcd::describe(database);
            let detail = format!("its members are defragmented in turn{alarm}: {size}");
            add(
                Action::Update,
                Name::new("etcd", &database.cluster),
                &detail,
            );
        }
        for name in &self.out_of_service {
            let detail = "it is out of service, and goes first";
            add(Action::Delete, Name::machine(name), detail);
        }
        for (name, fault) in &self.broken {
            let detail = match fault.is_failing {
                true => "it does not work, so it gets its files and restarts first".to_owned(),
                false => format!("start {}", fault.stopped_units.join(", ")),
            };
            add(Action::Update, Name::new("units of", name), &detail);
        }
        if self.is_upgrade {
            let name = Name::new("backup", "of etcd");
            add(Action::Create, name, "before the upgrade");
        }
        for due in &self.updates {
            let (in_place, other) = (due.describe(), upgrade.filter(|_| due.is_upgrade()));
            let name = Name::machine(&due.plan.name);
            add(Action::Update, name, other.unwrap_or(&in_place));
        }
        for (name, reason) in &self.obsolete_autoscaled {
            let detail = format!("autoscaled; it is drained and removed, since {reason}");
            add(Action::Delete, Name::machine(name), &detail);
        }
        for name in &self.lacking_defaults {
            let detail = format!(
                "autoscaled; in place: {}, {}",
                NodeComponent::Setup,
                NodeComponent::Agent
            );
            add(Action::Update, Name::machine(name), &detail);
        }
        changes
    }
}

fn is_out_of_service(name: &str, entry: &MachineRecord, facts: &Facts) -> bool {
    let (record, observed) = (facts.record, facts.observed);
    let is_control_plane = record.role(entry) == Some(Role::ControlPlane);
    if entry.lifecycle.is_deleting() {
        return true;
    }
    if entry.is_surplus {
        // etcd takes no new member while it has a dead one.
        let is_dead = !entry.is_set_up() || !observed.is_running(name) || observed.is_silent(name);
        return is_control_plane && observed.api_answers && is_dead;
    }
    if entry.is_set_up() || !observed.exists(name) || facts.spec.group(&entry.group).is_none() {
        return false;
    }
    // It never came up, and would be wrong if it did. Once etcd runs, a control plane may have a vote
    // already, so new files are given to it in place.
    let version = record.version().unwrap_or(&facts.spec.kubernetes_version);
    let has_old_files = facts.due.get(name).is_some_and(|due| !due.is_upgrade())
        && !facts.held.contains(&entry.group)
        && !(is_control_plane && record.founded);
    entry.must_be_replaced
        || has_old_files
        || (observed.machines.get(name)).is_some_and(|machine| !machine.outdated.is_empty())
        || entry.kubernetes.as_ref().is_some_and(|has| has != version)
}

/// A machine's fault, if other files or a start of its units may fix it.
fn repairable(name: &str, entry: &MachineRecord, facts: &Facts) -> Option<Fault> {
    // A restore stops units on purpose.
    let is_left_alone = facts.record.restore.is_some() || facts.held.contains(&entry.group);
    let observed = facts.observed;
    if is_left_alone || entry.is_surplus || !observed.exists(name) {
        return None;
    }
    let (due, is_on) = (facts.due.get(name), observed.is_running(name));
    let failing_if_due = |wanted: fn(&PendingUpdate) -> bool| {
        due.filter(|due| wanted(due)).map(|_| Fault {
            is_failing: true,
            ..Fault::default()
        })
    };
    match entry.lifecycle {
        Lifecycle::Provisioning if is_on => failing_if_due(|due| !due.is_upgrade()),
        // The reconciliation renews expired certificates, and finishes a restart that was interrupted.
        Lifecycle::Running if !due.is_some_and(|due| due.renewal) => {
            // It serves nobody and cannot be inspected, and its old files may be what keeps it down.
            if !is_on || facts.lacks_bastion() && observed.is_silent(name) {
                return failing_if_due(|due| {
                    let mut components = due.components.iter();
                    !due.is_upgrade()
                        && components.any(|it| !it.is_quiet() && *it != NodeComponent::Credential)
                });
            }
            let mut fault = observed.machines.get(name)?.fault.clone()?;
            fault.is_failing &= !fault.drifted.is_empty() || due.is_some_and(|it| !it.is_quiet());
            (fault.is_failing || !fault.stopped_units.is_empty()).then_some(fault)
        }
        _ => None,
    }
}

/// The machines that only a rolling update can bring to the spec.
pub fn outdated(spec: &Spec, record: &ClusterRecord, observed: &Observed) -> Vec<Outdated> {
    let own = record.machines.iter().filter(|(name, entry)| {
        !entry.is_surplus && observed.exists(name) && spec.group(&entry.group).is_some()
    });
    let own = own.map(|(name, entry)| (name, observed.reasons_to_replace(name, entry)));
    let autoscaled = observed
        .autoscaled()
        .map(|(name, member)| match member.status {
            PoolStatus::Outdated(reason) => (name, vec![reason.to_owned()]),
            PoolStatus::Current | PoolStatus::Obsolete(_) => (name, Vec::new()),
        });
    let all = own.chain(autoscaled).map(|(name, reasons)| Outdated {
        machine: name.clone(),
        detail: reasons.join("; "),
        reasons,
    });
    all.filter(|one| !one.reasons.is_empty()).collect()
}
