//! k3s and rke2, which are single binaries and are set up in the same way.
//!
//! A machine gets the set-up in its user data, and its configuration over SSH. Only a pool's servers get both
//! in user data. A server starts once it has etcd's data, bootstraps the cluster, or is allowed to join.

mod canal;
mod config;
mod credentials;
mod files;
mod node_config;

use kedger_release::{Component, Download};
use kedger_spec::{Distro, Networking, Role};

pub use files::volume_unit;
pub use node_config::node_config;

use crate::customization::{CUSTOMIZATION, HOOKS, has_hooks, without_clashes};
use crate::setup::{
    DOWNLOAD_STAGE, Fetch, IMAGE_STAGE, IMAGES_STAGE, NETWORK_STAGE, PACKAGES_STAGE, SECRETS_STAGE,
    Setup, Stage, UPDATES_STAGE, containerd_settings, script, stage, unit,
};
use crate::{Error, File, Node, NodeEndpoints, Placement};

/// Where servers serve the API.
pub const API_PORT: u16 = 6443;
/// What the units and stages call the one etcd.
pub const ETCD: &str = "etcd-main";

/// k3s and rke2 import the image archives in this data folder whenever they start.
const IMAGES: &str = "agent/images";

const BEFORE: Stage = Stage("before", include_str!("scripts/hooks.sh"));
const RUNTIME: Stage = Stage(stage::RUNTIME, include_str!("scripts/runtime.sh"));
const SERVER: Stage = Stage("server", include_str!("scripts/server.sh"));
const JOIN: Stage = Stage("join", include_str!("scripts/join.sh"));
const AFTER: Stage = Stage("after", include_str!("scripts/hooks.sh"));

/// The names and paths that k3s or rke2 uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout(pub Distro);

impl Layout {
    /// The port through which nodes join. k3s uses the API's port.
    pub fn supervisor_port(self) -> u16 {
        match self.0 {
            Distro::Rke2 => 9345,
            _ => API_PORT,
        }
    }

    /// The unit's name, as upstream has it.
    pub fn unit(self, role: Role) -> String {
        match (self.0, role) {
            (Distro::K3s, Role::ControlPlane) => self.0.to_string(),
            (_, Role::ControlPlane) => format!("{}-server", self.0),
            _ => format!("{}-agent", self.0),
        }
    }

    /// A path in its data folder.
    pub fn data(self, path: &str) -> String {
        format!("/var/lib/rancher/{}/{path}", self.0)
    }

    /// A path in its configuration's folder.
    pub fn etc(self, path: &str) -> String {
        format!("/etc/rancher/{}/{path}", self.0)
    }

    fn of(node: &Node) -> Self {
        Self(node.spec.distribution)
    }
}

/// The files in a machine's user data.
pub fn user_data_files(node: &Node, node_endpoints: &NodeEndpoints) -> Result<Vec<File>, Error> {
    let mut files = setup_files(node, node_endpoints)?;
    files.extend(hooks(node));
    let customization = files::customized(node)?.into_first_files();
    let configuration = match node.group.role {
        Role::ControlPlane => {
            crate::ports::check_etcd_metrics(node.spec)?;
            files::of_server(node, std::net::Ipv4Addr::LOCALHOST, &[])
        }
        _ => files::of_agent(node, node_endpoints.api.ip()),
    };
    // Validate the files that will be sent over SSH before the machine is created.
    let all = without_clashes([files.clone(), configuration, customization].concat())?;
    Ok(if node.pool.is_some() { all } else { files })
}

/// The files that a worker gets over SSH, unless an autoscaler makes it. The token is among them.
pub fn worker_secret_files(
    node: &Node,
    node_endpoints: &NodeEndpoints,
) -> Result<Vec<File>, Error> {
    let customization = files::customized(node)?.into_first_files();
    Ok([
        files::of_agent(node, node_endpoints.api.ip()),
        customization,
    ]
    .concat())
}

/// The files that a control plane gets over SSH. Only the first of the peers bootstraps the cluster.
pub fn secret_files(node: &Node, placement: &Placement) -> Result<Vec<File>, Error> {
    let device = placement.devices.values().next();
    let device = device.ok_or_else(|| Error::Unplaced(format!("the volume of {ETCD}")))?;
    let mut files = files::of_server(node, placement.address, &placement.api);
    files.push(volume_unit(Layout::of(node), device));
    files.extend(crate::tools::of_control_plane(node)?);
    files.extend(files::customized(node)?.into_first_files());
    if placement.founding && placement.peers.keys().next() == Some(&node.group.name) {
        config::make_founder(node, placement, &mut files);
        files.extend(credentials::cas(node));
    }
    Ok(files)
}

