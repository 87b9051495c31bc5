//! Autoscaled pools. Nothing here does I/O.
//!
//! kedger makes a group's first `minSize` machines, and the autoscaler up to `maxSize`. Neither
//! counts the other's. The autoscaler's come and go at any time, so no blueprint has them and the
//! record says nothing of any one of them: the cloud tells which exist, and each one's Node what it
//! was made from.

mod edition;
mod user_data;

use std::collections::btree_map::Entry;

use ipnet::Ipv4Net;
use kedger_cloud::{MachinePlan, POOL_LABEL, Pools, Sighting};
use kedger_engine::Failure;
use kedger_pki::SshKey;
use kedger_remote::k8s_openapi::api::core::v1::Node;
use kedger_remote::kube::ResourceExt;
use kedger_spec::{Group, Role};

pub(crate) use self::edition::{NODE_DEFAULTS, Standing};
use crate::cluster::Cluster;
use crate::record::{PoolRecord, Record};

/// A pool that the spec wants.
pub(crate) struct Pool<'a> {
    pub name: String,
    pub group: &'a Group,
    pub zone: &'a str,
    pub size: u32,
}

impl Cluster {
    /// One for each zone in which an autoscaled group may grow.
    pub fn pools(&self, cluster_id: &str) -> Vec<Pool<'_>> {
        let Some(cloud) = self.provider.pools() else {
            return Vec::new();
        };
        let pools = self.spec.groups.iter().flat_map(|group| {
            let sizes = group.pool_sizes().into_iter();
            sizes.map(move |(zone, size)| Pool {
                name: cloud.name(cluster_id, &self.spec, group, zone),
                group,
                zone,
                size,
            })
        });
        pools.collect()
    }

    /// A group's pool in a zone, even if the spec no longer wants one there.
    pub fn pool<'a>(
        &self,
        cluster_id: &str,
        group: &'a Group,
        zone: &'a str,
    ) -> Result<Pool<'a>, Failure> {
        let name = self
            .cloud_pools()?
            .name(cluster_id, &self.spec, group, zone);
        Ok(Pool {
            name,
            group,
            zone,
            size: 0,
        })
    }

    fn cloud_pools(&self) -> Result<&'static dyn Pools, Failure> {
        let unable = || Failure::permanent(format!("the {} cloud has no pools", self.spec.cloud));
        self.provider.pools().ok_or_else(unable)
    }
}

impl Record {
    /// Enters the spec's pools. One that it no longer has stays until its servers are gone.
    pub fn enrol_pools(&mut self, cluster: &Cluster) -> Result<(), Failure> {
        for pool in cluster.pools(&self.id) {
            self.has_had_pools = true;
            self.has_ceded_ranges |= self.machines.values().all(|entry| !entry.set_up);
            if let Entry::Vacant(place) = self.pools.entry(pool.name) {
                place.insert(PoolRecord {
                    group: pool.group.name.clone(),
                    zone: pool.zone.to_owned(),
                    host_key: SshKey::generate().map_err(Failure::permanent)?,
                    secrets: Default::default(),
                });
            }
        }
        Ok(())
    }

    /// The pools on record that the spec no longer has.
    pub fn former_pools(&self, cluster: &Cluster) -> Vec<String> {
        let wanted = cluster.pools(&self.id);
        let mut names: Vec<_> = self.pools.keys().cloned().collect();
        names.retain(|name| wanted.iter().all(|pool| pool.name != *name));
        names
    }

    /// Whether a pool is yet to be forgotten, or Kubernetes yet to take the pod ranges over.
    pub fn is_changing_pools(&self, cluster: &Cluster) -> bool {
        self.has_had_pools && !(self.has_ceded_ranges && self.former_pools(cluster).is_empty())
    }

    /// The SSH host keys that a machine may show.
    pub fn host_keys(&self, machine: &str) -> Vec<String> {
        if let Some(entry) = self.machines.get(machine) {
            return entry.host_keys.clone();
        }
        let pool = machine.rsplit_once('-').map(|(pool, _)| pool);
        let entry = pool.and_then(|pool| self.pools.get(pool));
        Vec::from_iter(entry.map(|entry| entry.host_key.public.clone()))
    }

    /// An autoscaled machine in the terms of the others, for what treats all alike. Nothing is ever
    /// made from such a plan.
    pub fn pool_server(&self, seen: &Sighting) -> Option<MachinePlan> {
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
    pub fn pool_servers(&self, sightings: &[Sighting]) -> Vec<MachinePlan> {
        let plans = sightings.iter().filter_map(|seen| self.pool_server(seen));
        plans.collect()
    }
}

/// Whether the autoscaler made a node's machine.
pub(crate) fn is_autoscaled(node: &Node) -> bool {
    node.labels().contains_key(POOL_LABEL)
}
