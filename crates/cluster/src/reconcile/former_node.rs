//! The Node of a machine that replaces another of its name, or whose Node was deleted.
//!
//! A Node's provider ID cannot change, and the cloud controller would look for a server that is
//! gone. So the Node must be registered again, which a kubelet does only as it starts.
//!
//! The cloud controller deletes such a Node once it is not Ready, and on k3s and rke2 that removes
//! the etcd member, which the successor takes over with the volume. So kedger deletes it first, in a
//! way that keeps the member: before it stops the old server, or else as soon as the API answers.

use std::time::Duration;

use kedger_cloud::{Machine, MachinePlan};
use kedger_distro::{Distribution, Shell};
use kedger_engine::{Failure, Progress};
use kedger_remote::k8s_openapi::api::core::v1::Node;
use kedger_remote::kube::api::{Api, DeleteParams, Patch, PatchParams, Preconditions};
use kedger_remote::kube::{self, ResourceExt};
use kedger_remote::kubernetes::{Kube, KubeError};
use kedger_workloads::from_kube;
use kedger_workloads::health::is_of_predecessor;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::access::ssh_pool::SshPool;
use crate::execute::POLL;

const PATIENCE: Duration = Duration::from_secs(120);

/// Deletes the Node of a server that is about to be stopped and replaced.
pub(crate) async fn delete_outgoing_node(
    distribution: &dyn Distribution,
    kube: &Kube,
    shell: &Shell,
) -> Result<(), Failure> {
    let nodes = Api::<Node>::all(kube.client());
    let Some(node) = controlled_node(&nodes, shell.machine()).await? else {
        return Ok(());
    };
    // A machine is often replaced because it is broken. Its Node then goes after it.
    if let Err(failure) = distribution.let_node_go(shell).await {
        tracing::debug!("{} keeps its node for now: {failure}", shell.machine());
        return Ok(());
    }
    delete_node(distribution, &nodes, &node)
        .await
        .map_err(failure)
}

/// Deletes the Node that a server's predecessor has left, without waiting for the set-up.
/// `successor` returns the machine once it exists, and whether it has its permanent host key.
pub(super) async fn delete_former_node<'m>(
    distribution: &dyn Distribution,
    ssh_pool: &SshPool<'_>,
    plan: &MachinePlan,
    kube: &Kube,
    successor: impl Fn() -> (Option<&'m Machine>, bool),
    progress: &Progress,
) -> Result<(), Failure> {
    let nodes = Api::<Node>::all(kube.client());
    let Some(node) = controlled_node(&nodes, &plan.name).await? else {
        return Ok(());
    };
    let (machine, has_host_key) = successor();
    if machine.is_some_and(|machine| !is_of_predecessor(&node, machine)) {
        return Ok(());
    }
    // A server gets its configuration only after its host key.
    let mut stopped = None;
    if let Some(machine) = machine.filter(|_| has_host_key) {
        let shell = ssh_pool.reach(&plan.name, machine, progress).await?;
        stopped = distribution.let_node_go(&shell).await?.then_some(shell);
    }
    delete_node(distribution, &nodes, &node)
        .await
        .map_err(failure)?;
    match stopped {
        Some(shell) => distribution.register_again(&shell).await,
        None => Ok(()),
    }
}

/// Ensures that a machine's kubelet can register its Node, or already has.
pub(super) async fn allow_registration(
    distribution: &dyn Distribution,
    ssh_pool: &SshPool<'_>,
    plan: &MachinePlan,
    kube: &Kube,
    machine: &Machine,
    progress: &Progress,
) -> Result<(), Failure> {
    // A machine that replaces no other cannot inherit a Node.
    if plan.address.is_none() {
        return Ok(());
    }
    let nodes = Api::<Node>::all(kube.client());
    match nodes.get_opt(&plan.name).await.map_err(failure)? {
        Some(node) if !is_of_predecessor(&node, machine) => return Ok(()),
        Some(node) => {
            progress.status("removing the node of the machine that it replaces");
            let shell = ssh_pool.reach(&plan.name, machine, progress).await?;
            distribution.let_node_go(&shell).await?;
            delete_node(distribution, &nodes, &node)
                .await
                .map_err(failure)?;
            // Finalizers may keep it for a while, and a kubelet would take it over again.
            let (start, uid) = (Instant::now(), node.uid());
            while let Some(now) = nodes.get_opt(&plan.name).await.map_err(failure)? {
                if now.uid() != uid {
                    return Ok(());
                }
                if start.elapsed() > PATIENCE {
                    let message = format!("the former node {} is not deleted", plan.name);
                    return Err(
                        Failure::permanent(message).with("finalizers", now.finalizers().join(", "))
                    );
                }
                progress.pause(POLL).await?;
            }
        }
        None => {}
    }
    let shell = ssh_pool.reach(&plan.name, machine, progress).await?;
    distribution.register_again(&shell).await
}

/// Deletes a Node, and nothing that its successor has taken over.
async fn delete_node(
    distribution: &dyn Distribution,
    nodes: &Api<Node>,
    node: &Node,
) -> Result<(), kube::Error> {
    // The cloud controller may have been first.
    match annotate_and_delete(distribution, nodes, node).await {
        Err(kube::Error::Api(gone)) if gone.code == 404 => Ok(()),
        outcome => outcome,
    }
}

async fn annotate_and_delete(
    distribution: &dyn Distribution,
    nodes: &Api<Node>,
    node: &Node,
) -> Result<(), kube::Error> {
    let name = node.name_any();
    let annotations = distribution.pre_delete_annotations(node.annotations());
    if annotations.is_empty() {
        return nodes
            .delete(&name, &DeleteParams::default())
            .await
            .map(drop);
    }
    let amend = async |metadata: Value| {
        let patch = Patch::Merge(json!({ "metadata": metadata }));
        nodes.patch(&name, &PatchParams::default(), &patch).await
    };
    let version = node.resource_version();
    let marked = amend(json!({ "resourceVersion": version, "annotations": annotations })).await?;
    let unchanged = DeleteParams::default().preconditions(Preconditions {
        resource_version: marked.resource_version(),
        uid: None,
    });
    nodes.delete(&name, &unchanged).await?;
    // The finalizers have nothing left to do, and the server that would remove them may be stopped.
    let lifting = amend(json!({ "uid": node.uid(), "finalizers": null }));
    lifting.await.map(drop)
}

/// The Node of that name, if a cloud controller could delete it.
async fn controlled_node(nodes: &Api<Node>, name: &str) -> Result<Option<Node>, Failure> {
    let node = nodes.get_opt(name).await.map_err(failure)?;
    Ok(node.filter(|node| {
        node.spec
            .as_ref()
            .is_some_and(|it| it.provider_id.is_some())
    }))
}

fn failure(error: kube::Error) -> Failure {
    from_kube(KubeError::from(error))
}
