//! One run of one command: `kedger-cluster`'s `ops` and `operation`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use kedger_distro::{Distribution, Upstream};
use kedger_engine::Failure;
use kedger_pki::{KeysInUse, Secret, SshKey};
use kedger_plan::state::{ClusterRecord, PoolRecord, Releases, RestoreRecord, RestoreStage};
use kedger_plan::{
    Action, Boot, Facts, Goal, Observed, Pending, Planner, Rollout, Scope, Selection, Strategy,
    blueprint, surplus,
};
use kedger_release::{Arch, Release};
use kedger_spec::{Defaults, Role};

use super::observe::POOL;
use super::world::DEMAND;
use super::{Loss, Manifest, World, transcript};

/// All that outlives a run.
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    pub world: World,
    pub state: ClusterRecord,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    Update,
    RollingUpdate,
    ForcedRollingUpdate,
    ForcedReboot,
    Upgrade,
    UpgradeByReplacement,
    Restore,
}

/// Why a run has ended early.
#[derive(Debug, PartialEq)]
pub enum Stop {
    /// A check before the first change has told the operator to update the cluster first.
    Refused(&'static str),
    /// An action has failed, or would wait for ever.
    Failed(String),
    /// An action has done harm. See `invariants`.
    Violated(String),
}

pub type Outcome = Result<(), Stop>;

/// Stands between the planner and the executors, and gives what is done in place of an action.
pub type Tamper = fn(Action, &Facts) -> Vec<Action>;

pub struct Run<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) command: Command,
    pub(super) world: World,
    /// With the changes that are only staged.
    pub(super) state: ClusterRecord,
    /// What is in the store, until the run has first stored something.
    stored: Option<ClusterRecord>,
    /// The failures that validation may tolerate.
    pub(super) known_failures: BTreeSet<String>,
    /// Whether the present action takes machines away for good.
    pub(super) is_removing: bool,
    /// The group with a lost machine that this run cannot make up for: one that was lost during the
    /// run, or an autoscaled one.
    pub(super) group_with_loss: Option<String>,
    /// If present, it collects every different cluster that an interruption could leave.
    pub checkpoints: Option<Vec<Cluster>>,
    /// The world before each of the planner's decisions, if checkpoints are collected.
    pub observations: Vec<World>,
    /// Loses a machine just before the decision with that index.
    pub loss: Option<(usize, String, Loss)>,
    pub tamper: Tamper,
    pub transcript: String,
}

impl Cluster {
    pub fn empty() -> Self {
        Self {
            world: World::default(),
            state: ClusterRecord::new("id".to_owned(), "model", Defaults::kops()),
        }
    }

    /// Runs a command, and gives its transcript too.
    pub fn run(&mut self, command: Command, manifest: &Manifest) -> (Outcome, String) {
        let mut run = Run::new(self, command, manifest);
        let outcome = run.finish();
        let transcript = std::mem::take(&mut run.transcript);
        *self = run.into_cluster();
        (outcome, transcript)
    }
}

impl<'a> Run<'a> {
    pub fn new(cluster: &Cluster, command: Command, manifest: &'a Manifest) -> Self {
        let mut world = cluster.world.clone();
        world.is_private = (manifest.spec.groups.iter()).any(|it| it.role == Role::Bastion);
        let pool = world
            .servers
            .values()
            .filter(|it| it.is_autoscaled && it.is_on);
        let template = world
            .pool_template
            .as_ref()
            .filter(|_| pool.count() < DEMAND);
        let group_with_loss = template.map(|server| server.group.clone());
        Self {
            manifest,
            command,
            world,
            state: cluster.state.clone(),
            stored: Some(cluster.state.clone()),
            known_failures: BTreeSet::new(),
            is_removing: false,
            group_with_loss,
            checkpoints: None,
            observations: Vec::new(),
            loss: None,
            tamper: |action, _| vec![action],
            transcript: String::new(),
        }
    }

