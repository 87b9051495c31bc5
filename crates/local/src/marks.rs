//! The labels by which a site is known once the cluster's state is lost.

use kedger_engine::Failure;
use kedger_machines::{Host, Labels};
use kedger_spec::Spec;

use crate::error::failure;

const CLUSTER: &str = "cluster";
const PROTECTED: &str = "protected";
pub(crate) const SERIAL: &str = "serial";

/// The labels that a site should have, which keep the serial of those that it has.
pub(crate) fn of(spec: &Spec, present: &Labels) -> Labels {
    let mut marks = Labels::from([(CLUSTER.to_owned(), spec.name.clone())]);
    marks.extend(
        present
            .get(SERIAL)
            .map(|serial| (SERIAL.to_owned(), serial.clone())),
    );
    if spec.deletion_protection {
        marks.insert(PROTECTED.to_owned(), "true".to_owned());
    }
    marks
}

pub(crate) fn protect(marks: &Labels) -> bool {
    marks.contains_key(PROTECTED)
}

/// For the plan.
pub(crate) fn describe(marks: &Labels) -> String {
    let how = if protect(marks) { "" } else { "not " };
    format!("mark the cluster as {how}protected against deletion")
}

/// The IDs of the sites that are marked as a cluster of that name.
pub(crate) fn find(host: &Host, name: &str) -> Result<Vec<String>, Failure> {
    let mut found = Vec::new();
    for id in host.site_ids().map_err(failure)? {
        let marks = host.site(&id).labels().map_err(failure)?;
        if marks.get(CLUSTER).is_some_and(|marked| marked == name) {
            found.push(id);
        }
    }
    Ok(found)
}
