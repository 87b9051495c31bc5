//! One look at a cluster, or at all of a store's. It takes no lock and starts no pod.

mod report;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use kedger_cloud::CloudInstance;
use kedger_distro::Shell;
use kedger_distro::etcd::MemberList;
use kedger_engine::Failure;
use kedger_plan::state::ClusterRecord;
use kedger_plan::{NodeState, outdated};
use kedger_spec::Role;
use kedger_workloads::health::{HealthChecker, list_nodes};
use semver::Version;
use tokio::sync::OnceCell;
use tokio::time::timeout;

pub use self::report::{Condition, Status};
use self::report::{EtcdRow, Expiry, GroupRow, MemberRow, NodeRow};
use crate::access::ssh_pool::BRIEF;
use crate::access::view::ClusterView;
use crate::desired::config::any_release;
use crate::diagnosis::maintenance::Maintenance;
use crate::observe::{Inside, Observation};
use crate::{Error, Kedger};

const CLUSTERS_AT_ONCE: usize = 32;
/// For the cloud's API, which is asked again if it fails.
const CLOUD_LIMIT: Duration = Duration::from_secs(4);
/// For the newest version, which is the least urgent answer. Without internet, this is how long
/// a status takes.
const VERSION_LIMIT: Duration = Duration::from_millis(800);

/// The newest version for each version and mirror, so that many clusters ask once.
type Newest = Mutex<BTreeMap<(Version, Option<String>), Arc<OnceCell<Option<Version>>>>>;

/// What the cloud and the control planes have said.
struct Machines {
    instances: Result<Vec<CloudInstance>, Failure>,
    maintenance: Maintenance,
    members: Vec<MemberList>,
}

impl Kedger {
    pub async fn status(&self, name: &str) -> Result<Status, Error> {
        let (kedger, newest) = (self.quiet(), Newest::default());
        self.unless_interrupted(Box::pin(kedger.status_of(name, &newest)))
            .await
    }

    /// A cluster that cannot be read has a status that says why.
    pub async fn status_of_all(&self) -> Result<Vec<Status>, Error> {
        let (kedger, newest) = (&self.quiet(), &Newest::default());
        let one = |name: String| async move {
            let outcome = Box::pin(kedger.status_of(&name, newest)).await;
            outcome.unwrap_or_else(|error| Status {
                problems: vec![error.to_string()],
                name,
                ..Status::default()
            })
        };
        let all = stream::iter(self.store.clusters().await?).map(one);
        let all = all.buffer_unordered(CLUSTERS_AT_ONCE).collect().map(Ok);
        let mut all: Vec<Status> = self.unless_interrupted(all).await?;
        all.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(all)
    }

