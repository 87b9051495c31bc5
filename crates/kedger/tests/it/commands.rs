//! The commands that need no machine.

mod urls;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::operator::{Operator, Ran};
use crate::support::has;

const NAME: &str = "a.k8s.local";

/// An operator who has stored a 3+2 cluster and built nothing.
fn stored() -> Operator {
    let operator = Operator::new();
    let flags = "--cloud local --control-plane-count 3 --node-count 2 --dry-run -o yaml";
    operator.write(
        "cluster.yaml",
        operator
            .kedger(&format!("create cluster {NAME} {flags}"))
            .succeeds(),
    );
    assert!(!operator.store().exists(), "a dry run stores nothing");
    operator.kedger("create -f cluster.yaml").succeeds();
    operator
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths
        .flat_map(|path| {
            if path.is_dir() {
                files_below(&path)
            } else {
                vec![path]
            }
        })
        .collect();
    files.sort();
    files
}

fn words(text: &str) -> Vec<Vec<&str>> {
    text.lines()
        .map(|line| line.split_whitespace().collect())
        .collect()
}

#[test]
fn the_version_is_the_packages() {
    assert_eq!(
        Operator::new().kedger("version --short").succeeds().trim(),
        env!("CARGO_PKG_VERSION")
    );
}

#[test]
fn get_shows_what_was_stored() {
    let operator = stored();
    assert_eq!(
        words(&operator.kedger("get clusters").succeeds()),
        [["NAME", "CLOUD", "ZONES"], [NAME, "local", "local"]]
    );
    let groups = operator
        .kedger(&format!("get ig nodes-local --name {NAME}"))
        .succeeds();
    assert_eq!(
        words(&groups),
        [
            ["NAME", "ROLE", "MACHINETYPE", "MIN", "MAX", "ZONES"],
            ["nodes-local", "Node", "container", "2", "2", "local"]
        ]
    );
    assert_eq!(
        operator
            .kedger(&format!("get cluster {NAME} -o json"))
            .json()["spec"]["networking"],
        json!({ "kubenet": {} })
    );
    assert_eq!(
        operator
            .kedger(&format!("get {NAME} -o json"))
            .json()
            .as_array()
            .unwrap()
            .len(),
        5
    );
    operator
        .kedger(&format!("get ig absent --name {NAME}"))
        .fails_saying(&["absent", "nodes-local"]);
}

#[test]
fn what_get_prints_can_be_created_in_another_store() {
    let operator = stored();
    let text = operator
        .kedger(&format!("get all {NAME} -o yaml"))
        .succeeds();
    operator.write("again.yaml", &text);
    operator
        .kedger("create -f again.yaml --state ~/other")
        .succeeds();
    let again = operator
        .kedger(&format!("get all {NAME} -o yaml --state ~/other"))
        .succeeds();
    assert_eq!(again, text.replace(".local/state/kedger", "other"));
}

#[test]
fn the_state_is_private_and_not_mistaken_for_kops() {
    let operator = stored();
    let folder = operator.store().join(NAME);
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&folder), 0o700);
    assert!(
        files_below(&folder)
            .iter()
            .all(|file| mode(file) == 0o600 && !file.ends_with("config"))
    );
}

#[test]
fn creating_a_cluster_twice_keeps_the_first_ones_keys() {
    let operator = stored();
    let keys = operator.record(NAME, "keys");
    operator
        .kedger("create -f cluster.yaml")
        .fails_saying(&[NAME, "already"]);
    assert_eq!(operator.record(NAME, "keys"), keys);
}

#[test]
fn a_store_in_a_newer_format_is_left_alone() {
    let operator = stored();
    fs::write(operator.store().join(NAME).join("format"), "99\n").unwrap();
    operator
        .kedger(&format!("delete cluster {NAME} --yes"))
        .fails_saying(&["99"]);
    assert!(
        operator
            .store()
            .join(NAME)
            .join("keys.record.json")
            .exists()
    );
}

#[test]
fn a_preview_shows_the_plan_and_changes_nothing() {
    if !has(rustix::process::geteuid().is_root(), "root") {
        return;
    }
    let operator = stored();
    let state = || {
        files_below(&operator.store())
            .iter()
            .map(|file| fs::read(file).unwrap())
            .collect::<Vec<_>>()
    };
    let before = state();
    let plan = operator
        .kedger(&format!("update cluster {NAME} -o json"))
        .json();
    let changes = plan["changes"].as_array().unwrap();
    let count = |kind: &str| {
        changes
            .iter()
            .filter(|change| change["kind"] == kind && change["action"] == "create")
            .count()
    };
    assert_eq!(
        ["network", "balancer", "machine", "volume", "route"].map(count),
        [1, 1, 5, 6, 5]
    );
    let text = operator
        .kedger(&format!("update cluster {NAME} -v"))
        .succeeds();
    assert!(
        changes
            .iter()
            .all(|change| text.contains(change["name"].as_str().unwrap())),
        "{text}"
    );
    assert_eq!(
        operator
            .kedger(&format!("update cluster {NAME} --detailed-exitcode"))
            .status,
        Some(2)
    );
    assert_eq!(state(), before);
}

#[test]
fn a_cluster_that_was_never_built_cannot_be_used_and_can_be_deleted() {
    let operator = stored();
    for command in ["validate cluster", "export kubeconfig --admin"] {
        operator
            .kedger(&format!("{command} --name {NAME}"))
            .fails_saying(&["not been built", "--yes"]);
    }
    operator
        .kedger(&format!("delete cluster {NAME}"))
        .succeeds();
    assert!(
        operator.store().join(NAME).exists(),
        "a preview deletes nothing"
    );
    operator
        .kedger(&format!("delete cluster {NAME} --yes"))
        .succeeds();
    assert!(!operator.store().join(NAME).exists());
}

#[test]
fn render_writes_each_machines_files_and_no_secret() {
    let operator = stored();
    Ran::of(
        operator
            .kedger_command(&format!("toolbox render --name {NAME} --out out"))
            .env("PATH", "/absent"),
    )
    .succeeds();
    assert_eq!(fs::read_dir(operator.path("out")).unwrap().count(), 5);
    let files = files_below(&operator.path("out"));
    let secrets_key = operator.record(NAME, "keys")["secretsKey"]
        .as_str()
        .unwrap()
        .to_owned();
    for file in &files {
        let text = fs::read_to_string(file).unwrap();
        assert!(
            !text.contains("PRIVATE KEY") && !text.contains(&secrets_key),
            "{}",
            file.display()
        );
    }
    let ending = |path: &str| {
        files
            .iter()
            .filter(|file| file.ends_with(path))
            .collect::<Vec<_>>()
    };
    assert_eq!(ending("etc/systemd/system/kubelet.service").len(), 5);
    let members = ending("var/lib/kedger/etcd-main.founders");
    assert_eq!(members.len(), 3);
    assert!(
        fs::read_to_string(members[0])
            .unwrap()
            .contains("etcd-3=https://192.0.2.12:2380")
    );
}
