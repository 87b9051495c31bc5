//! Upstream Kubernetes, as systemd units from the official binaries.
//!
//! A machine's files come in two parts. Those in user data depend on no machine's address and hold
//! no long-lived secret, except for a pool's. The rest are sent over SSH.

mod authentication;
mod control_plane;
mod coredns;
mod credentials;
mod encryption;
mod etcd;
mod kubelet;
mod node_config;
mod pool;
mod rbac;
mod runtime;

use std::net::Ipv4Addr;

use kedger_release::{Component, ImageRole, Release};
use kedger_spec::{Networking, Role};

pub(crate) use authentication::flags as oidc_flags;
pub use coredns::coredns;
pub use credentials::{CREDENTIAL_PROGRAM, administrator, join_credential};
pub use encryption::encryption;
pub use etcd::{
    Ports as EtcdPorts, initial_cluster, member_units, peer_url, ports as etcd_ports, volume_unit,
};
pub use kubelet::{CONTROL_PLANE_ROLE, node_labels, node_taints};
pub use node_config::node_config;
pub use pool::pool_rights;
pub use rbac::rbac;
pub use runtime::IMPORT_PROGRAM;
pub(crate) use runtime::kubenet;

use crate::customization::{CUSTOMIZATION, HOOKS, NodeCustomization, has_hooks, without_clashes};
use crate::setup::{
    DOWNLOAD_STAGE, Fetch, IMAGE_STAGE, IMAGES_STAGE, NETWORK_STAGE, PACKAGES_STAGE, SECRETS_STAGE,
    Setup, Stage, UPDATES_STAGE, containerd_settings,
};
use crate::{Error, File, Node, NodeEndpoints, Placement};

/// Where API servers listen, as in kOps.
pub const API_PORT: u16 = 443;

const RUNTIME: Stage = Stage(
    crate::setup::stage::RUNTIME,
    include_str!("scripts/runtime.sh"),
);
const ETCD: Stage = Stage("etcd", include_str!("scripts/etcd.sh"));
const CONTROL_PLANE: Stage = Stage("control-plane", include_str!("scripts/control-plane.sh"));
const JOIN: Stage = Stage("join", include_str!("scripts/join.sh"));

/// The files in a machine's user data.
pub fn user_data_files(node: &Node, node_endpoints: &NodeEndpoints) -> Result<Vec<File>, Error> {
    let mut files = setup(node, node_endpoints)?.files()?;
    files.extend(runtime::files(node)?);
    let api = api_url(node, node_endpoints);
    files.extend(kubelet::files(node, &api));
    if node.pool.is_some() {
        files.extend(pool::files(node, node_endpoints, &api)?);
    } else if node.group.role != Role::ControlPlane {
        files.push(join_credential(node)?);
    }
    let customization = customized(node)?.into_first_files();
    if node.pool.is_some() {
        return without_clashes([files, customization].concat());
    }
    // Validate the files that will be sent over SSH before the machine is created.
    let mut all = [files.clone(), customization].concat();
    if node.group.role == Role::ControlPlane {
        crate::ports::check_etcd_metrics(node.spec)?;
        all.extend(control_plane::files(node, Ipv4Addr::LOCALHOST, &[])?);
    }
    without_clashes(all)?;
    Ok(files)
}

/// The files that a worker gets over SSH, unless an autoscaler makes it.
pub fn worker_secret_files(node: &Node) -> Result<Vec<File>, Error> {
    Ok(customized(node)?.into_first_files())
}

fn customized(node: &Node) -> Result<NodeCustomization, Error> {
    NodeCustomization::of(node, runtime::mirrors(node)?)
}

