//! The configuration that the command writes, on the other clouds.

use super::desk::{Desk, TERRAFORM};
use crate::openstack::cloud::Cloud;
use crate::support::machines;

const WRITE: &str = "update cluster harbour --target terraform --out .";

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_local_cluster_outlives_the_provider_that_made_it() {
    let Some(desk) = Desk::real(TERRAFORM) else {
        return;
    };
    let create = "create cluster harbour --cloud local --node-count 0 --kubernetes-version 1.34.3";
    desk.kedger(create).succeeds();
    desk.kedger(WRITE).succeeds();
    desk.run("init").succeeds();
    // Nothing else would remove its machine, so the destroy comes before any assertion.
    let applied = desk.run("apply -auto-approve");
    let nodes =
        desk.sh("terraform output -raw kubeconfig >config; kubectl --kubeconfig config get nodes");
    let plan = desk.run("plan -detailed-exitcode");
    desk.run("destroy -auto-approve").succeeds();
    applied.succeeds();
    assert!(nodes.succeeds().contains(" Ready "));
    plan.succeeds();
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn resources_on_openstack_are_made_and_destroyed() {
    let paper = "openstack --machines paper --kubernetes-version none";
    let Some(desk) = machines().and_then(|turn| Desk::start(TERRAFORM, paper, Some(turn))) else {
        return;
    };
    desk.kedger(&Cloud::creation("harbour", "")).succeeds();
    desk.kedger(WRITE).succeeds();
    desk.stop_at_infrastructure();
    desk.run("init").succeeds();
    desk.apply();
    let machines = desk.kedger_on_state("get instances").succeeds();
    assert!(machines.contains("nodes-zone-1"), "{machines}");
    desk.has_nothing_to_change();
    desk.run("destroy -auto-approve").succeeds();
    assert_eq!(desk.end(), [""; 0]);
}
