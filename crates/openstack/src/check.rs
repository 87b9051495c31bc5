//! Manifest errors and warnings that need no access to the project.

use std::collections::BTreeMap;

use kedger_cloud::check_ssh_access;
use kedger_spec::{Field, Inspection, Manifests, Problem, Role, Spec, inspect, quoted};

use crate::settings::{GroupSettings, cluster, group};

/// The errors in what only OpenStack reads, and what it cannot do at all.
pub fn problems(manifests: &Manifests) -> Vec<Problem> {
    review(manifests).flat_map(|found| found.errors).collect()
}

/// Settings that have no effect, or that are allowed but unwise.
pub(crate) fn warnings(manifests: &Manifests, spec: &Spec) -> Vec<Problem> {
    review(manifests)
        .flat_map(|found| found.warnings)
        .chain(shared_zone(manifests, spec))
        .collect()
}

fn review(manifests: &Manifests) -> impl Iterator<Item = Inspection<()>> {
    let cluster = inspect(&manifests.cluster, |root| {
        cluster::read(root);
        misplaced(root, "annotations");
        let spec = root.get("spec");
        borrowed_subnets(&spec);
        check_ssh_access(&spec);
        autoscaler(&spec);
    });
    let mut policies = Policies::new();
    let groups = manifests.groups.iter().map(move |document| {
        inspect(document, |root| {
            server_group(root, group::read(root), &mut policies);
            misplaced(root, "labels");
        })
    });
    [cluster].into_iter().chain(groups)
}

/// Reports instance group annotations that are anywhere else in `metadata`.
fn misplaced(root: &Field, section: &'static str) {
    for (key, field) in root.get("metadata").get(section).entries() {
        if key.starts_with(group::PREFIX) {
            field.warn(
                "has no effect here",
                "move it to an instance group's metadata.annotations",
            );
        }
    }
}

fn borrowed_subnets(spec: &Field) {
    // What is wrong with the list itself is reported with the cluster's other fields.
    let subnets = spec.get("subnets").value().as_array();
    let borrowed: Vec<bool> = subnets
        .into_iter()
        .flatten()
        .map(|subnet| !subnet["id"].is_null() && subnet["id"] != "")
        .collect();
    if !borrowed.contains(&true) {
        return;
    }
    let network = spec.get("networkID");
    if network.is_absent() {
        network.refuse_with(
            "is required with existing subnets",
            "give the ID of their network, which `openstack subnet show` has as network_id",
        );
    }
    let resolvers = spec.at("cloudConfig.openstack.router.dnsServers");
    if !resolvers.is_absent() && !borrowed.contains(&false) {
        resolvers.warn(
            "has no effect, since existing subnets are left as they are",
            "set the resolvers on those subnets",
        );
    }
}

fn autoscaler(spec: &Field) {
    let field = spec.at("clusterAutoscaler.enabled");
    if field.boolean() == Some(true) {
        field.refuse_with(
            "the autoscaler cannot make OpenStack's servers",
            "remove it, and size the groups with minSize",
        );
    }
}

/// For each server group, the first instance group in it and the policy that this asks for.
type Policies = BTreeMap<String, (String, Option<String>)>;

/// A server group has one policy, whichever instance groups share it.
fn server_group(root: &Field, settings: GroupSettings, policies: &mut Policies) {
    let own = root.document().name();
    let name = settings.server_group_name.as_deref().unwrap_or(own);
    let (first, policy) = policies
        .entry(name.to_owned())
        .or_insert_with(|| (own.to_owned(), settings.server_group_policy.clone()));
    if *policy != settings.server_group_policy {
        root.at("metadata.annotations")
            .get(group::POLICY)
            .refuse_with(
                format!(
                    "differs from that of {}, which shares the server group {}",
                    quoted(first),
                    quoted(name)
                ),
                "give both the same, or server groups of their own",
            );
    }
}

/// Several control planes should tolerate a zone failure, but cannot if most of them share a zone.
fn shared_zone(manifests: &Manifests, spec: &Spec) -> Option<Problem> {
    let control_planes = spec
        .groups
        .iter()
        .filter(|group| group.role == Role::ControlPlane);
    let zones: Vec<&String> = control_planes
        .filter_map(|group| group.zones.first())
        .collect();
    let share = |zone: &&String| zones.iter().filter(|other| *other == zone).count();
    let zone = zones
        .iter()
        .find(|zone| zones.len() > 1 && share(zone) * 2 > zones.len())?;
    let who = match share(zone) {
        all if all == zones.len() => format!("all {all} control planes"),
        most => format!("{most} of the {} control planes", zones.len()),
    };
    let message = format!("{who} share one zone, {zone}, so the API will not survive its failure");
    let problem = Problem::new(manifests.cluster.place("spec.subnets"), message);
    Some(problem.with_help("if the cloud has three zones, spread them with --control-plane-zones"))
}