    pub fn into_cluster(mut self) -> Cluster {
        self.world.pass_time();
        Cluster {
            world: self.world,
            state: self.stored.unwrap_or(self.state),
        }
    }

    pub fn finish(&mut self) -> Outcome {
        let mut planner = self.begin()?;
        for decision in 0..200 {
            if planner.is_finished() {
                return Ok(());
            }
            if let Some((_, name, loss)) = self.loss.take_if(|(at, ..)| *at == decision) {
                self.log(format_args!("({name} is lost: {loss:?})"));
                self.group_with_loss = Some(self.world.servers[&name].group.clone());
                self.world.lose(&name, loss);
            }
            if self.checkpoints.is_some() {
                self.observations.push(self.world.clone());
            }
            self.step(&mut planner)?;
        }
        Err(Stop::Violated("the planner never finishes".to_owned()))
    }

    fn step(&mut self, planner: &mut Planner) -> Outcome {
        let snapshot = self.snapshot(planner.scope())?;
        let facts = Facts {
            spec: &self.manifest.spec,
            held: &BTreeSet::new(),
            record: &self.state,
            blueprint: &snapshot.blueprint,
            observed: &snapshot.observed,
            due: &self.updates(&snapshot.blueprint, &self.state),
        };
        let actions = planner.next(&facts)?.into_iter();
        for action in Vec::from_iter(actions.flat_map(|it| (self.tamper)(it, &facts))) {
            self.log(format_args!("{}", transcript::describe(&action)));
            self.execute(&action, &snapshot, planner.scope())?;
            self.checkpoint();
        }
        Ok(())
    }

    fn begin(&mut self) -> Result<Planner, Stop> {
        if self.command == Command::Restore {
            self.begin_restore();
        }
        self.checkpoint();
        let observed = self.observe_first()?;
        let goal = match self.command {
            Command::Update | Command::Upgrade | Command::Restore => Goal::Update,
            Command::UpgradeByReplacement => Goal::UpgradeByReplacement,
            _ => Goal::RollingUpdate(self.select(&observed)?),
        };
        let pending = self.pending(&observed)?;
        let upgrades = [Command::Upgrade, Command::UpgradeByReplacement].contains(&self.command);
        if upgrades && pending.is_upgrade {
            let snapshot = self.snapshot(&Scope::default())?;
            if !(self.ask_etcd(&snapshot, None)).is_ok_and(|list| list.is_whole()) {
                return Err(Stop::Refused("an upgrade needs a healthy etcd"));
            }
        }
        let takes_machines =
            matches!(&goal, Goal::RollingUpdate(it) if !it.selected.names().is_empty());
        let is_roll = matches!(goal, Goal::RollingUpdate(_));
        let may_take_any = takes_machines || is_roll && observed.autoscaled().next().is_some();
        if may_take_any && !observed.api_answers && !self.state.is_rolling() {
            return Err(Stop::Refused("no node can be drained without the API"));
        }
        if takes_machines || !pending.is_empty() {
            self.store(|_| {});
        }
        Ok(Planner::new(goal, pending, (&self.state, &observed), false))
    }

    /// See `Operation::begin`.
    pub(super) fn observe_first(&mut self) -> Result<Observed, Stop> {
        let spec = &self.manifest.spec;
        self.register_pool();
        self.state.remember(spec, KeysInUse::new());
        let blueprint = blueprint::draw(spec, &mut self.state, Upstream.listeners())?;
        let mut observed = self.observe();
        surplus::mark(spec, &mut self.state, &observed);
        if !self.awaits_upgrade() {
            let releases = self.releases();
            self.state.adopt(&releases);
        }
        self.inspect(&blueprint, &mut observed);
        Ok(observed)
    }

