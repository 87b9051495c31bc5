//! Which of a node's files and programs belong to which of its components.

use std::net::{IpAddr, Ipv4Addr};

use kedger_release::{Component, ImageRole};
use kedger_spec::Role;

use super::{
    CONTROL_PLANE, ETCD, JOIN, RUNTIME, api_url, components, control_plane, customized, etcd,
    image, join_credential, kubelet, runtime, setup,
};
use crate::customization::{CUSTOMIZATION, HOOKS, unit_changed_by};
use crate::defaults::CERTIFICATE_DAYS;
use crate::setup::Stage;
use crate::{Error, Node, NodeComponent, NodeConfig, NodeEndpoints};

const STOP: Stage = Stage(crate::setup::STOP, include_str!("scripts/stop.sh"));

/// A running node's desired configuration. For a control plane it needs the machine's address, and
/// those at which clients reach the API.
pub fn node_config(
    node: &Node,
    node_endpoints: &NodeEndpoints,
    addresses: Option<(Ipv4Addr, &[IpAddr])>,
) -> Result<NodeConfig, Error> {
    // This call refuses customizations that would overwrite kedger's own files.
    super::user_data_files(node, node_endpoints)?;
    let mut node_config = NodeConfig::default();
    node_config.restart = vec![STOP.0, RUNTIME.0, CUSTOMIZATION.0];
    if node.group.role == Role::ControlPlane {
        node_config.restart.extend([ETCD.0, CONTROL_PLANE.0]);
        node_config.add(NodeComponent::Setup, crate::tools::of_control_plane(node)?);
    }
    node_config.restart.extend([JOIN.0, HOOKS.0]);

    node_config.add(NodeComponent::Setup, setup(node, node_endpoints)?.files()?);
    node_config.add(
        NodeComponent::Setup,
        [STOP, CUSTOMIZATION, HOOKS].map(Stage::file),
    );
    let (customization, proxy) = (customized(node)?.into_files(), node.spec.proxy_variables());
    let proxy = format!("{proxy:?}");
    node_config.note(NodeComponent::Runtime, &proxy);
    node_config.add(NodeComponent::Runtime, runtime::files(node)?);
    let api = api_url(node, node_endpoints);
    node_config.add(NodeComponent::Agent, kubelet::files(node, &api));
    // A kubelet that starts gives its pods new tokens, so none from the old key stays in use.
    let signer = node.keys.service_account.private_pem();
    node_config.note(NodeComponent::Agent, signer.expose());
    node_config.add(NodeComponent::Credential, [join_credential(node)?]);
    node_config.note(
        NodeComponent::Credential,
        format!("for {CERTIFICATE_DAYS} days"),
    );
    if let Some((address, api)) = addresses {
        node_config.add(NodeComponent::Etcd, etcd::lasting_files(node, address)?);
        node_config.add(
            NodeComponent::Api,
            control_plane::files(node, address, api)?,
        );
        node_config.note(NodeComponent::Api, node.keys.kubernetes.bundle());
        node_config.note(NodeComponent::Api, proxy);
        // It reads its policies and its webhooks' settings only as it starts.
        let assets = &node.group.customization.files;
        let assets = customization
            .iter()
            .filter(|it| assets.contains_key(&it.path));
        let mut assets: Vec<_> = assets.cloned().collect();
        node_config.watch(NodeComponent::Api, &assets);
        assets.retain(|it| unit_changed_by(&it.path).is_some_and(|unit| unit.starts_with("etcd-")));
        node_config.watch(NodeComponent::Etcd, &assets);
    }
    node_config.add(NodeComponent::Runtime, customization);
    for program in components(node) {
        let version = node.release.files.get(&program).map(|one| &one.version);
        let version = version.ok_or_else(|| Error::Incomplete(program.to_string()))?;
        let fact = format!("{program} {version}");
        let component = component_of(program);
        if addresses.is_some() || !component.is_secret() {
            node_config.note(component, &fact);
        }
        node_config.note(NodeComponent::Programs, fact);
    }
    node_config.note_images(node);
    for role in ImageRole::ALL {
        node_config.note(NodeComponent::Programs, image(node.release, role)?);
    }
    Ok(node_config)
}

fn component_of(component: Component) -> NodeComponent {
    use Component::*;
    match component {
        Containerd | Runc | CniPlugins => NodeComponent::Runtime,
        Kubelet | KubeProxy | Kubectl => NodeComponent::Agent,
        KubeApiserver | KubeControllerManager | KubeScheduler => NodeComponent::Api,
        _ => NodeComponent::Etcd,
    }
}
