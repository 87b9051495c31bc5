//! The manual's YAML, on clusters whose machines boot.

use serde_json::{Value, json};

use super::manifests::lay_example;
use super::page::Page;
use crate::day_two::narration::Running;
use crate::operator::Operator;
use crate::simulation::Simulation;
use crate::support::machines;

const NAME: &str = "demo.k8s.local";

/// What examples name that only the internet has, as an object and its key.
const OUTSIDE: [(&str, &str); 9] = [
    ("/spec", "assets"),
    ("/spec", "charts"),
    ("/spec", "egressProxy"),
    ("/spec", "packages"),
    ("/spec/addonOverrides", "calico"),
    ("/spec/containerd", "runc"),
    ("/spec/containerd", "version"),
    ("/spec/etcdClusters/0", "version"),
    ("/spec/k3s", "before"),
];

/// Those that fit a cluster on Hetzner. OpenStack's and the local cloud's drills have the others' settings.
fn examples() -> impl Iterator<Item = String> {
    let is_general = |page: &Page| !page.path.contains("openstack") && !page.path.contains("local");
    let blocks = Page::all()
        .into_iter()
        .filter(is_general)
        .flat_map(|page| page.blocks);
    blocks
        .filter(|block| block.language == "yaml")
        .map(|block| block.text)
}

fn without_the_outside(document: &mut Value, bucket: &str) {
    for (holder, key) in OUTSIDE {
        if let Some(Value::Object(fields)) = document.pointer_mut(holder) {
            fields.remove(key);
        }
    }
    if let Some(Value::Array(addons)) = document.pointer_mut("/spec/addons") {
        addons.retain(|addon| addon["manifest"].is_null());
    }
    if let Some(store) = document.pointer_mut("/spec/etcdClusters/0/backups/backupStore") {
        *store = json!(format!("{bucket}/acme-backups"));
    }
}

fn come_up(operator: &Operator, manifests: &str) {
    operator.write("example.yaml", manifests);
    for command in [
        "create --strict -f example.yaml",
        "update cluster --yes --admin --timeout 8m",
        "update cluster --detailed-exitcode",
        "validate cluster --wait 2m",
        "edit cluster --unset spec.deletionProtection",
        "update cluster --yes --phase infrastructure",
        "delete cluster --yes --delete-backups",
    ] {
        Running::start(operator, &format!("{command} --name {NAME}"))
            .wait()
            .succeeds();
    }
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_cluster_comes_up_with_all_examples_at_once_and_from_each_whole_manifest() {
    let Some(_turn) = machines() else { return };
    let (whole, parts): (Vec<_>, Vec<_>) = examples().partition(|it| it.starts_with("apiVersion:"));
    let (of_k3s, of_upstream): (Vec<_>, Vec<_>) = parts
        .into_iter()
        .partition(|it| it.contains("distribution: k3s"));
    assert!(!whole.is_empty() && !of_k3s.is_empty() && of_upstream.len() >= 10);

    let mut simulation = Simulation::start("hetzner --s3 --kubernetes-version=1.34.3");
    for (version, examples) in [("1.34.3", of_upstream), ("v1.34.3+k3s1", of_k3s)] {
        let draft = format!(
            "create cluster {NAME} --cloud hetzner --zones fsn1 --kubernetes-version {version}"
        );
        let mut documents = simulation
            .operator
            .kedger(&format!("{draft} --dry-run -o json"))
            .json();
        examples
            .iter()
            .for_each(|example| lay_example(&mut documents, example));
        for document in documents.as_array_mut().unwrap() {
            without_the_outside(document, simulation.variable("KOPS_STATE_STORE"));
        }
        come_up(&simulation.operator, &documents.to_string());
    }
    assert_eq!(simulation.end(), [""; 0]);
    whole
        .iter()
        .for_each(|manifests| come_up(&Operator::new(), manifests));
}