    pub(super) fn pending(&self, observed: &Observed) -> Result<Pending, Stop> {
        let (spec, mut at_goal) = (&self.manifest.spec, self.state.clone());
        at_goal.adopt(&self.releases());
        let blueprint = blueprint::draw(spec, &mut at_goal, Upstream.listeners())?;
        let facts = Facts {
            spec,
            held: &BTreeSet::new(),
            record: &self.state,
            blueprint: &blueprint,
            observed,
            due: &self.updates(&blueprint, &self.state),
        };
        Ok(Pending::of(&facts, self.awaits_upgrade()))
    }

    fn select(&mut self, observed: &Observed) -> Result<Rollout, Stop> {
        let selection = Selection {
            force: self.command != Command::RollingUpdate,
            ..Selection::default()
        };
        let strategy = match self.command {
            Command::ForcedReboot => Strategy::Reboot,
            _ => Strategy::Replace,
        };
        let servers = self.world.servers.iter();
        let reachable = servers.filter(|(name, _)| self.world.answers_ssh(name));
        let boots = BTreeMap::from_iter(reachable.map(|(name, server)| {
            let (id, needs_reboot) = (server.boot.to_string(), false);
            (name.clone(), Boot { id, needs_reboot })
        }));
        let spec = &self.manifest.spec;
        Ok(Rollout {
            strategy,
            selected: selection.select((strategy, &boots), spec, &mut self.state, observed)?,
            ..Rollout::default()
        })
    }

    fn begin_restore(&mut self) {
        if self.state.restore.is_none() || self.is_restore_before(RestoreStage::InPlace) {
            let restore = RestoreRecord {
                backup: "latest".to_owned(),
                token: String::new(),
                began: Timestamp::UNIX_EPOCH,
                stage: RestoreStage::Due,
            };
            let spec = &self.manifest.spec;
            self.store(|state| state.begin_restore(spec, restore));
        }
    }

    fn register_pool(&mut self) {
        let (Some(group), state) = (self.manifest.pool(), &mut self.state) else {
            return;
        };
        state.has_had_pools = true;
        state.has_ceded_ranges |= state.machines.values().all(|entry| !entry.is_set_up());
        let pool = PoolRecord {
            group: group.name.clone(),
            zone: group.zones[0].clone(),
            host_key: SshKey {
                private: Secret::new(""),
                public: String::new(),
            },
            secrets: BTreeMap::new(),
        };
        state.pools.entry(POOL.to_owned()).or_insert(pool);
    }

    fn awaits_upgrade(&self) -> bool {
        let wanted = &self.manifest.spec.kubernetes_version;
        self.state.version().is_some_and(|running| running < wanted)
    }

    pub(super) fn releases(&self) -> Releases {
        let release = Release {
            kubernetes: self.manifest.spec.kubernetes_version.clone(),
            arch: Arch::Amd64,
            files: BTreeMap::new(),
            images: BTreeMap::new(),
            named: BTreeSet::new(),
        };
        [(Arch::Amd64, release)].into()
    }

    /// Changes the state, and stores that with all that was staged.
    pub(super) fn store(&mut self, change: impl FnOnce(&mut ClusterRecord)) {
        change(&mut self.state);
        self.stored = None;
        self.checkpoint();
    }

    /// A run can be cut off here.
    pub(super) fn checkpoint(&mut self) {
        let Some(checkpoints) = &mut self.checkpoints else {
            return;
        };
        let state = self.stored.as_ref().unwrap_or(&self.state).clone();
        let mut world = self.world.clone();
        world.pass_time();
        let cluster = Cluster { world, state };
        if !checkpoints.contains(&cluster) {
            checkpoints.push(cluster);
        }
    }

    pub(super) fn log(&mut self, line: fmt::Arguments) {
        self.transcript += &format!("{line}\n");
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure.message)
    }
}

/// Fails the run, as an executor would.
pub fn require(holds: bool, failure: impl fmt::Display) -> Outcome {
    match holds {
        true => Ok(()),
        false => Err(Stop::Failed(failure.to_string())),
    }
}
