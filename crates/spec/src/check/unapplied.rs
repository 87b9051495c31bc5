//! Fields that kedger does not apply, but that need something other than the usual warning.

use super::field::Field;
use crate::Kind;

enum Treatment {
    /// It means nothing to kedger, or is satisfied whatever it says.
    Harmless,
    /// Satisfied if it has this value; any other gets a warning with this advice.
    HarmlessAs(&'static str, &'static str),
    /// Ignoring it would mislead, for this reason.
    Refused(&'static str),
    RefusedIfTrue(&'static str),
}

use Treatment::{Harmless, HarmlessAs, Refused, RefusedIfTrue};

/// Paths, in which `[]` stands for every item of a list.
type Table = &'static [(&'static str, Treatment)];

const NO_ANONYMOUS: &str = "kubelets always require authentication; remove it or set it to false";

const EVERY_KIND: Table = &[
    ("apiVersion", Harmless),
    ("kind", Harmless),
    ("metadata.annotations", Harmless),
    ("metadata.creationTimestamp", Harmless),
    ("metadata.generation", Harmless),
    ("metadata.labels", Harmless),
    ("metadata.name", Harmless),
];

const CLUSTER: Table = &[
    ("spec.api.dns", Harmless),
    (
        "spec.authorization.alwaysAllow",
        Refused("clusters always use RBAC; ask for rbac instead"),
    ),
    ("spec.authorization.rbac", Harmless),
    ("spec.channel", Harmless),
    ("spec.configBase", Harmless),
    ("spec.etcdClusters[].cpuRequest", Harmless),
    ("spec.etcdClusters[].manager.env", Harmless),
    ("spec.etcdClusters[].manager.image", Harmless),
    ("spec.etcdClusters[].manager.logLevel", Harmless),
    ("spec.etcdClusters[].memoryRequest", Harmless),
    ("spec.iam", Harmless),
    ("spec.kubelet.anonymousAuth", RefusedIfTrue(NO_ANONYMOUS)),
    (
        "spec.masterKubelet.anonymousAuth",
        RefusedIfTrue(NO_ANONYMOUS),
    ),
    (
        "spec.networking.flannel.backend",
        HarmlessAs("vxlan", "flannel uses vxlan"),
    ),
    (
        "spec.topology.dns.type",
        HarmlessAs("None", "kedger makes no DNS records; use None"),
    ),
    ("spec.topology.masters", Harmless),
    ("spec.topology.nodes", Harmless),
];

const INSTANCE_GROUP: Table = &[
    ("spec.kubelet.anonymousAuth", RefusedIfTrue(NO_ANONYMOUS)),
    (
        "spec.manager",
        HarmlessAs("CloudGroup", "kedger makes the machines itself"),
    ),
];

/// Deals with every field of a document that was not read. Call it last.
pub(super) fn review(root: &Field) {
    let own = match root.document().kind() {
        Kind::Cluster => CLUSTER,
        Kind::InstanceGroup => INSTANCE_GROUP,
        Kind::SshCredential => &[],
    };
    for (path, treatment) in EVERY_KIND.iter().chain(own) {
        for field in find(root, path).iter().filter(|field| !field.is_absent()) {
            treat(field, treatment);
        }
    }
    root.warn_about_unread("is not applied");
}

fn find<'r, 'a>(from: &Field<'r, 'a>, path: &'static str) -> Vec<Field<'r, 'a>> {
    match path.split_once("[].") {
        Some((list, rest)) => from
            .at(list)
            .items()
            .iter()
            .flat_map(|i| find(i, rest))
            .collect(),
        None => vec![from.at(path)],
    }
}

fn treat(field: &Field, treatment: &Treatment) {
    match *treatment {
        Harmless => {}
        HarmlessAs(value, help) => {
            if field
                .text()
                .is_some_and(|text| !text.eq_ignore_ascii_case(value))
            {
                field.warn("is not applied", help);
            }
        }
        Refused(help) => field.refuse_with("is not supported", help),
        RefusedIfTrue(help) => {
            if field.boolean() == Some(true) {
                field.refuse_with("true is not supported", help);
            }
        }
    }
}
