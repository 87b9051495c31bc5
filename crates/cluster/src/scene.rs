//! A stored cluster, opened to be looked at: without its lock, and storing nothing.

use std::sync::Arc;

use kedger_cloud::{Blueprint, Cloud, MachinePlan};
use kedger_distro::Shell;
use kedger_engine::Failure;

use crate::cluster::Cluster;
use crate::diagnosis::Investigator;
use crate::fleet::Fleet;
use crate::ledger::Ledger;
use crate::{Error, Kedger};
use kedger_plan::blueprint;
use kedger_plan::state::Record;

pub(crate) struct Scene {
    pub cluster: Cluster,
    pub blueprint: Blueprint,
    pub ledger: Arc<Ledger>,
    /// Missing credentials are reported only to those who need them.
    cloud: Result<Box<dyn Cloud>, Failure>,
    connections: tokio::sync::Mutex<Vec<Shell>>,
}

impl Kedger {
    pub(crate) async fn scene(&self, name: &str) -> Result<Scene, Error> {
        self.scene_of(self.open(name).await?)
    }

    pub(crate) fn scene_of(
        &self,
        (cluster, mut record): (Cluster, Record),
    ) -> Result<Scene, Error> {
        let name = &cluster.spec.name.clone();
        let blueprint =
            blueprint::draw(&cluster.spec, &mut record, cluster.distribution.listeners())?;
        let ledger = Ledger::new(record, None);
        Ok(Scene {
            cloud: self.cloud_of(name, Some(&cluster.keys), &ledger),
            cluster,
            blueprint,
            ledger,
            connections: Default::default(),
        })
    }
}

impl Scene {
    pub fn fleet(&self) -> Result<Fleet<'_>, Failure> {
        let cloud = self.cloud.as_deref().map_err(Failure::clone)?;
        Ok(Fleet::new(cloud, &self.cluster.keys.ssh, &self.ledger))
    }

    /// Connections to those control planes that answer at once.
    pub async fn control_planes(&self) -> Vec<Shell> {
        let Ok(fleet) = self.fleet() else {
            return Vec::new();
        };
        let sightings = fleet.sightings().await.unwrap_or_default();
        let shells = fleet.control_planes(&self.blueprint, &sightings).await;
        // One that goes through a bastion lasts only as long as the bastion's.
        self.connections
            .lock()
            .await
            .extend(fleet.into_connections());
        shells
    }

    /// The machines that the autoscaler has made, as far as the cloud can be asked.
    pub async fn pool_servers(&self, fleet: Option<&Fleet<'_>>) -> Vec<MachinePlan> {
        let has_had_pools = self.ledger.read(|record| record.has_had_pools);
        let Some(fleet) = fleet.filter(|_| has_had_pools) else {
            return Vec::new();
        };
        let sightings = fleet.sightings().await.unwrap_or_default();
        self.ledger.read(|record| record.pool_servers(&sightings))
    }

    /// Those of the blueprint, and then the autoscaler's.
    pub async fn machines(&self, fleet: Option<&Fleet<'_>>) -> Vec<MachinePlan> {
        [
            self.blueprint.machines.clone(),
            self.pool_servers(fleet).await,
        ]
        .concat()
    }

    /// A connection to a machine that should be up. The error says why there is none.
    pub async fn enter(&self, fleet: &Fleet<'_>, machine: &MachinePlan) -> Result<Shell, Failure> {
        let investigator =
            Investigator::new(&self.cluster, &self.blueprint, &self.ledger, Ok(fleet));
        investigator.enter(machine).await
    }

    pub fn investigator<'a>(&'a self, fleet: &'a Result<Fleet<'a>, Failure>) -> Investigator<'a> {
        Investigator::new(&self.cluster, &self.blueprint, &self.ledger, fleet.as_ref()).with_pools()
    }
}
