//! Checks of nodes and control planes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kedger_cloud::{Blueprint, Machine, MachinePlan};
use kedger_remote::k8s_openapi::api::core::v1::{Node, NodeCondition};
use kedger_remote::k8s_openapi::api::discovery::v1::EndpointSlice;
use kedger_remote::kube::api::{Api, ListParams};
use kedger_remote::kube::{Resource, ResourceExt};
use kedger_remote::kubernetes::{Kube, KubeError};
use kedger_spec::Role;

use super::{NodeStatus, Symptom, SymptomKind};

type Nodes = BTreeMap<String, Node>;

pub async fn list_nodes(kube: &Kube) -> Result<Nodes, KubeError> {
    let nodes = Api::<Node>::all(kube.client())
        .list(&ListParams::default())
        .await?;
    Ok(nodes
        .into_iter()
        .map(|node| (node.name_any(), node))
        .collect())
}

/// Whether the API server can call a node's kubelet, as `logs` and `exec` do.
pub async fn kubelet_answers(kube: &Kube, node: &str) -> Result<(), KubeError> {
    kube.get_text(&format!(
        "{}/{node}/proxy/healthz",
        Node::url_path(&(), None)
    ))
    .await
    .map(drop)
}

pub fn condition<'a>(node: &'a Node, kind: &str) -> Option<&'a NodeCondition> {
    node.status
        .as_ref()?
        .conditions
        .as_ref()?
        .iter()
        .find(|condition| condition.type_ == kind)
}

/// Whether a node belongs to an earlier machine of that name.
pub fn is_of_predecessor(node: &Node, machine: &Machine) -> bool {
    let theirs = node
        .spec
        .as_ref()
        .and_then(|spec| spec.provider_id.as_ref());
    theirs
        .zip(machine.provider_id.as_ref())
        .is_some_and(|(theirs, own)| theirs != own)
}

/// Why a node's kubelet is not reporting, if it is not. A kubelet that reports NotReady gives `None`.
pub fn silence(node: &Node) -> Option<String> {
    unreadiness(node)
        .filter(|_| condition(node, "Ready").is_none_or(|ready| ready.status == "Unknown"))
}

/// Why a node cannot take pods, if it cannot.
pub fn unreadiness(node: &Node) -> Option<String> {
    let reason = |condition: &NodeCondition| condition.message.clone().unwrap_or_default();
    match (
        condition(node, "Ready"),
        condition(node, "NetworkUnavailable"),
    ) {
        (None, _) => Some("its kubelet has not reported".to_owned()),
        (Some(ready), _) if ready.status != "True" => Some(reason(ready)),
        (_, Some(unavailable)) if unavailable.status == "True" => Some(format!(
            "its network is unavailable: {}",
            reason(unavailable)
        )),
        _ => None,
    }
}

/// Whether a node waits for a network plug-in, which a kubelet says only in these words.
pub fn lacks_pod_network(node: &Node) -> bool {
    unreadiness(node).is_some_and(|why| why.contains("NetworkPluginNotReady"))
}

pub(super) fn statuses<'a>(
    machines: impl Iterator<Item = &'a MachinePlan>,
    nodes: &Nodes,
) -> Vec<NodeStatus> {
    let statuses = machines.filter_map(|machine| {
        let ready = condition(nodes.get(&machine.name)?, "Ready");
        Some(NodeStatus {
            name: machine.name.clone(),
            zone: machine.zone.clone(),
            role: if machine.role == Role::ControlPlane {
                "control-plane"
            } else {
                "node"
            },
            hostname: machine.name.clone(),
            status: ready.map_or("Unknown", |ready| &ready.status).to_owned(),
        })
    });
    statuses.collect()
}

pub(super) fn every_machine_is_a_ready_node<'a>(
    machines: impl Iterator<Item = &'a MachinePlan>,
    nodes: &Nodes,
) -> Vec<Symptom> {
    let symptoms = machines.filter_map(|machine| match nodes.get(&machine.name) {
        None => Some(Symptom::about(
            "Machine",
            machine,
            "has not joined the cluster",
        )),
        Some(node) => Some(
            Symptom::about(
                "Node",
                machine,
                &format!("is not ready: {}", unreadiness(node)?),
            )
            .with(if lacks_pod_network(node) {
                SymptomKind::NoPodNetwork
            } else {
                SymptomKind::Other
            }),
        ),
    });
    symptoms.collect()
}

/// An API server stays among the `kubernetes` Service's endpoints only while it can write to etcd.
pub(super) async fn every_control_plane_serves_the_api(
    kube: &Kube,
    blueprint: &Blueprint,
    nodes: &Nodes,
) -> Result<Vec<Symptom>, KubeError> {
    let slice = Api::<EndpointSlice>::namespaced(kube.client(), "default")
        .get("kubernetes")
        .await?;
    let serving: BTreeSet<_> = slice
        .endpoints
        .into_iter()
        .flat_map(|endpoint| endpoint.addresses)
        .collect();
    let serves = |node: &Node| {
        let mut addresses = node
            .status
            .iter()
            .flat_map(|status| status.addresses.iter().flatten());
        addresses.any(|address| serving.contains(&address.address))
    };
    let mut symptoms = Vec::new();
    for machine in blueprint.control_planes() {
        let is_listed = nodes.get(&machine.name).is_some_and(serves);
        if !is_listed && !says_it_is_ready(kube, blueprint, &machine.name).await {
            let predicate = "does not serve the API";
            symptoms.push(Symptom::about("ControlPlane", machine, predicate));
        }
    }
    Ok(symptoms)
}

/// API servers that start together can remove each other from those endpoints, for ten seconds.
async fn says_it_is_ready(kube: &Kube, blueprint: &Blueprint, node: &str) -> bool {
    let Some(path) = blueprint.api_health_path else {
        return false;
    };
    let (nodes, port) = (Node::url_path(&(), None), blueprint.api_port);
    let question = format!("{nodes}/https:{node}:{port}/proxy{path}");
    let answer = tokio::time::timeout(Duration::from_secs(2), kube.get_text(&question)).await;
    matches!(answer, Ok(Ok(_)))
}

/// As its kubelet reports it.
pub fn architecture(node: &Node) -> Option<kedger_release::Arch> {
    let info = node.status.as_ref()?.node_info.as_ref()?;
    info.architecture.parse().ok()
}