    async fn status_of(&self, name: &str, newest: &Newest) -> Result<Status, Error> {
        let (view, edits) = tokio::try_join!(self.view(name), self.waiting_edits(name))?;
        let (cluster, record) = (&view.cluster, view.state.read(ClusterRecord::clone));
        let price = async {
            record.location.as_ref()?;
            let asking = view.ssh_pool().ok()?.cloud.monthly_price();
            timeout(CLOUD_LIMIT, asking).await.ok()?.ok()?
        };
        let (machines, (inside, mut problems), monthly_cost, newest_version) = tokio::join!(
            self.ask_machines(&view, &record),
            ask_api(&view, &record),
            price,
            self.newest_version(&view, &record, newest),
        );
        let (answers, mut warnings) = (inside.is_some(), Vec::new());
        let unasked = |failure: &Failure| format!("the cloud does not answer: {}", failure.message);
        warnings.extend(machines.instances.as_ref().err().map(unasked));
        let instances = machines.instances.as_ref().ok().cloned();
        let seen = Observation::of(
            cluster,
            &record,
            instances.clone().unwrap_or_default(),
            inside,
        );
        if instances.is_some() && record.founded {
            let down = view.blueprint.machines.iter().map(|plan| &plan.name);
            let down = down.filter(|it| record.is_set_up(it) && !seen.is_running(it));
            problems.splice(..0, down.map(|name| format!("{name} is not running")));
        }
        let etcd = etcd_rows(&machines);
        for (etcd, member) in etcd
            .iter()
            .flat_map(|it| it.members.iter().map(move |one| (it, one)))
        {
            let problem = || {
                format!(
                    "the member {} of etcd {} is not healthy",
                    member.name, etcd.name
                )
            };
            problems.extend((!member.is_healthy).then(problem));
        }
        for concern in &machines.maintenance.concerns {
            let list = if concern.fails {
                &mut problems
            } else {
                &mut warnings
            };
            list.push(concern.symptom.message.clone());
        }
        let nodes = node_rows(&view, &record, &seen);
        let fields = edits
            .iter()
            .map(|it| format!("{} {} {}", it.kind, it.name, it.path));
        let to_replace = outdated(&cluster.spec, &record, &seen).into_iter();
        Ok(Status {
            name: name.to_owned(),
            health: match () {
                _ if !record.founded => Condition::NotBuilt,
                _ if !answers => Condition::Unreachable,
                _ if problems.is_empty() => Condition::Healthy,
                _ => Condition::Degraded,
            },
            cloud: Some(record.cloud.clone()),
            distribution: Some(cluster.spec.distribution.to_string()),
            kubernetes_version: record
                .oldest_version()
                .or(Some(&cluster.spec.kubernetes_version))
                .cloned(),
            api: record
                .api
                .as_ref()
                .map(|api| format!("https://{}", api.external)),
            groups: group_rows(&view, &nodes),
            last_backup: (machines.maintenance.backup_age).and_then(|age| {
                Timestamp::now()
                    .checked_sub(age)
                    .ok()?
                    .round(jiff::Unit::Second)
                    .ok()
            }),
            next_expiry: next_expiry(&view),
            waiting: report::Waiting {
                fields: fields.collect(),
                machines_to_replace: to_replace.map(|it| it.machine).collect(),
            },
            problems,
            warnings,
            newest_version,
            nodes,
            etcd,
            monthly_cost,
        })
    }

    async fn ask_machines(&self, view: &ClusterView, record: &ClusterRecord) -> Machines {
        let ssh_pool = view.ssh_pool();
        let instances = match &ssh_pool {
            _ if record.location.is_none() => Ok(Vec::new()),
            Ok(ssh_pool) => (timeout(CLOUD_LIMIT, ssh_pool.instances()).await)
                .unwrap_or_else(|elapsed| Err(Failure::permanent(elapsed))),
            Err(failure) => Err(failure.clone()),
        };
        let (mut maintenance, mut members) = Default::default();
        if record.founded {
            let mut shells = Vec::new();
            if let (Ok(ssh_pool), Ok(instances)) = (&ssh_pool, &instances) {
                shells = ssh_pool.control_planes(&view.blueprint, instances).await;
            }
            (maintenance, members) =
                tokio::join!(self.maintenance(view, &shells), ask_members(view, &shells));
        }
        Machines {
            instances,
            maintenance,
            members,
        }
    }

    async fn newest_version(
        &self,
        view: &ClusterView,
        record: &ClusterRecord,
        known: &Newest,
    ) -> Option<Version> {
        let (cluster, spec) = (&view.cluster, &view.cluster.spec);
        record.location.as_ref()?;
        let key = (
            spec.kubernetes_version.clone(),
            spec.file_repository.clone(),
        );
        let cell = Arc::clone(
            known
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .entry(key)
                .or_default(),
        );
        let ask = || async {
            timeout(VERSION_LIMIT, self.next_version(cluster, record))
                .await
                .ok()?
                .ok()
        };
        cell.get_or_init(ask).await.clone()
    }
}

