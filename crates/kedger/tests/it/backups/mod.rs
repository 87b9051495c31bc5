//! Backups, as the commands show them.

mod paper;
mod real;

use serde_json::Value;

use crate::operator::Operator;

const NAME: &str = "kept.k8s.local";
const STORE: &str = "spec.etcdClusters[*].backups.backupStore";

fn backups(operator: &Operator) -> Vec<Value> {
    let listed = operator
        .kedger(&format!("get backups {NAME} -o json"))
        .json();
    listed.as_array().unwrap().clone()
}

#[track_caller]
fn plans_nothing(operator: &Operator, flags: &str) {
    let plan = operator
        .kedger(&format!("update cluster {NAME} {flags} -o json"))
        .json();
    assert_eq!(plan["changes"], serde_json::json!([]));
}