fn setup<'a>(node: &'a Node<'a>, node_endpoints: &'a NodeEndpoints) -> Result<Setup<'a>, Error> {
    let mut stages = vec![
        IMAGE_STAGE,
        NETWORK_STAGE,
        PACKAGES_STAGE,
        DOWNLOAD_STAGE,
        RUNTIME,
        IMAGES_STAGE,
    ];
    let is_control_plane = node.group.role == Role::ControlPlane;
    let has_customization = !customized(node)?.is_empty();
    // A worker gets its secrets only once its data volumes are mounted, and must not join before.
    let awaits_ssh = has_customization || !node.group.volumes.is_empty();
    let has_secrets = is_control_plane || awaits_ssh && node.pool.is_none();
    stages.extend(has_secrets.then_some(SECRETS_STAGE));
    stages.extend(has_customization.then_some(CUSTOMIZATION));
    if is_control_plane {
        stages.extend([ETCD, CONTROL_PLANE]);
    }
    stages.extend(node.pool.map(|_| pool::IDENTITY));
    stages.push(JOIN);
    stages.extend(has_hooks(node).then_some(HOOKS));
    stages.push(UPDATES_STAGE);
    // Other kinds of networking masquerade by themselves.
    let masqueraded =
        (node.spec.networking == Networking::Kubenet).then(|| node.pod_range.to_string());
    let mut settings = vec![
        ("API", api_url(node, node_endpoints)),
        (
            "AGENTS",
            if node.spec.kube_proxy {
                "kubelet kube-proxy"
            } else {
                "kubelet"
            }
            .to_owned(),
        ),
        ("MASQUERADED", masqueraded.unwrap_or_default()),
        ("POD_NETWORK", node.spec.pod_cidr.to_string()),
    ];
    let socket = "/run/containerd/containerd.sock";
    settings.extend(containerd_settings("ctr", socket, "/var/lib/kedger/images"));
    Ok(Setup {
        node,
        node_endpoints,
        fetches: fetches(node)?,
        stages,
        settings,
    })
}

/// The files that a control plane gets over SSH.
pub fn secret_files(node: &Node, placement: &Placement) -> Result<Vec<File>, Error> {
    let mut files = etcd::files(node, placement)?;
    files.extend(control_plane::files(
        node,
        placement.address,
        &placement.api,
    )?);
    files.push(join_credential(node)?);
    files.extend(crate::tools::of_control_plane(node)?);
    files.extend(customized(node)?.into_first_files());
    Ok(files)
}

fn components(node: &Node) -> Vec<Component> {
    use Component::*;
    let mut components = vec![Containerd, Runc, CniPlugins, Kubelet];
    components.extend(node.spec.kube_proxy.then_some(KubeProxy));
    if node.group.role == Role::ControlPlane {
        components.extend([Etcd, KubeApiserver, KubeControllerManager, KubeScheduler]);
    }
    components
}

fn fetches<'a>(node: &Node<'a>) -> Result<Vec<Fetch<'a>>, Error> {
    let programs = components(node).into_iter().map(|component| {
        let download = node
            .release
            .files
            .get(&component)
            .ok_or_else(|| Error::Incomplete(component.to_string()))?;
        let destination = match component {
            Component::CniPlugins => "/opt/cni/bin".to_owned(),
            _ if download.members.is_empty() => format!("/usr/local/bin/{component}"),
            _ => "/usr/local/bin".to_owned(),
        };
        Ok(Fetch {
            download,
            destination,
        })
    });
    programs.collect()
}

/// The reference under which nodes know an image.
pub fn image(release: &Release, role: ImageRole) -> Result<&str, Error> {
    let image = release
        .images
        .get(&role)
        .ok_or_else(|| Error::Incomplete(format!("{role} image")))?;
    Ok(&image.reference)
}

/// Where a node reaches the API.
fn api_url(node: &Node, node_endpoints: &NodeEndpoints) -> String {
    match node.group.role {
        Role::ControlPlane => own_api(),
        _ => format!("https://{}", node_endpoints.api),
    }
}

/// Not every load balancer supports hairpin traffic, so a control plane uses its own API server.
fn own_api() -> String {
    format!("https://{}:{API_PORT}", Ipv4Addr::LOCALHOST)
}
