//! Which of a node's files and programs belong to which of its components.
//!
//! One program runs the whole node, so whatever restarts a server belongs to the API component.

use std::net::{IpAddr, Ipv4Addr};

use jiff::SignedDuration;
use kedger_release::{Component, ImageRole};
use kedger_spec::Role;

use super::{JOIN, SERVER, files, programs, setup_files};
use crate::customization::{CUSTOMIZATION, HOOKS};
use crate::defaults::CERTIFICATE_DAYS;
use crate::setup::Stage;
use crate::upstream::image;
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
    node_config.add(NodeComponent::Setup, setup_files(node, node_endpoints)?);
    node_config.add(
        NodeComponent::Setup,
        [STOP, CUSTOMIZATION, HOOKS].map(Stage::file),
    );
    if node.group.role == Role::ControlPlane {
        node_config.add(NodeComponent::Setup, crate::tools::of_control_plane(node)?);
    }
    let running = match (node.group.role, addresses) {
        (Role::ControlPlane, None) => None,
        (Role::ControlPlane, Some((address, api))) => {
            node_config.restart = vec![STOP.0, CUSTOMIZATION.0, SERVER.0, JOIN.0, HOOKS.0];
            node_config.add(NodeComponent::Api, files::of_server(node, address, api));
            // A change to this component makes the server reissue its certificates.
            node_config.note(NodeComponent::Etcd, format!("for {CERTIFICATE_DAYS} days"));
            Some(NodeComponent::Api)
        }
        _ => {
            node_config.restart = vec![STOP.0, CUSTOMIZATION.0, JOIN.0, HOOKS.0];
            node_config.add(
                NodeComponent::Agent,
                files::of_agent(node, node_endpoints.api.ip()),
            );
            Some(NodeComponent::Agent)
        }
    };
    if let Some(component) = running {
        node_config.add(component, files::customized(node)?.into_files());
    }
    for (program, download) in programs(node)? {
        let fact = format!("{program} {}", download.version);
        if let Some(component) = running.filter(|_| program != Component::Etcd) {
            node_config.note(component, &fact);
        }
        node_config.note(NodeComponent::Programs, fact);
    }
    node_config.note_images(node);
    for role in ImageRole::ALL {
        node_config.note(NodeComponent::Programs, image(node.release, role)?);
    }
    let ca = node.keys.kubernetes.primary().expires()?;
    let end = node
        .now
        .checked_add(SignedDuration::from_hours(CERTIFICATE_DAYS * 24))?
        .min(ca);
    // An agent requests new certificates at every start. A server keeps its own until they are rotated.
    node_config.self_issued = match running {
        Some(NodeComponent::Api) => Some((NodeComponent::Etcd, end)),
        agent => agent.map(|component| (component, end)),
    };
    Ok(node_config)
}
