//! Collecting evidence from the cloud, the machines and the API, all at once and changing nothing.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kedger_cloud::{
    Bearings, Blueprint, Intent, Machine, MachinePlan, Sighting, TargetHealth, UserData,
};
use kedger_distro::Shell;
use kedger_distro::inspection::{self, Anatomy, Inspection};
use kedger_engine::{Failure, Graph};
use tokio::time::timeout;

use super::evidence::{Evidence, Survey, Witness};
use super::{Finding, inside};
use crate::censor::Censor;
use crate::cluster::Cluster;
use crate::fleet::{Barrier, Fleet, Obstacle};
use crate::ledger::Ledger;

/// Each machine costs this computer one connection, and a bastion one tunnel.
pub(crate) const AT_ONCE: usize = 64;
const LOGIN_LIMIT: Duration = Duration::from_millis(3500);
/// For those who need the machine, and not an answer soon.
const VISIT_LIMIT: Duration = Duration::from_secs(20);
/// The script's own questions give up much sooner, so this is for a machine that hardly runs.
const SCRIPT_LIMIT: Duration = Duration::from_secs(10);
/// For what the cloud adds to the picture, which diagnosis can do without.
const CLOUD_LIMIT: Duration = Duration::from_secs(10);
/// How many machines are asked about how many others that do not answer this computer.
const SECOND_OPINIONS: usize = 5;

/// Looks at one cluster, as often as needed.
pub(crate) struct Investigator<'a> {
    pub cluster: &'a Cluster,
    pub blueprint: &'a Blueprint,
    pub ledger: &'a Ledger,
    /// Without the cloud, machines cannot be found, and the API may still be asked.
    pub fleet: Result<&'a Fleet<'a>, &'a Failure>,
    pub censor: Censor,
    /// Whether it looks at autoscaled machines too. An update does not, since it waits for none.
    pub sees_pools: bool,
    memory: Mutex<Memory>,
}

/// What one look leaves for the next.
#[derive(Default)]
pub(super) struct Memory {
    /// The SSH ports, on the cluster's network, of machines that did not answer.
    doubted: Vec<SocketAddr>,
    /// The nodes whose kubelets need not be called again.
    pub answered: BTreeSet<String>,
}

impl<'a> Investigator<'a> {
    pub fn new(
        cluster: &'a Cluster,
        blueprint: &'a Blueprint,
        ledger: &'a Ledger,
        fleet: Result<&'a Fleet<'a>, &'a Failure>,
    ) -> Self {
        Self {
            cluster,
            blueprint,
            ledger,
            fleet,
            censor: Censor::new(cluster, fleet.ok().map(|fleet| fleet.cloud)),
            sees_pools: false,
            memory: Mutex::default(),
        }
    }

    #[must_use]
    pub fn with_pools(self) -> Self {
        Self {
            sees_pools: true,
            ..self
        }
    }

    /// All but the survey and the balancer's verdicts, which cost the cloud more requests.
    pub(super) async fn gather(&self) -> Evidence {
        let mut evidence = Evidence {
            now: Timestamp::now(),
            begun: self.ledger.read(|record| record.home.is_some()),
            ..Evidence::default()
        };
        if !evidence.begun {
            return evidence;
        }
        let ((machines, cloud_error), inside) = tokio::join!(self.hear_all(), inside::look(self));
        (evidence.machines, evidence.cloud_error) = (machines, cloud_error);
        inside.add_to(&mut evidence);
        evidence
    }

