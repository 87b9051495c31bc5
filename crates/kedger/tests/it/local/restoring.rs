//! Clusters that come back from a backup.

use super::members::{NAME, build, is_whole, update};
use crate::operator::Operator;
use crate::support::{eventually, machines};

/// Gives the command that restores this very backup.
fn back_up(operator: &Operator) -> String {
    let backup = operator
        .kedger(&format!("create backup --name {NAME} -o json"))
        .json();
    operator.kubectl("create configmap later").succeeds();
    format!("{} --backup {}", restore(), backup["id"])
}

fn restore() -> String {
    format!("restore cluster {NAME} --yes --timeout 4m")
}

fn is_restored(operator: &Operator, control_planes: usize) {
    is_whole(operator, control_planes);
    operator
        .kubectl("get configmap later")
        .fails_saying(&["NotFound"]);
}

#[test]
fn after_the_loss_of_every_machine_and_volume_a_restore_brings_objects_and_secrets_back() {
    let Some(_turn) = machines() else { return };
    let (operator, site) = build(1, 1);
    back_up(&operator);
    site.machines
        .iter()
        .for_each(|machine| site.destroy(machine));
    operator
        .kedger(&update())
        .fails_saying(&["kedger restore cluster"]);

    let record = operator.record(NAME, "cluster");
    let plan = operator
        .kedger(&format!("restore cluster {NAME}"))
        .succeeds();
    assert!(plan.contains("start again from the backup"), "{plan}");
    operator
        .kedger(&format!("{} --backup none", restore()))
        .fails_saying(&["none"]);
    assert_eq!(operator.record(NAME, "cluster"), record);

    operator.kedger(&restore()).succeeds();
    is_restored(&operator, 1);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn without_a_quorum_an_update_founds_nothing_and_a_restore_repairs_the_cluster() {
    let Some(_turn) = machines() else { return };
    let (operator, site) = build(3, 0);
    back_up(&operator);
    site.machines[..2]
        .iter()
        .for_each(|machine| site.destroy(machine));
    operator
        .kedger(&update())
        .fails_saying(&["lost its quorum", "kedger restore cluster"]);
    for machine in &site.machines[..2] {
        site.run(machine, "test ! -e /mnt/etcd-main/data")
            .succeeds();
    }
    operator.kedger(&restore()).succeeds();
    is_restored(&operator, 3);
    site.run(&site.machines[2], "test -d /mnt/etcd-main/data.old/member")
        .succeeds();
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_killed_restore_carries_on_and_keeps_what_was_written_since_its_data_was_in_place() {
    let Some(_turn) = machines() else { return };
    let (operator, _) = build(1, 0);
    let ghost = r#"{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "ghost"}}"#;
    operator.write("ghost.json", ghost);
    operator.kubectl("create -f ghost.json").succeeds();
    let restore = back_up(&operator);
    operator.kubectl("delete node ghost").succeeds();
    // The backup knows neither this worker, nor the key that Secrets have from now on.
    for command in [
        "create instancegroup late --edit=false",
        "create keypair secrets-encryption",
        "update cluster --yes",
        "promote keypair secrets-encryption",
        "update cluster --yes",
        "distrust keypair secrets-encryption",
        "update cluster --yes",
    ] {
        operator
            .kedger(&format!("{command} --name {NAME}"))
            .succeeds();
    }
    let nodes = operator.kubectl("get nodes -o name").succeeds();
    let version = "get configmap later -o jsonpath={.metadata.resourceVersion}";
    let version = operator.kubectl(version).succeeds();

    for moment in [
        "unpacking the backup",
        "stopping the API",
        "main: starting",
        "in the backup",
    ] {
        operator.kill_at(&restore, moment);
    }
    eventually("a write", || {
        operator.kubectl("create configmap since").result()
    });
    operator.kedger(&restore).succeeds();
    is_restored(&operator, 1);
    operator.kubectl("get configmap since").succeeds();
    assert_eq!(operator.kubectl("get nodes -o name").succeeds(), nodes);
    let watch = format!(
        "get --raw '/api/v1/configmaps?watch=1&timeoutSeconds=2&resourceVersion={version}'"
    );
    assert!(operator.kubectl(&watch).succeeds().contains("Expired"));
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_restore_can_be_called_off_until_it_stops_something_and_does_without_dropped_control_planes() {
    let Some(_turn) = machines() else { return };
    let (operator, site) = build(3, 0);
    let restore = back_up(&operator);
    let abandon = format!("restore cluster {NAME} --abandon");
    operator.kill_at(&restore, "data of etcd");
    assert!(operator.kedger(&abandon).succeeds().contains("called off"));
    operator.kedger(&update()).succeeds();
    operator.kubectl("get configmap later").succeeds();

    site.destroy(&site.machines[1]);
    site.destroy(&site.machines[2]);
    for number in [2, 3] {
        let delete =
            format!("delete instancegroup control-plane-local-{number} --name {NAME} --yes");
        operator
            .kedger(&delete)
            .fails_saying(&["kedger restore cluster"]);
    }
    operator.kill_at(&restore, "stopping the API");
    operator.kedger(&abandon).fails_saying(&["too far"]);
    operator.kedger(&update()).succeeds();
    is_restored(&operator, 1);
}
