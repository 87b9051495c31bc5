//! What a cluster needs in order to keep working, even if it is healthy today: unexpired certificates,
//! backups, free space in etcd, and a cloud credential. `validate` and `diagnose` share these checks.

use kedger_diagnosis::{Finding, Link};
use kedger_distro::Shell;
use kedger_distro::etcd::Database;
use kedger_engine::Failure;
use kedger_plan::etcd::{describe, needs_defragmenting};
use kedger_plan::state::ClusterRecord;
use kedger_workloads::health::Symptom;

use crate::Kedger;
use crate::access::cloud_credential;
use crate::access::ssh_pool::{BRIEF, SshPool};
use crate::access::view::ClusterView;
use crate::diagnosis::expiry;

/// A problem that needs the operator's attention.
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

/// The status of etcd's databases, from the first control plane that answers. Alarms are cluster-wide.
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
    /// Runs all these checks, as far as the cloud, the control planes and the API can be reached.
    pub(crate) async fn concerns(
        &self,
        view: &ClusterView,
        ssh_pool: Option<&SshPool<'_>>,
    ) -> Vec<Concern> {
        let mut shells = Vec::new();
        if let Some(ssh_pool) = ssh_pool
            && let Ok(instances) = ssh_pool.instances().await
        {
            shells = ssh_pool.control_planes(&view.blueprint, &instances).await;
        }
        let (maintenance, credential) = tokio::join!(
            self.maintenance(view, &shells),
            of_cloud_credential(view, ssh_pool),
        );
        maintenance.concerns.into_iter().chain(credential).collect()
    }

    /// The checks that need only the control planes. It stages when their certificates expire.
    pub(crate) async fn maintenance(&self, view: &ClusterView, shells: &[Shell]) -> Maintenance {
        let cluster = &view.cluster;
        let ((), databases, (backups, backup_age)) = tokio::join!(
            expiry::observe(cluster, &view.state, shells),
            databases(cluster, shells),
            self.backup_concerns(view, shells),
        );
        let certificates =
            (view.state).read(|record| expiry::concerns(cluster, &view.blueprint, record));
        let etcd = databases.iter().filter_map(of_etcd);
        Maintenance {
            concerns: etcd.chain(certificates).chain(backups).collect(),
            databases,
            backup_age,
        }
    }
}

#[derive(Default)]
pub(crate) struct Maintenance {
    pub concerns: Vec<Concern>,
    pub databases: Vec<Database>,
    pub backup_age: Option<std::time::Duration>,
}

async fn of_cloud_credential(
    view: &ClusterView,
    ssh_pool: Option<&SshPool<'_>>,
) -> Option<Concern> {
    let api = view
        .state
        .read(|record: &ClusterRecord| record.api.clone())?;
    let kube = view.cluster.kube(&api).ok()?;
    let asking = tokio::time::timeout(BRIEF * 3, cloud_credential::refusal(ssh_pool?.cloud, &kube));
    // Other checks report an API or a cloud that does not answer.
    let refusal = asking.await.ok()?.ok()??;
    let message = format!(
        "the add-ons cannot log in to the cloud: {}",
        in_one_line(&refusal)
    );
    let symptom = Symptom::new("Credential", &view.cluster.spec.name, message);
    Some(Concern::new(Link::Addons, "cloud-credential-refused", symptom).failing_if(true))
}