/// The files that change without a restart.
fn setup_files(node: &Node, node_endpoints: &NodeEndpoints) -> Result<Vec<File>, Error> {
    let mut files = setup(node, node_endpoints)?.files()?;
    files.extend([
        script("host", include_str!("scripts/host.sh")),
        script("service", include_str!("scripts/service.sh")),
        unit("kedger-host", crate::setup::HOST_UNIT),
        File::plain(
            "/etc/needrestart/conf.d/kedger-rancher.conf",
            include_str!("needrestart.conf"),
        ),
    ]);
    if node.group.role == Role::ControlPlane {
        files.push(crate::setup::volume_script());
    }
    Ok(files)
}

fn setup<'a>(node: &'a Node<'a>, node_endpoints: &'a NodeEndpoints) -> Result<Setup<'a>, Error> {
    let (layout, spec, distro_config) = (Layout::of(node), node.spec, &node.group.distro_config);
    let mut stages = vec![IMAGE_STAGE, NETWORK_STAGE, PACKAGES_STAGE];
    stages.extend((!distro_config.before.is_empty()).then_some(BEFORE));
    stages.extend([DOWNLOAD_STAGE, RUNTIME]);
    let is_server = node.group.role == Role::ControlPlane;
    stages.extend(node.pool.is_none().then_some(SECRETS_STAGE));
    stages.extend((!files::customized(node)?.is_empty()).then_some(CUSTOMIZATION));
    stages.extend(is_server.then_some(SERVER));
    let supervisor = match is_server {
        true => String::new(),
        false => config::supervisor(layout, node_endpoints.api.ip()),
    };
    stages.extend([JOIN, IMAGES_STAGE]);
    stages.extend(has_hooks(node).then_some(HOOKS));
    stages.extend((!distro_config.after.is_empty()).then_some(AFTER));
    stages.push(UPDATES_STAGE);
    // Other kinds of networking masquerade by themselves.
    let masqueraded = (spec.networking == Networking::Kubenet).then(|| node.pod_range.to_string());
    let has_flannel = spec.distribution == Distro::K3s && spec.has_built_in_network();
    let mut settings = vec![
        ("PRODUCT", layout.0.to_string()),
        ("UNIT", layout.unit(node.group.role)),
        ("SUPERVISOR", supervisor),
        ("FLANNEL", has_flannel.to_string()),
        ("MASQUERADED", masqueraded.unwrap_or_default()),
        ("POD_NETWORK", spec.pod_cidr.to_string()),
    ];
    let ctr = match layout.0 {
        Distro::K3s => "k3s ctr".to_owned(),
        _ => layout.data("bin/ctr"),
    };
    let socket = "/run/k3s/containerd/containerd.sock";
    settings.extend(containerd_settings(&ctr, socket, &layout.data(IMAGES)));
    Ok(Setup {
        node,
        node_endpoints,
        fetches: fetches(node)?,
        stages,
        settings,
    })
}

/// The operator's own scripts, which may hold passwords.
fn hooks(node: &Node) -> Vec<File> {
    let distro_config = &node.group.distro_config;
    let mut files = Vec::new();
    for (stage, scripts) in [
        (BEFORE, &distro_config.before),
        (AFTER, &distro_config.after),
    ] {
        files.extend(scripts.iter().zip(1..).map(|(text, number)| {
            let path = format!("/etc/kedger/hooks/{}-{number:04}", stage.0);
            File::secret(path, kedger_pki::Secret::new(text.clone()))
        }));
    }
    files
}

fn programs<'a>(node: &Node<'a>) -> Result<Vec<(Component, &'a Download)>, Error> {
    let mut needed = vec![match node.spec.distribution {
        Distro::Rke2 => Component::Rke2,
        _ => Component::K3s,
    }];
    needed.extend((!node.spec.has_built_in_network()).then_some(Component::CniPlugins));
    // etcd's release has the tools with which kedger manages the embedded etcd.
    needed.extend((node.group.role == Role::ControlPlane).then_some(Component::Etcd));
    let files = &node.release.files;
    needed.extend(Some(Component::Rke2Images).filter(|images| files.contains_key(images)));
    let find = |component: Component| match files.get(&component) {
        Some(download) => Ok((component, download)),
        None => Err(Error::Incomplete(component.to_string())),
    };
    needed.into_iter().map(find).collect()
}

fn fetches<'a>(node: &Node<'a>) -> Result<Vec<Fetch<'a>>, Error> {
    let images = Layout::of(node).data(IMAGES);
    let programs = programs(node)?.into_iter().map(|(component, download)| {
        let destination = match component {
            Component::CniPlugins => "/opt/cni/bin".to_owned(),
            Component::Rke2Images => format!("{images}/{component}.tar.zst"),
            _ if download.members.is_empty() => format!("/usr/local/bin/{component}"),
            _ => "/usr/local/bin".to_owned(),
        };
        Fetch {
            download,
            destination,
        }
    });
    Ok(programs.collect())
}
