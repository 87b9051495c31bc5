//! Whether a cluster works: a list of checks, each of which presumes the ones before it.

mod addons;
mod nodes;
mod probe;
mod workloads;

use kedger_cloud::Blueprint;
use kedger_engine::Failure;
use kedger_release::ImageRole;
use kedger_remote::kubernetes::{Kube, KubeError};
use serde::Serialize;

pub(crate) use nodes::{kubelet_answers, list_nodes, silence};

use self::probe::Probe;
use crate::recipe::any_release;
use crate::record::Releases;

const SYSTEM: &str = "kube-system";

/// The outcome of one examination, in the shape of kOps' JSON.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Health {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Finding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeStatus>,
}

/// Something that does not work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub name: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_group: Option<String>,
}

impl Finding {
    pub(crate) fn new(kind: &'static str, name: &str, message: String) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            message,
            instance_group: None,
        }
    }

    pub(crate) fn about(
        kind: &'static str,
        machine: &kedger_cloud::MachinePlan,
        predicate: &str,
    ) -> Self {
        Self {
            instance_group: Some(machine.group.clone()),
            ..Self::new(kind, &machine.name, format!("{} {predicate}", machine.name))
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct NodeStatus {
    pub name: String,
    pub zone: String,
    pub role: &'static str,
    pub hostname: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
}

/// Examines one cluster, as often as needed.
pub(crate) struct Examiner<'a> {
    blueprint: &'a Blueprint,
    kube: Kube,
    probe: Probe<'a>,
}

impl<'a> Examiner<'a> {
    pub fn new(
        blueprint: &'a Blueprint,
        releases: &'a Releases,
        kube: Kube,
    ) -> Result<Self, Failure> {
        let image = any_release(releases)?.images.get(&ImageRole::Probe);
        let image = image.ok_or_else(|| Failure::permanent("the release has no probe image"))?;
        Ok(Self {
            blueprint,
            probe: Probe::new(blueprint, &image.reference, kube.clone()),
            kube,
        })
    }

    pub async fn examine(&mut self) -> Health {
        let mut nodes = Vec::new();
        let failures = self
            .first_failures(&mut nodes)
            .await
            .unwrap_or_else(|error| {
                vec![Finding::new(
                    "API",
                    &self.blueprint.spec.name,
                    format!("the API does not answer: {error}"),
                )]
            });
        Health { failures, nodes }
    }

    /// The nodes as the API sees them, if it answers, beside failures that are known already.
    pub async fn glance(&self, failures: Vec<Finding>) -> Health {
        let nodes = list_nodes(&self.kube).await.unwrap_or_default();
        Health {
            failures,
            nodes: nodes::statuses(self.blueprint, &nodes),
        }
    }

    /// Removes what examining put into the cluster. Left behind, it removes itself in minutes.
    pub async fn tidy(self) {
        self.probe.stop().await;
    }

    async fn first_failures(
        &mut self,
        statuses: &mut Vec<NodeStatus>,
    ) -> Result<Vec<Finding>, KubeError> {
        let (blueprint, kube) = (self.blueprint, &self.kube);
        let nodes = list_nodes(kube).await?;
        *statuses = nodes::statuses(blueprint, &nodes);
        let mut findings = nodes::every_machine_is_a_ready_node(blueprint, &nodes);
        if findings.is_empty() {
            // Its pods start while the next checks wait.
            self.probe.start().await?;
            findings = nodes::every_control_plane_serves_the_api(kube, blueprint, &nodes).await?;
        }
        if findings.is_empty() {
            findings = workloads::every_critical_pod_is_ready(kube).await?;
        }
        if findings.is_empty() {
            findings = addons::every_addon_has_rolled_out(kube).await?;
        }
        if findings.is_empty() {
            findings = self.probe.pods_resolve_names_and_reach_each_other().await?;
        }
        Ok(findings)
    }
}
