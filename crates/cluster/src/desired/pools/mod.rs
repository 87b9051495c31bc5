//! Autoscaled pools. Nothing here does I/O.
//!
//! kedger makes a group's first `minSize` machines, and the autoscaler up to `maxSize`. Neither
//! counts the other's. Autoscaled machines come and go at any time, so they are in neither the
//! blueprint nor the state: the cloud reports which exist, and the labels of each one's Node record
//! what it was made from.

mod revision;
mod user_data;

use std::collections::btree_map::Entry;

use kedger_cloud::{POOL_LABEL, Pools};
use kedger_engine::Failure;
use kedger_pki::SshKey;
use kedger_plan::state::{ClusterRecord, PoolRecord};
use kedger_remote::k8s_openapi::api::core::v1::Node;
use kedger_remote::kube::ResourceExt;
use kedger_spec::Group;

pub(crate) use self::revision::NODE_DEFAULTS;
use crate::cluster::Cluster;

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

    /// Records the spec's pools. A pool that was removed from the spec stays until its servers are gone.
    pub fn register_pools(&self, record: &mut ClusterRecord) -> Result<(), Failure> {
        for pool in self.pools(&record.id) {
            record.has_had_pools = true;
            record.has_ceded_ranges |= record.machines.values().all(|entry| !entry.is_set_up());
            if let Entry::Vacant(place) = record.pools.entry(pool.name) {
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

    /// The pools in the state that the spec no longer has.
    pub fn former_pools(&self, record: &ClusterRecord) -> Vec<String> {
        let wanted = self.pools(&record.id);
        let mut names: Vec<_> = record.pools.keys().cloned().collect();
        names.retain(|name| wanted.iter().all(|pool| pool.name != *name));
        names
    }
}

/// Whether the autoscaler made a node's machine.
pub(crate) fn is_autoscaled(node: &Node) -> bool {
    node.labels().contains_key(POOL_LABEL)
}
