//! Backups of real clusters with one control plane.

use std::fs;

use serde_json::Value;

use super::{NAME, STORE, backups, plans_nothing};
use crate::local::site::Site;
use crate::operator::Operator;
use crate::simulation::Simulation;
use crate::support::{eventually, machines};

const OFTEN: &str = "--set 'spec.etcdClusters[*].manager.backupInterval=10s'";

/// Deletes the local cluster with this ID, even if its state is lost.
struct ClusterCleanup(String);

impl Drop for ClusterCleanup {
    fn drop(&mut self) {
        let flags = format!("--external --cloud local --id {} --yes", self.0);
        Operator::new().kedger(&format!("delete cluster {NAME} {flags}"));
    }
}

fn update(operator: &Operator) {
    operator
        .kedger(&format!("update cluster {NAME} --yes --timeout 3m"))
        .succeeds();
}

/// Waits for a scheduled backup that is not there yet.
fn next_scheduled(operator: &Operator) -> Value {
    let before = backups(operator);
    eventually("a scheduled backup", || {
        let mut all = backups(operator).into_iter();
        all.find(|one| one["reason"] == "scheduled" && !before.contains(one))
            .ok_or_else(|| warnings(operator))
    })
}

fn warnings(operator: &Operator) -> String {
    let validated = operator.kedger(&format!("validate cluster {NAME} --wait 1m -o json"));
    validated.json()["warnings"].to_string()
}

fn await_warning(operator: &Operator, words: &str) {
    eventually(words, || {
        let said = warnings(operator);
        said.contains(words).then_some(()).ok_or(said)
    });
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_local_schedule_outlasts_a_reboot_a_new_key_and_the_loss_of_the_state() {
    let Some(_turn) = machines() else { return };
    let mut operator = Operator::new();
    let flags = format!(
        "--cloud local {OFTEN} --set '{STORE}={}'",
        operator.path("kept").display()
    );
    operator
        .kedger(&format!("create cluster {NAME} {flags} --yes --timeout 3m"))
        .succeeds();
    let site = Site::of(&operator, NAME);
    let _cleanup = ClusterCleanup(
        operator.record(NAME, "cluster")["id"]
            .as_str()
            .unwrap()
            .to_owned(),
    );
    assert_eq!(next_scheduled(&operator)["encrypted"], false);
    assert_eq!(warnings(&operator), "null");
    let asked = operator
        .kedger(&format!("create backup {NAME} -o json"))
        .json();
    assert!(backups(&operator).contains(&asked));
    assert!(
        asked["snapshots"]["main"]["size"].as_u64() > Some(10_000),
        "{asked}"
    );

    site.reboot(&site.machines[0]);
    next_scheduled(&operator);

    operator.variables.push((
        "KEDGER_STATE_PASSPHRASE".into(),
        "correct horse battery".into(),
    ));
    operator.kedger(&format!("encrypt state {NAME}")).succeeds();
    assert_eq!(next_scheduled(&operator)["encrypted"], true);

    fs::remove_dir_all(operator.store()).unwrap();
    operator
        .kedger("recover state --from kept --yes")
        .succeeds();
    plans_nothing(&operator, "");
    operator
        .kedger(&format!("ssh {} --name {NAME} -- true", site.machines[0]))
        .succeeds();
    operator
        .kedger(&format!("delete cluster {NAME} --yes --delete-backups"))
        .succeeds();
    assert_eq!(fs::read_dir(operator.path("kept")).unwrap().count(), 0);
    assert_eq!(site.traces(), [""; 0]);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn only_a_key_that_is_named_reaches_control_planes_and_one_that_is_refused_fails_the_update() {
    let Some(_turn) = machines() else { return };
    let mut simulation = Simulation::start("hetzner --s3 --public-s3 --kubernetes-version=1.34.3");
    let [key, secret] = ["S3_ACCESS_KEY_ID", "S3_SECRET_ACCESS_KEY"]
        .map(|name| simulation.variable(name).to_owned());
    let operator = &mut simulation.operator;
    let plain = operator.variables.clone();
    let with_secret = |secret: &str| {
        let own = [
            ("KEDGER_BACKUP_ACCESS_KEY_ID", key.as_str()),
            ("KEDGER_BACKUP_SECRET_ACCESS_KEY", secret),
        ];
        [
            &plain[..],
            &own.map(|(name, value)| (name.to_owned(), value.to_owned())),
        ]
        .concat()
    };
    let flags = format!(
        "--cloud hetzner --zones fsn1 --networking kubenet --kubernetes-version 1.34.3 {OFTEN}"
    );
    operator
        .kedger(&format!("create cluster {NAME} {flags} --yes --timeout 4m"))
        .succeeds();
    // sudo logs its arguments.
    let pattern = format!("[{}]{}", &secret[..1], &secret[1..]);
    let search = format!(
        "ssh --name {NAME} control-plane -- sudo grep -rl {pattern} /etc /var/lib/kedger* /var/lib/cloud"
    );
    assert_eq!(operator.kedger(&search).stdout, "");
    a_backup_that_only_the_control_plane_has_restores(operator);

    operator.variables = with_secret("not the secret");
    (operator.kedger(&format!("update cluster {NAME} --yes")))
        .fails_saying(&["backup schedule", "SignatureDoesNotMatch"]);
    await_warning(operator, "SignatureDoesNotMatch");

    operator.variables = with_secret(&secret);
    update(operator);
    operator.variables = plain;
    plans_nothing(operator, "");
    assert_ne!(operator.kedger(&search).stdout, "");
    eventually("the timer send a backup", || {
        let backup = next_scheduled(operator);
        backup["onlyOn"].is_null().then_some(()).ok_or(backup)
    });
    assert_eq!(warnings(operator), "null");
    let journal = format!("logs control-plane --name {NAME} --lines 100000");
    let journal = operator.kedger(&journal).succeeds();
    assert!(journal.contains("stored 2") && !journal.contains(&secret));
    operator
        .kedger(&format!("delete cluster {NAME} --yes --delete-backups"))
        .succeeds();
    assert_eq!(simulation.end(), [""; 0]);
}

fn a_backup_that_only_the_control_plane_has_restores(operator: &Operator) {
    operator.kubectl("create configmap before").succeeds();
    // The first may have been under way already.
    let [_, backup] = [(); 2].map(|()| next_scheduled(operator));
    assert!(backup["onlyOn"].is_string(), "{backup}");
    operator.kubectl("delete configmap before").succeeds();
    let restore = format!("restore cluster {NAME} --yes --backup {}", backup["id"]);
    operator.kedger(&restore).succeeds();
    operator.kubectl("get configmap before").succeeds();
}
