//! A stored cluster, read and checked.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use kedger_cloud::{Api, Cloud, MachinePlan, Owner, Provider};
use kedger_distro::inspection::{Part, UnitLayout};
use kedger_distro::{Distribution, Rancher, Upstream};
use kedger_engine::Failure;
use kedger_pki::{Access, Keys, SshKey};
use kedger_plan::state::{ClusterRecord, KEYS, RECORD};
use kedger_remote::kubernetes::Kube;
use kedger_spec::{Distro, Document, Group, Manifests, Role, Spec};
use kedger_state::ClusterStore;
use kedger_workloads::from_kube;
use ring::hmac;
use serde::de::DeserializeOwned;

use crate::desired::cloud_checks;
use crate::store::writer::StateWriter;
use crate::{Dependencies, Error, Kedger, KubeClient};

/// kedger's own credential is never stored, and is valid for longer than any run.
const OWN_LIFETIME: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone)]
pub(crate) struct Cluster {
    pub spec: Spec,
    pub keys: Keys,
    pub provider: &'static dyn Provider,
    pub distribution: &'static dyn Distribution,
    kube_client: KubeClient,
    /// See [`Kedger::api_server`].
    pub api_server: Option<String>,
    /// The groups whose machines this operation leaves as they are.
    pub held: BTreeSet<String>,
    /// The manifests that the spec was read from, which an update records as applied.
    pub manifests: Option<Arc<Manifests>>,
}

impl Kedger {
    /// A stored cluster's instance groups, with their defaults filled in.
    pub async fn groups(&self, name: &str) -> Result<Vec<Group>, Error> {
        Ok(self.open(name).await?.0.spec.groups)
    }

    /// A stored cluster's manifest, with its defaults written out.
    pub async fn completed(&self, name: &str) -> Result<Document, Error> {
        let (cluster, _) = self.open(name).await?;
        let manifests = self.store.cluster(name)?.manifests().await?;
        Ok(manifests.cluster.with_defaults(&cluster.spec))
    }

    pub(crate) async fn open(&self, name: &str) -> Result<(Cluster, ClusterRecord), Error> {
        self.open_with(self.store.cluster(name)?.manifests().await?)
            .await
    }

    /// Opens a stored cluster with `manifests` in place of its stored ones.
    pub(crate) async fn open_with(
        &self,
        manifests: Manifests,
    ) -> Result<(Cluster, ClusterRecord), Error> {
        let store = self.store.cluster(manifests.cluster.name())?;
        let mut record: ClusterRecord = required(&store, RECORD).await?;
        // A cluster that was moved out of Terraform's state needs no journal: each change is stored at once.
        record
            .journal
            .take_if(|_| !self.store.capabilities().saves_at_end);
        let cluster = self.assemble(manifests, &record, required(&store, KEYS).await?)?;
        Ok((cluster, record))
    }

    /// Checks the manifests of a cluster with that record and those keys.
    pub(crate) fn assemble(
        &self,
        manifests: Manifests,
        record: &ClusterRecord,
        keys: Keys,
    ) -> Result<Cluster, Error> {
        let provider = self.dependencies.provider(Some(&record.cloud), None)?;
        let mut checked = cloud_checks::also_check(
            provider,
            &manifests,
            kedger_spec::check_stored(&manifests, &provider.rules(), &record.defaults),
        )?;
        self.warn(self.judge(checked.warnings)?);
        crate::desired::versions::complete(&mut checked.spec, record);
        let mut cluster = Cluster::new(checked.spec, keys, provider, &self.dependencies);
        cluster.api_server.clone_from(&self.api_server);
        cluster.manifests = Some(Arc::new(manifests));
        Ok(cluster)
    }
}

/// Reads a record that every cluster must have, and fails if it is missing.
pub(crate) async fn required<T: DeserializeOwned>(
    store: &ClusterStore,
    record: &str,
) -> Result<T, Error> {
    let missing = || {
        Failure::permanent(format!("{} lacks its {record} record", store.address()))
            .help("`kedger recover state` brings back the copy that is kept with the backups")
    };
    Ok(store.read(record).await?.ok_or_else(missing)?)
}

