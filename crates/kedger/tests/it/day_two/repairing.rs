//! A corrected manifest cures a cluster, whatever a wrong one or a wrong hand has done to it.

use serde_json::{Value, json};

use super::cluster::{Cluster, NAME};
use crate::local::site::Site;
use crate::operator::Operator;
use crate::support::{eventually, machines};

const VERSION: &str = "1.34.3";
const UPDATE: &str = "update cluster --yes --admin --timeout 4m";
const POLICY: &str = "/etc/kubernetes/audit.yaml";
const DROP_IN: &str = "/etc/systemd/system/etcd-main.service.d/own.conf";

/// Stores the cluster's manifest with this one file for control planes, or with none.
fn set_file(operator: &Operator, file: Option<(&str, &str)>) {
    let get = format!("get cluster {NAME} -o json");
    let mut cluster = operator.kedger(&get).json();
    let asset = |(path, text)| json!({ "path": path, "roles": ["ControlPlane"], "content": text });
    cluster["spec"]["fileAssets"] = Value::from_iter(file.map(asset));
    if file.is_some_and(|(path, _)| path == POLICY) {
        cluster["spec"]["kubeAPIServer"] = json!({ "auditPolicyFile": POLICY });
    }
    operator.write("cluster.json", cluster.to_string());
    operator.kedger("replace -f cluster.json").succeeds();
}

fn policy(level: &str) -> String {
    format!("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: {level}\n")
}

#[test]
fn a_first_build_with_a_wrong_file_a_stopped_unit_and_a_damaged_file_each_take_one_update() {
    let Some(_turn) = machines() else {
        return;
    };
    let operator = Operator::new();
    let shape = format!("--cloud local --node-count 0 --kubernetes-version {VERSION}");
    (operator.kedger(&format!("create cluster {NAME} {shape}"))).succeeds();
    let update = || operator.kedger(&format!("{UPDATE} --name {NAME}"));

    set_file(&operator, Some((POLICY, &policy("Everything"))));
    update().fails_saying(&["kube-apiserver", "unit-crashing"]);
    set_file(&operator, Some((POLICY, &policy("Metadata"))));
    update().succeeds();
    let site = Site::of(&operator, NAME);
    let run = |script: &str| site.run(&site.machines[0], script);
    assert_eq!(run(&format!("cat {POLICY}")).succeeds(), policy("Metadata"));

    run("systemctl stop kube-scheduler etcd-main").succeeds();
    let plan = operator.kedger(&format!("update cluster {NAME}"));
    assert!(plan.succeeds().contains("kube-scheduler"));
    update().succeeds();
    run("systemctl is-active kube-scheduler").succeeds();

    // The state still says that the machine has the right file.
    run(&format!(
        "echo broken >{POLICY}; systemctl restart --no-block kube-apiserver"
    ))
    .succeeds();
    eventually("the API server crash", || {
        run("test $(systemctl show -P NRestarts kube-apiserver) -gt 1").result()
    });
    update().succeeds();
    assert_eq!(run(&format!("cat {POLICY}")).succeeds(), policy("Metadata"));
    let plan = operator.kedger(&format!("update cluster {NAME} -o json"));
    assert_eq!(plan.json()["changes"], json!([]));
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_drop_in_restarts_etcd_in_turn_and_one_that_crashes_it_is_taken_back() {
    let Some(cluster) = Cluster::create(3, 1, VERSION) else {
        return;
    };
    let set = |text: Option<&str>| set_file(&cluster.operator, text.map(|text| (DROP_IN, text)));
    let count = |script: &str| {
        let machines = cluster.control_planes().into_iter();
        let ran = machines.map(|machine| cluster.site.run(&machine, script));
        ran.filter(|ran| ran.status == Some(0)).count()
    };
    let in_effect = "grep -qz ^OWN=yes /proc/$(systemctl show -P MainPID etcd-main)/environ";

    set(Some("[Service]\nEnvironment=OWN=yes\n"));
    cluster.update();
    assert_eq!(count(in_effect), 3);

    // etcd refuses a variable for which it also has a flag.
    set(Some("[Service]\nEnvironment=ETCD_NAME=other\n"));
    cluster.kedger(UPDATE).fails_saying(&["etcd-main"]);
    assert_eq!(count(in_effect), 2, "more than one member was restarted");
    cluster.kubectl("create configmap meanwhile").succeeds();

    set(None);
    cluster.update();
    assert_eq!(
        (count(in_effect), count(&format!("test -e {DROP_IN}"))),
        (0, 0)
    );
    cluster.kubectl("get configmap meanwhile").succeeds();
    cluster.is_at_rest(3, 1);
}