    async fn hear_all(&self) -> (Vec<Witness>, Option<Failure>) {
        let asking = async {
            let fleet = self.fleet.map_err(Failure::clone)?;
            let sightings = fleet.sightings().await?;
            fleet.find_bastion(self.blueprint, &sightings);
            Ok(sightings)
        };
        let (sightings, error) = match asking.await {
            Ok(sightings) => (sightings, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        let doubted = self.memory().doubted.clone();
        let mut autoscaled = self.ledger.read(|record| record.pool_servers(&sightings));
        autoscaled.retain(|_| self.sees_pools);
        let plans = self
            .blueprint
            .machines
            .iter()
            .chain(&autoscaled)
            .enumerate();
        let hearings: Vec<_> = plans
            .map(|(index, plan)| {
                let doubted = if index < SECOND_OPINIONS {
                    &doubted[..]
                } else {
                    &[]
                };
                self.hear(plan, &sightings, doubted)
            })
            .collect();
        let witnesses: Vec<_> = stream::iter(hearings).buffered(AT_ONCE).collect().await;
        let silent = witnesses
            .iter()
            .filter(|machine| machine.obstacle().is_some());
        let ports = silent.filter_map(|machine| Some((machine.address()?, 22).into()));
        self.memory().doubted = ports.take(SECOND_OPINIONS).collect();
        (witnesses, error)
    }

    async fn hear(
        &self,
        plan: &MachinePlan,
        sightings: &[Sighting],
        doubted: &[SocketAddr],
    ) -> Witness {
        let mut witness = self.witness(plan, sightings);
        let (Ok(fleet), Some(_)) = (self.fleet, &witness.sighting) else {
            return witness;
        };
        if let Some(machine) = witness.running() {
            let peers = self.peers_of(plan, sightings);
            let inspecting = inspect(
                fleet,
                (&plan.name, machine),
                &witness.anatomy,
                &peers,
                doubted,
            );
            witness.ssh = Some(inspecting.await);
        }
        if witness.seen().is_none() {
            witness.console = console(fleet, &plan.name).await;
        }
        witness
    }

    /// What is known of a machine before it is asked.
    fn witness(&self, plan: &MachinePlan, sightings: &[Sighting]) -> Witness {
        let (entry, api) = self.ledger.read(|record| {
            let entry = record.machines.get(&plan.name).cloned();
            (
                entry.unwrap_or_default(),
                record.api.as_ref().map(|api| api.internal),
            )
        });
        Witness {
            name: plan.name.clone(),
            role: plan.role,
            met: entry.host_key_replaced,
            set_up: entry.is_set_up(),
            anatomy: self.cluster.anatomy(plan.role, api),
            sighting: sightings
                .iter()
                .find(|seen| seen.name == plan.name)
                .cloned(),
            ssh: None,
            console: String::new(),
            node: None,
            kubelet_error: None,
        }
    }

    /// A connection to a machine that should be up, or else the diagnosis of why there is none.
    pub async fn enter(&self, plan: &MachinePlan) -> Result<Shell, Failure> {
        let fleet = self.fleet.map_err(Failure::clone)?;
        let sightings = fleet.sightings().await?;
        fleet.find_bastion(self.blueprint, &sightings);
        let mut witness = self.witness(plan, &sightings);
        let mut failure = Failure::permanent(format!("{} cannot be reached over SSH", plan.name));
        if let Some(machine) = witness.running() {
            let obstacle = match fleet.knock(&plan.name, machine, VISIT_LIMIT).await {
                Ok(shell) => return Ok(shell),
                Err(obstacle) => obstacle,
            };
            failure = failure.with("evidence", &obstacle.words);
            witness.ssh = Some(Err(obstacle));
        }
        witness.console = console(fleet, &plan.name).await;
        let evidence = Evidence {
            begun: true,
            machines: vec![witness],
            ..Evidence::default()
        };
        Err(self
            .judge(&evidence)
            .first()
            .map_or(failure, Finding::to_failure))
    }

    fn peers_of(&self, plan: &MachinePlan, sightings: &[Sighting]) -> Vec<Ipv4Addr> {
        let peers = self
            .blueprint
            .control_planes()
            .filter(|peer| peer.name != plan.name);
        let address = |peer: &MachinePlan| {
            let seen = sightings.iter().find(|seen| seen.name == peer.name)?;
            Some(seen.machine.as_ref()?.address)
        };
        peers.filter_map(address).collect()
    }

    pub(super) async fn ask_balancer(&self) -> Vec<TargetHealth> {
        let Ok(fleet) = self.fleet else {
            return Vec::new();
        };
        optional(
            "the balancer's health",
            fleet.cloud.balancer_health(self.blueprint),
        )
        .await
    }

    /// The plan for the cloud's resources, from steps that are never run.
    pub(super) async fn survey(&self) -> Survey {
        let surveying = async {
            let cloud = self.fleet.map_err(Failure::clone)?.cloud;
            let preflight = cloud
                .preflight(
                    &self.cluster.spec,
                    self.blueprint.listeners(),
                    Intent::Preview,
                )
                .await;
            let objections = preflight.err().unwrap_or_default();
            let inventory = cloud.inventory().await?;
            let mut graph = Graph::new();
            let changes = match inventory.converge(&mut graph, self.blueprint, &NoUserData) {
                Ok(_) => graph.plan().changes,
                Err(_) => Vec::new(),
            };
            Ok(Survey {
                changes,
                objections,
            })
        };
        optional("the cloud's resources", surveying).await
    }

    pub(super) fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn inspect(
    fleet: &Fleet<'_>,
    (name, machine): (&str, &Machine),
    anatomy: &Anatomy,
    peers: &[Ipv4Addr],
    doubted: &[SocketAddr],
) -> Result<Inspection, Obstacle> {
    let shell = fleet.knock(name, machine, LOGIN_LIMIT).await?;
    match timeout(
        SCRIPT_LIMIT,
        inspection::inspect(&shell, anatomy, peers, doubted),
    )
    .await
    {
        Ok(seen) => seen.map_err(|failure| Obstacle::new(Barrier::NoCommand, failure)),
        Err(_) => Err(Obstacle::new(
            Barrier::NoCommand,
            format!("no answer in {SCRIPT_LIMIT:?}"),
        )),
    }
}

/// The end of a machine's console; nothing if its cloud keeps none.
pub(crate) async fn console(fleet: &Fleet<'_>, machine: &str) -> String {
    optional("a console", fleet.cloud.console(machine)).await
}

async fn optional<T: Default>(what: &str, asking: impl Future<Output = Result<T, Failure>>) -> T {
    let late = || Err(Failure::passing("the cloud did not answer in time"));
    let outcome = timeout(CLOUD_LIMIT, asking)
        .await
        .unwrap_or_else(|_| late());
    outcome
        .inspect_err(|failure| {
            tracing::debug!("diagnosis does without {what}: {}", failure.message)
        })
        .unwrap_or_default()
}

/// A plan that is only read makes no machine.
struct NoUserData;

#[async_trait]
impl UserData for NoUserData {
    async fn issue(&self, machine: &MachinePlan, _: &Bearings) -> Result<String, Failure> {
        Err(Failure::permanent(format!(
            "diagnosis cannot make {}",
            machine.name
        )))
    }
}
