//! The Node of a machine that replaces another of its name, or whose Node was deleted.
//!
//! A Node's provider ID cannot change, and the cloud controller would look for a server that is
//! gone. So the Node is made anew, which a kubelet does only as it starts.

use kedger_cloud::{Machine, MachinePlan};
use kedger_engine::{Failure, Progress};
use kedger_remote::k8s_openapi::api::core::v1::Node;
use kedger_remote::kube::api::{Api, DeleteParams};
use kedger_remote::kubernetes::{Kube, KubeError};

use super::Up;
use crate::error::from_kube;
use crate::health::is_of_predecessor;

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
            Some(_) => {
                progress.status("removing the node of the machine that it replaces");
                let params = DeleteParams::default();
                nodes.delete(&plan.name, &params).await.map_err(failure)?;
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
}
