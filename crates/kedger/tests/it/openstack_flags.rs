//! Operators' command lines for OpenStack, as far as they go without a cloud.

use std::fs;

use serde_json::{Value, json};

use crate::operator::Operator;
use crate::support::shared;

/// The manifests of a command line, and its warnings.
fn dry_run(case: &str) -> Option<(Value, String)> {
    let arguments = fs::read_to_string(shared(case)?).unwrap();
    let ran = Operator::new().kedger(&format!("{} --dry-run -o json", arguments.trim()));
    let warnings = ran.stderr.clone();
    Some((ran.json(), warnings))
}

#[test]
fn a_private_cluster_in_one_zone_is_drafted_without_credentials() {
    let Some((documents, warnings)) = dry_run("cases/3-openstack/create.args") else {
        return;
    };
    assert!(
        warnings.contains("all 3 control planes share one zone"),
        "{warnings}"
    );
    let spec = &documents[0]["spec"];
    let config = &spec["cloudConfig"]["openstack"];
    assert_eq!(config["loadbalancer"]["useOctavia"], true);
    assert_eq!(config["blockStorage"]["ignore-volume-az"], true);
    assert_eq!(config["router"], json!({"externalNetwork": "int-net"}));
    assert_eq!(spec["subnets"][0]["cidr"], "10.1.128.0/17");
    assert_eq!(documents[1]["spec"]["role"], "Bastion");
}

#[test]
fn an_empty_balancer_type_asks_for_no_balancer() {
    let Some((documents, _)) = dry_run("cases/operators/openstack-no-load-balancer.args") else {
        return;
    };
    let config = &documents[0]["spec"]["cloudConfig"]["openstack"];
    assert_eq!(config["router"]["externalNetwork"], "Uplink");
    assert!(config["loadbalancer"].is_null());
}
