//! A stored cluster, opened read-only: it takes no lock and stores nothing.

use std::sync::Arc;

use kedger_cloud::{Blueprint, Cloud, MachinePlan};
use kedger_distro::Shell;
use kedger_engine::Failure;
use kedger_plan::blueprint;
use kedger_plan::state::ClusterRecord;

use crate::access::ssh_pool::SshPool;
use crate::cluster::Cluster;
use crate::diagnosis::EvidenceCollector;
use crate::store::writer::StateWriter;
use crate::{Error, Kedger};

pub(crate) struct ClusterView {
    pub cluster: Cluster,
    pub blueprint: Blueprint,
    pub state: Arc<StateWriter>,
    /// Missing cloud credentials are an error only for the operations that need the cloud.
    cloud: Result<Box<dyn Cloud>, Failure>,
    connections: tokio::sync::Mutex<Vec<Shell>>,
}

impl Kedger {
    pub(crate) async fn view(&self, name: &str) -> Result<ClusterView, Error> {
        self.view_of(self.open(name).await?)
    }

    pub(crate) fn view_of(
        &self,
        (cluster, mut record): (Cluster, ClusterRecord),
    ) -> Result<ClusterView, Error> {
        let name = &cluster.spec.name.clone();
        let blueprint =
            blueprint::draw(&cluster.spec, &mut record, cluster.distribution.listeners())?;
        let state = StateWriter::new(record, None);
        Ok(ClusterView {
            cloud: self.cloud_of(name, Some(&cluster.keys), &state),
            cluster,
            blueprint,
            state,
            connections: Default::default(),
        })
    }
}

impl ClusterView {
    pub fn ssh_pool(&self) -> Result<SshPool<'_>, Failure> {
        let cloud = self.cloud.as_deref().map_err(Failure::clone)?;
        Ok(SshPool::new(cloud, &self.cluster.keys.ssh, &self.state))
    }

    /// Connections to those control planes that answer at once.
    pub async fn control_planes(&self) -> Vec<Shell> {
        let Ok(ssh_pool) = self.ssh_pool() else {
            return Vec::new();
        };
        let instances = ssh_pool.instances().await.unwrap_or_default();
        let shells = ssh_pool.control_planes(&self.blueprint, &instances).await;
        // A connection through a bastion lasts only as long as the connection to the bastion.
        self.connections
            .lock()
            .await
            .extend(ssh_pool.into_connections());
        shells
    }

    /// The machines that the autoscaler has made, or none if the cloud cannot be queried.
    pub async fn pool_servers(&self, ssh_pool: Option<&SshPool<'_>>) -> Vec<MachinePlan> {
        let has_had_pools = self.state.read(|record| record.has_had_pools);
        let Some(ssh_pool) = ssh_pool.filter(|_| has_had_pools) else {
            return Vec::new();
        };
        let instances = ssh_pool.instances().await.unwrap_or_default();
        self.state.read(|record| record.pool_servers(&instances))
    }

    /// The blueprint's machines, followed by the autoscaler's.
    pub async fn machines(&self, ssh_pool: Option<&SshPool<'_>>) -> Vec<MachinePlan> {
        [
            self.blueprint.machines.clone(),
            self.pool_servers(ssh_pool).await,
        ]
        .concat()
    }

    /// A connection to a machine that should be up. The error says why there is none.
    pub async fn enter(
        &self,
        ssh_pool: &SshPool<'_>,
        machine: &MachinePlan,
    ) -> Result<Shell, Failure> {
        let collector =
            EvidenceCollector::new(&self.cluster, &self.blueprint, &self.state, Ok(ssh_pool));
        collector.enter(machine).await
    }

    pub fn collector<'a>(
        &'a self,
        ssh_pool: &'a Result<SshPool<'a>, Failure>,
    ) -> EvidenceCollector<'a> {
        EvidenceCollector::new(
            &self.cluster,
            &self.blueprint,
            &self.state,
            ssh_pool.as_ref(),
        )
        .with_pools()
    }
}
