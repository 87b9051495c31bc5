//! Slips of the hand, which must reach no cluster that was not named.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use crate::operator::{Operator, Ran};

const NAME: &str = "prod.k8s.local";

/// The cluster is stored, and is kubectl's current one.
fn with_cluster() -> Operator {
    let operator = Operator::new();
    let create = format!("create cluster {NAME} --cloud hetzner --zones fsn1 --dry-run -o yaml");
    operator.write("prod.yaml", operator.kedger(&create).succeeds());
    operator.kedger("create -f prod.yaml").succeeds();
    let context = format!("{{name: {NAME}, context: {{cluster: {NAME}}}}}");
    operator.write(
        ".kube/config",
        format!("current-context: {NAME}\ncontexts: [{context}]\n"),
    );
    operator
}

#[track_caller]
fn refuses(operator: &Operator, command: &str, words: &str) -> String {
    let stored = || fs::read(operator.store().join(NAME).join("manifests.yaml")).unwrap();
    let before = stored();
    let ran = Ran::of(
        operator
            .kedger_command(&command.replace("NAME", NAME))
            .stdin(Stdio::null()),
    );
    assert!(
        ran.status != Some(0) && ran.stderr.contains(words),
        "{command}: {ran:?}"
    );
    assert!(stored() == before, "{command}");
    ran.stderr
}

#[test]
fn an_empty_or_a_conflicting_value_is_refused() {
    let operator = with_cluster();
    for (command, words) in [
        (
            "delete -f prod.yaml --name dev.k8s.local --yes",
            "the manifests are of prod",
        ),
        (
            "replace -f prod.yaml --name dev.k8s.local",
            "the manifests are of prod",
        ),
        ("delete ig nodes-fsn1 --name '' --yes", "is empty"),
        ("delete cluster '' --yes", "is empty"),
        ("delete cluster NAME --state '' --yes", "--state is empty"),
        (
            "delete cluster NAME --external --cloud hetzner --id '' --yes",
            "is empty",
        ),
        (
            "rolling-update cluster --instance-group '' --force --yes",
            "is empty",
        ),
        (
            "rolling-update cluster --instance-group-roles '' --force --yes",
            "the roles are",
        ),
        ("update cluster --instance-group '' --yes", "is empty"),
        ("restore cluster NAME --backup '' --yes", "is empty"),
    ] {
        refuses(&operator, command, words);
    }
}

#[test]
fn a_command_that_loses_data_does_not_take_kubectls_cluster() {
    let operator = with_cluster();
    operator.kedger("get ig nodes-fsn1").succeeds();
    for command in [
        "restore cluster",
        "delete ig nodes-fsn1",
        "delete instance nodes-fsn1-1",
    ] {
        refuses(&operator, &format!("{command} --yes"), "--name");
    }
}

#[test]
fn what_would_fail_or_mislead_later_is_not_stored() {
    let operator = with_cluster();
    let hook = "spec.hooks[0].name=kubelet --set spec.hooks[0].manifest=ExecStart=/bin/true";
    let store = "spec.etcdClusters[*].backups.backupStore=s3://me:hunter2@bucket";
    for (setting, words) in [
        (
            "spec.deletionProtecton=true",
            "did you mean deletionProtection?",
        ),
        (hook, "one of kedger's own units"),
        (store, "KEDGER_BACKUP_ACCESS_KEY_ID"),
    ] {
        let said = refuses(
            &operator,
            &format!("edit cluster NAME --set {setting}"),
            words,
        );
        assert!(!said.contains("hunter2"), "{said}");
    }
    let manifests = fs::read_to_string(operator.path("prod.yaml")).unwrap();
    operator.write(
        "open.yaml",
        manifests.replace("rbac: {}", "alwaysAllow: {}"),
    );
    refuses(&operator, "replace -f open.yaml", "an administrator");
    refuses(&operator, "edit cluster NAME", "no terminal");
}

#[test]
fn a_misspelling_that_is_stored_already_stops_no_other_edit() {
    let operator = with_cluster();
    let path = operator.store().join(NAME).join("manifests.yaml");
    let text = fs::read_to_string(&path).unwrap();
    fs::write(
        path,
        text.replacen("\nspec:\n", "\nspec:\n  deletionProtecton: true\n", 1),
    )
    .unwrap();
    let edited = operator.kedger("edit cluster --set spec.updatePolicy=external");
    assert!(edited.stderr.contains("did you mean"), "{edited:?}");
    edited.succeeds();
}

#[test]
fn a_move_to_the_same_store_is_refused_and_one_that_has_ended_says_so() {
    let operator = with_cluster();
    symlink(operator.store(), operator.path("link")).unwrap();
    for to in ["link", ".local/state/../state/kedger"] {
        refuses(
            &operator,
            &format!("move cluster NAME --to {to} --yes"),
            "is to be moved from",
        );
    }
    let move_away = format!("move cluster {NAME} --to moved --yes");
    operator.kedger(&move_away).succeeds();
    operator.kedger(&move_away).fails_saying(&["moved already"]);
}
