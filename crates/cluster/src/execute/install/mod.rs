//! Putting files on a machine and running its set-up to apply them. The machine does that
//! work itself, so it continues if kedger is interrupted.

mod pulls;
mod uploader;

use std::collections::BTreeSet;

use kedger_cloud::{Machine, MachinePlan};
use kedger_distro::setup;
use kedger_engine::{Failure, Progress};
use kedger_node::{File, NodeComponent, NodeConfig};
use kedger_plan::PendingUpdate;
use kedger_plan::state::Transition;

pub(super) use self::pulls::UploadedImages;
pub(crate) use self::uploader::Uploader;
pub(super) use self::uploader::with_own_attempt;
use crate::access::ssh_pool::SshPool;
use crate::desired::config::ClusterConfig;
use crate::observe::Snapshot;
use crate::store::writer::StateWriter;

#[derive(Clone, Copy)]
pub(crate) struct Installer<'a> {
    pub config: &'a ClusterConfig,
    pub state: &'a StateWriter,
    ssh_pool: &'a SshPool<'a>,
    uploader: &'a Uploader,
}

impl<'a> Installer<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>, uploader: &'a Uploader) -> Self {
        Self {
            config: &snapshot.config,
            state: snapshot.state,
            ssh_pool: &snapshot.ssh_pool,
            uploader,
        }
    }

    /// Has a machine download its new programs, and restarts nothing.
    pub async fn download(
        &self,
        due: &PendingUpdate,
        machine: &Machine,
        progress: &Progress,
    ) -> Result<(), Failure> {
        let (plan, state) = (&due.plan, self.state);
        let files = self.node_config(plan)?.for_downloading();
        let files = files.map_err(Failure::permanent)?;
        (state.store_machine(&plan.name, |entry| entry.invalidate(&due.components))).await?;
        self.run(plan, machine, &files, progress).await
    }

    /// Gives a machine what it lacks, and restarts what depends on that.
    pub async fn update(
        &self,
        due: &PendingUpdate,
        machine: &Machine,
        progress: &Progress,
    ) -> Result<(), Failure> {
        let (plan, node_config) = (&due.plan, self.node_config(&due.plan)?);
        let mut components: BTreeSet<_> = NodeComponent::with_dependants(&due.components);
        components.insert(NodeComponent::Setup);
        let files = node_config
            .for_changing(&components)
            .map_err(Failure::permanent)?;
        let beginning = self.state.store_machine(&plan.name, |entry| {
            entry.invalidate(&components);
            if !components.iter().all(|component| component.is_quiet()) {
                entry.advance(Transition::BeginRestart);
            }
        });
        beginning.await?;
        self.run(plan, machine, &files, progress).await?;
        let mut hashes = node_config.hashes();
        hashes.retain(|component, _| components.contains(component));
        let api = self.state.read(|record| record.api.clone());
        let ending = self.state.store_machine(&plan.name, |entry| {
            if let Some(api) = api.filter(|_| components.contains(&NodeComponent::Api)) {
                entry.api_addresses = entry.addresses_for(&api);
            }
            entry.hashes.extend(hashes);
            entry.advance(Transition::FinishRestart);
            if components.contains(&NodeComponent::Programs) {
                entry.kubernetes = Some(self.config.cluster.spec.kubernetes_version.clone());
            }
            if components.contains(&node_config.renewal()) {
                entry.certificates_expire = node_config.expires();
            }
        });
        ending.await
    }

    /// Installs the files, and runs the stages that they name to their end.
    pub async fn run(
        &self,
        plan: &MachinePlan,
        machine: &Machine,
        files: &[File],
        progress: &Progress,
    ) -> Result<(), Failure> {
        let shell = self.ssh_pool.reach(&plan.name, machine, progress).await?;
        setup::install(&shell, files).await?;
        self.follow_setup(plan, machine, progress).await
    }

    pub fn node_config(&self, plan: &MachinePlan) -> Result<NodeConfig, Failure> {
        let api = self.state.read(|record| record.api.clone());
        (self.config).node_config(plan, &self.state.machine(&plan.name), api.as_ref())
    }
}
