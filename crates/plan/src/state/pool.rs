//! What is stored about an autoscaled pool: what makes its user data come out the same each time.

use std::collections::BTreeMap;

use ipnet::Ipv4Net;
use kedger_cloud::{CloudInstance, MachinePlan};
use kedger_node::File;
use kedger_pki::{Secret, SshKey};
use kedger_spec::Role;
use serde::{Deserialize, Serialize};

use super::ClusterRecord;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolRecord {
    pub group: String,
    pub zone: String,
    /// Shared by all of its servers.
    pub host_key: SshKey,
    /// By their paths on a server.
    pub secrets: BTreeMap<String, KeptSecret>,
}

/// A file that would come out differently if it were made again, such as a certificate with its key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptSecret {
    /// See [`kedger_node::File::origin`].
    pub origin: Secret,
    pub content: Secret,
}

impl ClusterRecord {
    /// The SSH host keys that a machine may present.
    pub fn host_keys(&self, machine: &str) -> Vec<String> {
        if let Some(entry) = self.machines.get(machine) {
            return entry.host_keys.clone();
        }
        let pool = machine.rsplit_once('-').map(|(pool, _)| pool);
        let entry = pool.and_then(|pool| self.pools.get(pool));
        Vec::from_iter(entry.map(|entry| entry.host_key.public.clone()))
    }

    /// A plan for an autoscaled machine, for code that treats all machines alike. Nothing is ever
    /// created from such a plan.
    pub fn pool_server(&self, seen: &CloudInstance) -> Option<MachinePlan> {
        let entry = self.pools.get(seen.pool.as_ref()?);
        Some(MachinePlan {
            name: seen.name.clone(),
            slot: 0,
            group: entry.map(|entry| entry.group.clone()).unwrap_or_default(),
            role: Role::Node,
            zone: entry.map(|entry| entry.zone.clone()).unwrap_or_default(),
            machine_type: seen.machine_type.clone().unwrap_or_default(),
            alternative_types: Vec::new(),
            image: String::new(),
            pod_range: Ipv4Net::default(),
            address: None,
            is_set_up: true,
            leaving: false,
        })
    }

    /// The same for each autoscaled machine among these.
    pub fn pool_servers(&self, instances: &[CloudInstance]) -> Vec<MachinePlan> {
        let plans = instances.iter().filter_map(|seen| self.pool_server(seen));
        plans.collect()
    }
}

impl PoolRecord {
    /// The file as it was first made, unless it is now made from something else.
    pub fn keep(&mut self, file: File) -> File {
        let Some(origin) = file.origin() else {
            return file;
        };
        let fresh = KeptSecret {
            origin: Secret::new(origin),
            content: Secret::new(file.expose()),
        };
        let kept = self.secrets.entry(file.path.clone());
        let kept = kept.or_insert_with(|| fresh.clone());
        if kept.origin != fresh.origin {
            *kept = fresh;
        }
        File::secret(file.path, kept.content.clone())
    }
}
