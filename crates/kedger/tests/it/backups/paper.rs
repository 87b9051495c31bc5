//! The copy of the state, and what other commands do with backups, on machines that never boot.

use std::fs;
use std::path::{Path, PathBuf};

use super::{NAME, STORE, backups, plans_nothing};
use crate::operator::Operator;
use crate::simulation::Simulation;

const PHASE: &str = "--phase infrastructure";

fn build(operator: &Operator, flags: &str) {
    let create = format!("create cluster {NAME} --cloud hetzner --zones fsn1 {flags}");
    operator.kedger(&create).succeeds();
    operator
        .kedger(&format!("update cluster {NAME} {PHASE} --yes"))
        .succeeds();
}

/// Gives the cluster what counts as a backup to commands that only list, and says where.
fn plant_backup(operator: &Operator, store: &Path) -> PathBuf {
    let archive = store.join(operator.record(NAME, "cluster")["id"].as_str().unwrap());
    let index = archive.join("20260314T091500Z-asked.json");
    fs::write(&index, "{").unwrap();
    index
}

#[test]
fn a_lost_state_is_recovered_as_the_last_command_left_it() {
    let mut simulation = Simulation::start("hetzner --machines paper");
    let operator = &simulation.operator;
    build(
        operator,
        &format!("--set '{STORE}={}'", operator.path("kept").display()),
    );
    operator
        .kedger(&format!("create keypair all --name {NAME}"))
        .succeeds();
    let before = ["cluster", "keys"].map(|record| operator.record(NAME, record));
    operator
        .kedger("recover state --from kept --yes")
        .fails_saying(&["exists already"]);
    fs::remove_dir_all(operator.store()).unwrap();

    operator
        .kedger("recover state --from nowhere --yes")
        .fails_saying(&["no copy"]);
    operator
        .kedger("recover state --from kept --name other --yes")
        .fails_saying(&["no copy", NAME]);
    assert!(
        operator
            .kedger("recover state --from kept")
            .succeeds()
            .contains("can be recovered")
    );
    assert!(!operator.store().exists());
    operator
        .kedger("recover state --from kept --yes")
        .succeeds();
    assert_eq!(
        ["cluster", "keys"].map(|record| operator.record(NAME, record)),
        before
    );
    plans_nothing(operator, PHASE);

    operator
        .kedger(&format!("delete cluster {NAME} --yes"))
        .succeeds();
    assert_eq!(fs::read_dir(operator.path("kept")).unwrap().count(), 0);
    assert_eq!(simulation.end(), [""; 0]);
}

#[test]
fn no_plain_keys_stay_beside_the_state_once_it_is_encrypted_or_deleted() {
    let mut simulation = Simulation::start("hetzner --machines paper");
    let operator = &mut simulation.operator;
    build(operator, "");
    let kept = operator.path("kept");
    operator
        .kedger(&format!(
            "edit cluster {NAME} --set '{STORE}={}'",
            kept.display()
        ))
        .succeeds();
    let id = operator.record(NAME, "cluster")["id"]
        .as_str()
        .unwrap()
        .to_owned();
    operator.variables.push((
        "KEDGER_STATE_PASSPHRASE".into(),
        "correct horse battery".into(),
    ));
    operator.kedger(&format!("encrypt state {NAME}")).succeeds();
    operator.variables.pop();

    for store in [operator.store().join(NAME).join("backups"), kept] {
        let files = fs::read_dir(store.join(&id))
            .unwrap()
            .map(|file| file.unwrap().path());
        let copies: Vec<_> = files
            .filter(|file| file.extension() == Some("json".as_ref()))
            .collect();
        assert_eq!(copies.len(), 3);
        for copy in copies {
            let recover = format!("recover state --state elsewhere --from {}", copy.display());
            operator
                .kedger(&recover)
                .fails_saying(&["no passphrase is given"]);
        }
    }
    operator.variables.push((
        "KEDGER_STATE_PASSPHRASE".into(),
        "correct horse battery".into(),
    ));
    operator
        .kedger(&format!("delete cluster {NAME} --yes"))
        .succeeds();
    assert!(!operator.store().join(NAME).exists());
}

#[test]
fn with_a_store_that_is_not_applied_backups_are_beside_the_state_for_delete_too() {
    let simulation = Simulation::start("hetzner --machines paper");
    let operator = &simulation.operator;
    build(operator, &format!("--set '{STORE}=gs://elsewhere'"));
    let planted = plant_backup(operator, &operator.store().join(NAME).join("backups"));
    let delete = format!("delete cluster {NAME} --delete-backups --yes");
    operator.kedger(&delete).succeeds();
    assert!(!planted.exists());
}

#[test]
fn backups_move_with_the_state_outlast_the_cluster_and_leave_its_name_free() {
    let simulation = Simulation::start("hetzner --machines paper");
    let operator = &simulation.operator;
    let (beside, delete) = (
        operator.store().join(NAME).join("backups"),
        format!("delete cluster {NAME} --yes"),
    );
    build(operator, "");
    let first = plant_backup(operator, &beside);
    let listed = operator.kedger(&format!("get backups {NAME}"));
    assert!(
        listed.stderr.contains("its index is cut short"),
        "{listed:?}"
    );

    operator
        .kedger(&format!("move cluster {NAME} --to moved --yes"))
        .succeeds();
    assert!(!operator.store().join(NAME).exists());
    let back = format!(
        "move cluster {NAME} --state moved --to {} --yes",
        operator.store().display()
    );
    operator.kedger(&back).succeeds();
    let said = operator.kedger(&delete).succeeds();
    assert!(
        said.contains(first.parent().unwrap().to_str().unwrap()),
        "{said}"
    );
    operator
        .kedger("get clusters")
        .succeeds_saying(&["no clusters"]);

    build(operator, "");
    assert!(backups(operator).is_empty());
    let second = plant_backup(operator, &beside);
    fs::write(second.with_file_name(".kedger-new-cut-off"), "").unwrap();
    let recover = format!(
        "recover state --state elsewhere --from {}",
        operator.store().display()
    );
    operator
        .kedger(&recover)
        .fails_saying(&["several clusters"]);
    operator
        .kedger(&format!("{delete} --delete-backups"))
        .succeeds();
    assert!(first.exists() && !second.parent().unwrap().exists());
}
