//! Collecting evidence from the cloud, the machines and the API, all at once and changing nothing.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kedger_cloud::{
    Blueprint, BootstrapEndpoints, CloudInstance, Intent, Machine, MachinePlan, TargetHealth,
    UserData,
};
use kedger_diagnosis::evidence::{Evidence, MachineFacts, Survey};
use kedger_diagnosis::{Finding, SshFailure, SshFailureKind};
use kedger_distro::Shell;
use kedger_distro::inspection::{self, Inspection, UnitLayout};
use kedger_engine::{Failure, Graph};
use tokio::time::timeout;

use super::from_api;
use crate::access::redactor::Redactor;
use crate::access::ssh_pool::SshPool;
use crate::cluster::Cluster;
use crate::store::writer::StateWriter;

/// Each machine costs this computer one connection, and a bastion one tunnel.
pub(crate) const AT_ONCE: usize = 64;
const LOGIN_LIMIT: Duration = Duration::from_millis(3500);
/// The login timeout for callers that need the machine more than a quick answer.
const VISIT_LIMIT: Duration = Duration::from_secs(20);
/// The script's own checks time out much sooner, so this is for a machine that barely responds.
const SCRIPT_LIMIT: Duration = Duration::from_secs(10);
/// The timeout for optional evidence from the cloud.
const CLOUD_LIMIT: Duration = Duration::from_secs(10);
/// How many machines probe those that this computer cannot reach, and how many of those they probe.
const SECOND_OPINIONS: usize = 5;

/// Collects evidence about one cluster, as often as needed.
pub(crate) struct EvidenceCollector<'a> {
    pub cluster: &'a Cluster,
    pub blueprint: &'a Blueprint,
    pub state: &'a StateWriter,
    /// Without the cloud, machines cannot be found, and the API may still be asked.
    pub ssh_pool: Result<&'a SshPool<'a>, &'a Failure>,
    pub redactor: Redactor,
    /// Whether it looks at autoscaled machines too. An update does not, since it waits for none.
    pub sees_pools: bool,
    memory: Mutex<Memory>,
}

/// What is kept from one round of collection to the next.
#[derive(Default)]
pub(super) struct Memory {
    /// The SSH ports, on the cluster's network, of machines that did not answer.
    unreachable: Vec<SocketAddr>,
    /// The nodes whose kubelets need not be called again.
    pub answered: BTreeSet<String>,
}

