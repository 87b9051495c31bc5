//! Uploading an image over SSH to a node that cannot pull it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::try_join_all;
use kedger_cloud::MachinePlan;
use kedger_distro::Shell;
use kedger_engine::Failure;
use kedger_mirror::ImageName;
use kedger_node::setup::Report;
use kedger_release::Arch;
use kedger_remote::k8s_openapi::api::core::v1::Pod;
use kedger_remote::kube::Api;
use kedger_remote::kubernetes::Kube;
use kedger_workloads::from_kube;
use kedger_workloads::health::{self, PodFailure, PodState, SYSTEM, Symptom};

use super::Installer;
use crate::error::from_mirror;

const SSH_LIMIT: Duration = Duration::from_secs(20);
/// Where Calico's operator starts its pods, which no Helm release lists.
const CALICO: &str = "calico-system";

/// The images that have been uploaded to each node.
pub(crate) type UploadedImages = BTreeMap<String, BTreeSet<ImageName>>;

impl Installer<'_> {
    /// Uploads the release's images that a failed set-up's report names as missing.
    pub(super) async fn bring_release_images(
        &self,
        plan: &MachinePlan,
        shell: &Shell,
        report: &Report,
    ) -> Result<(), Failure> {
        let arch = self.state.machine(&plan.name).arch;
        let release = (self
            .config
            .node_of(self.config.cluster.group(plan)?, &plan.name, arch)?)
        .release;
        let references = release.images.values().map(|image| &image.reference);
        let lacking = references.filter(|it| report.message.split(' ').any(|word| word == *it));
        let names: Result<BTreeSet<_>, _> = lacking.map(|reference| reference.parse()).collect();
        let names = names.map_err(|error| from_mirror(&error))?;
        self.bring(shell, &names, release.arch).await
    }

    /// Uploads the images that add-ons' pods cannot pull, each to a node once. Returns whether there
    /// were any.
    pub async fn bring_addon_images(&self, brought: &mut UploadedImages) -> Result<bool, Failure> {
        let cluster = &self.config.cluster;
        let kube = cluster.kube(&self.state.read(|record| cluster.api(record))?)?;
        let mut symptoms = health::failing_addons(&kube).await.map_err(from_kube)?;
        (health::explain_pending(&kube, &mut symptoms).await).map_err(from_kube)?;
        let mut lacking = UploadedImages::new();
        let pods: Vec<_> = symptoms.iter().filter_map(Symptom::pod_failure).collect();
        for pod in pods {
            let Some(node) = pod.node.as_ref().filter(|_| self.is_addons(&pod.namespace)) else {
                continue;
            };
            for name in refused_images(&kube, pod).await? {
                if brought
                    .entry(node.clone())
                    .or_default()
                    .insert(name.clone())
                {
                    lacking.entry(node.clone()).or_default().insert(name);
                }
            }
        }
        if lacking.is_empty() {
            return Ok(false);
        }
        let nodes = &health::list_nodes(&kube).await.map_err(from_kube)?;
        let instances = &self.ssh_pool.instances().await?;
        let deliveries = lacking.iter().map(|(node, names)| async move {
            let seen = instances.iter().find(|seen| seen.name == *node);
            let machine = seen.and_then(|seen| seen.machine.as_ref());
            let unknown =
                || Failure::permanent(format!("{node} is none of the cluster's machines"));
            let (machine, arch) = machine
                .zip(nodes.get(node).and_then(health::architecture))
                .ok_or_else(unknown)?;
            let shell = self.ssh_pool.try_connect(node, machine, SSH_LIMIT).await;
            let shut = |_| Failure::permanent(format!("{node} cannot be reached over SSH"));
            self.bring(&shell.map_err(shut)?, names, arch).await
        });
        try_join_all(deliveries).await?;
        Ok(true)
    }

    /// Any pod can call itself critical, and that must not make this computer fetch the image that it names.
    fn is_addons(&self, namespace: &str) -> bool {
        [SYSTEM, CALICO].contains(&namespace)
            || self.state.read(|record| {
                let mut addons = record.addons.0.values();
                addons.any(|addon| addon.release_in.as_deref() == Some(namespace))
            })
    }

    async fn bring(
        &self,
        shell: &Shell,
        names: &BTreeSet<ImageName>,
        arch: Arch,
    ) -> Result<(), Failure> {
        for name in names {
            let path = (self.uploader.fetch_image(name, arch).await).map_err(Failure::permanent)?;
            let _turn = self.uploader.turn().await;
            let node = shell.machine();
            self.uploader.kedger.note(format!(
                "{node} gets {name} over SSH, since it cannot pull it"
            ));
            let mut archive = crate::ops::load::open(&path).await?;
            (self.config.cluster.distribution)
                .import_images(shell, &mut archive)
                .await?;
        }
        Ok(())
    }
}

/// The image that a pod cannot pull, and its others from that registry, which would fail next. An
/// imported image is of no use to a container that always pulls, or is meant never to.
async fn refused_images(kube: &Kube, pod: &PodFailure) -> Result<BTreeSet<ImageName>, Failure> {
    let PodState::NoImage { image } = &pod.state else {
        return Ok(BTreeSet::new());
    };
    let Ok(refused) = image.parse::<ImageName>() else {
        return Ok(BTreeSet::new());
    };
    let pods = Api::<Pod>::namespaced(kube.client(), &pod.namespace);
    let live = pods
        .get_opt(&pod.pod)
        .await
        .map_err(|error| from_kube(error.into()))?;
    let spec = live.and_then(|live| live.spec).unwrap_or_default();
    let containers = spec
        .init_containers
        .iter()
        .flatten()
        .chain(&spec.containers);
    let mut policies: BTreeMap<ImageName, _> = containers
        .filter_map(|it| {
            Some((
                it.image.as_ref()?.parse().ok()?,
                it.image_pull_policy.as_deref(),
            ))
        })
        .collect();
    // The sandbox image is not listed in any container.
    policies
        .entry(refused.clone())
        .or_insert(Some("IfNotPresent"));
    policies
        .retain(|name, policy| name.host() == refused.host() && *policy == Some("IfNotPresent"));
    Ok(policies.into_keys().collect())
}
