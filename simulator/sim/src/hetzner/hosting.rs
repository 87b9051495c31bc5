//! Hetzner as the runner sees it.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use kedger_datacenter::{API, Datacenter};

use super::{Document, Hetzner, RateLimit};
use crate::Report;
use crate::arguments::{HetznerOptions, Options};
use crate::faults::Provider;
use crate::runner::{self, Cloud, Environment, Tell};

pub(crate) struct Hosted(Arc<Hetzner>);

impl Cloud for Hosted {
    type Options = HetznerOptions;
    const PROVIDER: Provider = Provider::Hetzner;

    async fn open(
        options: &Options,
        own: HetznerOptions,
        datacenter: impl Future<Output = Result<Option<Datacenter>>>,
    ) -> Result<Self> {
        let document = own.openapi.as_deref().map(Document::read).transpose()?;
        let datacenter = datacenter.await?;
        let cloud = Hetzner::new(options.latency, document, datacenter);
        if let Some(per_hour) = own.rate_limit {
            cloud.books().rate_limit = RateLimit::new(per_hour.get().into());
        }
        cloud.suffer(&options.faults());
        Ok(Self(cloud))
    }

    fn api(&self) -> Router {
        self.0.router()
    }

    async fn start(&self, api: Router, environment: &mut Environment, _: Tell) -> Result<()> {
        let address = runner::serve(API, api).await?;
        environment.set("HCLOUD_ENDPOINT", format!("http://{address}/v1"));
        // Or Hetzner's clients would look for Storage Boxes at the real host.
        environment.set("HETZNER_ENDPOINT", format!("http://{address}/v1"));
        environment.set("HCLOUD_TOKEN", &self.0.token);
        environment.set("KEDGER_SIM_SECOND_TOKEN", &self.0.second_token);
        environment.set("KEDGER_SIM_READ_ONLY_TOKEN", &self.0.read_only_token);
        Ok(())
    }

    async fn drive(&self, tell: Tell) {
        self.0.drive(tell).await;
    }

    async fn report(&self) -> Result<Report> {
        Ok(self.0.report())
    }

    async fn close(&self) -> Result<()> {
        Ok(self.0.close().await?)
    }
}