impl<'a> EvidenceCollector<'a> {
    pub fn new(
        cluster: &'a Cluster,
        blueprint: &'a Blueprint,
        state: &'a StateWriter,
        ssh_pool: Result<&'a SshPool<'a>, &'a Failure>,
    ) -> Self {
        Self {
            cluster,
            blueprint,
            state,
            ssh_pool,
            redactor: Redactor::new(cluster, ssh_pool.ok().map(|ssh_pool| ssh_pool.cloud)),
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

    /// All evidence but the survey and the load balancer's target health, which cost more cloud requests.
    pub(super) async fn gather(&self) -> Evidence {
        let mut evidence = Evidence {
            now: Timestamp::now(),
            begun: self.state.read(|record| record.location.is_some()),
            ..Evidence::default()
        };
        if !evidence.begun {
            return evidence;
        }
        let ((machines, cloud_error), inside) =
            tokio::join!(self.inspect_all(), from_api::look(self));
        (evidence.machines, evidence.cloud_error) = (machines, cloud_error);
        inside.add_to(&mut evidence);
        evidence
    }

    async fn inspect_all(&self) -> (Vec<MachineFacts>, Option<Failure>) {
        let asking = async {
            let ssh_pool = self.ssh_pool.map_err(Failure::clone)?;
            let instances = ssh_pool.instances().await?;
            ssh_pool.find_bastion(self.blueprint, &instances);
            Ok(instances)
        };
        let (instances, error) = match asking.await {
            Ok(instances) => (instances, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        let unreachable = self.memory().unreachable.clone();
        let mut autoscaled = self.state.read(|record| record.pool_servers(&instances));
        autoscaled.retain(|_| self.sees_pools);
        let plans = self
            .blueprint
            .machines
            .iter()
            .chain(&autoscaled)
            .enumerate();
        let inspections: Vec<_> = plans
            .map(|(index, plan)| {
                let unreachable = if index < SECOND_OPINIONS {
                    &unreachable[..]
                } else {
                    &[]
                };
                self.inspect(plan, &instances, unreachable)
            })
            .collect();
        let machine_facts: Vec<_> = stream::iter(inspections).buffered(AT_ONCE).collect().await;
        let silent = machine_facts
            .iter()
            .filter(|machine| machine.ssh_failure().is_some());
        let ports = silent.filter_map(|machine| Some((machine.address()?, 22).into()));
        self.memory().unreachable = ports.take(SECOND_OPINIONS).collect();
        (machine_facts, error)
    }

    async fn inspect(
        &self,
        plan: &MachinePlan,
        instances: &[CloudInstance],
        unreachable: &[SocketAddr],
    ) -> MachineFacts {
        let mut machine_facts = self.machine_facts(plan, instances);
        let (Ok(ssh_pool), Some(_)) = (self.ssh_pool, &machine_facts.instance) else {
            return machine_facts;
        };
        if let Some(machine) = machine_facts.running() {
            let peers = self.peers_of(plan, instances);
            let inspecting = inspect(
                ssh_pool,
                (&plan.name, machine),
                &machine_facts.unit_layout,
                &peers,
                unreachable,
            );
            machine_facts.ssh = Some(inspecting.await);
        }
        if machine_facts.seen().is_none() {
            machine_facts.console = console(ssh_pool, &plan.name).await;
        }
        machine_facts
    }

    /// What is known of a machine before it is inspected.
    fn machine_facts(&self, plan: &MachinePlan, instances: &[CloudInstance]) -> MachineFacts {
        let (entry, api) = self.state.read(|record| {
            let entry = record.machines.get(&plan.name).cloned();
            (
                entry.unwrap_or_default(),
                record.api.as_ref().map(|api| api.internal),
            )
        });
        MachineFacts {
            name: plan.name.clone(),
            role: plan.role,
            met: entry.host_key_replaced,
            set_up: entry.is_set_up(),
            unit_layout: self.cluster.unit_layout_of(plan, self.state, api),
            instance: instances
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
        let ssh_pool = self.ssh_pool.map_err(Failure::clone)?;
        let instances = ssh_pool.instances().await?;
        ssh_pool.find_bastion(self.blueprint, &instances);
        let mut machine_facts = self.machine_facts(plan, &instances);
        let mut failure = Failure::permanent(format!("{} cannot be reached over SSH", plan.name));
        if let Some(machine) = machine_facts.running() {
            let ssh_failure = match ssh_pool.try_connect(&plan.name, machine, VISIT_LIMIT).await {
                Ok(shell) => return Ok(shell),
                Err(ssh_failure) => ssh_failure,
            };
            failure = failure.with("evidence", &ssh_failure.words);
            machine_facts.ssh = Some(Err(ssh_failure));
        }
        machine_facts.console = console(ssh_pool, &plan.name).await;
        let evidence = Evidence {
            begun: true,
            machines: vec![machine_facts],
            ..Evidence::default()
        };
        Err(self
            .judge(&evidence)
            .first()
            .map_or(failure, Finding::to_failure))
    }

    fn peers_of(&self, plan: &MachinePlan, instances: &[CloudInstance]) -> Vec<Ipv4Addr> {
        let peers = self
            .blueprint
            .control_planes()
            .filter(|peer| peer.name != plan.name);
        let address = |peer: &MachinePlan| {
            let seen = instances.iter().find(|seen| seen.name == peer.name)?;
            Some(seen.machine.as_ref()?.address)
        };
        peers.filter_map(address).collect()
    }

    pub(super) async fn ask_balancer(&self) -> Vec<TargetHealth> {
        let Ok(ssh_pool) = self.ssh_pool else {
            return Vec::new();
        };
        optional(
            "the load balancer's health",
            ssh_pool.cloud.balancer_health(self.blueprint),
        )
        .await
    }

    /// The plan for the cloud's resources, from steps that are never run.
    pub(super) async fn survey(&self) -> Survey {
        let surveying = async {
            let cloud = self.ssh_pool.map_err(Failure::clone)?.cloud;
            let preflight = cloud
                .preflight(
                    &self.cluster.spec,
                    self.blueprint.listeners(),
                    Intent::Preview,
                )
                .await;
            let errors = preflight.err().unwrap_or_default();
            let inventory = cloud.inventory().await?;
            let mut graph = Graph::new();
            let changes = match inventory.converge(&mut graph, self.blueprint, &NoUserData, &[]) {
                Ok(_) => graph.plan().changes,
                Err(_) => Vec::new(),
            };
            Ok(Survey { changes, errors })
        };
        optional("the cloud's resources", surveying).await
    }

    pub(super) fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn inspect(
    ssh_pool: &SshPool<'_>,
    (name, machine): (&str, &Machine),
    unit_layout: &UnitLayout,
    peers: &[Ipv4Addr],
    unreachable: &[SocketAddr],
) -> Result<Inspection, SshFailure> {
    let shell = ssh_pool.try_connect(name, machine, LOGIN_LIMIT).await?;
    match timeout(
        SCRIPT_LIMIT,
        inspection::inspect(&shell, unit_layout, peers, unreachable),
    )
    .await
    {
        Ok(seen) => seen.map_err(|failure| SshFailure::new(SshFailureKind::NoCommand, failure)),
        Err(_) => Err(SshFailure::new(
            SshFailureKind::NoCommand,
            format!("no answer in {SCRIPT_LIMIT:?}"),
        )),
    }
}

/// The end of a machine's console; nothing if its cloud keeps none.
pub(crate) async fn console(ssh_pool: &SshPool<'_>, machine: &str) -> String {
    optional("a console", ssh_pool.cloud.console(machine)).await
}

async fn optional<T: Default>(what: &str, asking: impl Future<Output = Result<T, Failure>>) -> T {
    let late = || Err(Failure::transient("the cloud did not answer in time"));
    let outcome = timeout(CLOUD_LIMIT, asking)
        .await
        .unwrap_or_else(|_| late());
    outcome
        .inspect_err(|failure| {
            tracing::debug!("diagnosis does without {what}: {}", failure.message)
        })
        .unwrap_or_default()
}

/// A stub, since a plan that is never run creates no machine.
struct NoUserData;

#[async_trait]
impl UserData for NoUserData {
    async fn issue(
        &self,
        machine: &MachinePlan,
        _: &BootstrapEndpoints,
    ) -> Result<String, Failure> {
        Err(Failure::permanent(format!(
            "diagnosis cannot make {}",
            machine.name
        )))
    }
}
