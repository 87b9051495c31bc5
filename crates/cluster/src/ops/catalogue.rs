//! What a cloud offers. None of it needs a cluster.

use std::time::Duration;

use kedger_cloud::{MachineType, Provider, Zone};
use kedger_engine::Failure;
use kedger_spec::{Place, Starter, nearest};

use crate::{Dependencies, Error, Kedger};

/// For a check that only warns.
const PATIENCE: Duration = Duration::from_secs(3);

impl Dependencies {
    fn named_by_flag(&self, cloud: Option<&str>) -> Result<&'static dyn Provider, Error> {
        Ok(self.provider(cloud, Some(Place::Flag("--cloud".to_owned())))?)
    }

    pub async fn zones(&self, cloud: Option<&str>) -> Result<Vec<Zone>, Error> {
        Ok(self.named_by_flag(cloud)?.zones(&self.environment).await?)
    }

    /// Those in `zones`, or else in all of them, cheapest first.
    pub async fn machine_types(
        &self,
        cloud: Option<&str>,
        zones: &[String],
    ) -> Result<Vec<MachineType>, Error> {
        let (provider, environment) = (self.named_by_flag(cloud)?, &self.environment);
        let (mut types, known) = tokio::try_join!(
            provider.machine_types(environment),
            provider.zones(environment)
        )?;
        let known = Vec::from_iter(known.into_iter().map(|zone| zone.name));
        if let Some(zone) = zones.iter().find(|zone| !known.contains(zone)) {
            let failure = Failure::permanent(format!("the cloud has no zone {zone:?}"));
            return Err(failure.with("it has", known.join(", ")).into());
        }
        types.retain(|it| {
            zones.is_empty() || it.zone.as_ref().is_none_or(|own| zones.contains(own))
        });
        types.sort_by_cached_key(|it| {
            let price = it
                .monthly_price
                .as_ref()
                .map_or(u64::MAX, |price| price.cents);
            (
                price,
                it.cores,
                it.memory_gb as u64,
                it.name.clone(),
                it.zone.clone(),
            )
        });
        Ok(types)
    }

    /// The commented manifests of a new cluster.
    pub fn starter(&self, cloud: Option<&str>, starter: Starter) -> Result<String, Error> {
        Ok(kedger_spec::starter(
            starter,
            &self.named_by_flag(cloud)?.rules(),
        )?)
    }
}

impl Kedger {
    /// Notes that the cloud has no such machine type, if it can be asked at once.
    pub(super) async fn check_machine_type(&self, cloud: &str, wanted: &str) {
        let asking = self.dependencies.machine_types(Some(cloud), &[]);
        let Ok(Ok(types)) = tokio::time::timeout(PATIENCE, asking).await else {
            return;
        };
        let names = || types.iter().map(|it| it.name.as_str());
        if names().all(|name| name != wanted) {
            let guess = nearest(wanted, names()).map(|near| format!(" (did you mean {near}?)"));
            self.note(format!(
                "the cloud lists no machine type {wanted:?}{}; `kedger get machine-types --cloud {cloud}` has them all",
                guess.unwrap_or_default()
            ));
        }
    }
}
