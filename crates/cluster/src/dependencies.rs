//! What a front end passes in: the clouds, their environment, and the way to make a Kubernetes client.

use std::sync::Arc;

use kedger_cloud::{Environment, Provider};
use kedger_pki::Access;
use kedger_remote::kubernetes::{Kube, KubeError};
use kedger_spec::{Manifests, Place, Problem, Problems};

pub type Providers = &'static [&'static dyn Provider];

/// Makes the client for a cluster's API. It is given admin credentials, and may use its own instead.
pub type KubeClient = Arc<dyn Fn(&Access) -> Result<Kube, KubeError> + Send + Sync>;

#[derive(Clone)]
pub struct Dependencies {
    pub providers: Providers,
    pub environment: Environment,
    pub kube_client: KubeClient,
}

impl Dependencies {
    /// With this process's environment, and clients that act as administrators.
    pub fn new(providers: Providers) -> Self {
        Self {
            providers,
            environment: Environment::of_this_process(),
            kube_client: Arc::new(Kube::new),
        }
    }

    /// The versions of Kubernetes that new clusters get on clouds that are served from the cache.
    pub fn default_versions(&self) -> Vec<semver::Version> {
        let served = self.providers.iter().filter(|it| it.serves_downloads());
        Vec::from_iter(served.map(|it| it.rules().defaults.kubernetes_version))
    }

    /// The provider of that name. `place` is where the user gave the name, for the error.
    pub(crate) fn provider(
        &self,
        name: Option<&str>,
        place: Option<Place>,
    ) -> Result<&'static dyn Provider, Problems> {
        let mut providers = self.providers.iter().copied();
        providers
            .find(|it| Some(it.rules().name) == name)
            .ok_or_else(|| {
                let message = match name {
                    Some(name) => format!("the cloud {name:?} is not supported"),
                    None => "no cloud is named".to_owned(),
                };
                let names = Vec::from_iter(self.providers.iter().map(|it| it.rules().name));
                let help = format!("the supported clouds are: {}", names.join(", "));
                Problem::new(place, message).with_help(help).into()
            })
    }

    pub(crate) fn provider_of(
        &self,
        manifests: &Manifests,
    ) -> Result<&'static dyn Provider, Problems> {
        self.provider(
            manifests.cloud(),
            manifests.cluster.place("spec.cloudProvider"),
        )
    }
}

impl crate::Kedger {
    /// The cloud that kOps assumes with such a store, if any.
    pub fn implied_cloud(&self) -> Option<&'static str> {
        let (address, variable) = (self.store.to_string(), |name: &str| {
            self.store.variable(name)
        });
        let mut providers = self.dependencies.providers.iter();
        let implied = providers.find(|provider| provider.is_implied_by(&address, &variable));
        implied.map(|provider| provider.rules().name)
    }
}
