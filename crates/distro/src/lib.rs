//! The lifecycle of a Kubernetes distribution behind one interface, with a module for each.
//!
//! It acts on one machine at a time, and leaves order, waiting and storage to its caller.

pub mod etcd;
mod etcdctl;
pub mod inspection;
pub mod journal;
pub mod power;
mod rancher;
pub mod setup;
mod shell;
mod upstream;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use async_trait::async_trait;
use kedger_cloud::{Addon, Listeners, Machine};
use kedger_engine::Failure;
use kedger_node::{File, Node, NodeConfig, NodeEndpoints, Placement};
use kedger_pki::{Keypair, Keys, Purpose};
use kedger_release::Release;
use kedger_remote::kubernetes::{Kube, KubeError};
use kedger_spec::{Group, Role, Spec, Taint};
use tokio::io::AsyncRead;

pub use rancher::Rancher;
pub use shell::Shell;
pub use upstream::Upstream;

/// The desired labels and taints of a group's Nodes.
#[derive(Clone, Debug)]
pub struct LabelsAndTaints {
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
}

/// A way to turn machines into a cluster.
#[async_trait]
pub trait Distribution: Send + Sync {
    /// The ports that control planes serve, and how a load balancer checks their health.
    fn listeners(&self) -> Listeners;

    /// The files in a machine's user data.
    fn user_data_files(
        &self,
        node: &Node,
        node_endpoints: &NodeEndpoints,
    ) -> Result<Vec<File>, Failure>;

    /// The files that a control plane gets over SSH.
    fn secret_files(&self, node: &Node, placement: &Placement) -> Result<Vec<File>, Failure>;

    /// The files that a worker gets over SSH, unless an autoscaler makes it.
    fn worker_secret_files(
        &self,
        node: &Node,
        node_endpoints: &NodeEndpoints,
    ) -> Result<Vec<File>, Failure>;

    /// What a node should have while it runs. A control plane's own part needs its address, and
    /// those at which clients reach the API.
    fn node_config(
        &self,
        node: &Node,
        node_endpoints: &NodeEndpoints,
        addresses: Option<(Ipv4Addr, &[IpAddr])>,
    ) -> Result<NodeConfig, Failure>;

    /// Has a control plane finish its requests and stop serving permanently, and returns whether it
    /// did. Its etcd must keep running, so a distribution that cannot stop them separately keeps serving.
    async fn stop_serving(&self, shell: &Shell) -> Result<bool, Failure>;

    /// A credential with every right.
    fn administrator(
        &self,
        keys: &Keys,
        user: &str,
        lifetime: Duration,
    ) -> Result<Keypair, Failure>;

    /// What the cluster needs once its API answers.
    fn addons(&self, spec: &Spec, release: &Release) -> Result<Vec<Addon>, Failure>;

    /// What must be in the cluster for the servers of an autoscaled pool to join. Their user data
    /// is that of a [`Node`] with a `pool`.
    fn pool_rights(&self, _spec: &Spec, _pool: &str) -> Vec<serde_json::Value> {
        Vec::new()
    }

    /// How its etcd members are seen and changed.
    fn etcd(&self) -> &dyn etcd::Etcd;

    fn labels_and_taints(&self, spec: &Spec, group: &Group, zone: &str) -> LabelsAndTaints;

    /// Replaces a machine's join credential if it is no longer valid, and returns whether it did.
    async fn readmit(&self, shell: &Shell, node: &Node<'_>) -> Result<bool, Failure>;

    /// Prepares a running machine for the deletion of its Node. Returns whether that required stopping
    /// something, which [`Distribution::register_again`] starts again.
    async fn let_node_go(&self, _shell: &Shell) -> Result<bool, Failure> {
        Ok(false)
    }

    /// The annotations that a Node needs before it is deleted while its machine's etcd member stays.
    fn pre_delete_annotations(
        &self,
        _present: &BTreeMap<String, String>,
    ) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// Whether a cluster can take a new key of that kind.
    fn can_rotate(&self, _purpose: Purpose) -> bool {
        true
    }

    /// Makes a running machine register as a node again, once its Node has been deleted.
    async fn register_again(&self, shell: &Shell) -> Result<(), Failure>;

    /// What diagnosis looks at on a node of that role, in a cluster whose machines reach the API
    /// at `balancer`.
    fn unit_layout(
        &self,
        spec: &Spec,
        role: Role,
        balancer: Option<SocketAddr>,
    ) -> inspection::UnitLayout;

    /// A shell script for a control plane. With the arguments `take CLUSTER` it prints a checked
    /// snapshot of that etcd cluster, unless the machine is cut off from the quorum. With
    /// `leads CLUSTER` it succeeds on only one control plane.
    fn snapshot_script(&self) -> &'static str;

    /// Gives a machine's runtime the images in an OCI or Docker archive, and returns their names.
    async fn import_images(
        &self,
        shell: &Shell,
        archive: &mut (dyn AsyncRead + Unpin + Send),
    ) -> Result<Vec<String>, Failure>;

    /// The nodes that wait for [`Distribution::certify`], of those given.
    async fn uncertified(
        &self,
        kube: &Kube,
        nodes: &BTreeMap<String, Machine>,
    ) -> Result<Vec<String>, KubeError>;

    /// Approves a node's CSR for the kubelet serving certificate, which logs and exec need.
    /// It returns false while the node is expected to send another CSR. `is_serving` tells whether
    /// it has a certificate already.
    async fn certify(
        &self,
        kube: &Kube,
        node: &Node<'_>,
        machine: &Machine,
        is_serving: bool,
    ) -> Result<bool, KubeError>;
}
