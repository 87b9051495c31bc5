//! The operator's own labels for servers: `cloudLabels`, of the cluster and of its groups.

use std::collections::BTreeMap;

use kedger_spec::{Field, Manifests, Problem, Spec, check_label, inspect};

/// The field, in both kinds of manifest.
pub(crate) const FIELD: &str = "cloudLabels";

/// Reserved key prefixes, and who uses each.
const RESERVED: [(&str, &str); 5] = [
    ("hetzner.cloud/", "Hetzner"),
    ("kedger/", "kedger"),
    ("kops.k8s.io/", "kedger and kOps"),
    ("hcloud/", "the autoscaler"),
    ("hcloud-ccm/", "the cloud controller"),
];

pub(crate) type Labels = BTreeMap<String, String>;

/// The labels of a group's servers. The group's override the cluster's.
pub(crate) fn of(spec: &Spec, group: &str) -> Labels {
    let of_group = spec.group(group).map(|group| &group.settings);
    let mappings = [&spec.settings].into_iter().chain(of_group);
    let entries = mappings.filter_map(|settings| settings.get(FIELD)?.as_object());
    let labels = entries.flatten().map(|(key, value)| {
        let text = match value.as_str() {
            Some(text) => text.to_owned(),
            None if value.is_null() => String::new(),
            None => value.to_string(),
        };
        (key.clone(), text)
    });
    // One of the wrong form has had a warning, and a reserved one may be from before the check.
    labels
        .filter(|(key, value)| check(key, value).is_ok())
        .collect()
}

pub(crate) fn problems(manifests: &Manifests) -> Vec<Problem> {
    let review = |root: &Field| {
        for (key, field) in root.get("spec").get(FIELD).entries() {
            if let Err(fault) = check_unreserved(key, &field.text().unwrap_or_default()) {
                field.refuse(fault);
            }
        }
    };
    let documents = [&manifests.cluster].into_iter().chain(&manifests.groups);
    documents
        .flat_map(|document| inspect(document, review).errors)
        .collect()
}

/// Hetzner's rules for a label's form are those of Kubernetes.
fn check(key: &str, value: &str) -> Result<(), String> {
    check_label(key, value)?;
    check_unreserved(key, value)
}

fn check_unreserved(key: &str, value: &str) -> Result<(), String> {
    if let Some((start, owner)) = RESERVED.iter().find(|(start, _)| key.starts_with(start)) {
        return Err(format!(
            "keys that begin with {start} are reserved for {owner}; choose another"
        ));
    }
    match crate::labels::OF_CLAIM == (key, value) {
        true => Err("this marks what the CSI driver makes; choose another value".to_owned()),
        false => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::labels::{CLUSTER, GROUP, OWNER_LABEL, PODS, POOL, ROLE};

    #[test]
    fn a_label_fits_hetzners_rules_and_is_none_of_the_marks() {
        for (key, value) in [
            ("team", ""),
            ("example.org/Cost_Centre", "4.2"),
            ("managed-by", "me"),
        ] {
            assert_eq!(check(key, value), Ok(()));
        }
        for mark in [
            OWNER_LABEL,
            CLUSTER,
            GROUP,
            ROLE,
            PODS,
            POOL,
            "hetzner.cloud/a",
        ] {
            assert!(check(mark, "a").unwrap_err().contains("reserved"), "{mark}");
        }
        let long = "x".repeat(64);
        for (key, value) in [
            ("a", "b c"),
            ("a/b/c", ""),
            ("", "a"),
            ("a", &long),
            ("managed-by", "csi-driver"),
        ] {
            assert!(check(key, value).is_err(), "{key}={value}");
        }
    }
}
