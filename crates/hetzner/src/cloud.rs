//! One cluster's view of a project.

use std::sync::Arc;

use async_trait::async_trait;
use ipnet::Ipv4Net;
use kedger_cloud::{
    Addon, AddonCredential, Blueprint, Cloud, CloudInstance, Intent, Inventory, Listeners,
    MachinePlan, Owner, PoolPlan, PreflightResult, ProviderState, Serial, Services, TargetHealth,
};
use kedger_engine::{Failure, Progress};
use kedger_spec::Spec;
use tokio::sync::Mutex;

use crate::addons::Account;
use crate::api::{Network, Resource, Server};
use crate::autoscaler::Autoscaler;
use crate::credentials::Credentials;
use crate::labels::given_name;
use crate::project::Project;
use crate::resources::HetznerInventory;
use crate::{
    adoption, controller_resources, evidence, preflight, resources, serial, serving, steps,
};

pub(crate) struct HetznerCloud {
    /// Missing credentials are reported only to those who need them.
    project: Result<Arc<Project>, Failure>,
    /// Preflight's inventory, which is reused as the next one.
    seen: Mutex<Option<HetznerInventory>>,
}

impl HetznerCloud {
    pub fn new(owner: &Owner, provider_state: Arc<dyn ProviderState>) -> Self {
        let project = Credentials::from_environment(&owner.environment)
            .and_then(|credentials| Project::new(credentials, owner, provider_state));
        Self {
            project: project.map(Arc::new),
            seen: Mutex::default(),
        }
    }

    pub fn project(&self) -> Result<&Arc<Project>, Failure> {
        self.project.as_ref().map_err(Failure::clone)
    }
}

#[async_trait]
impl Cloud for HetznerCloud {
    async fn preflight(
        &self,
        spec: &Spec,
        listeners: Listeners,
        intent: Intent,
    ) -> Result<PreflightResult, Vec<Failure>> {
        let (offer, inventory) = preflight::run(self.project(), spec, listeners, intent).await?;
        if let Ok(project) = self.project() {
            let named = project
                .check_named_token(!inventory.volumes.is_empty())
                .await;
            named.map_err(|failure| vec![failure])?;
        }
        *self.seen.lock().await = Some(inventory);
        Ok(offer)
    }

    async fn network_range(&self, network: &str) -> Result<Option<Ipv4Net>, Failure> {
        let all: Vec<Network> = self.project()?.client.list(&[]).await?;
        let found =
            resources::borrowed(&all, network).ok_or_else(|| preflight::no_network(network));
        Ok(Some(found?.ip_range))
    }

    async fn inventory(&self) -> Result<Box<dyn Inventory>, Failure> {
        let seen = self.seen.lock().await.take();
        let inventory = match seen {
            Some(inventory) => inventory,
            None => HetznerInventory::take(self.project()?).await?,
        };
        inventory.record_ids();
        Ok(Box::new(inventory))
    }

    async fn serial(&self) -> Result<Option<Serial>, Failure> {
        Ok(serial::of(&self.project()?.owned().await?))
    }

    async fn set_serial(&self, serial: u64) -> Result<(), Failure> {
        serial::set(self.project()?, serial).await
    }

    fn addon_credential(&self) -> Option<&dyn AddonCredential> {
        Some(&**self.project().ok()?)
    }

    async fn review_services(&self, services: Services<'_>) -> Result<(), Failure> {
        adoption::review_services(self.project()?, services).await
    }

    async fn deletion_inventory(&self) -> Result<Box<dyn Inventory>, Failure> {
        Ok(Box::new(
            controller_resources::deletion_inventory(self.project()?).await?,
        ))
    }

    fn addons(&self, spec: &Spec) -> Result<Vec<Addon>, Failure> {
        Ok(Account::of(self.project()?, spec).addons(spec).into())
    }

    fn autoscaler(&self, spec: &Spec, pools: &[PoolPlan]) -> Result<Addon, Failure> {
        let account = &Account::of(self.project()?, spec);
        let autoscaler = Autoscaler {
            account,
            spec,
            pools,
        };
        Ok(autoscaler.addon())
    }

    async fn instances(&self) -> Result<Vec<CloudInstance>, Failure> {
        evidence::instances(self.project()?).await
    }

    async fn monthly_price(&self) -> Result<Option<kedger_cloud::Price>, Failure> {
        crate::cost::present(self.project()?).await.map(Some)
    }

    async fn sync_targets(&self, blueprint: &Blueprint) -> Result<(), Failure> {
        serving::sync_targets(self.project()?, blueprint).await
    }

    async fn reserve_machines(
        &self,
        spec: &Spec,
        machines: &[MachinePlan],
        progress: &Progress,
    ) -> Result<(), Failure> {
        let inventory = HetznerInventory::take(self.project()?).await?;
        let reserving = steps::reserve(&inventory, spec, machines, progress);
        reserving.await.map_err(Failure::repeatable)
    }

    async fn remove_machine(&self, name: &str) -> Result<(), Failure> {
        let project = self.project()?;
        let servers = project.all_servers().await?;
        for server in servers.iter().filter(|one| given_name(*one) == name) {
            project
                .delete::<Server>(server.id())
                .await
                .map_err(Failure::repeatable)?;
        }
        Ok(())
    }

    async fn start_machine(&self, name: &str) -> Result<(), Failure> {
        let project = self.project()?;
        let servers: Vec<Server> = project.owned().await?;
        for server in servers.iter().filter(|one| given_name(*one) == name) {
            let starting =
                (project.client).achieve(server.id(), "poweron", None, Server::is_running);
            starting.await?;
        }
        Ok(())
    }

    async fn balancer_health(&self, blueprint: &Blueprint) -> Result<Vec<TargetHealth>, Failure> {
        evidence::balancer_health(self.project()?, blueprint.listeners()).await
    }

    async fn console(&self, machine: &str) -> Result<String, Failure> {
        Err(
            Failure::permanent("Hetzner keeps no log of a server's console").help(format!(
                "open the console of {machine} on Hetzner's website"
            )),
        )
    }
}
