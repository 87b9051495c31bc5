//! The autoscaler's config for each pool. The output is stable until an input changes.

use std::net::SocketAddr;

use kedger_cloud::{POOL_LABEL, PoolPlan};
use kedger_engine::Failure;
use kedger_node::{File, Node, NodeEndpoints, shared_cloud_config};
use kedger_release::Arch;
use kedger_spec::is_own_to_set;

use super::{NODE_DEFAULTS, Pool};
use crate::desired::config::ClusterConfig;
use crate::store::writer::StateWriter;

impl ClusterConfig {
    /// The cluster's pools, if its machines reach the API at `api`. New secrets are staged, and must
    /// be stored before the cluster gets them.
    pub fn pool_plans(
        &self,
        state: &StateWriter,
        api: SocketAddr,
    ) -> Result<Vec<PoolPlan<'_>>, Failure> {
        let id = state.read(|record| record.id.clone());
        let plans = self.cluster.pools(&id).into_iter().map(|pool| {
            let (mut plan, files) = self.draft_pool(&id, pool, api)?;
            let user_data = state.stage(|record| {
                let entry = record.pools.get_mut(&plan.name)?;
                let files: Vec<_> = files.into_iter().map(|file| entry.keep(file)).collect();
                let own = shared_cloud_config(&self.login(&entry.host_key), &files);
                Some(kedger_node::user_data(
                    own,
                    &plan.group.customization.user_data,
                ))
            });
            let unknown = || Failure::permanent(format!("{} is not on record", plan.name));
            let user_data = user_data.ok_or_else(unknown)?;
            self.admit_user_data(&plan.group.name, user_data.len())?;
            plan.user_data = user_data.into();
            Ok(plan)
        });
        plans.collect()
    }

    /// A pool's plan without its user data, and the files for that, with newly generated secrets.
    pub fn draft_pool<'a>(
        &'a self,
        cluster_id: &str,
        pool: Pool<'a>,
        api: SocketAddr,
    ) -> Result<(PoolPlan<'a>, Vec<File>), Failure> {
        let distribution = self.cluster.distribution;
        let (labels, arch, files) =
            self.with_pool_node(cluster_id, &pool, api, None, |node, node_endpoints| {
                let labels = node
                    .pool
                    .map(|pool| pool.labels.clone())
                    .unwrap_or_default();
                Ok((
                    labels,
                    node.release.arch,
                    distribution.user_data_files(node, node_endpoints)?,
                ))
            })?;
        let plan = PoolPlan {
            taints: distribution
                .labels_and_taints(&self.cluster.spec, pool.group, pool.zone)
                .taints,
            name: pool.name,
            group: pool.group,
            zone: pool.zone,
            size: pool.size,
            arch,
            labels,
            user_data: Default::default(),
        };
        Ok((plan, files))
    }

    /// Calls `render` with what the files of a pool's servers are made from.
    pub fn with_pool_node<T>(
        &self,
        cluster_id: &str,
        pool: &Pool,
        api: SocketAddr,
        arch: Option<Arch>,
        render: impl FnOnce(&Node, &NodeEndpoints) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (cluster, spec) = (&self.cluster, &self.cluster.spec);
        let network = cluster
            .cloud_pools()?
            .pool_network(spec, pool.group, pool.zone, api);
        let mut labels = cluster
            .distribution
            .labels_and_taints(spec, pool.group, pool.zone)
            .labels;
        labels.retain(|label, _| is_own_to_set(label));
        labels.extend(network.labels);
        labels.extend(cluster.revision(cluster_id, pool));
        labels.insert(POOL_LABEL.to_owned(), pool.name.clone());
        labels.insert(NODE_DEFAULTS.0.to_owned(), NODE_DEFAULTS.1.to_owned());
        let node = Node {
            has_controller: network.has_controller,
            pool: Some(kedger_node::Pool {
                labels: &labels,
                provider_prefix: network.provider_prefix,
            }),
            ..self.node_of(pool.group, &pool.name, arch)?
        };
        render(&node, &self.node_endpoints(&network.endpoints))
    }
}
