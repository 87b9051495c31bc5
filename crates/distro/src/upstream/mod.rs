//! Upstream Kubernetes.

mod etcd;
mod serving;
mod unit_layout;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use kedger_cloud::{Addon, Listeners, Machine};
use kedger_engine::Failure;
use kedger_node::upstream::{self, CREDENTIAL_PROGRAM, IMPORT_PROGRAM};
use kedger_node::{File, Node, NodeConfig, NodeEndpoints, Placement};
use kedger_pki::{Keypair, Keys};
use kedger_release::{ImageRole, Release};
use kedger_remote::kubernetes::{Kube, KubeError};
use kedger_spec::{Group, Role, Spec};
use tokio::io::AsyncRead;

use crate::inspection::UnitLayout;
use crate::{Distribution, LabelsAndTaints, Shell};

/// Kubernetes' own binaries, as systemd units.
#[derive(Clone, Copy, Debug)]
pub struct Upstream;

#[async_trait]
impl Distribution for Upstream {
    fn listeners(&self) -> Listeners {
        Listeners {
            api_port: upstream::API_PORT,
            api_health_path: Some("/readyz"),
            join_port: None,
        }
    }

    fn user_data_files(
        &self,
        node: &Node,
        node_endpoints: &NodeEndpoints,
    ) -> Result<Vec<File>, Failure> {
        upstream::user_data_files(node, node_endpoints).map_err(Failure::permanent)
    }

    fn secret_files(&self, node: &Node, placement: &Placement) -> Result<Vec<File>, Failure> {
        upstream::secret_files(node, placement).map_err(Failure::permanent)
    }

    fn worker_secret_files(&self, node: &Node, _: &NodeEndpoints) -> Result<Vec<File>, Failure> {
        upstream::worker_secret_files(node).map_err(Failure::permanent)
    }

    fn node_config(
        &self,
        node: &Node,
        node_endpoints: &NodeEndpoints,
        addresses: Option<(Ipv4Addr, &[IpAddr])>,
    ) -> Result<NodeConfig, Failure> {
        upstream::node_config(node, node_endpoints, addresses).map_err(Failure::permanent)
    }

    async fn stop_serving(&self, shell: &Shell) -> Result<bool, Failure> {
        let units = [
            "kube-controller-manager",
            "kube-scheduler",
            "kube-apiserver",
        ];
        let command = [&["systemctl", "stop"][..], &units].concat();
        shell.run(&command).await.map(|_| true)
    }

    fn administrator(
        &self,
        keys: &Keys,
        user: &str,
        lifetime: Duration,
    ) -> Result<Keypair, Failure> {
        upstream::administrator(keys, user, lifetime, Timestamp::now()).map_err(Failure::permanent)
    }

    fn addons(&self, spec: &Spec, release: &Release) -> Result<Vec<Addon>, Failure> {
        let rbac = Addon {
            chart: None,
            name: "rbac".to_owned(),
            summary: "the rights of kubelets, kube-proxy and API servers".to_owned(),
            objects: upstream::rbac(spec),
        };
        Ok([vec![rbac], common_addons(spec, release)?].concat())
    }

    fn pool_rights(&self, spec: &Spec, pool: &str) -> Vec<serde_json::Value> {
        upstream::pool_rights(spec, pool)
    }

    fn etcd(&self) -> &dyn crate::etcd::Etcd {
        self
    }

    fn labels_and_taints(&self, spec: &Spec, group: &Group, zone: &str) -> LabelsAndTaints {
        LabelsAndTaints {
            labels: upstream::node_labels(spec, group, zone),
            taints: upstream::node_taints(spec, group),
        }
    }

    async fn readmit(&self, shell: &Shell, node: &Node<'_>) -> Result<bool, Failure> {
        let expired = shell
            .attempt(&[CREDENTIAL_PROGRAM, "expired"], tokio::io::empty())
            .await?
            .status
            == 0;
        if expired {
            let credential = upstream::join_credential(node).map_err(Failure::permanent)?;
            shell
                .feed(
                    &[CREDENTIAL_PROGRAM, "replace"],
                    credential.expose().as_bytes(),
                )
                .await?;
        }
        Ok(expired)
    }

    async fn register_again(&self, shell: &Shell) -> Result<(), Failure> {
        shell
            .run(&["systemctl", "restart", "kubelet"])
            .await
            .map(drop)
    }

    fn unit_layout(&self, spec: &Spec, role: Role, balancer: Option<SocketAddr>) -> UnitLayout {
        unit_layout::of(spec, role, balancer)
    }

    fn snapshot_script(&self) -> &'static str {
        etcd::SNAPSHOT
    }

    async fn import_images(
        &self,
        shell: &Shell,
        archive: &mut (dyn AsyncRead + Unpin + Send),
    ) -> Result<Vec<String>, Failure> {
        import_with(shell, &[IMPORT_PROGRAM], archive).await
    }

    async fn uncertified(
        &self,
        kube: &Kube,
        nodes: &BTreeMap<String, Machine>,
    ) -> Result<Vec<String>, KubeError> {
        serving::uncertified(kube, nodes).await
    }

    async fn certify(
        &self,
        kube: &Kube,
        node: &Node<'_>,
        machine: &Machine,
        is_serving: bool,
    ) -> Result<bool, KubeError> {
        let is_final = serving::certify(kube, node.name, machine).await?;
        let Some(public) = machine.public.filter(|_| node.has_controller && !is_final) else {
            return Ok(true);
        };
        // Adding the address earlier would cancel the kubelet's first CSR, and it would back off for up to 32 s.
        if is_serving {
            serving::add_external_ip(kube, node.name, public).await?;
        }
        Ok(false)
    }
}

/// The add-ons that every distribution gets from kedger.
pub(crate) fn common_addons(spec: &Spec, release: &Release) -> Result<Vec<Addon>, Failure> {
    let services = spec.monitoring.as_ref().map(|_| Addon {
        chart: None,
        name: "metrics-services".to_owned(),
        summary: "lets Prometheus find etcd, the scheduler and the controllers".to_owned(),
        objects: kedger_node::metrics::services(spec),
    });
    Ok([coredns(spec, release)?]
        .into_iter()
        .chain(services)
        .collect())
}

fn coredns(spec: &Spec, release: &Release) -> Result<Addon, Failure> {
    let image = upstream::image(release, ImageRole::CoreDns).map_err(Failure::permanent)?;
    Ok(Addon {
        chart: None,
        name: "coredns".to_owned(),
        summary: format!("cluster DNS at {}", spec.dns_address()),
        objects: upstream::coredns(spec, image),
    })
}

/// Feeds an archive to a command that imports it, and prints the name of each image.
pub(crate) async fn import_with(
    shell: &Shell,
    command: &[&str],
    archive: &mut (dyn AsyncRead + Unpin + Send),
) -> Result<Vec<String>, Failure> {
    let output = shell.attempt(command, archive).await?;
    if output.status != 0 {
        let failure = Failure::permanent(format!("{} cannot import the archive", shell.machine()));
        return Err(failure
            .with("evidence", output.stderr)
            .help("give an OCI or Docker archive, as `docker save` writes it"));
    }
    Ok(output.stdout.lines().map(str::to_owned).collect())
}
