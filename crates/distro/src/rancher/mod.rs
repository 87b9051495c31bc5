//! k3s and rke2.

mod etcd;
mod unit_layout;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use async_trait::async_trait;
use kedger_cloud::{Addon, Listeners, Machine};
use kedger_engine::Failure;
use kedger_node::rancher::{self, API_PORT, Layout};
use kedger_node::{File, Node, NodeConfig, NodeEndpoints, Placement};
use kedger_pki::{Keypair, Keys, Purpose};
use kedger_release::Release;
use kedger_remote::kubernetes::{Kube, KubeError};
use kedger_spec::{Distro, Group, Role, Spec};
use tokio::io::AsyncRead;

use crate::inspection::UnitLayout;
use crate::upstream::{common_addons, import_with};
use crate::{Distribution, LabelsAndTaints, Shell, Upstream};

/// One of the two, with embedded etcd.
#[derive(Clone, Copy, Debug)]
pub struct Rancher(Layout);

impl Rancher {
    pub const K3S: Self = Self(Layout(Distro::K3s));
    pub const RKE2: Self = Self(Layout(Distro::Rke2));
}

#[async_trait]
impl Distribution for Rancher {
    fn listeners(&self) -> Listeners {
        Listeners {
            api_port: API_PORT,
            // Clients without a certificate get 401 on every path.
            api_health_path: None,
            join_port: Some(self.0.supervisor_port()).filter(|port| *port != API_PORT),
        }
    }

    fn user_data_files(
        &self,
        node: &Node,
        node_endpoints: &NodeEndpoints,
    ) -> Result<Vec<File>, Failure> {
        rancher::user_data_files(node, node_endpoints).map_err(Failure::permanent)
    }

    fn secret_files(&self, node: &Node, placement: &Placement) -> Result<Vec<File>, Failure> {
        rancher::secret_files(node, placement).map_err(Failure::permanent)
    }

    fn worker_secret_files(
        &self,
        node: &Node,
        node_endpoints: &NodeEndpoints,
    ) -> Result<Vec<File>, Failure> {
        rancher::worker_secret_files(node, node_endpoints).map_err(Failure::permanent)
    }

    fn node_config(
        &self,
        node: &Node,
        node_endpoints: &NodeEndpoints,
        addresses: Option<(Ipv4Addr, &[IpAddr])>,
    ) -> Result<NodeConfig, Failure> {
        rancher::node_config(node, node_endpoints, addresses).map_err(Failure::permanent)
    }

    async fn stop_serving(&self, _: &Shell) -> Result<bool, Failure> {
        Ok(false)
    }

    fn administrator(
        &self,
        keys: &Keys,
        user: &str,
        lifetime: Duration,
    ) -> Result<Keypair, Failure> {
        Upstream.administrator(keys, user, lifetime)
    }

    fn addons(&self, spec: &Spec, release: &Release) -> Result<Vec<Addon>, Failure> {
        common_addons(spec, release)
    }

    fn etcd(&self) -> &dyn crate::etcd::Etcd {
        self
    }

    fn labels_and_taints(&self, spec: &Spec, group: &Group, zone: &str) -> LabelsAndTaints {
        let mut marks = Upstream.labels_and_taints(spec, group, zone);
        // A server sets it to "true" whenever it starts.
        if let Some(value) = marks
            .labels
            .get_mut(kedger_node::upstream::CONTROL_PLANE_ROLE)
        {
            "true".clone_into(value);
        }
        marks
    }

    /// A token does not expire.
    async fn readmit(&self, _: &Shell, _: &Node<'_>) -> Result<bool, Failure> {
        Ok(false)
    }

    /// An rke2 server whose Node is deleted stops its API server and its etcd, which outlive its unit.
    /// It watches its Node only once its own API server runs. A timer starts it again if kedger is
    /// interrupted, since its set-up may be waiting for it.
    async fn let_node_go(&self, shell: &Shell) -> Result<bool, Failure> {
        if self.0.0 != Distro::Rke2 {
            return Ok(false);
        }
        let stop = r#"grep -qsx kube-apiserver /proc/[0-9]*/comm || exit 0
            systemd-run -q --on-active=120 systemctl start --no-block "$0"
            systemctl stop "$0" && echo stopped"#;
        let unit = self.0.unit(Role::ControlPlane);
        Ok(!shell.run(&["sh", "-c", stop, &unit]).await?.is_empty())
    }

    /// Deleting a server's Node removes its member, unless the Node says that this has been done.
    fn pre_delete_annotations(
        &self,
        present: &BTreeMap<String, String>,
    ) -> BTreeMap<String, String> {
        let key = |name: &str| format!("etcd.{}.cattle.io/{name}", self.0.0);
        let member = present.get(&key("node-name")).into_iter();
        let annotations = member.flat_map(|member| {
            [
                (key("remove"), "true".to_owned()),
                (key("removed-node-name"), member.clone()),
            ]
        });
        annotations.collect()
    }

    /// The other keys are kept in etcd, and a server stops if its files differ from those.
    fn can_rotate(&self, purpose: Purpose) -> bool {
        purpose == Purpose::Ssh
    }

    async fn register_again(&self, shell: &Shell) -> Result<(), Failure> {
        let name = [shell.machine().to_owned()];
        let script = include_str!("register.sh");
        shell.script(script, &name).await.map(drop)
    }

    fn unit_layout(&self, _: &Spec, role: Role, balancer: Option<SocketAddr>) -> UnitLayout {
        unit_layout::of(self.0, role, balancer)
    }

    fn snapshot_script(&self) -> &'static str {
        etcd::SNAPSHOT
    }

    async fn import_images(
        &self,
        shell: &Shell,
        archive: &mut (dyn AsyncRead + Unpin + Send),
    ) -> Result<Vec<String>, Failure> {
        import_with(shell, &["sh", "-c", include_str!("import.sh")], archive).await
    }

    /// Servers issue the kubelets' serving certificates.
    async fn uncertified(
        &self,
        _: &Kube,
        _: &BTreeMap<String, Machine>,
    ) -> Result<Vec<String>, KubeError> {
        Ok(Vec::new())
    }

    async fn certify(
        &self,
        _: &Kube,
        _: &Node<'_>,
        _: &Machine,
        _: bool,
    ) -> Result<bool, KubeError> {
        Ok(true)
    }
}
