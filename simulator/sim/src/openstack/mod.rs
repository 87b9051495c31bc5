//! OpenStack's own services, on back ends that only pretend.
//!
//! `software` installs them, `site` lays out one run's folder, and the Python package in
//! `simulated` starts and seeds them there. The command reaches them through the `gate`. With
//! real machines, the `driver` has the datacenter follow what they decide.

mod access;
mod description;
mod driver;
mod faults;
mod gate;
mod services;
mod site;
mod software;
mod violations;

use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::Router;
use kedger_datacenter::{API, Datacenter};
use tokio::sync::Mutex;

use self::description::Description;
use self::driver::Driver;
pub(crate) use self::faults::Wording;
use self::gate::Gate;
use self::services::Services;
use self::site::Site;
use crate::arguments::{Machines, OpenStackOptions, Options};
use crate::faults::{Fault, Faults, Provider};
use crate::runner::{self, Cloud, Environment, Tell};
use crate::{Report, tls};

/// One project at a private cloud.
pub(crate) struct OpenStack {
    options: OpenStackOptions,
    faults: Faults,
    description: Description,
    gate: Arc<Gate>,
    services: Mutex<Option<Services>>,
    site: Site,
    driver: Driver,
}

impl Cloud for OpenStack {
    type Options = OpenStackOptions;
    const PROVIDER: Provider = Provider::OpenStack;

    async fn prepare(tell: Tell) -> Result<()> {
        software::install(tell).await
    }

    async fn open(
        options: &Options,
        mut own: OpenStackOptions,
        datacenter: impl Future<Output = Result<Option<Datacenter>>>,
    ) -> Result<Self> {
        ensure!(
            !own.only_swift || options.machines == Machines::Paper,
            "--only-swift has no servers to boot: add --machines paper"
        );
        let faults = options.faults();
        own.tls |= faults.has(Fault::UnknownCa);
        let description = Description::read()?;
        Ok(Self {
            gate: Gate::new(&description, own.scheme(), options.latency),
            options: own,
            faults,
            description,
            services: Mutex::default(),
            site: Site::lay_out()?,
            driver: Driver::new(datacenter.await?),
        })
    }

    fn api(&self) -> Router {
        self.gate.router()
    }

    async fn start(&self, api: Router, environment: &mut Environment, tell: Tell) -> Result<()> {
        let url = format!("{}://{API}", self.options.scheme());
        let services = Services::start(&self.site, &url, &self.options, tell).await?;
        *self.services.lock().await = Some(services);
        faults::bring_about(&self.site, &self.faults).await?;
        self.driver.start();
        let ca = match self.options.tls {
            true => Some(tls::serve(API, api).await?),
            false => runner::serve(API, api).await.map(|_| None)?,
        };
        let ca = ca.filter(|_| !self.faults.has(Fault::UnknownCa));
        let access = access::Access {
            site: &self.site,
            description: &self.description,
            url: &url,
            ca: ca.as_deref(),
        };
        access.grant(environment)?;
        access::offer_settings(&self.site, &self.options, environment)
    }

    async fn drive(&self, tell: Tell) {
        self.driver.drive(&self.site, tell).await;
    }

    async fn report(&self) -> Result<Report> {
        let left = match &*self.services.lock().await {
            Some(_) if !self.options.only_swift => services::left(&self.site).await?,
            _ => Vec::new(),
        };
        Ok(self.gate.report(left))
    }

    async fn close(&self) -> Result<()> {
        let removed = self.driver.close().await;
        if let Some(services) = self.services.lock().await.take() {
            services.stop().await;
        }
        removed
    }
}
