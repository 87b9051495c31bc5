//! The clouds that kedger knows. A new one is a crate and a line here.

use kedger_cloud::Provider;
use kedger_spec::{Manifests, Place, Problem, Problems};

pub(crate) const PROVIDERS: &[&dyn Provider] = &[
    &kedger_hetzner::Hetzner,
    #[cfg(target_os = "linux")]
    &kedger_local::Local,
    &kedger_openstack::OpenStack,
];

/// The values that `--cloud` and `spec.cloudProvider` take.
fn cloud_names() -> Vec<&'static str> {
    PROVIDERS
        .iter()
        .map(|provider| provider.rules().name)
        .collect()
}

/// The versions of Kubernetes that new clusters get on clouds that are served from the cache.
pub fn default_versions() -> Vec<semver::Version> {
    let served = PROVIDERS
        .iter()
        .filter(|provider| provider.serves_downloads());
    served
        .map(|provider| provider.rules().defaults.kubernetes_version)
        .collect()
}

impl crate::Kedger {
    /// The cloud that kOps takes for granted with such a store, if any.
    pub fn implied_cloud(&self) -> Option<&'static str> {
        let (address, variable) = (self.store.to_string(), |name: &str| {
            self.store.variable(name)
        });
        let mut providers = PROVIDERS.iter();
        let implied = providers.find(|provider| provider.is_implied_by(&address, &variable));
        implied.map(|provider| provider.rules().name)
    }
}

/// The cloud of that name, which was given at `place`.
pub(crate) fn provider(
    name: Option<&str>,
    place: Option<Place>,
) -> Result<&'static dyn Provider, Problems> {
    let known = PROVIDERS
        .iter()
        .find(|provider| Some(provider.rules().name) == name);
    known.copied().ok_or_else(|| {
        let message = match name {
            Some(name) => format!("the cloud {name:?} is not supported"),
            None => "no cloud is named".to_owned(),
        };
        let help = Some(format!(
            "the supported clouds are: {}",
            cloud_names().join(", ")
        ));
        Problems(vec![Problem {
            place,
            message,
            help,
        }])
    })
}

/// Adds the cloud's own objections to the outcome of checking manifests.
pub(crate) fn also_check<T>(
    provider: &dyn Provider,
    manifests: &Manifests,
    checked: Result<T, Problems>,
) -> Result<T, Problems> {
    add(provider.check(manifests), checked)
}

/// The same, for manifests that are about to be stored.
pub(crate) fn also_check_new<T>(
    provider: &dyn Provider,
    manifests: &Manifests,
    checked: Result<T, Problems>,
) -> Result<T, Problems> {
    let (mut problems, cluster) = (provider.check_new(manifests), &manifests.cluster);
    if !cluster.value()["spec"]["authorization"]["alwaysAllow"].is_null() {
        problems.push(always_allow(
            cluster.place("spec.authorization.alwaysAllow"),
        ));
    }
    add(problems, also_check(provider, manifests, checked))
}

/// A cluster that an earlier kedger stored with it still opens, and is not updated.
pub(crate) fn always_allow(place: Option<Place>) -> Problem {
    Problem::new(
        place,
        "authorization.alwaysAllow would make every user, node and pod an administrator",
    )
    .with_help("write `authorization: {rbac: {}}`; bindings of your own can go under spec.addons")
}

fn add<T>(mut own: Vec<Problem>, checked: Result<T, Problems>) -> Result<T, Problems> {
    match checked {
        Ok(checked) if own.is_empty() => Ok(checked),
        Ok(_) => Err(Problems(own)),
        Err(Problems(mut all)) => {
            // Both may stumble over the same field on the way to their own.
            own.retain(|problem| !all.contains(problem));
            all.extend(own);
            Err(Problems(all))
        }
    }
}
