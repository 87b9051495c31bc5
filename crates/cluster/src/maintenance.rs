//! What a cluster needs in order to go on working, though its pods may run well today: certificates
//! with time left, backups, room in etcd, and a cloud credential. `validate` and `diagnose` share it.

use kedger_distro::Shell;
use kedger_distro::etcd::Database;
use kedger_engine::Failure;
use kedger_plan::etcd::{describe, needs_defragmenting};

use crate::diagnosis::{Finding, Link};
use crate::fleet::{BRIEF, Fleet};
use crate::health::Symptom;
use crate::scene::Scene;
use crate::{Kedger, cloud_credential, expiry};
use kedger_plan::state::Record;

/// Something that needs the operator.
#[derive(Clone, Debug)]
pub(crate) struct Concern {
    link: Link,
    cause: &'static str,
    pub symptom: Symptom,
    /// If not, it is only a warning.
    pub fails: bool,
}

impl Concern {
    pub fn new(link: Link, cause: &'static str, symptom: Symptom) -> Self {
        Self {
            link,
            cause,
            symptom,
            fails: false,
        }
    }

    pub fn failing_if(self, fails: bool) -> Self {
        Self { fails, ..self }
    }

    pub fn is_of_etcd(&self) -> bool {
        self.link == Link::Etcd
    }

    pub fn to_finding(&self) -> Finding {
        Finding::new(self.link, self.cause, &self.symptom.message).about(&self.symptom.name)
    }
}

/// What the first control plane that answers says of etcd's databases. Alarms are a whole cluster's.
pub(crate) async fn databases(
    cluster: &crate::cluster::Cluster,
    control_planes: &[Shell],
) -> Vec<Database> {
    for shell in control_planes {
        let asking = cluster.distribution.etcd().databases(shell, &cluster.spec);
        match tokio::time::timeout(BRIEF, asking).await {
            Ok(Ok(databases)) if !databases.is_empty() => return databases,
            _ => {}
        }
    }
    Vec::new()
}

fn of_etcd(database: &Database) -> Option<Concern> {
    let (name, size) = (format!("etcd {}", database.cluster), describe(database));
    let (cause, message) = if database.is_corrupt {
        (
            "etcd-corrupt",
            format!(
                "{name} refuses writes, since its members' data differ; `kedger restore cluster` brings back a backup"
            ),
        )
    } else if database.is_full {
        (
            "etcd-full",
            format!(
                "{name} is out of space and refuses writes: {size}; `kedger update cluster --yes` defragments it and clears the alarm"
            ),
        )
    } else if needs_defragmenting(database) {
        (
            "etcd-full",
            format!(
                "{name} is mostly free pages: {size}; `kedger update cluster --yes` defragments it"
            ),
        )
    } else {
        return None;
    };
    let concern = Concern::new(
        Link::Etcd,
        cause,
        Symptom::new("Etcd", &database.cluster, message),
    );
    Some(concern.failing_if(database.is_full || database.is_corrupt))
}

/// One line for a failure and its advice.
pub(crate) fn in_one_line(failure: &Failure) -> String {
    let parts = [failure.message.as_str()]
        .into_iter()
        .chain(failure.advice());
    Vec::from_iter(parts).join("; ")
}

impl Kedger {
    /// All of it, as far as the cloud, the control planes and the API can be asked.
    pub(crate) async fn concerns(&self, scene: &Scene, fleet: Option<&Fleet<'_>>) -> Vec<Concern> {
        let (cluster, mut shells) = (&scene.cluster, Vec::new());
        if let Some(fleet) = fleet
            && let Ok(sightings) = fleet.sightings().await
        {
            shells = fleet.control_planes(&scene.blueprint, &sightings).await;
        }
        let ((), databases, backups, credential) = tokio::join!(
            expiry::observe(cluster, &scene.ledger, &shells),
            databases(cluster, &shells),
            self.backup_concerns(scene, &shells),
            of_cloud_credential(scene, fleet),
        );
        let certificates =
            (scene.ledger).read(|record| expiry::concerns(cluster, &scene.blueprint, record));
        let etcd = databases.iter().filter_map(of_etcd);
        etcd.chain(certificates)
            .chain(backups)
            .chain(credential)
            .collect()
    }
}

async fn of_cloud_credential(scene: &Scene, fleet: Option<&Fleet<'_>>) -> Option<Concern> {
    let api = scene.ledger.read(|record: &Record| record.api.clone())?;
    let kube = scene.cluster.kube(&api).ok()?;
    let asking = tokio::time::timeout(BRIEF * 3, cloud_credential::refusal(fleet?.cloud, &kube));
    // Other checks tell of an API or a cloud that does not answer.
    let refusal = asking.await.ok()?.ok()??;
    let message = format!(
        "the add-ons cannot log in to the cloud: {}",
        in_one_line(&refusal)
    );
    let symptom = Symptom::new("Credential", &scene.cluster.spec.name, message);
    Some(Concern::new(Link::Addons, "cloud-credential-refused", symptom).failing_if(true))
}
