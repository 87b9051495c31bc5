//! Manifest checks that need no access to the project.

use kedger_cloud::check_ssh_access;
use kedger_spec::{Document, Field, Problem, Spec, check_cloud_name, inspect};
use serde_json::Value;

use crate::layout::is_private;

/// Names a key of the project that servers get beside the cluster's own.
pub(crate) const SSH_KEY_NAME: &str = "sshKeyName";
pub(crate) const BALANCER_TYPE: &str = "cloudConfig.hetzner.loadBalancerType";

pub(crate) fn problems(cluster: &Document) -> Vec<Problem> {
    let checks = [
        network_zones,
        network_range,
        subnet_ids,
        ssh_access,
        key_name,
        balancer_type,
    ];
    let spec = &cluster.value()["spec"];
    checks
        .iter()
        .flat_map(|check| check(cluster, spec))
        .collect()
}

/// Locations that are not listed here are left to preflight, so that a new one needs no release.
fn network_zone(location: &str) -> Option<&'static str> {
    match location {
        "fsn1" | "nbg1" | "hel1" => Some("eu-central"),
        "ash" => Some("us-east"),
        "hil" => Some("us-west"),
        "sin" => Some("ap-southeast"),
        _ => None,
    }
}

/// Each side is a location and its network zone.
pub(crate) fn mixed_zones(one: (&str, &str), other: (&str, &str)) -> String {
    format!(
        "{} ({}) and {} ({}) are in different network zones and cannot share a private network",
        one.0, one.1, other.0, other.1
    )
}

pub(crate) const ONE_ZONE: &str =
    "choose locations of one network zone, such as fsn1, nbg1 and hel1";

fn items(list: &Value) -> impl Iterator<Item = (usize, &Value)> {
    list.as_array().into_iter().flatten().enumerate()
}

fn network_zones(cluster: &Document, spec: &Value) -> Vec<Problem> {
    let mut known = items(&spec["subnets"]).filter_map(|(index, subnet)| {
        let location = subnet["zone"].as_str()?;
        Some((index, (location, network_zone(location)?)))
    });
    let clash = known.next().and_then(|(_, first)| {
        let (index, other) = known.find(|(_, other)| other.1 != first.1)?;
        Some(cluster.problem(
            &format!("spec.subnets[{index}].zone"),
            mixed_zones(first, other),
        ))
    });
    clash
        .map(|problem| problem.with_help(ONE_ZONE))
        .into_iter()
        .collect()
}

fn network_range(cluster: &Document, spec: &Value) -> Vec<Problem> {
    let range = spec["networkCIDR"]
        .as_str()
        .and_then(|text| text.parse().ok());
    let wrong = range.filter(|&range| !is_private(range) || range.prefix_len() > 24);
    let problem = wrong.map(|range| {
        cluster
            .problem(
                "spec.networkCIDR",
                format!("Hetzner has no networks like {range}"),
            )
            .with_help("choose a /24 or more of 10.0.0.0/8, 172.16.0.0/12 or 192.168.0.0/16")
    });
    problem.into_iter().collect()
}

fn subnet_ids(cluster: &Document, spec: &Value) -> Vec<Problem> {
    let borrowed = items(&spec["subnets"]).filter(|(_, subnet)| !subnet["id"].is_null());
    let problems = borrowed.map(|(index, _)| {
        cluster
            .problem(
                &format!("spec.subnets[{index}].id"),
                "Hetzner's subnets have no IDs",
            )
            .with_help("remove it; to use an existing subnet, give its cidr and spec.networkID")
    });
    problems.collect()
}

fn ssh_access(cluster: &Document, _: &Value) -> Vec<Problem> {
    inspect(cluster, |root| check_ssh_access(&root.get("spec"))).errors
}

/// The name or ID in `sshKeyName`. An ID without quotes is a number.
pub(crate) fn named_key(spec: &Spec) -> Option<String> {
    match spec.settings.get(SSH_KEY_NAME)? {
        Value::String(name) => (!name.is_empty()).then(|| name.clone()),
        id => id.as_u64().map(|id| id.to_string()),
    }
}

fn key_name(cluster: &Document, spec: &Value) -> Vec<Problem> {
    let name = &spec[SSH_KEY_NAME];
    let problem = (!name.is_null() && !name.is_string() && !name.is_u64()).then(|| {
        cluster.problem(
            &format!("spec.{SSH_KEY_NAME}"),
            "must be the name or ID of an SSH key of the project",
        )
    });
    problem.into_iter().collect()
}

fn balancer_type(cluster: &Document, _: &Value) -> Vec<Problem> {
    let read = |root: &Field| {
        root.get("spec")
            .at(BALANCER_TYPE)
            .text_that(check_cloud_name)
    };
    inspect(cluster, read).errors
}
