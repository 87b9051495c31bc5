//! The check of autoscaled machines. Only validation makes it: an update never waits for them.

use std::collections::BTreeSet;

use futures::future::join_all;
use kedger_cloud::{MachinePlan, POOL_LABEL};
use kedger_remote::k8s_openapi::api::core::v1::Node;
use kedger_remote::kube::ResourceExt;
use kedger_remote::kube::api::{Api, ListParams};
use kedger_remote::kubernetes::{Kube, KubeError};

use super::{
    Health, HealthChecker, Symptom, SymptomKind, kubelet_answers, list_nodes, nodes, unreadiness,
};

/// The autoscaled nodes that are joining or leaving. Their pods do not show an add-on's health.
pub(super) async fn unsettled_nodes(kube: &Kube) -> Result<BTreeSet<String>, KubeError> {
    let autoscaled = ListParams::default().labels(POOL_LABEL);
    let nodes = Api::<Node>::all(kube.client()).list(&autoscaled).await?;
    let unready = nodes.iter().filter(|node| unreadiness(node).is_some());
    Ok(unready.map(Node::name_any).collect())
}

impl HealthChecker<'_> {
    /// Adds these machines to a health check. Each must be a ready node that serves logs and exec.
    pub async fn include(&self, machines: &[MachinePlan], health: &mut Health) {
        if machines.is_empty() {
            return;
        }
        // If the API does not answer, the health check has already reported that.
        let Ok(known) = list_nodes(&self.kube).await else {
            return;
        };
        (health.nodes).extend(nodes::statuses(machines.iter(), &known));
        let unready = nodes::every_machine_is_a_ready_node(machines.iter(), &known);
        health.failures.extend(unready);
        let ready = machines
            .iter()
            .filter(|plan| health.failures.iter().all(|one| one.name != plan.name));
        let calls = ready.map(|plan| async {
            let error = kubelet_answers(&self.kube, &plan.name).await.err()?;
            let predicate = format!("does not serve logs and exec: {error}");
            Some(Symptom::about("Node", plan, &predicate).with(SymptomKind::NoExec))
        });
        let silent = join_all(calls).await.into_iter().flatten();
        health.failures.extend(silent);
    }
}
