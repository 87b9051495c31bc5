//! What the real add-ons demand of kedger, as their stand-ins demand it.

use std::time::Duration;

use serde_json::json;

use super::{Rehearsal, public};
use crate::support::eventually;
use crate::workload;

const NAME: &str = "add-ons.k8s.local";

fn one_machine(version: &str, networking: &str) -> Option<Rehearsal> {
    let rehearsal = Rehearsal::serving(version)?;
    let flags = format!("--kubernetes-version {version} --networking {networking}");
    let create = format!("create cluster {NAME} --cloud hetzner --zones fsn1 --node-count 0");
    (rehearsal.operator)
        .kedger(&format!("{create} {flags} --yes --timeout 8m"))
        .succeeds();
    Some(rehearsal)
}

/// The cloud controller's addresses must not leave a kubelet with a request that nobody approves.
fn serves_under_its_public_address(rehearsal: &Rehearsal) {
    let server = rehearsal.server("control-plane");
    let read = "sudo openssl x509 -noout -ext subjectAltName -in /var/lib/kubelet/pki/kubelet-server-current.pem";
    let ssh = format!("ssh --name {NAME} {} -- {read}", server["name"]);
    eventually("the kubelet store what was approved", || {
        let names = rehearsal.operator.kedger(&ssh).succeeds();
        names.contains(public(&server)).then_some(()).ok_or(names)
    });
    rehearsal.has_nothing_to_change(NAME);
}

/// The controller gives its label to a balancer that a Service names, whoever made that.
fn a_balancer_that_is_older_than_its_service_is_kept(rehearsal: &Rehearsal) {
    let (operator, server) = (&rehearsal.operator, rehearsal.server("control-plane"));
    let order = json!({
        "name": "shop", "load_balancer_type": "lb11", "location": "fsn1",
        "targets": [{ "type": "server", "server": { "id": server["id"] } }],
    });
    let id = &rehearsal.send("POST", "load_balancers", &order)["load_balancer"]["id"];
    // Both ages are known only to the second.
    std::thread::sleep(Duration::from_secs(1));
    let service = operator
        .kubectl("create service clusterip shop --tcp 80 -o json")
        .json();
    let labels = json!({ "labels": { "hcloud-ccm/service-uid": service["metadata"]["uid"] } });
    let path = format!("load_balancers/{id}");
    rehearsal.send("PUT", &path, &labels);
    let preview = operator
        .kedger(&format!("delete cluster {NAME} -o json"))
        .json();
    let reason = preview["kept"][0]["reason"].as_str().unwrap_or_default();
    assert!(
        reason.ends_with("is older than that Service"),
        "{preview:#}"
    );
    rehearsal.interfere("DELETE", &path);
}

fn the_cluster_keeps_its_token_until_another_is_named(rehearsal: &Rehearsal) {
    let plan = format!(
        "HCLOUD_TOKEN=$KEDGER_SIM_SECOND_TOKEN kedger update cluster {NAME} --detailed-exitcode"
    );
    rehearsal.sh(&plan).succeeds();
    let update = |token: &str| {
        rehearsal.sh(&format!(
            "KEDGER_CLUSTER_HCLOUD_TOKEN={token} kedger update cluster {NAME} --yes"
        ))
    };
    let revoked = "r".repeat(64);
    update(&revoked).fails_saying(&["KEDGER_CLUSTER_HCLOUD_TOKEN"]);
    rehearsal.has_nothing_to_change(NAME);

    let patch = json!({ "stringData": { "token": revoked } });
    rehearsal
        .operator
        .kubectl(&format!("-n kube-system patch secret hcloud -p '{patch}'"))
        .succeeds();
    let invalid = rehearsal
        .operator
        .kedger(&format!("validate cluster {NAME}"));
    assert!(
        invalid.status != Some(0) && invalid.stdout.contains("cannot log in"),
        "{invalid:?}"
    );
    assert!(!format!("{invalid:?}").contains(&revoked));
    update("$KEDGER_SIM_SECOND_TOKEN").succeeds();
    rehearsal.has_nothing_to_change(NAME);
}

fn works_with(version: &str, networking: &str, also: impl FnOnce(&Rehearsal)) {
    let Some(rehearsal) = one_machine(version, networking) else {
        return;
    };
    workload::has_host_ports(&rehearsal.operator);
    serves_under_its_public_address(&rehearsal);
    also(&rehearsal);
    rehearsal.deletes_everything(NAME);
}

#[test]
fn cilium_serves_host_ports_and_the_kubelet_has_its_last_certificate() {
    works_with(
        "1.34.3",
        "cilium",
        a_balancer_that_is_older_than_its_service_is_kept,
    );
}

#[test]
fn flannel_runs_beside_etcd_and_an_old_kubelet_has_its_last_certificate() {
    works_with(
        "1.29.4",
        "flannel",
        the_cluster_keeps_its_token_until_another_is_named,
    );
}
