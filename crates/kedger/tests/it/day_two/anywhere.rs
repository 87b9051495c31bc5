//! The least that shows that a public cloud's machines can come and go.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::narration::Running;
use crate::operator::Operator;

const ADDED: [&str; 2] = ["control-plane-b", "control-plane-c"];

/// For a stored cluster of one control plane and one worker. `volumes` counts the cloud's.
pub fn grows_rolls_and_shrinks(operator: &Operator, name: &str, volumes: impl Fn() -> usize) {
    let kedger =
        |command: &str| Running::start(operator, &format!("{command} --name {name}")).wait();
    let update = "update cluster --yes --admin --timeout 5m";
    kedger(update).succeeds();
    operator.kubectl("create configmap before").succeeds();
    let at_first = volumes();

    for group in ADDED {
        kedger(&format!(
            "create instancegroup {group} --role control-plane --edit=false"
        ))
        .succeeds();
    }
    let plan = kedger("update cluster").succeeds();
    assert!(!plan.contains("its address may change"), "{plan}");
    kedger(update).succeeds();
    let before = servers(operator);
    assert_eq!((before.len(), volumes()), (4, 3 * at_first));

    let worker = before.keys().find(|node| node.contains("nodes")).unwrap();
    let (workers, _) = worker.rsplit_once('-').unwrap();
    let groups = format!("--instance-group {},{workers}", ADDED[0]);
    kedger(&format!(
        "rolling-update cluster --yes --force {groups} --validation-timeout 3m"
    ))
    .succeeds();
    let after = servers(operator);
    let is_new = |node: &&String| before.get(*node) != after.get(*node);
    let new: Vec<_> = after.keys().filter(is_new).collect();
    assert_eq!((after.len(), new.len(), volumes()), (4, 2, 3 * at_first));
    assert!(
        new[0].contains(ADDED[0]) && before.contains_key(new[0]),
        "{new:?}"
    );
    assert!(!after.contains_key(worker));

    for group in ADDED {
        kedger(&format!("delete instancegroup {group} --yes")).succeeds();
    }
    assert_eq!((servers(operator).len(), volumes()), (2, at_first));
    operator.kubectl("get configmap before").succeeds();
    assert_eq!(
        kedger("update cluster -o json").json()["changes"],
        json!([])
    );
}

/// Takes the cluster's own SSH key through all steps of a rotation, which replaces no machine.
pub fn rotates_its_ssh_key(operator: &Operator, name: &str) {
    let kedger =
        |command: &str| Running::start(operator, &format!("{command} --name {name}")).wait();
    let before = servers(operator);
    for step in ["create", "promote", "distrust"] {
        kedger(&format!("{step} keypair ssh")).succeeds();
        kedger("update cluster --yes --timeout 3m").succeeds();
    }
    assert_eq!(servers(operator), before);
    assert_eq!(
        kedger("update cluster -o json").json()["changes"],
        json!([])
    );
}

/// Each node's server, by the node's name.
fn servers(operator: &Operator) -> BTreeMap<String, Value> {
    let nodes = operator.kubectl("get nodes -o json").json();
    let entry = |node: &Value| {
        let name = node["metadata"]["name"].as_str().unwrap().to_owned();
        (name, node["spec"]["providerID"].clone())
    };
    nodes["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(entry)
        .collect()
}
