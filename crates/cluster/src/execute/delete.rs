//! Deleting a machine: permanently, or so that a reconciliation replaces it.

use kedger_distro::Shell;
use kedger_engine::{Action, Failure, Progress};
use kedger_plan::state::{ClusterRecord, Transition};
use kedger_plan::{Afterwards, Deletion, NEEDS_UPDATE, blueprint};
use kedger_remote::k8s_openapi::api::core::v1::Node;
use kedger_remote::kube::api::{Api, Patch, PatchParams};
use kedger_spec::{Role, Spec};
use kedger_workloads::from_kube;
use serde_json::json;

use super::leases::Held;
use super::{Steps, etcd};
use crate::Error;
use crate::cluster::Cluster;
use crate::observe::{Connector, Hosts, Snapshot};
use crate::reconcile::{delete_node, delete_outgoing_node};
use crate::store::writer::StateWriter;

/// Has the cloud reserve the replacements of those of `machines` that run. If it refuses, none of
/// them has been touched.
pub(super) async fn reserve(
    steps: Steps<'_>,
    spec: &Spec,
    hosts: Hosts<'_>,
    state: &StateWriter,
    machines: &[String],
) -> Result<(), Error> {
    let mut machines = machines.to_vec();
    machines.retain(|name| hosts.seen.is_running(name));
    let subject = match &machines[..] {
        [] => return Ok(()),
        [one] => one.clone(),
        [first, rest @ ..] => format!("{first} and {} more", rest.len()),
    };
    let record = state.read(ClusterRecord::clone);
    let plans = &blueprint::replacements(&machines, spec, &record, hosts.blueprint.listeners())?;
    let cloud = hosts.ssh_pool.cloud;
    let work = |_, progress| async move { cloud.reserve_machines(spec, plans, &progress).await };
    (steps.each((Action::Wait, "capacity to replace"), [&subject], work)).await
}

#[derive(Clone, Copy)]
pub(super) struct Deleter<'a> {
    cluster: &'a Cluster,
    hosts: Hosts<'a>,
    api: Connector<'a>,
    state: &'a StateWriter,
    cloud_only: bool,
}

impl<'a> Deleter<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>, cloud_only: bool) -> Self {
        Self {
            cluster: &snapshot.config.cluster,
            hosts: snapshot.hosts(),
            api: snapshot.api(),
            state: snapshot.state,
            cloud_only,
        }
    }

    pub async fn delete(self, deletion: &Deletion, progress: Progress) -> Result<(), Failure> {
        let (name, state) = (&deletion.machine, self.state);
        let role = state.read(|record| record.role(record.machines.get(name)?));
        (state.store_machine(name, |entry| entry.advance(Transition::BeginDeletion))).await?;
        let has_data = self.hosts.blueprint.data_volumes_of(name).next().is_some();
        if role == Some(Role::ControlPlane) {
            self.remove_annotation(name).await?;
            self.shut_down(deletion, &progress).await?;
        } else if has_data {
            self.remove_annotation(name).await?;
            self.flush(name, &progress).await;
        }
        progress.status("removing it from the cloud");
        self.hosts.ssh_pool.cloud.remove_machine(name).await?;
        if deletion.afterwards == Afterwards::DeleteNode {
            delete_node(&self.api.kube()?, name).await?;
        }
        (state.store(|record| record.finish_deletion(deletion))).await
    }

    /// A cloud cuts a server's power, which would lose what has yet to be written to its volumes.
    async fn flush(self, name: &str, progress: &Progress) {
        let Some(shell) = self.hosts.try_connect(name).await else {
            return;
        };
        progress.status("flushing its volumes");
        // A machine is often deleted because it is broken.
        if let Err(failure) = shell.run(&["timeout", "120", "sync"]).await {
            tracing::debug!("{name} goes without a flush: {failure}");
        }
    }

    /// Stops a control plane cleanly, if it answers, and removes its etcd members if they are to go.
    async fn shut_down(self, deletion: &Deletion, progress: &Progress) -> Result<(), Failure> {
        let (name, cluster) = (&deletion.machine, self.cluster);
        let (members, spec) = (cluster.distribution.etcd(), &cluster.spec);
        let mut control_planes = self.hosts.blueprint.control_planes();
        let is_set_up = control_planes.any(|plan| plan.name == *name && plan.is_set_up);
        let shell = self.hosts.try_connect(name).await.filter(|_| is_set_up);
        let mut held = None;
        if let Some(shell) = &shell {
            if deletion.leaves_etcd.is_none() {
                self.delete_own_node(shell).await?;
            }
            progress.status("stopping its API server");
            if self.hosts.blueprint.control_planes().count() > 1 {
                held = Some(Held::by(name, self.api).await);
            }
            // A machine is often deleted because it is broken.
            let stopped = cluster.distribution.stop_serving(shell).await;
            if let Some(held) = held.take_if(|_| matches!(stopped, Ok(true))) {
                held.release(self.api).await;
            }
        }
        if let Some(address) = deletion.leaves_etcd {
            progress.status("taking it out of etcd");
            let peer = etcd::healthy_peer(cluster, self.hosts, Some(name)).await?;
            members.remove_members(&peer, spec, address).await?;
        }
        let Some(shell) = &shell else { return Ok(()) };
        match (members.stop(shell, spec).await, held) {
            (Err(failure), _) => tracing::debug!("{name} goes with its etcd running: {failure}"),
            (Ok(()), Some(held)) if members.membership_mode().is_embedded => {
                held.release(self.api).await
            }
            (Ok(()), _) => {}
        }
        Ok(())
    }

    async fn delete_own_node(self, shell: &Shell) -> Result<(), Failure> {
        let distribution = self.cluster.distribution;
        if !distribution.etcd().membership_mode().is_embedded || !self.hosts.seen.api_answers {
            return Ok(());
        }
        match delete_outgoing_node(distribution, &self.api.kube()?, shell).await {
            Err(failure) if self.cloud_only => tracing::debug!("{failure}"),
            outcome => outcome?,
        }
        Ok(())
    }

    /// A replacement of the same name may inherit its Node, and must not be marked for replacement too.
    async fn remove_annotation(self, name: &str) -> Result<(), Failure> {
        if (self.hosts.seen.machines.get(name)).is_some_and(|machine| machine.is_annotated) {
            let patch = json!({ "metadata": { "annotations": { NEEDS_UPDATE: null } } });
            let nodes = Api::<Node>::all(self.api.kube()?.client());
            let patched = (nodes.patch(name, &PatchParams::default(), &Patch::Merge(patch))).await;
            patched.map_err(|error| from_kube(error.into()))?;
        }
        Ok(())
    }
}
