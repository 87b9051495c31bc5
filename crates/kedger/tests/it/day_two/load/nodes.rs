//! Keeping up with the nodes. While the API is away, what was last seen stands.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kedger_remote::k8s_openapi::api::core::v1 as core;
use kedger_remote::kube::ResourceExt;
use kedger_remote::kube::api::{Api, ListParams};

use super::{Connection, Log, every, patiently};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    pub address: IpAddr,
    /// The kubelet's, as in `v1.34.3`.
    pub version: String,
    pub is_worker: bool,
    pub is_ready: bool,
    pub is_cordoned: bool,
}

impl Node {
    pub fn is_in_service(&self) -> bool {
        self.is_ready && !self.is_cordoned
    }

    fn of(node: &core::Node) -> Option<Self> {
        let status = node.status.as_ref()?;
        let mut addresses = status.addresses.iter().flatten();
        let mut conditions = status.conditions.iter().flatten();
        let address = addresses.find(|one| one.type_ == "InternalIP")?;
        Some(Self {
            name: node.name_any(),
            address: address.address.parse().ok()?,
            version: status.node_info.as_ref()?.kubelet_version.clone(),
            is_worker: !(node.labels()).contains_key("node-role.kubernetes.io/control-plane"),
            is_ready: conditions.any(|one| one.type_ == "Ready" && one.status == "True"),
            is_cordoned: node.spec.as_ref()?.unschedulable == Some(true),
        })
    }
}

pub(super) async fn follow(mut connection: Connection, log: Arc<Mutex<Log>>) {
    let mut ticks = every(Duration::from_millis(500));
    loop {
        ticks.tick().await;
        let listing = patiently(async {
            let nodes = Api::<core::Node>::all(connection.client()?);
            let list = nodes.list(&ListParams::default()).await;
            list.map_err(|error| error.to_string())
        });
        let Ok(list) = listing.await else { continue };
        let nodes: Vec<_> = list.iter().filter_map(Node::of).collect();
        let history = &mut log.lock().unwrap().nodes;
        if history.last() != Some(&nodes) {
            history.push(nodes);
        }
    }
}
