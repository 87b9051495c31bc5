//! Changes that a built cluster cannot follow.

use kedger_engine::Failure;
use kedger_spec::{Document, Spec};

use crate::Error;
use crate::blueprint::cluster_settings;
use crate::record::{Record, changed};

/// Refuses each setting that is not what the cluster was built with, at its line in `manifest`.
pub(crate) fn refuse_impossible(
    spec: &Spec,
    record: &Record,
    manifest: Option<&Document>,
) -> Result<(), Error> {
    let paths = changed(&record.built_with, &cluster_settings(spec));
    let refusals = paths.iter().map(|&path| {
        let place = manifest.and_then(|manifest| manifest.place(path));
        let place = place.map(|place| format!("{place}: ")).unwrap_or_default();
        // Ranges that the manifest leaves out follow from the number of subnets.
        let help = match path.starts_with("spec.subnets") {
            true => "put it back, writing out any cidr that it had, or make a new cluster",
            false => "put it back, or make a new cluster",
        };
        Failure::permanent(format!(
            "{place}{path} cannot change once a cluster is built"
        ))
        .with("it was", &record.built_with[path])
        .help(help)
    });
    if paths.is_empty() {
        Ok(())
    } else {
        Err(Error::Failed(refusals.collect()))
    }
}
