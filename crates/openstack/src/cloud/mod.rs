//! One cluster's view of a project.

mod addon_credential;

use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use async_trait::async_trait;
use kedger_cloud::{
    Addon, AddonCredential, Blueprint, Cloud, CloudInstance, Intent, Inventory, Listeners,
    MachinePlan, Owner, PreflightResult, ProviderState, Serial, Services, TargetHealth,
};
use kedger_engine::{Failure, Progress};
use kedger_spec::Spec;
use serde_json::json;

use crate::addon_login::Held;
use crate::credentials::{ClientCertificate, Credentials};
use crate::instances::instances;
use crate::layout::Layout;
use crate::listing::{list_if_allowed, list_path};
use crate::marks::API;
use crate::model::{Backup, Server};
use crate::notes::{Notes, Topic};
use crate::project::Project;
use crate::resources::{Front, OpenStackInventory};
use crate::settings::Settings;
use crate::{preflight, removal, serial, steps};

const CONSOLE_LINES: u32 = 200;
const UNCHECKED: &str = "unchecked";

pub(crate) struct OpenStackCloud {
    owner: Owner,
    provider_state: Arc<dyn ProviderState>,
    /// Made at first use, so that missing credentials are reported only to those who need them.
    project: OnceLock<Result<Arc<Project>, Failure>>,
    reviewed: Mutex<Reviewed>,
}

/// The results of the last preflight.
#[derive(Default)]
pub(crate) struct Reviewed {
    layout: Option<Arc<Layout>>,
    /// It serves as the next inventory.
    inventory: Option<OpenStackInventory>,
    /// The login that the cluster's add-ons have, once that has been read.
    pub held: Option<Held>,
    pub held_certificate: Option<ClientCertificate>,
}

impl OpenStackCloud {
    pub fn new(owner: &Owner, provider_state: Arc<dyn ProviderState>) -> Self {
        Self {
            owner: owner.clone(),
            provider_state,
            project: OnceLock::new(),
            reviewed: Mutex::default(),
        }
    }

    /// For callers without a spec: the last update has noted whether to verify certificates.
    pub fn project(&self) -> Result<&Arc<Project>, Failure> {
        self.connect(
            Notes(Arc::clone(&self.provider_state))
                .get(Topic::Certificates)
                .is_some(),
        )
    }

    fn connect(&self, insecure: bool) -> Result<&Arc<Project>, Failure> {
        let project = self.project.get_or_init(|| {
            let mut credentials = Credentials::from_environment(&self.owner.environment)?;
            credentials.insecure |= insecure;
            Project::new(credentials, &self.owner, Arc::clone(&self.provider_state)).map(Arc::new)
        });
        project.as_ref().map_err(Failure::clone)
    }

    async fn open_for(&self, spec: &Spec, intent: Intent) -> Result<&Arc<Project>, Failure> {
        let insecure = Settings::of(spec)?.insecure;
        let project = self.connect(insecure)?;
        if intent == Intent::Apply {
            project.outlast_earlier_run().await?;
        }
        match (intent, insecure) {
            (Intent::Apply, true) => project.notes.add(Topic::Certificates, UNCHECKED).await?,
            (Intent::Apply, false) => {
                project
                    .notes
                    .remove_note(Topic::Certificates, UNCHECKED)
                    .await?
            }
            (Intent::Preview, _) => {}
        }
        Ok(project)
    }

    pub fn layout(&self) -> Result<Arc<Layout>, Failure> {
        let layout = self.reviewed().layout.clone();
        layout.ok_or_else(|| Failure::permanent("the preflight checks have not run yet"))
    }

