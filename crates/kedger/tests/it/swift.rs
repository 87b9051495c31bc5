//! The state and backups in a real Swift.

use serde_json::json;

use crate::openstack::cloud::{Cloud, text};
use crate::operator::{Operator, Ran};
use crate::simulation::Simulation;
use crate::support::eventually;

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

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_control_plane_sends_backups_to_swift_and_the_cluster_is_restored_and_recovered_from_there() {
    let Some(mut cloud) = Cloud::start("--swift --tls --kubernetes-version=1.34.3") else {
        return;
    };
    let request = format!(
        "POST identity/users/{}/application_credentials",
        cloud.user_id()
    );
    let made = cloud.ask(
        &request,
        json!({ "application_credential": { "name": "backups" } }),
    );
    let made = &made["application_credential"];
    let variables = [
        ("KOPS_STATE_STORE", "swift://state"),
        (
            "KEDGER_BACKUP_OS_APPLICATION_CREDENTIAL_ID",
            text(&made["id"]),
        ),
        (
            "KEDGER_BACKUP_OS_APPLICATION_CREDENTIAL_SECRET",
            text(&made["secret"]),
        ),
    ];
    let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
    cloud.simulation.operator.variables.extend(variables);
    let often = "--set 'spec.etcdClusters[*].manager.backupInterval=30s'";
    let flags = format!("--node-count 1 {often} --yes --timeout 10m");
    cloud.create(NAME, &flags).succeeds();

    let operator = cloud.operator();
    let stored = || {
        let all = cloud.kedger(&format!("get backups {NAME} -o json")).json();
        let all = all.as_array().unwrap().iter();
        let sent = all.filter(|one| one["reason"] == "scheduled" && one["onlyOn"].is_null());
        sent.count()
    };
    eventually("the timer send a backup", || {
        (stored() > 1).then_some(()).ok_or("only the first")
    });
    operator.kubectl("create configmap before").succeeds();
    let backup = cloud
        .kedger(&format!("create backup {NAME} -o json"))
        .json();
    operator.kubectl("delete configmap before").succeeds();
    let restore = format!("restore cluster {NAME} --yes --backup {}", backup["id"]);
    cloud.kedger(&restore).succeeds();
    operator.kubectl("get configmap before").succeeds();

    let recover = "recover state --from swift://state --state recovered --yes";
    cloud.kedger(recover).succeeds();
    assert!(
        operator
            .path("recovered")
            .join(NAME)
            .join("keys.record.json")
            .exists()
    );
    cloud
        .kedger(&format!("delete cluster {NAME} --yes --delete-backups"))
        .succeeds();
    let objects = cloud.simulation.sh("openstack object list state -f value");
    assert_eq!(objects.succeeds(), "");
    assert_eq!(cloud.simulation.end(), ["application_credential backups"]);
}
