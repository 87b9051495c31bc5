//! The add-ons that a field switches on, as the simulator's stand-ins.

use serde_json::json;

use crate::simulation::Simulation;
use crate::support::{eventually, machines};
use crate::workload::busybox;

const NAME: &str = "optional.k8s.local";
const SWITCHES: [&str; 6] = [
    "certManager",
    "externalDns",
    "ingressController",
    "kubeDNS.nodeLocalDNS",
    "nodeProblemDetector",
    "snapshotController",
];

fn switches(state: bool) -> String {
    let flags = SWITCHES.map(|block| format!("--set spec.{block}.enabled={state}"));
    flags.join(" ")
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn switches_install_and_remove_add_ons_and_pods_resolve_through_the_nodes_cache() {
    let Some(_turn) = machines() else { return };
    let mut simulation = Simulation::start("hetzner --kubernetes-version=1.34.3");
    let operator = &simulation.operator;
    let kedger = |line: &str| operator.kedger(&format!("{line} --name {NAME}"));
    let update = || {
        kedger("update cluster --yes --timeout 8m").succeeds();
        assert_eq!(
            kedger("update cluster -o json").json()["changes"],
            json!([])
        );
        let releases = operator.kubectl("get secrets -A -l owner=helm -o name");
        releases.succeeds()
    };
    let shape = "--node-count 0 --networking calico --kubernetes-version 1.34.3";
    let create = format!("create cluster --cloud hetzner --zones fsn1 {shape}");
    let felix = "--set spec.networking.calico.logSeverityScreen=warning";
    kedger(&format!("{create} {felix} --yes --timeout 8m")).succeeds();
    let felix = operator.kubectl("get felixconfiguration default -o json");
    assert_eq!(
        felix.json()["spec"],
        json!({"logSeverityScreen": "Warning"})
    );

    let provider = "--set spec.externalDns.dnsProvider=inmemory";
    kedger(&format!("edit cluster {} {provider}", switches(true))).succeeds();
    let names = kedger_spec::OptionalAddon::ALL.map(|addon| addon.name());
    let releases = update();
    assert_eq!(names.map(|name| releases.contains(name)), [true; 6]);
    let image = busybox(operator);
    (operator.kubectl(&format!(
        "run asker --image {image} --command -- sleep 3600"
    )))
    .succeeds();
    let ask = |command: &str| operator.kubectl(&format!("exec asker -- {command}"));
    let servers = eventually("the pod run", || ask("cat /etc/resolv.conf").result());
    assert!(servers.contains("nameserver 169.254.20.10\nnameserver 100.64.0.10"));
    let answer = ask("nslookup kubernetes.default.svc.cluster.local 169.254.20.10").succeeds();
    assert!(answer.contains("100.64.0.1\n"), "{answer}");

    // The stand-in has no CRDs.
    let (group, plural) = ("snapshot.storage.k8s.io", "volumesnapshotcontents");
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": group, "scope": "Cluster", "names": {"plural": plural, "kind": "VolumeSnapshotContent"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    let snapshot = json!({"apiVersion": format!("{group}/v1"), "kind": "VolumeSnapshotContent", "metadata": {"name": "precious"}});
    for object in [crd, snapshot] {
        operator.write("object.json", object.to_string());
        eventually("the API take it", || {
            operator.kubectl("apply -f object.json").result()
        });
    }
    kedger(&format!("edit cluster {}", switches(false))).succeeds();
    kedger("update cluster --yes --timeout 8m").fails_saying(&["volume snapshots", "precious"]);
    operator.kubectl("delete -f object.json").succeeds();
    let releases = update();
    assert_eq!(names.map(|name| releases.contains(name)), [false; 6]);
    kedger("delete cluster --yes").succeeds();
    assert_eq!(simulation.end(), [""; 0]);
}
