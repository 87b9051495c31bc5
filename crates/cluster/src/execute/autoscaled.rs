//! Changing and deleting autoscaled machines. They have no entries in the state, so their Nodes are used.

use kedger_cloud::MachinePlan;
use kedger_engine::{Action, Failure, Progress};
use kedger_node::{File, NodeComponent, NodeConfig};
use kedger_remote::k8s_openapi::api::core::v1::Node;
use kedger_remote::kube::api::{Api, Patch, PatchParams};
use kedger_remote::kubernetes::KubeError;
use kedger_workloads::{drain, from_kube, health};
use serde_json::json;

use super::{Installer, Steps};
use crate::Error;
use crate::desired::pools::NODE_DEFAULTS;
use crate::diagnosis::AT_ONCE;
use crate::observe::{Connector, Hosts};
use crate::reconcile::delete_node;

/// See [`kedger_plan::Action::ImportImagesOnAutoscaled`].
pub(super) async fn import_images(
    steps: Steps<'_>,
    hosts: Hosts<'_>,
    installer: Installer<'_>,
    is_last: bool,
) -> Result<(), Error> {
    let (cluster, seen) = (&installer.config.cluster, hosts.seen);
    let (mut reachable, mut missed) = (Vec::new(), Vec::new());
    // The machines of a group that is gone are about to go too.
    for plan in plans(hosts, installer).filter(|plan| cluster.group(plan).is_ok()) {
        let reports = seen.api_answers && !seen.is_silent(&plan.name);
        match reports && hosts.try_connect(&plan.name).await.is_some() {
            true => reachable.push(plan),
            false => missed.push(plan.name),
        }
    }
    for batch in reachable.chunks(AT_ONCE) {
        let work = |plan, progress| async move {
            let files = node_config(hosts, installer, plan)?.for_importing();
            let files = files.map_err(Failure::permanent)?;
            run(hosts, installer, plan, &files, &progress)
                .await
                .map(drop)
        };
        steps
            .each((Action::Update, "images on"), batch, work)
            .await?;
    }
    if is_last && missed.is_empty() {
        let version = &cluster.spec.kubernetes_version;
        let storing = installer.state.store(|record| {
            record.images.on_pool_servers = record.images.references(version);
        });
        storing.await?;
    } else if is_last {
        steps.kedger.note(format!(
            "{} could not be reached, and may lack the add-ons' images until the next update",
            missed.join(", ")
        ));
    }
    Ok(())
}

/// Restarts its kubelet with the current node defaults. Its pods keep running.
pub(super) async fn give_defaults(
    hosts: Hosts<'_>,
    installer: Installer<'_>,
    api: Connector<'_>,
    name: &str,
    progress: Progress,
) -> Result<(), Failure> {
    let Some(plan) = plans(hosts, installer).find(|plan| plan.name == name) else {
        return Ok(());
    };
    let files = node_config(hosts, installer, &plan)?.for_changing(&[NodeComponent::Agent].into());
    let (kube, files) = (api.kube()?, files.map_err(Failure::permanent)?);
    let ready = drain::ready_pods(&kube, name).await?;
    if !run(hosts, installer, &plan, &files, &progress).await? {
        return Ok(());
    }
    drain::await_ready(&kube, name, &ready, &progress).await?;
    let (label, revision) = NODE_DEFAULTS;
    let patch = Patch::Merge(json!({ "metadata": { "labels": { label: revision } } }));
    let nodes = Api::<Node>::all(kube.client());
    match (nodes.patch(name, &PatchParams::default(), &patch).await).map_err(KubeError::from) {
        Err(error) if !error.is_not_found() => Err(from_kube(error)),
        _ => Ok(()),
    }
}

pub(super) async fn delete(
    hosts: Hosts<'_>,
    api: Connector<'_>,
    name: &str,
) -> Result<(), Failure> {
    hosts.ssh_pool.cloud.remove_machine(name).await?;
    match hosts.seen.api_answers {
        true => delete_node(&api.kube()?, name).await,
        false => Ok(()),
    }
}

fn plans(hosts: Hosts<'_>, installer: Installer<'_>) -> impl Iterator<Item = MachinePlan> + use<> {
    let instances = hosts.seen.instances();
    (installer.state.read(|it| it.pool_servers(&instances))).into_iter()
}

/// Installs the files and runs the stages that they name. Returns whether the machine still exists,
/// since the autoscaler may delete it at any time.
async fn run(
    hosts: Hosts<'_>,
    installer: Installer<'_>,
    plan: &MachinePlan,
    files: &[File],
    progress: &Progress,
) -> Result<bool, Failure> {
    let machine = hosts.machine(&plan.name)?;
    let running = async {
        hosts.shell(&plan.name, progress).await?;
        // One that has only just joined is still in its last stages.
        installer.follow_setup(plan, machine, progress).await?;
        installer.run(plan, machine, files, progress).await
    };
    let Err(failure) = running.await else {
        hosts.ssh_pool.leave(&plan.name);
        return Ok(true);
    };
    let machines = hosts.ssh_pool.instances().await?;
    match machines.iter().any(|seen| seen.name == plan.name) {
        true => Err(failure),
        false => Ok(false),
    }
}

/// What the machine's group would give it now, for the architecture that it has.
fn node_config(
    hosts: Hosts,
    installer: Installer,
    plan: &MachinePlan,
) -> Result<NodeConfig, Failure> {
    let (config, cluster) = (installer.config, &installer.config.cluster);
    let (id, api) = installer.state.read(|it| (it.id.clone(), cluster.api(it)));
    let pool = cluster.pool(&id, cluster.group(plan)?, &plan.zone)?;
    let arch = hosts.seen.node(&plan.name).and_then(health::architecture);
    config.with_pool_node(&id, &pool, api?.internal, arch, |node, node_endpoints| {
        cluster.distribution.node_config(node, node_endpoints, None)
    })
}
