//! One cluster's view of a project.

mod addon_credential;

use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use async_trait::async_trait;
use kedger_cloud::{
    Addon, AddonCredential, Blueprint, Cloud, Intent, Inventory, Listeners, MachinePlan, Notebook,
    Offer, Owner, Serial, Services, Sighting, TargetHealth,
};
use kedger_engine::{Failure, Progress};
use kedger_spec::Spec;
use serde_json::json;

use crate::addon_login::Held;
use crate::credentials::{ClientCertificate, Credentials};
use crate::layout::Layout;
use crate::listing::{list_if_allowed, list_path};
use crate::marks::API;
use crate::model::{Backup, Server};
use crate::notes::{Notes, Topic};
use crate::project::Project;
use crate::settings::Settings;
use crate::sightings::sightings;
use crate::stock::{Front, Stock};
use crate::{preflight, removal, serial, steps};

const CONSOLE_LINES: u32 = 200;
const UNCHECKED: &str = "unchecked";

pub(crate) struct OpenStackCloud {
    owner: Owner,
    notebook: Arc<dyn Notebook>,
    /// Made at first use, so that missing credentials are reported only to those who need them.
    project: OnceLock<Result<Arc<Project>, Failure>>,
    reviewed: Mutex<Reviewed>,
}

/// What the last preflight left.
#[derive(Default)]
pub(crate) struct Reviewed {
    layout: Option<Arc<Layout>>,
    /// It serves as the next inventory.
    stock: Option<Stock>,
    /// The login that the cluster's add-ons have, once that has been read.
    pub held: Option<Held>,
    pub held_certificate: Option<ClientCertificate>,
}

impl OpenStackCloud {
    pub fn new(owner: &Owner, notebook: Arc<dyn Notebook>) -> Self {
        Self {
            owner: owner.clone(),
            notebook,
            project: OnceLock::new(),
            reviewed: Mutex::default(),
        }
    }

    /// For those who have no spec: the last update has noted what its spec said of certificates.
    pub fn project(&self) -> Result<&Arc<Project>, Failure> {
        self.connect(
            Notes(Arc::clone(&self.notebook))
                .get(Topic::Certificates)
                .is_some(),
        )
    }

    fn connect(&self, insecure: bool) -> Result<&Arc<Project>, Failure> {
        let project = self.project.get_or_init(|| {
            let mut credentials = Credentials::from_variables(self.owner.variables())?;
            credentials.insecure |= insecure;
            Project::new(credentials, &self.owner, Arc::clone(&self.notebook)).map(Arc::new)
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
            (Intent::Apply, false) => project.notes.strike(Topic::Certificates, UNCHECKED).await?,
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
    ) -> Result<Offer, Vec<Failure>> {
        let project = self
            .open_for(spec, intent)
            .await
            .map_err(|failure| vec![failure])?;
        let (offer, layout, stock) = preflight::run(project, spec, listeners).await?;
        let mut reviewed = self.reviewed();
        (reviewed.layout, reviewed.stock) = (Some(Arc::new(layout)), Some(stock));
        Ok(offer)
    }

    async fn inventory(&self) -> Result<Box<dyn Inventory>, Failure> {
        let seen = self.reviewed().stock.take();
        let mut stock = match seen {
            Some(stock) => stock,
            None => Stock::take_whole(self.project()?).await?,
        };
        stock.layout.clone_from(&self.reviewed().layout);
        Ok(Box::new(stock))
    }

    async fn remains(&self) -> Result<Box<dyn Inventory>, Failure> {
        let project = self.project()?;
        project.outlast_earlier_run().await?;
        let path = list_path::<Backup>();
        let (mut stock, snapshots, backups) = tokio::try_join!(
            Stock::take(project),
            project.list_if_served(),
            list_if_allowed(&project.client, &path, &[]),
        )?;
        (stock.snapshots, stock.backups) = (snapshots, backups.unwrap_or_default());
        Ok(Box::new(stock))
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

    async fn sightings(&self) -> Result<Vec<Sighting>, Failure> {
        let project = self.project()?;
        let session = project.client.session().await?;
        let (servers, ports, floating) =
            tokio::try_join!(project.list(), project.list(), project.list())?;
        Ok(sightings(
            &project.marks,
            &session,
            &servers,
            &ports,
            &floating,
        ))
    }

    async fn aim(&self, blueprint: &Blueprint) -> Result<(), Failure> {
        steps::aim(self.project()?, blueprint)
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
