//! A cluster's machines, as its cloud and its API see them.

use std::net::Ipv4Addr;
use std::time::Duration;

use kedger_plan::PoolStatus;
use kedger_plan::state::ClusterRecord;
use kedger_spec::Role;
use kedger_workloads::health::{list_nodes, unreadiness};
use serde::Serialize;

use crate::observe::{Inside, Observation};
use crate::{Error, Kedger};

/// Short, since the list is needed most when the API is down.
const API_LIMIT: Duration = Duration::from_secs(4);

/// A row of `get instances`, in the shape of kOps' JSON.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InstanceStatus {
    pub id: String,
    /// The machine's, as `kedger ssh` takes it.
    pub name: String,
    /// Empty if the API does not know it, or does not answer.
    pub node_name: String,
    /// `UpToDate` or `NeedsUpdate`.
    pub status: &'static str,
    pub roles: Vec<&'static str>,
    /// `Running`, `NotReady` or `Stopped`.
    pub state: &'static str,
    #[serde(rename = "internalIP")]
    pub internal_ip: Option<Ipv4Addr>,
    #[serde(rename = "externalIP")]
    pub external_ip: Option<Ipv4Addr>,
    pub instance_group: String,
    pub machine_type: String,
}

impl Kedger {
    /// Every machine that the cluster has in its cloud. It needs no lock.
    pub async fn instances(&self, name: &str) -> Result<Vec<InstanceStatus>, Error> {
        let view = self.view(name).await?;
        let (cluster, record) = (&view.cluster, view.state.read(ClusterRecord::clone));
        if record.location.is_none() {
            return Ok(Vec::new());
        }
        let asking = async {
            let kube = cluster.kube(record.api.as_ref()?).ok()?;
            tokio::time::timeout(API_LIMIT, list_nodes(&kube))
                .await
                .ok()?
                .ok()
        };
        let ssh_pool = view.ssh_pool()?;
        let looking = async { Ok(tokio::join!(ssh_pool.instances(), asking)) };
        let (instances, nodes) = self.unless_interrupted(looking).await?;
        if nodes.is_none() {
            self.note("the API does not answer, so nothing is known of the nodes");
        }
        let inside = nodes.map(|nodes| Inside {
            nodes,
            ..Inside::default()
        });
        let instances = instances?;
        let observed = Observation::of(cluster, &record, instances.clone(), inside);
        let rows = instances.into_iter().map(|seen| {
            let mut entry = record.machines.get(&seen.name).cloned().unwrap_or_default();
            if let Some(plan) = record.pool_server(&seen) {
                entry.group = plan.group;
            }
            let node = observed.node(&seen.name);
            let group = cluster.spec.group(&entry.group);
            let is_current = match cluster.pool_member(&record, &seen, node) {
                Some(member) => member.status == PoolStatus::Current,
                None => group.is_some() && !observed.is_outdated(&seen.name, &entry),
            };
            let role = group.map(|group| group.role).or(record.role(&entry));
            let built_as = entry
                .built_with
                .get("machineType")
                .and_then(|kind| kind.as_str());
            InstanceStatus {
                node_name: node.map(|_| seen.name.clone()).unwrap_or_default(),
                status: if is_current {
                    "UpToDate"
                } else {
                    "NeedsUpdate"
                },
                roles: Vec::from_iter(role.or(seen.pool.as_ref().map(|_| Role::Node)).map(
                    |role| match role {
                        Role::ControlPlane => "control-plane",
                        Role::Node => "node",
                        Role::Bastion => "bastion",
                    },
                )),
                state: match () {
                    _ if !seen.running => "Stopped",
                    _ if node.is_some_and(|node| unreadiness(node).is_some()) => "NotReady",
                    _ => "Running",
                },
                internal_ip: seen.machine.as_ref().map(|machine| machine.address),
                external_ip: seen.machine.and_then(|machine| machine.public),
                machine_type: seen
                    .machine_type
                    .or(built_as.map(str::to_owned))
                    .unwrap_or_default(),
                instance_group: entry.group.clone(),
                id: seen.id,
                name: seen.name,
            }
        });
        Ok(rows.collect())
    }
}
