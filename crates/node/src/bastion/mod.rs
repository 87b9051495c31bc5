//! A bastion: a private network's jump host for SSH and the API, and its NAT gateway.

use crate::setup::{NETWORK_STAGE, PACKAGES_STAGE, Setup, Stage, UPDATES_STAGE, script, unit};
use crate::{Error, File, Node, NodeComponent, NodeConfig, NodeEndpoints};

/// The unit that makes it a gateway.
pub const UNIT: &str = "kedger-gateway";

const GATEWAY: Stage = Stage("gateway", include_str!("start.sh"));

/// The files in a bastion's user data. It runs nothing of Kubernetes and holds no credential.
pub fn user_data_files(node: &Node, node_endpoints: &NodeEndpoints) -> Result<Vec<File>, Error> {
    let setup = Setup {
        node,
        node_endpoints,
        fetches: Vec::new(),
        stages: vec![NETWORK_STAGE, PACKAGES_STAGE, GATEWAY, UPDATES_STAGE],
        settings: vec![("API", node_endpoints.api.to_string())],
    };
    let mut files = setup.files()?;
    files.push(script("gateway", include_str!("gateway.sh")));
    files.push(unit(UNIT, include_str!("kedger-gateway.service")));
    Ok(files)
}

/// A running bastion's desired configuration. Gateway changes take effect at its next boot.
pub fn node_config(node: &Node, node_endpoints: &NodeEndpoints) -> Result<NodeConfig, Error> {
    let mut node_config = NodeConfig::default();
    node_config.add(NodeComponent::Setup, user_data_files(node, node_endpoints)?);
    Ok(node_config)
}