    pub fn reviewed(&self) -> MutexGuard<'_, Reviewed> {
        self.reviewed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Cloud for OpenStackCloud {
    async fn preflight(
        &self,
        spec: &Spec,
        listeners: Listeners,
        intent: Intent,
    ) -> Result<PreflightResult, Vec<Failure>> {
        let project = self
            .open_for(spec, intent)
            .await
            .map_err(|failure| vec![failure])?;
        let (offer, layout, inventory) = preflight::run(project, spec, listeners).await?;
        let mut reviewed = self.reviewed();
        (reviewed.layout, reviewed.inventory) = (Some(Arc::new(layout)), Some(inventory));
        Ok(offer)
    }

    async fn inventory(&self) -> Result<Box<dyn Inventory>, Failure> {
        let seen = self.reviewed().inventory.take();
        let mut inventory = match seen {
            Some(inventory) => inventory,
            None => OpenStackInventory::take_whole(self.project()?).await?,
        };
        inventory.layout.clone_from(&self.reviewed().layout);
        Ok(Box::new(inventory))
    }

    async fn deletion_inventory(&self) -> Result<Box<dyn Inventory>, Failure> {
        let project = self.project()?;
        project.outlast_earlier_run().await?;
        let path = list_path::<Backup>();
        let (mut inventory, snapshots, backups) = tokio::try_join!(
            OpenStackInventory::take(project),
            project.list_if_served(),
            list_if_allowed(&project.client, &path, &[]),
        )?;
        (inventory.snapshots, inventory.backups) = (snapshots, backups.unwrap_or_default());
        Ok(Box::new(inventory))
    }

    async fn serial(&self) -> Result<Option<Serial>, Failure> {
        let project = self.project()?;
        Ok(serial::of(&project.marks, &project.list_if_served().await?))
    }

    async fn set_serial(&self, serial: u64) -> Result<(), Failure> {
        serial::set(self.project()?, serial).await
    }

    async fn review_services(&self, services: Services<'_>) -> Result<(), Failure> {
        removal::review_services(self.project()?, services).await
    }

    fn addons(&self, spec: &Spec) -> Result<Vec<Addon>, Failure> {
        self.with_account(|account| account.addons(spec))
    }

    fn addon_credential(&self) -> Option<&dyn AddonCredential> {
        Some(self)
    }

    async fn instances(&self) -> Result<Vec<CloudInstance>, Failure> {
        let project = self.project()?;
        let session = project.client.session().await?;
        let (servers, ports, floating) =
            tokio::try_join!(project.list(), project.list(), project.list())?;
        Ok(instances(
            &project.marks,
            &session,
            &servers,
            &ports,
            &floating,
        ))
    }

    async fn sync_targets(&self, blueprint: &Blueprint) -> Result<(), Failure> {
        steps::sync_targets(self.project()?, blueprint)
            .await
            .map_err(Failure::repeatable)
    }

    async fn reserve_machines(
        &self,
        spec: &Spec,
        machines: &[MachinePlan],
        progress: &Progress,
    ) -> Result<(), Failure> {
        let (project, layout) = (self.project()?, self.layout()?);
        steps::reserve(project, &layout, spec, machines, progress).await
    }

    async fn remove_machine(&self, name: &str) -> Result<(), Failure> {
        let project = self.project()?;
        let servers: Vec<Server> = project.list().await?;
        for server in servers
            .iter()
            .filter(|one| project.marks.purpose(*one) == Some(name))
        {
            removal::remove_server(project, &server.id)
                .await
                .map_err(Failure::repeatable)?;
        }
        Ok(())
    }

    async fn balancer_health(&self, blueprint: &Blueprint) -> Result<Vec<TargetHealth>, Failure> {
        let project = self.project()?;
        let balancers = project.balancers().await?;
        let Some(balancer) = balancers
            .iter()
            .find(|one| project.marks.purpose(*one) == Some(API))
        else {
            return Ok(Vec::new());
        };
        let fronts = Front::read(project, &balancer.id).await?;
        let forwards = blueprint.listeners().forwards();
        let members = forwards
            .filter_map(|forward| Front::at(&fronts, forward.port))
            .flat_map(|front| &front.members);
        let targets = members.filter_map(|member| {
            let IpAddr::V4(address) = member.address? else {
                return None;
            };
            let healthy = match member.operating_status.as_str() {
                "ONLINE" => Some(true),
                "ERROR" => Some(false),
                _ => None,
            };
            Some(TargetHealth { address, healthy })
        });
        Ok(TargetHealth::combine(targets))
    }

    async fn console(&self, machine: &str) -> Result<String, Failure> {
        let project = self.project()?;
        let server = project.find::<Server>(machine).await?;
        let server = server
            .ok_or_else(|| Failure::permanent(format!("Nova has no server for {machine}")))?;
        let body = json!({ "os-getConsoleOutput": { "length": CONSOLE_LINES } });
        let reply = project.command(&server.id, "action", body).await?;
        Ok(reply["output"].as_str().unwrap_or_default().to_owned())
    }
}
