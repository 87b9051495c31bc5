//! `kedger replace -f`

use std::fs;

use serde_json::{Value, json};

use crate::operator::{Operator, Ran};

const NAME: &str = "a.k8s.local";

fn manifests(operator: &Operator) -> String {
    let flags = "--cloud local --node-count 2 --dry-run -o yaml";
    operator
        .kedger(&format!("create cluster {NAME} {flags}"))
        .succeeds()
}

fn with_cluster() -> Operator {
    let operator = Operator::new();
    operator.write("first.yaml", manifests(&operator));
    operator.kedger("create -f first.yaml").succeeds();
    operator
}

fn stored(operator: &Operator) -> String {
    operator
        .kedger(&format!("get all --name {NAME} -o yaml"))
        .succeeds()
}

fn replace(operator: &Operator, text: &str, flags: &str) -> Ran {
    operator.write("new.yaml", text);
    operator.kedger(&format!("replace -f new.yaml {flags}"))
}

fn group(operator: &Operator, name: &str) -> Value {
    operator
        .kedger(&format!("get ig {name} --name {NAME} -o json"))
        .json()
}

#[test]
fn only_what_differs_changes() {
    let operator = with_cluster();
    let (before, keys) = (stored(&operator), operator.record(NAME, "keys"));
    let text = manifests(&operator);
    replace(&operator, &text, "").succeeds();
    assert_eq!(stored(&operator), before);

    let said = replace(&operator, &text.replace("Size: 2", "Size: 4"), "").succeeds();
    assert!(said.contains("Stored instancegroup/nodes-local"), "{said}");
    let nodes = group(&operator, "nodes-local");
    assert_eq!(nodes["spec"]["minSize"], 4);
    assert_eq!(nodes["metadata"]["generation"], 1);
    assert_eq!(stored(&operator).matches("generation").count(), 1);
    assert_eq!(operator.record(NAME, "keys"), keys);
}

#[test]
fn only_force_creates() {
    let operator = Operator::new();
    let text = manifests(&operator);
    replace(&operator, &text, "").fails_saying(&["does not exist", "--force"]);
    assert!(!operator.store().exists());
    replace(&operator, &text, "--force").succeeds();

    let more = text.replace("nodes-local", "batch");
    replace(&operator, &more, "").fails_saying(&["\"batch\" does not exist"]);
    replace(&operator, &more, "--force").succeeds();
    for name in ["batch", "nodes-local"] {
        assert!(group(&operator, name)["metadata"]["creationTimestamp"].is_string());
    }
}

#[test]
fn one_wrong_document_or_another_cloud_stores_nothing() {
    let operator = with_cluster();
    let before = stored(&operator);
    let larger = before.replace("Size: 2", "Size: 4");
    for (from, to, words) in [
        ("role: Master", "role: Boss", "spec.role"),
        (
            "cloudProvider: local",
            "cloudProvider: hetzner",
            "on the local cloud, which cannot change",
        ),
    ] {
        replace(&operator, &larger.replace(from, to), "--force")
            .fails_saying(&["new.yaml:", words]);
        assert_eq!(stored(&operator), before);
    }
}

#[test]
fn a_range_can_change_until_the_cluster_is_built() {
    let operator = with_cluster();
    let first = stored(&operator);
    replace(&operator, &first.replace("172.28.", "172.29."), "").succeeds();
    let second = stored(&operator);

    // What an update stores before it makes anything.
    let mut record = operator.record(NAME, "cluster");
    record["builtWith"] = json!({"spec.networkCIDR": "172.29.0.0/16"});
    let file = operator.store().join(NAME).join("cluster.record.json");
    fs::write(file, record.to_string()).unwrap();

    replace(&operator, &first, "").fails_saying(&[
        "new.yaml:",
        "spec.networkCIDR cannot change",
        "172.29.0.0/16",
    ]);
    assert_eq!(stored(&operator), second);
    replace(&operator, &second.replace("Size: 2", "Size: 3"), "").succeeds();
}

#[test]
fn a_locked_cluster_is_left_alone() {
    let operator = with_cluster();
    let before = stored(&operator);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let store = kedger_state::Store::locate(operator.store().to_str()).unwrap();
    let cluster = store.cluster(NAME).unwrap();
    let _lock = runtime.block_on(cluster.lock("update cluster")).unwrap();
    replace(&operator, &before.replace("Size: 2", "Size: 4"), "").fails_saying(&["update cluster"]);
    assert_eq!(stored(&operator), before);
}
