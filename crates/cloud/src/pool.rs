//! Autoscaled pools: the machines of a group, in one zone, that the autoscaler makes and removes.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use kedger_release::Arch;
use kedger_spec::{Group, Spec, Taint};
use secrecy::SecretString;

use crate::BootstrapEndpoints;

/// On the Node of an autoscaled machine, the name of its pool.
pub const POOL_LABEL: &str = "kedger/pool";

/// What a cloud that has an autoscaler knows of pools, without being asked anything.
pub trait Pools: Send + Sync {
    /// A name that no other cluster's pool has. Its machines' names are this, a hyphen and a number.
    fn name(&self, cluster_id: &str, spec: &Spec, group: &Group, zone: &str) -> String;

    /// Where a pool's machines stand, in a cluster whose machines reach the API at `api`.
    fn pool_network(&self, spec: &Spec, group: &Group, zone: &str, api: SocketAddr) -> PoolNetwork;
}

/// What a pool's user data must say of its cloud.
#[derive(Clone, Debug)]
pub struct PoolNetwork {
    pub endpoints: BootstrapEndpoints,
    /// With a machine's instance ID, as cloud-init knows it, this makes its provider ID.
    pub provider_prefix: &'static str,
    /// Whether the cluster has the cloud's controller. Its kubelets then leave their nodes' addresses
    /// to that, and without one would wait for ever.
    pub has_controller: bool,
    /// Those that the cloud's controller would give its nodes.
    pub labels: BTreeMap<String, String>,
}

/// A pool as the autoscaler is told of it.
#[derive(Clone, Debug)]
pub struct PoolPlan<'a> {
    pub name: String,
    pub group: &'a Group,
    pub zone: &'a str,
    /// The most machines that it may have. The least is none.
    pub size: u32,
    pub arch: Arch,
    /// What its nodes will say, so that the autoscaler can tell which pods would fit on one.
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub user_data: SecretString,
}
