//! Installing or upgrading one add-on. Every step can be repeated.

use std::time::Duration;

use kedger_addons::{Reference, read_objects};
use kedger_cloud::{Addon, Api, Chart};
use kedger_engine::{Failure, Progress};
use kedger_pki::Access;
use kedger_remote::helm::{Installation, Status};
use kedger_remote::kubernetes::{AnyKind, Kube};
use kedger_workloads::from_kube;
use serde_json::{Value, json};

use super::AddonSteps;
use super::compare::{left_namespace, of_release, own_revision};
use super::wanted::{Origin, Wanted, setting};
use crate::desired::charts::{address, from_helm};
use crate::reconcile::pools;

/// Helm's credential is in a file while it runs, which a killed kedger leaves behind.
const HELM_LIFETIME: Duration = Duration::from_secs(3600);

impl AddonSteps<'_> {
    pub(super) async fn install(
        &self,
        wanted: &Wanted,
        kube: &Kube,
        api: &Api,
        progress: &Progress,
    ) -> Result<(), Failure> {
        if wanted.origin == Origin::Chosen {
            crate::access::cloud_credential::keep(self.cloud, kube).await?;
        }
        let (addon, kinds) = (&self.addon_at(wanted, api)?, AnyKind::new(kube.clone()));
        if let Some(namespace) = left_namespace(addon, self.release_in(addon).as_deref()) {
            self.uninstall(&addon.name, namespace, api).await?;
        }
        self.claim(addon, &kinds).await?;
        let installers = &self.installers;
        for object in &addon.objects {
            installers
                .await_kind(&Reference::to(object)?, (kube, &kinds), progress)
                .await?;
            let _at_work = installers.enter();
            apply(std::slice::from_ref(object), &kinds).await?;
        }
        let _at_work = installers.enter();
        self.prune(&addon.name, Some(addon), &kinds).await?;
        match &addon.chart {
            Some(chart) => self.release(wanted, chart, (kube, api), progress).await,
            None => Ok(()),
        }
    }

    /// Stores which of its objects are about to be created.
    async fn claim(&self, addon: &Addon, kinds: &AnyKind) -> Result<(), Failure> {
        let mut absent = Vec::new();
        for object in &addon.objects {
            let reference = Reference::to(object)?;
            match kinds.get(address(&reference)).await.map_err(from_kube)? {
                None => absent.push(reference),
                Some(live) if live["metadata"]["deletionTimestamp"].is_string() => {
                    return Err(Failure::transient(format!(
                        "an earlier {reference} is still being deleted"
                    )));
                }
                Some(_) => {}
            }
        }
        self.state
            .store(|record| {
                record.addons.of(&addon.name);
                absent
                    .iter()
                    .for_each(|object| record.addons.claim(&addon.name, object));
            })
            .await
    }

    /// The add-on, now that the API's address and the IDs of the cloud's resources are known.
    fn addon_at(&self, wanted: &Wanted, api: &Api) -> Result<Addon, Failure> {
        if wanted.origin != Origin::Chosen {
            return Ok(wanted.addon.clone());
        }
        let context = (self.config, self.cloud, self.state);
        let mut of_cloud = self.cloud.addons(&self.config.cluster.spec)?;
        of_cloud.extend(pools::autoscaler(context, api.internal)?);
        let pins = self.state.read(|record| record.chart_pins.clone());
        let chosen = setting(self.config, api.internal, &pins).choose(&of_cloud)?;
        let same = chosen
            .into_iter()
            .find(|addon| addon.name == wanted.addon.name);
        Ok(same.unwrap_or_else(|| wanted.addon.clone()))
    }

    async fn release(
        &self,
        wanted: &Wanted,
        chart: &Chart,
        (kube, api): (&Kube, &Api),
        progress: &Progress,
    ) -> Result<(), Failure> {
        let (name, kinds) = (&wanted.addon.name, AnyKind::new(kube.clone()));
        let release_in = self.release_in(&wanted.addon);
        let revision = own_revision(kube, name, chart, release_in.as_deref()).await?;
        if of_release(revision.as_ref(), chart, &kinds)
            .await?
            .is_empty()
        {
            return Ok(());
        }
        progress.status(format!("{} {}", chart.name, chart.version));
        let archives = wanted.archives(&self.charts).await?;
        // The state's lock shows that the run which left it unfinished is over.
        match revision
            .as_ref()
            .map(|revision| (revision.status, revision))
        {
            Some((Status::Pending, revision)) => revision.forget(kube).await.map_err(from_kube)?,
            Some((Status::Uninstalling, _)) => self.uninstall(name, &chart.namespace, api).await?,
            _ => {}
        }
        let namespace = Some(chart.namespace.clone());
        self.state
            .store(|record| record.addons.of(name).release_in = namespace)
            .await?;

        let helm = self.charts.helm().await?;
        let failed = |error| from_helm(&format!("install {name}"), error);
        let release = Installation {
            name,
            namespace: &chart.namespace,
            chart: &archives.chart,
            values: &chart.values,
        };
        if let Some(chart) = &archives.definitions {
            let kubernetes = self.config.cluster.spec.kubernetes_version.to_string();
            let definitions = Installation {
                chart,
                values: &json!({}),
                ..release
            };
            let text = helm
                .template(definitions, &kubernetes, true)
                .await
                .map_err(failed)?;
            apply(&read_objects(name, &text)?, &kinds).await?;
        }
        helm.install(&self.helms_access(api)?, release)
            .await
            .map_err(failed)
    }

    fn release_in(&self, addon: &Addon) -> Option<String> {
        self.state
            .read(|record| record.addons.0.get(&addon.name)?.release_in.clone())
    }

    pub(super) fn helms_access(&self, api: &Api) -> Result<Access, Failure> {
        self.config
            .cluster
            .access(api, Some(("kedger", HELM_LIFETIME)))
    }
}

async fn apply(objects: &[Value], kinds: &AnyKind) -> Result<(), Failure> {
    for object in objects {
        let reference = Reference::to(object)?;
        kinds
            .apply(address(&reference), object)
            .await
            .map_err(|error| {
                let failure = from_kube(error);
                Failure::new(failure.kind, format!("cannot apply {reference}: {failure}"))
            })?;
    }
    Ok(())
}
