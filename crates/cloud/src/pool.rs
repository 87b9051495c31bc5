//! Autoscaled pools: the machines of a group, in one zone, that the autoscaler creates and removes.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use kedger_release::Arch;
use kedger_spec::{Group, Spec, Taint};
use secrecy::SecretString;

use crate::BootstrapEndpoints;

/// On the Node of an autoscaled machine, the name of its pool.
pub const POOL_LABEL: &str = "kedger/pool";

/// A cloud's naming and networking of autoscaled pools. It sends no requests.
pub trait Pools: Send + Sync {
    /// A name that no other cluster's pool has. Its machines' names are this, a hyphen and a number.
    fn name(&self, cluster_id: &str, spec: &Spec, group: &Group, zone: &str) -> String;

    /// The network settings of a pool's machines, in a cluster whose machines reach the API at `api`.
    fn pool_network(&self, spec: &Spec, group: &Group, zone: &str, api: SocketAddr) -> PoolNetwork;
}

/// The cloud-specific values in a pool's user data.
#[derive(Clone, Debug)]
pub struct PoolNetwork {
    pub endpoints: BootstrapEndpoints,
    /// With a machine's instance ID, as cloud-init knows it, this makes its provider ID.
    pub provider_prefix: &'static str,
    /// Whether the cluster has the cloud's controller. Its kubelets then leave their nodes' addresses
    /// to the controller, and without one would wait forever.
    pub has_controller: bool,
    /// The labels that the cloud controller would give its nodes.
    pub labels: BTreeMap<String, String>,
}

/// A pool's configuration for the autoscaler.
#[derive(Clone, Debug)]
pub struct PoolPlan<'a> {
    pub name: String,
    pub group: &'a Group,
    pub zone: &'a str,
    /// Its maximum size. The minimum is zero.
    pub size: u32,
    pub arch: Arch,
    /// Its nodes' labels, so that the autoscaler can tell which pods would fit on one.
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub user_data: SecretString,
}