/// The Nodes if the API answers, and all that is wrong and can be seen without test pods.
async fn ask_api(view: &ClusterView, record: &ClusterRecord) -> (Option<Inside>, Vec<String>) {
    let asking = async {
        let kube = view.cluster.kube(&view.cluster.api(record)?)?;
        let checker = HealthChecker::new(
            &view.blueprint,
            any_release(&record.releases)?,
            kube.clone(),
        )?;
        let (nodes, symptoms) = tokio::join!(
            timeout(BRIEF, list_nodes(&kube)),
            timeout(BRIEF, checker.check_without_pods())
        );
        let inside = Inside {
            nodes: nodes
                .map_err(Failure::permanent)?
                .map_err(Failure::permanent)?,
            ..Inside::default()
        };
        let problems = match symptoms {
            Ok(symptoms) => symptoms.into_iter().map(|it| it.message).collect(),
            Err(_) => vec![format!("the health checks did not end in {BRIEF:?}")],
        };
        Ok::<_, Failure>((Some(inside), problems))
    };
    if !record.founded {
        return (None, Vec::new());
    }
    let silent = |failure: Failure| {
        (
            None,
            vec![format!("the API does not answer: {}", failure.message)],
        )
    };
    asking.await.unwrap_or_else(silent)
}

/// From the first control plane that knows them.
async fn ask_members(view: &ClusterView, shells: &[Shell]) -> Vec<MemberList> {
    let cluster = &view.cluster;
    for shell in shells {
        let asking = cluster
            .distribution
            .etcd()
            .member_lists(shell, &cluster.spec);
        match timeout(BRIEF * 2, asking).await {
            Ok(Ok(lists)) if lists.iter().all(|it| !it.members.is_empty()) => return lists,
            _ => {}
        }
    }
    Vec::new()
}

fn etcd_rows(machines: &Machines) -> Vec<EtcdRow> {
    let row = |list: &MemberList| {
        let database = (machines.maintenance.databases.iter()).find(|it| it.cluster == list.name);
        let members = list.members.iter().map(|member| MemberRow {
            name: member.name.clone(),
            is_healthy: member.is_healthy,
            is_leader: member.is_leader,
        });
        EtcdRow {
            name: list.name.clone(),
            members: members.collect(),
            size_bytes: database.map(|it| it.size),
            used_bytes: database.map(|it| it.size_in_use),
        }
    };
    machines.members.iter().map(row).collect()
}

/// The machines that the cloud or the API knows.
fn node_rows(view: &ClusterView, record: &ClusterRecord, seen: &Observation) -> Vec<NodeRow> {
    let plans = [
        view.blueprint.machines.clone(),
        record.pool_servers(&seen.instances()),
    ]
    .concat();
    let rows = plans.into_iter().filter_map(|plan| {
        let (node, exists) = (seen.node(&plan.name), seen.exists(&plan.name));
        let state = match seen.node_state(&plan.name) {
            _ if exists && !seen.is_running(&plan.name) => "Stopped",
            NodeState::Absent if !exists => return None,
            NodeState::Ready => "Ready",
            _ if plan.role == Role::Bastion || !seen.api_answers => "Running",
            _ => "NotReady",
        };
        Some(NodeRow {
            is_ready: state == "Ready" || state == "Running" && plan.role == Role::Bastion,
            version: node.and_then(|it| {
                Some(
                    it.status
                        .as_ref()?
                        .node_info
                        .as_ref()?
                        .kubelet_version
                        .clone(),
                )
            }),
            address: seen.machine(&plan.name).map(|it| it.address),
            name: plan.name,
            group: plan.group,
            state,
        })
    });
    rows.collect()
}

fn group_rows(view: &ClusterView, nodes: &[NodeRow]) -> Vec<GroupRow> {
    let rows = view.cluster.spec.groups.iter().map(|group| {
        let own = || nodes.iter().filter(|node| node.group == group.name);
        GroupRow {
            name: group.name.clone(),
            role: group.role.to_string(),
            machine_type: group.machine_type.clone(),
            min: group.min_size,
            max: group.max_size,
            machines: own().count(),
            ready: own().filter(|node| node.is_ready).count(),
        }
    });
    rows.collect()
}

fn next_expiry(view: &ClusterView) -> Option<Expiry> {
    let cas = view.cluster.keys.cas().into_iter();
    let cas = cas.filter_map(|(name, ca)| Some((name.to_string(), ca.primary().expires().ok()?)));
    let machines = view
        .state
        .read(|record| record.machines.clone())
        .into_iter();
    let machines = machines.filter_map(|(name, it)| Some((name, it.certificates_expire?)));
    let (name, time) = cas.chain(machines).min_by_key(|(_, time)| *time)?;
    Some(Expiry { name, time })
}