impl Kedger {
    /// Opens the cloud that a cluster runs in, or would run in.
    pub(crate) fn cloud_of(
        &self,
        name: &str,
        keys: Option<&Keys>,
        state: &Arc<StateWriter>,
    ) -> Result<Box<dyn Cloud>, Failure> {
        let (id, cloud, location) = state.read(|record| {
            (
                record.id.clone(),
                record.cloud.clone(),
                record.location.clone(),
            )
        });
        let provider = self
            .dependencies
            .provider(Some(&cloud), None)
            .map_err(Failure::permanent)?;
        let store = self.store.cluster(name);
        let ssh_key = keys.map(|keys| keys.ssh.public.clone()).unwrap_or_default();
        let owner = Owner {
            id,
            name: name.to_owned(),
            ssh_key,
            secret: keys
                .map(|keys| cloud_secret(&keys.ssh))
                .unwrap_or_default()
                .into(),
            environment: (self.dependencies.environment)
                .with(store.map(|store| store.credentials()).unwrap_or_default()),
            // Without keys this may be a deletion with no state, so assume that there are pools.
            has_pools: keys.is_none() || state.read(|record| record.has_had_pools),
        };
        provider.open(
            &owner,
            &location.map_or_else(
                || provider.default_location(&self.dependencies.environment),
                Ok,
            )?,
            state.clone(),
        )
    }
}

/// The cloud credential's secret. It is derived from the SSH key, which no machine holds, and rotates with it.
pub(crate) fn cloud_secret(ssh: &SshKey) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, ssh.private.expose().as_bytes());
    hex::encode(hmac::sign(&key, b"cloud credential"))
}

pub(crate) fn distribution_of(spec: &Spec) -> &'static dyn Distribution {
    match spec.distribution {
        Distro::Kubernetes => &Upstream,
        Distro::K3s => &Rancher::K3S,
        Distro::Rke2 => &Rancher::RKE2,
    }
}

impl Cluster {
    pub fn new(
        spec: Spec,
        keys: Keys,
        provider: &'static dyn Provider,
        dependencies: &Dependencies,
    ) -> Self {
        Self {
            distribution: distribution_of(&spec),
            spec,
            keys,
            provider,
            kube_client: Arc::clone(&dependencies.kube_client),
            api_server: None,
            held: BTreeSet::new(),
            manifests: None,
        }
    }

    /// The API's addresses. Fails if the cluster has not been built that far.
    pub fn api(&self, record: &ClusterRecord) -> Result<Api, Failure> {
        let name = &self.spec.name;
        let unbuilt = || {
            Failure::permanent(format!("{name} has not been built yet"))
                .help(format!("run `kedger update cluster --name {name} --yes`"))
        };
        record.api.clone().ok_or_else(unbuilt)
    }

    /// How to reach the API. With `user`, it includes an admin certificate of that name and lifetime.
    pub fn access(&self, api: &Api, user: Option<(&str, Duration)>) -> Result<Access, Failure> {
        let client = user
            .map(|(user, lifetime)| self.distribution.administrator(&self.keys, user, lifetime));
        Ok(Access {
            name: self.spec.name.clone(),
            server: (self.api_server.clone())
                .unwrap_or_else(|| format!("https://{}", api.external)),
            // Every API server's certificate has this name, whatever tunnel leads to it.
            server_name: self
                .api_server
                .as_ref()
                .map(|_| "kubernetes.default".to_owned()),
            ca: self.keys.kubernetes.bundle(),
            former_cas: self.keys.kubernetes.retired_bundle(),
            client: client.transpose()?,
            ..Access::default()
        })
    }

    pub fn kube(&self, api: &Api) -> Result<Kube, Failure> {
        (self.kube_client)(&self.access(api, Some(("kedger", OWN_LIFETIME)))?).map_err(from_kube)
    }

    /// The units and files on a machine of that role, which reaches the API at `balancer`.
    pub fn unit_layout(&self, role: Role, balancer: Option<SocketAddr>) -> UnitLayout {
        match role {
            Role::Bastion => UnitLayout::of_bastion(),
            role => self.distribution.unit_layout(&self.spec, role, balancer),
        }
    }

    /// The same for one machine, with the API's filter once that is installed.
    pub fn unit_layout_of(
        &self,
        plan: &MachinePlan,
        state: &StateWriter,
        balancer: Option<SocketAddr>,
    ) -> UnitLayout {
        let mut unit_layout = self.unit_layout(plan.role, balancer);
        let fingerprint = state.machine(&plan.name).api_filter;
        if fingerprint.is_some_and(|it| !it.is_empty()) {
            let unit = kedger_node::api_filter::UNIT.to_owned();
            unit_layout.units.push((unit, Part::Host));
        }
        unit_layout
    }

    pub fn group(&self, machine: &MachinePlan) -> Result<&Group, Failure> {
        self.spec
            .group(&machine.group)
            .ok_or_else(|| Failure::permanent(format!("{} has no instance group", machine.name)))
    }
}
