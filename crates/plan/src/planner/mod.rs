//! The order of an operation. Each goal is a list of phases, and each phase turns the latest facts
//! into a few actions. A phase that is not finished with those puts its rest first in the list.

mod autoscaled;
mod batch;
mod in_place;
mod preparation;
mod removal;
mod rollout;

use std::collections::{BTreeSet, VecDeque};

use kedger_cloud::MachinePlan;
use kedger_engine::Failure;
use kedger_spec::Role;

use self::rollout::GroupBatch;
pub use self::rollout::{Intervals, Rollout};
use crate::state::ClusterRecord;
use crate::{Action, Depth, Facts, Observed, Pending, StateChange, Strategy, surplus};

/// How many machines get files at once, where that restarts nothing.
const AT_ONCE: usize = 64;

pub enum Goal {
    /// The cloud's resources exist. No machine in use is touched.
    Infrastructure,
    /// The cluster is as its spec says, as far as that needs no machine replaced. A restore and an
    /// upgrade in place are updates too.
    Update,
    /// The same, but machines get other versions by being replaced.
    UpgradeByReplacement,
    /// The same as an update, and then the selected machines are replaced or rebooted.
    RollingUpdate(Rollout),
}

/// Chooses the actions of one run of one operation.
pub struct Planner {
    phases: VecDeque<Phase>,
    pending: Pending,
    rollout: Rollout,
    scope: Scope,
    /// Whether to do without Kubernetes: no drains, and no validation between machines.
    cloud_only: bool,
    /// Whether validation tolerates the failures that were last noted.
    tolerates: bool,
    has_checked_pod_start: bool,
    /// The machines that the operator has been asked about.
    asked: BTreeSet<String>,
    is_rolling_update: bool,
    /// The machines on which the first observation has found a fault.
    faulty: BTreeSet<String>,
}

/// What a reconciliation must know of the rolling update around it.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The machines that have yet to be replaced or rebooted.
    pub scheduled: BTreeSet<String>,
    /// The unhealthy machines that nothing waits for.
    pub ignored: BTreeSet<String>,
}

#[derive(Clone, Debug)]
enum Phase {
    Do(Vec<Action>),
    PowerOn,
    DeleteOutOfService,
    DeletePostponed(Vec<String>),
    Repair,
    ImportImages,
    Grow,
    AwaitAgain(Vec<String>),
    RemoveSurplus,

    UpdateInPlace,
    UpdateControlPlanes,
    CreateHeldBackWorkers,
    UpdateOthers,
    Restart(Vec<String>),
    RestartPods,

    ScheduleUpgrade,
    RollUnhealthyControlPlanes,
    ReplaceAllAtOnce,
    Roll,
    RollGroup { group: String, is_first: bool },
    ValidateSurge(GroupBatch),
    Replace(GroupBatch),
    ValidateTurn(GroupBatch),
    EndRoll,
    StopIgnoring,

    UpdatePools,
    UpdateAutoscaled,
    RetirePools,
    RemoveObsolete { rounds_left: usize },
    RemoveAutoscaled { machine: String, is_last: bool },
}

impl Planner {
    pub fn new(
        goal: Goal,
        pending: Pending,
        (record, observed): (&ClusterRecord, &Observed),
        cloud_only: bool,
    ) -> Self {
        use Phase::*;
        let reconcile = |depth| Do(vec![Action::Reconcile(depth)]);
        let prepare = preparation::phases(&pending);
        let finish = vec![
            UpdateInPlace,
            StopIgnoring,
            UpdatePools,
            reconcile(Depth::Verified),
        ];
        let (mut scope, mut own) = (Scope::default(), Rollout::default());
        let is_rolling_update = matches!(goal, Goal::RollingUpdate(_));
        let phases = match goal {
            Goal::Infrastructure => vec![reconcile(Depth::Infrastructure)],
            Goal::Update if pending.is_empty() => vec![reconcile(Depth::Verified)],
            Goal::Update => [prepare, finish].concat(),
            Goal::UpgradeByReplacement => {
                [prepare, vec![ScheduleUpgrade, Roll, EndRoll], finish].concat()
            }
            Goal::RollingUpdate(rollout) => {
                let selected = &rollout.selected;
                let autoscaled = autoscaled::removals(selected.autoscaled.iter().cloned());
                let roll = match !observed.api_answers
                    && cloud_only
                    && rollout.strategy == Strategy::Replace
                {
                    true => [autoscaled, vec![ReplaceAllAtOnce], prepare],
                    false => [
                        prepare,
                        vec![RollUnhealthyControlPlanes, UpdateInPlace, Roll],
                        autoscaled,
                    ],
                };
                let groups = selected.groups.iter().map(|it| it.name.clone()).collect();
                let end = Do(vec![Action::Store(StateChange::EndForcedRoll(groups))]);
                scope = rollout::scope(selected, &pending, record, observed);
                own = rollout;
                [roll.concat(), vec![EndRoll], finish, vec![end]].concat()
            }
        };
        let faulty = (observed.machines.iter()).filter(|(_, machine)| machine.fault.is_some());
        Self {
            faulty: faulty.map(|(name, _)| name.clone()).collect(),
            phases: phases.into(),
            pending,
            rollout: own,
            scope,
            cloud_only,
            tolerates: false,
            has_checked_pod_start: false,
            asked: BTreeSet::new(),
            is_rolling_update,
        }
    }

