//! One observation, with what should exist beside it, and the ways to the machines and the API.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use kedger_cloud::{Blueprint, Cloud, Machine, MachinePlan};
use kedger_distro::Shell;
use kedger_engine::{Failure, Progress};
use kedger_plan::state::Record;
use kedger_plan::{DesiredConfig, Due, Scope, blueprint};
use kedger_remote::kubernetes::Kube;

use super::Seen;
use crate::cluster::Cluster;
use crate::desired::Desired;
use crate::diagnosis::{Investigator, Waiter, Watch};
use crate::fleet::Fleet;
use crate::ledger::Ledger;
use crate::recipe::Recipe;

const KNOCK_LIMIT: Duration = Duration::from_secs(5);

pub(crate) struct Snapshot<'a> {
    pub recipe: Recipe,
    /// The blueprint without the machines that nothing waits for.
    pub awaited: Blueprint,
    pub seen: Seen,
    pub fleet: Fleet<'a>,
    pub ledger: &'a Ledger,
}

impl<'a> Snapshot<'a> {
    /// With the cluster as it can be now. New machines' entries are staged in `ledger`.
    pub fn current(
        desired: &'a Desired,
        (cloud, ledger): (&'a dyn Cloud, &'a Ledger),
        seen: Seen,
        scope: &Scope,
    ) -> Result<Self, Failure> {
        let (spec, distribution) = (&desired.cluster.spec, desired.cluster.distribution);
        let (recipe, awaited) = ledger.stage(|record| {
            let blueprint = blueprint::current(spec, record, distribution.listeners(), &seen)?;
            let recipe = desired.recipe(blueprint, record);
            let mut awaited = recipe.blueprint.clone();
            (awaited.machines).retain(|plan| scope.awaits(plan, record, &seen));
            Ok::<_, Failure>((recipe, awaited))
        })?;
        Ok(Self {
            fleet: Fleet::new(cloud, &desired.cluster.keys.ssh, ledger),
            recipe,
            awaited,
            seen,
            ledger,
        })
    }

    /// With the cluster as it will be in the end. `copy` must be a ledger that is never stored.
    pub fn at_goal(
        desired: &'a Desired,
        (cloud, copy): (&'a dyn Cloud, &'a Ledger),
        seen: Seen,
    ) -> Result<Self, Failure> {
        let recipe = copy.stage(|record| desired.final_recipe(record))?;
        Ok(Self {
            fleet: Fleet::new(cloud, &desired.cluster.keys.ssh, copy),
            awaited: recipe.blueprint.clone(),
            recipe,
            seen,
            ledger: copy,
        })
    }

    /// Leaves for a later reconciliation what must wait for the control planes.
    pub fn hold_back(&mut self) {
        self.ledger.read(|record| {
            blueprint::hold_back(&mut self.recipe.blueprint, record, &self.seen);
        });
        let remaining = &self.recipe.blueprint.machines;
        let remaining = BTreeSet::from_iter(remaining.iter().map(|plan| &plan.name));
        (self.awaited.machines).retain(|plan| remaining.contains(&plan.name));
    }

    pub fn plan(&self, name: &str) -> Result<&MachinePlan, Failure> {
        let mut machines = self.recipe.blueprint.machines.iter();
        (machines.find(|plan| plan.name == name)).ok_or_else(|| gone(name))
    }

    pub fn hosts(&self) -> Hosts<'_> {
        Hosts {
            fleet: &self.fleet,
            blueprint: &self.recipe.blueprint,
            seen: &self.seen,
        }
    }

    pub fn api(&self) -> Connector<'_> {
        Connector {
            cluster: &self.recipe.cluster,
            ledger: self.ledger,
        }
    }

    pub fn watch(&self) -> Watch<'_> {
        let cluster = &self.recipe.cluster;
        let investigator = Investigator::new(cluster, &self.awaited, self.ledger, Ok(&self.fleet));
        Watch::new(investigator, Waiter::Mender)
    }
}

impl Recipe {
    /// What each of the blueprint's machines that exists lacks.
    pub fn all_due(&self, record: &Record, seen: &Seen) -> Result<BTreeMap<String, Due>, Failure> {
        let mut all = BTreeMap::new();
        for plan in (self.blueprint.machines.iter()).filter(|plan| seen.exists(&plan.name)) {
            all.extend(self.due(plan, record)?.map(|due| (plan.name.clone(), due)));
        }
        Ok(all)
    }

    pub fn due(&self, plan: &MachinePlan, record: &Record) -> Result<Option<Due>, Failure> {
        let entry = record.machines.get(&plan.name);
        let Some(entry) = entry.filter(|entry| entry.bearings.is_some()) else {
            return Ok(None);
        };
        let outfit = self.outfit(plan, entry, record.api.as_ref())?;
        let desired = DesiredConfig {
            prints: outfit.prints(),
            kubernetes: self.cluster.spec.kubernetes_version.clone(),
            trusts: self.cluster.keys.kubernetes.trusted_ids(),
            certificates_expire: outfit.expires(),
            renewed_with: outfit.renewal(),
        };
        Ok(Due::of(plan, entry, &desired, Timestamp::now()))
    }
}

/// SSH to the machines of one observation.
#[derive(Clone, Copy)]
pub(crate) struct Hosts<'a> {
    pub fleet: &'a Fleet<'a>,
    pub blueprint: &'a Blueprint,
    pub seen: &'a Seen,
}

impl<'a> Hosts<'a> {
    pub fn machine(self, name: &str) -> Result<&'a Machine, Failure> {
        self.seen.machine(name).ok_or_else(|| gone(name))
    }

    /// A connection, waiting for the machine to boot if need be.
    pub async fn shell(self, name: &str, progress: &Progress) -> Result<Shell, Failure> {
        (self.fleet).find_bastion(self.blueprint, &self.seen.sightings());
        self.fleet.reach(name, self.machine(name)?, progress).await
    }

    /// A connection, if one can be had at once.
    pub async fn knock(self, name: &str) -> Option<Shell> {
        (self.fleet).find_bastion(self.blueprint, &self.seen.sightings());
        let machine = self.seen.machine(name);
        let machine = machine.filter(|_| self.seen.is_running(name))?;
        self.fleet.knock(name, machine, KNOCK_LIMIT).await.ok()
    }

    /// Has the load balancer send traffic to every control plane but this one.
    pub async fn sync_targets(self, without: Option<&String>) -> Result<(), Failure> {
        let mut blueprint = self.blueprint.clone();
        blueprint.withdrawn = without.into_iter().cloned().collect();
        self.fleet.cloud.aim(&blueprint).await
    }
}

/// Makes clients for the Kubernetes API. Each is new, and so holds no connection to a control plane
/// that has been stopped since.
#[derive(Clone, Copy)]
pub(crate) struct Connector<'a> {
    cluster: &'a Cluster,
    ledger: &'a Ledger,
}

impl Connector<'_> {
    pub fn kube(self) -> Result<Kube, Failure> {
        let api = self.ledger.read(|record| self.cluster.api(record))?;
        self.cluster.kube(&api)
    }
}

fn gone(name: &str) -> Failure {
    Failure::permanent(format!("{name} no longer exists")).help("run this again")
}
