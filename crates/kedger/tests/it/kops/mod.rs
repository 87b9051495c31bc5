//! What a user of kOps brings along: commands, habits, manifests and a state store.

mod commands;
mod customized;
mod manifests;
mod reports;
mod saved;

use crate::operator::Operator;

const NAME: &str = "demo.k8s.local";
/// Well-formed, with a public half of all zeros.
const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA me";

/// Somebody who has stored a local cluster, with more flags, and names it in the environment.
fn with_cluster(flags: &str) -> Operator {
    let mut operator = Operator::new();
    let creating = format!("create cluster {NAME} --cloud local --dry-run -o yaml {flags}");
    operator.write("cluster.yaml", operator.kedger(&creating).succeeds());
    operator.kedger("create -f cluster.yaml").succeeds();
    (operator.variables).push(("KOPS_CLUSTER_NAME".into(), NAME.into()));
    operator
}