    /// The next actions, to be executed in order. If one fails, the run is over, and a new planner
    /// carries on. There are none once the goal is reached.
    pub fn next(&mut self, facts: &Facts) -> Result<Vec<Action>, Failure> {
        while let Some(phase) = self.phases.pop_front() {
            let actions = self.decide(phase, facts)?;
            if !actions.is_empty() {
                return Ok(actions);
            }
        }
        Ok(Vec::new())
    }

    fn decide(&mut self, phase: Phase, facts: &Facts) -> Result<Vec<Action>, Failure> {
        Ok(match phase {
            Phase::Do(actions) => actions,
            Phase::PowerOn => self.power_on(facts),
            Phase::DeleteOutOfService => self.delete_out_of_service(facts),
            Phase::DeletePostponed(machines) => removal::delete_in_turn(&machines, facts),
            Phase::Repair => self.repair(facts),
            Phase::ImportImages => self.import_images(facts),
            Phase::Grow => self.grow(facts),
            Phase::AwaitAgain(machines) => {
                self.scope.ignored.retain(|name| !machines.contains(name));
                Vec::new()
            }
            Phase::RemoveSurplus => self.remove_surplus(facts),

            Phase::UpdateInPlace => self.update_in_place(facts),
            Phase::UpdateControlPlanes => self.update_control_planes(facts),
            Phase::CreateHeldBackWorkers => in_place::create_held_back_workers(facts),
            Phase::UpdateOthers => self.update_others(facts),
            Phase::Restart(machines) => self.restart(&machines, facts),
            Phase::RestartPods => self.restart_pods(facts),

            Phase::ScheduleUpgrade => self.schedule_upgrade(facts),
            Phase::RollUnhealthyControlPlanes => self.roll_unhealthy_control_planes(facts),
            Phase::ReplaceAllAtOnce => self.replace_all_at_once(facts),
            Phase::Roll => self.roll(facts),
            Phase::RollGroup { group, is_first } => self.roll_group(&group, is_first, facts),
            Phase::ValidateSurge(turn) => self.validate(turn.new_machines(facts.record)),
            Phase::Replace(turn) => self.replace(&turn, facts),
            Phase::ValidateTurn(turn) => self.validate_turn(&turn, facts),
            Phase::EndRoll => {
                self.scope.scheduled.clear();
                Vec::new()
            }
            Phase::StopIgnoring => {
                self.scope.ignored.clear();
                Vec::new()
            }

            Phase::UpdatePools => self.update_pools(facts),
            Phase::UpdateAutoscaled => autoscaled::update(facts),
            Phase::RetirePools => self.retire_pools(facts),
            Phase::RemoveObsolete { rounds_left } => self.remove_obsolete(rounds_left, facts)?,
            Phase::RemoveAutoscaled { machine, is_last } => {
                self.remove_autoscaled(machine, is_last, facts)
            }
        })
    }

    /// For when the operator does not confirm a machine. All that is left is to take the taints back.
    pub fn decline(&mut self) {
        self.scope.scheduled.clear();
        self.phases = [Phase::Do(vec![Action::Reconcile(Depth::Joined)])].into();
    }

    /// Whether it has no more actions, whatever the facts.
    pub fn is_finished(&self) -> bool {
        self.phases.is_empty()
    }

    pub fn is_rolling_update(&self) -> bool {
        self.is_rolling_update
    }

    pub fn pending(&self) -> &Pending {
        &self.pending
    }

    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// Puts these phases before all others.
    fn then(&mut self, phases: impl IntoIterator<Item = Phase>) {
        for phase in Vec::from_iter(phases).into_iter().rev() {
            self.phases.push_front(phase);
        }
    }

    /// Has validation tolerate what is wrong now, since changing machines may be the cure.
    fn note_failures(&mut self, except: Vec<String>) -> Vec<Action> {
        self.tolerates = true;
        self.with_kubernetes(Action::NoteFailures { except })
    }

    fn validate(&self, canaries: Vec<String>) -> Vec<Action> {
        self.with_kubernetes(Action::Validate {
            tolerates: self.tolerates,
            canaries,
        })
    }

    /// Comes before a run's first drain.
    fn check_pod_start(&mut self) -> Vec<Action> {
        match std::mem::replace(&mut self.has_checked_pod_start, true) {
            true => Vec::new(),
            false => self.with_kubernetes(Action::CheckPodStart),
        }
    }

    fn with_kubernetes(&self, action: Action) -> Vec<Action> {
        Vec::from_iter((!self.cloud_only).then_some(action))
    }
}

impl Scope {
    /// Whether a reconciliation or a validation waits for a machine of the blueprint. Of the surplus
    /// ones that is only a control plane that still reports, which the others may need for a quorum.
    pub fn awaits(&self, plan: &MachinePlan, record: &ClusterRecord, observed: &Observed) -> bool {
        let is_needed = plan.role == Role::ControlPlane && !observed.is_silent(&plan.name);
        !self.ignored.contains(&plan.name)
            && (is_needed || !plan.leaving || !surplus::lingers(&plan.name, record, observed))
    }

    fn cross_off(&mut self, machines: &[String]) {
        for name in machines {
            self.scheduled.remove(name);
            self.ignored.remove(name);
        }
    }
}
