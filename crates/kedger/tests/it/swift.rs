//! The state and backups in a real Swift.

use serde_json::json;

use crate::operator::{Operator, Ran};
use crate::simulation::Simulation;

const NAME: &str = "heron.k8s.local";
/// With every flag given, it needs no cloud. The store's address says that it is OpenStack.
const DRY_RUN: &str = "create cluster heron.k8s.local --zones nova --image debian-13 \
    --control-plane-size medium --node-size medium --os-ext-net outside \
    --state swift://heron-state --dry-run";

#[test]
fn a_dry_run_needs_no_login_and_any_other_command_asks_for_one() {
    let operator = Operator::new();
    let manifests = operator.kedger(&format!("{DRY_RUN} -o yaml")).succeeds();
    assert!(
        manifests.contains("cloudProvider: openstack"),
        "{manifests}"
    );
    assert!(manifests.contains(&format!("configBase: swift://heron-state/{NAME}")));
    (operator.kedger("get clusters --state swift://heron-state")).fails_saying(&[
        "swift://heron-state",
        "OS_AUTH_URL",
        "openrc",
    ]);
}

#[test]
fn commands_keep_a_state_in_swift_with_the_clouds_login() {
    let flags = "--only-swift --machines=paper --kubernetes-version=none";
    let mut simulation = Simulation::start(&format!("openstack {flags}"));
    let operator = &simulation.operator;
    let manifests = operator.kedger(&format!("{DRY_RUN} -o yaml")).succeeds();
    operator.write("cluster.yaml", &manifests);
    a_state_moves_in_and_out_and_must_be_encrypted_over_http(&simulation);
    a_wrong_login_is_named(operator);
    kops_clusters_are_imported(&simulation, &manifests);
    assert_eq!(simulation.end(), [""; 0]);
}

fn with(operator: &Operator, variables: &[(&str, &str)], arguments: &str) -> Ran {
    Ran::of((operator.kedger_command(arguments)).envs(variables.iter().copied()))
}

fn a_state_moves_in_and_out_and_must_be_encrypted_over_http(simulation: &Simulation) {
    let operator = &simulation.operator;
    let inwards = format!("move cluster {NAME} --to swift://state/team --yes");
    operator.kedger("create -f cluster.yaml").succeeds();
    (operator.kedger(&inwards)).fails_saying(&["plain text", "KEDGER_SWIFT_ALLOW_HTTP"]);
    let record = operator.record(NAME, "cluster");

    let secret = [("KEDGER_STATE_PASSPHRASE", "correct horse battery")];
    with(operator, &secret, &format!("encrypt state {NAME}")).succeeds();
    let lagging = json!({ "listings_lag": true }).to_string();
    std::fs::write(simulation.variable("KEDGER_SIM_SETTINGS"), lagging).unwrap();
    with(operator, &secret, &inwards).succeeds();
    assert!(!operator.store().join(NAME).exists());

    let mut get = operator.kedger_command(&format!("get cluster {NAME} -o json"));
    for (name, _) in operator
        .variables
        .iter()
        .filter(|it| it.0.starts_with("OS_"))
    {
        get.env_remove(name);
    }
    get.envs(secret).envs([
        ("KOPS_STATE_STORE", "swift://state/team"),
        ("OS_CLOUD", "user"),
        (
            "OS_CLIENT_CONFIG_FILE",
            simulation.variable("KEDGER_SIM_CLOUDS"),
        ),
    ]);
    let base = &Ran::of(&mut get).json()["spec"]["configBase"];
    assert_eq!(base, &format!("swift://state/team/{NAME}"));

    let outwards = format!(
        "move cluster {NAME} --state swift://state/team --to {} --yes",
        operator.store().display()
    );
    with(operator, &secret, &outwards).succeeds();
    with(operator, &secret, &format!("decrypt state {NAME} --yes")).succeeds();
    assert_eq!(operator.record(NAME, "cluster"), record);
    std::fs::write(simulation.variable("KEDGER_SIM_SETTINGS"), "{}").unwrap();
}

fn a_wrong_login_is_named(operator: &Operator) {
    let get = |variable| with(operator, &[variable], "get clusters --state swift://state");
    let said = get(("OS_PASSWORD", "hunter2")).fails_saying(&["swift://state", "the password"]);
    assert!(!said.contains("hunter2"));
    get(("OS_REGION_NAME", "south")).fails_saying(&["no Swift in region", "RegionOne"]);
}

fn kops_clusters_are_imported(simulation: &Simulation, manifests: &str) {
    let operator = &simulation.operator;
    let documents = manifests.split("\n---\n").enumerate();
    for (index, document) in documents.filter(|it| !it.1.contains("kind: SSHCredential")) {
        match index {
            0 => operator.write(&format!("{NAME}/config"), document),
            _ => operator.write(&format!("{NAME}/instancegroup/{index}"), document),
        }
    }
    let upload = format!("swift upload heron-state {NAME}");
    let programs = "$(dirname \"$(realpath \"$(command -v openstack)\")\")";
    simulation.sh(&format!("{programs}/{upload}")).succeeds();
    let imported = operator.kedger("import kops --state swift://heron-state");
    let imported = imported.succeeds();
    let count = |kind: &str| imported.matches(&format!("kind: {kind}\n")).count();
    assert_eq!(
        ["Cluster", "InstanceGroup"].map(count),
        [1, 2],
        "{imported}"
    );
}
