//! What a reconciliation does for autoscaled pools: it tells the autoscaler of them, and cleans up after it.

use std::net::SocketAddr;

use ipnet::Ipv4Net;
use kedger_cloud::{Addon, Cloud, MachinePlan};
use kedger_engine::{Done, Failure, Found, Graph, Handle, Name, Work};
use kedger_remote::kubernetes::Kube;
use kedger_workloads::drain;

use super::nodes::{NodeSteps, delete_node};
use crate::desired::config::ClusterConfig;
use crate::desired::pools::is_autoscaled;
use crate::store::writer::StateWriter;

/// The autoscaler, if any group can grow, for a cluster whose machines reach the API at `api`.
pub(crate) fn autoscaler(
    (config, cloud, state): (&ClusterConfig, &dyn Cloud, &StateWriter),
    api: SocketAddr,
) -> Result<Option<Addon>, Failure> {
    let pools = config.pool_plans(state, api)?;
    let addon = (!pools.is_empty()).then(|| cloud.autoscaler(&config.cluster.spec, &pools));
    addon.transpose()
}

/// What lets the pools' machines join, if the distribution needs anything for that.
pub(super) fn rights(config: &ClusterConfig, cluster_id: &str) -> Option<Addon> {
    let cluster = &config.cluster;
    let pools = cluster.pools(cluster_id).into_iter();
    let objects: Vec<_> = pools
        .flat_map(|pool| cluster.distribution.pool_rights(&cluster.spec, &pool.name))
        .collect();
    (!objects.is_empty()).then(|| Addon {
        name: "pool-rights".to_owned(),
        summary: "lets autoscaled machines join".to_owned(),
        objects,
        chart: None,
    })
}

impl<'a> NodeSteps<'a> {
    /// The pod range for a node that has none, unless Kubernetes will give it one.
    pub(super) fn range_to_give(&self, plan: &MachinePlan) -> Option<Ipv4Net> {
        if !self.config.allocates_ranges {
            return Some(plan.pod_range);
        }
        let range = plan.pod_range.to_string();
        let nodes = self.seen.inside.iter().flat_map(|inside| &inside.nodes);
        let mut given = nodes.filter_map(|(_, node)| node.spec.as_ref()?.pod_cidr.as_ref());
        let has_ceded = self.state.read(|record| record.has_ceded_ranges);
        (!has_ceded && given.all(|other| *other != range)).then_some(plan.pod_range)
    }

    /// The autoscaler leaves its machines' Nodes to a cloud controller, which not every cluster has.
    /// And a drain that was interrupted leaves a cordon.
    pub(super) fn clean_up_autoscaled_nodes(
        &'a self,
        graph: &mut Graph<'a>,
        kube: &Handle<Kube>,
    ) -> Vec<Done> {
        let nodes = self.seen.inside.iter().flat_map(|inside| &inside.nodes);
        let autoscaled = nodes.filter(|(_, node)| is_autoscaled(node));
        let steps = autoscaled.filter_map(|(name, node)| {
            let (difference, work) = if !self.seen.exists(name) {
                let work = Work::new(move |kube, _| self.retire_if_gone(kube, name));
                ("is deleted, since its machine is gone", work)
            } else if drain::is_cordoned_by_kedger(node) {
                let work = move |kube: Kube, _| async move { drain::uncordon(&kube, name).await };
                (
                    "uncordon it, after a drain that was cut off",
                    Work::new(work),
                )
            } else {
                return None;
            };
            let found = Found::Differs(difference.to_owned());
            Some((graph.ensure(Name::new("node", name), kube.clone(), found, work)).done())
        });
        steps.collect()
    }

    /// Its machine may have been created between listing the machines and listing the Nodes.
    async fn retire_if_gone(&self, kube: Kube, name: &str) -> Result<(), Failure> {
        let machines = self.ssh_pool.instances().await?;
        match machines.iter().any(|seen| seen.name == name) {
            true => Ok(()),
            false => delete_node(&kube, name).await,
        }
    }
}
