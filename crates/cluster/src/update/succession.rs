//! The Node of a machine that replaces another of its name, or whose Node was deleted.
//!
//! A Node's provider ID cannot change, and the cloud controller would look for a server that is
//! gone. So the Node is made anew, which a kubelet does only as it starts.

use std::time::Duration;

use kedger_cloud::{Machine, MachinePlan};
use kedger_engine::{Failure, Progress};
use kedger_remote::k8s_openapi::api::core::v1::Node;
use kedger_remote::kube::api::{Api, DeleteParams, Patch, PatchParams, Preconditions};
use kedger_remote::kube::{self, ResourceExt};
use kedger_remote::kubernetes::{Kube, KubeError};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{POLL, Up};
use crate::error::from_kube;
use crate::health::is_of_predecessor;

const PATIENCE: Duration = Duration::from_secs(120);

impl Up<'_> {
    /// Sees to it that a machine can register, or has.
    pub(super) async fn clear_the_way(
        &self,
        plan: &MachinePlan,
        kube: &Kube,
        machine: &Machine,
        progress: &Progress,
    ) -> Result<(), Failure> {
        // A machine that is new in every way has no Node but its own.
        if plan.address.is_none() {
            return Ok(());
        }
        let nodes = Api::<Node>::all(kube.client());
        let failure = |error| from_kube(KubeError::from(error));
        match nodes.get_opt(&plan.name).await.map_err(failure)? {
            Some(node) if !is_of_predecessor(&node, machine) => return Ok(()),
            Some(node) => {
                progress.status("removing the node of the machine that it replaces");
                let shell = self.fleet.reach(&plan.name, machine, progress).await?;
                self.recipe.cluster.distribution.let_node_go(&shell).await?;
                self.delete_node(&nodes, &node).await.map_err(failure)?;
                // Finalizers may keep it for a while, and a kubelet would take it over again.
                let (start, uid) = (Instant::now(), node.uid());
                while let Some(now) = nodes.get_opt(&plan.name).await.map_err(failure)? {
                    if now.uid() != uid {
                        return Ok(());
                    }
                    if start.elapsed() > PATIENCE {
                        let message = format!("the former node {} is not deleted", plan.name);
                        return Err(Failure::permanent(message)
                            .with("finalizers", now.finalizers().join(", ")));
                    }
                    progress.pause(POLL).await?;
                }
            }
            None => {}
        }
        let shell = self.fleet.reach(&plan.name, machine, progress).await?;
        self.recipe
            .cluster
            .distribution
            .register_again(&shell)
            .await
    }

    /// Deletes a Node, and nothing that its successor has taken over.
    async fn delete_node(&self, nodes: &Api<Node>, node: &Node) -> Result<(), kube::Error> {
        let (name, distribution) = (node.name_any(), self.recipe.cluster.distribution);
        let annotations = distribution.parting_annotations(node.annotations());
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
        let marked =
            amend(json!({ "resourceVersion": version, "annotations": annotations })).await?;
        let unchanged = DeleteParams::default().preconditions(Preconditions {
            resource_version: marked.resource_version(),
            uid: None,
        });
        nodes.delete(&name, &unchanged).await?;
        // They have nothing left to do, and the server that would lift them may be stopped.
        match amend(json!({ "uid": node.uid(), "finalizers": null })).await {
            Err(kube::Error::Api(gone)) if gone.code == 404 => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}
