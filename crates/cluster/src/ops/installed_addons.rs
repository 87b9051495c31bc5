//! The installed add-ons with their versions and health, and the last kedger version.

use futures::future::join_all;
use kedger_addons::{Reference, read_objects};
use kedger_plan::state::{ClusterRecord, RECORD};
use kedger_remote::helm::{Status, latest_revision};
use kedger_remote::kubernetes::{Kube, KubeError};
use kedger_workloads::health::{Symptom, failing_addons};
use serde::Serialize;
use tokio::time::timeout;

use crate::access::ssh_pool::BRIEF;
use crate::cluster::required;
use crate::{Error, Kedger};

/// An add-on that kedger has installed.
#[derive(Clone, Debug, Serialize)]
pub struct InstalledAddon {
    pub name: String,
    /// The namespace of its Helm release, if it has one.
    pub namespace: Option<String>,
    /// How many objects it has. Those of its release count only if the API answers.
    pub objects: usize,
    /// Its chart's. `None` without a release, or if the API does not answer.
    pub version: Option<String>,
    /// `Ready`, `NotReady`, `Missing` or `Unknown`.
    pub health: &'static str,
}

impl Kedger {
    /// The version of kedger that last changed a cluster, if any has.
    pub async fn applied_by(&self, name: &str) -> Result<Option<String>, Error> {
        Ok(self.record(name).await?.applied_by)
    }

    pub async fn installed_addons(&self, name: &str) -> Result<Vec<InstalledAddon>, Error> {
        let (cluster, record) = self.quiet().open(name).await?;
        let kube = record
            .api
            .as_ref()
            .map(|api| cluster.kube(api))
            .transpose()?;
        let live = async {
            let kube = kube.as_ref()?;
            let failing = timeout(BRIEF, failing_addons(kube)).await.ok()?.ok()?;
            Some((kube, failing))
        };
        let live = &live.await;
        let addons = record
            .addons
            .0
            .into_iter()
            .map(|(name, installed)| async move {
                let mut addon = InstalledAddon {
                    namespace: installed.release_in.clone(),
                    objects: installed.objects.len(),
                    version: None,
                    health: "Unknown",
                    name,
                };
                if let Some((kube, failing)) = live {
                    _ = inspect(&mut addon, installed.objects, kube, failing).await;
                }
                addon
            });
        Ok(join_all(addons).await)
    }

    async fn record(&self, name: &str) -> Result<ClusterRecord, Error> {
        let store = self.store.cluster(name)?;
        store.require().await?;
        required(&store, RECORD).await
    }
}

/// Fills in the version and the health. An add-on is ready unless one of its workloads is `failing`.
async fn inspect(
    addon: &mut InstalledAddon,
    mut objects: Vec<Reference>,
    kube: &Kube,
    failing: &[Symptom],
) -> Result<(), KubeError> {
    let mut is_deployed = true;
    if let Some(namespace) = &addon.namespace {
        let Some(revision) = latest_revision(kube, &addon.name, namespace).await? else {
            addon.health = "Missing";
            return Ok(());
        };
        let released = read_objects(&addon.name, &revision.manifest).unwrap_or_default();
        objects.extend(
            released
                .iter()
                .flat_map(|it| Reference::within(it, namespace)),
        );
        (addon.version, is_deployed) =
            (Some(revision.version), revision.status == Status::Deployed);
    }
    addon.objects = objects.len();
    // A symptom is about a workload, or about one of its pods.
    let fails = |it: &Reference| {
        let own = format!("{}/{}", it.namespace, it.name);
        let is_its = |name: &str| name == own || name.starts_with(&format!("{own}-"));
        it.is_workload() && failing.iter().any(|symptom| is_its(&symptom.name))
    };
    let is_ready = is_deployed && !objects.iter().any(fails);
    addon.health = if is_ready { "Ready" } else { "NotReady" };
    Ok(())
}
