//! Adds a cloud's own checks to those of the manifests.

use kedger_cloud::Provider;
use kedger_spec::{Manifests, Place, Problem, Problems};

/// Adds the cloud's own validation errors to the result of checking manifests.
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

/// A cluster that an earlier kedger stored with `alwaysAllow` can still be opened, but not updated.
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
            // Both checks may report the same invalid field.
            own.retain(|problem| !all.contains(problem));
            all.extend(own);
            Err(Problems(all))
        }
    }
}
