//! Safeguards that need machines that boot.

use std::fs;

use serde_json::{Value, json};

use super::copy_folder;
use crate::day_two::cluster::{Cluster, NAME, WORKERS};
use crate::diagnosis;
use crate::local::production::{KUBERNETES_CERTIFICATES, lasting_certificates};
use crate::support::eventually;
use crate::workload;

const ETCDCTL: &str = "cd /etc/kubernetes/pki; etcdctl --endpoints=https://127.0.0.1:4001 \
    --cacert=etcd-ca.crt --cert=etcd-client.pem --key=etcd-client.pem";

fn backups(cluster: &Cluster) -> Vec<Value> {
    serde_json::from_value(cluster.kedger("get backups -o json").json()).unwrap()
}

fn latest(cluster: &Cluster, reason: &str) -> String {
    let found = backups(cluster)
        .into_iter()
        .rfind(|it| it["reason"] == reason);
    found.unwrap()["id"].as_str().unwrap().to_owned()
}

fn edit(cluster: &Cluster, change: impl FnOnce(&mut Value)) {
    let mut manifest = cluster.kedger("get cluster -o json").json();
    change(&mut manifest["spec"]);
    cluster.operator.write("edited.json", manifest.to_string());
    cluster.kedger("replace -f edited.json").succeeds();
}

fn on_control_plane(cluster: &Cluster, script: &str) -> String {
    cluster
        .site
        .run(&cluster.control_planes()[0], script)
        .succeeds()
}

#[test]
fn an_untouched_cluster_lasts_and_neither_an_old_state_nor_a_lost_events_volume_costs_data() {
    let Some(cluster) = Cluster::create(1, 1, "1.34.3") else {
        return;
    };
    cluster
        .kubectl("create secret generic before --from-literal=word=hush")
        .succeeds();
    for (machine, at_least) in cluster.machines().iter().zip([9, 2]) {
        let listed = cluster
            .site
            .run(machine, KUBERNETES_CERTIFICATES)
            .succeeds();
        assert!(lasting_certificates(&listed) >= at_least, "{listed}");
    }
    let reasons = || {
        Vec::from_iter(
            backups(&cluster)
                .into_iter()
                .map(|mut it| it["reason"].take()),
        )
    };
    assert_eq!(reasons(), ["scheduled"]);
    an_old_state_is_recovered_from_the_control_plane(&cluster);
    lost_events_are_founded_anew(&cluster);
    assert_eq!(reasons().pop().unwrap(), "update");
    cluster.kubectl("get secret before").succeeds();
    cluster.is_at_rest(1, 1);
}

/// The old state has never had the key that the Secret is encrypted with, and has lost its backups.
fn an_old_state_is_recovered_from_the_control_plane(cluster: &Cluster) {
    let (operator, old) = (&cluster.operator, cluster.operator.path("old"));
    copy_folder(&operator.store(), &old);
    for step in ["create", "promote"] {
        cluster
            .kedger(&format!("{step} keypair secrets-encryption"))
            .succeeds();
        cluster.update();
    }
    let keys = operator.record(NAME, "keys");
    copy_folder(&old, &operator.store());
    cluster
        .kedger("update cluster --yes")
        .fails_saying(&["is behind its cluster"]);
    let said = cluster.kedger("recover state --yes").succeeds();
    assert!(said.contains(&cluster.control_planes()[0]), "{said}");
    assert!(operator.record(NAME, "keys") == keys);
}

fn lost_events_are_founded_anew(cluster: &Cluster) {
    cluster
        .kubectl("create configmap since-the-last-backup")
        .succeeds();
    cluster.site.cut_power(&cluster.control_planes()[0]);
    cluster.site.remove_volume("etcd-events");
    cluster.update();
    cluster
        .kubectl("get configmap since-the-last-backup")
        .succeeds();
    cluster.kubectl("get events -A").succeeds();
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_full_etcd_is_named_repaired_and_restored_from() {
    let Some(cluster) = Cluster::create(1, 1, "1.34.3") else {
        return;
    };
    cluster.kubectl("create configmap before").succeeds();
    let quota = json!([{ "name": "ETCD_QUOTA_BACKEND_BYTES", "value": "20000000" }]);
    edit(&cluster, |spec| {
        spec["etcdClusters"][0]["manager"]["env"] = quota
    });
    cluster.update();
    let fill =
        format!("while head -c 700000 /dev/zero | tr '\\0' x | ({ETCDCTL} put filler); do :; done");
    on_control_plane(&cluster, &fill);
    cluster
        .kubectl("create configmap refused")
        .fails_saying(&["space exceeded"]);

    diagnosis::finds(&cluster.operator, NAME, &["etcd-full"]);
    let invalid = cluster.kedger("validate cluster");
    assert!(
        invalid.status != Some(0) && invalid.stdout.contains("out of space"),
        "{invalid:?}"
    );
    cluster.kedger("create backup").succeeds();
    cluster.update();
    cluster.kubectl("create configmap after").succeeds();
    diagnosis::finds_nothing(&cluster.operator, NAME);

    cluster
        .kedger("restore cluster --yes")
        .fails_saying(&["has a quorum", "--backup"]);
    // A restore is no occasion for this edit.
    cluster.edit_workers("--set spec.minSize=2 --set spec.maxSize=2");
    let restore = |reason| {
        let restore = format!(
            "restore cluster --yes --timeout 4m --backup {}",
            latest(&cluster, reason)
        );
        cluster.kedger(&restore).succeeds();
        cluster
            .kubectl(&format!("create configmap written-{reason}"))
            .succeeds();
        cluster.kubectl("get configmap after").result().is_ok()
    };
    assert_eq!([restore("asked"), restore("restore")], [false, true]);
    assert_eq!(cluster.workers().len(), 1);
    cluster.edit_workers("--set spec.minSize=1 --set spec.maxSize=1");
    let timer = "systemctl is-enabled kedger-backup.timer; systemctl is-active kedger-backup.timer";
    assert_eq!(on_control_plane(&cluster, timer), "enabled\nactive\n");
    the_schedule_follows_a_move_and_is_missed_when_it_stops(&cluster);
}

fn the_schedule_follows_a_move_and_is_missed_when_it_stops(cluster: &Cluster) {
    let before = latest(cluster, "scheduled");
    cluster.kedger("move cluster --to moved --yes").succeeds();
    let listed = cluster.kedger("get backups --state moved -o json").json();
    let back = format!(
        "move cluster --state moved --to {} --yes",
        cluster.operator.store().display()
    );
    cluster.kedger(&back).succeeds();
    let newest = listed.as_array().unwrap().last().unwrap();
    assert!(
        newest["reason"] == "scheduled" && newest["id"] != before && newest["onlyOn"].is_null(),
        "{newest}"
    );

    let stop = "systemctl stop kedger-backup.timer; rm /mnt/lent/2*; echo 0 >/var/lib/kedger-backup/newest";
    on_control_plane(cluster, stop);
    let invalid = cluster.kedger("validate cluster");
    assert!(
        invalid.status != Some(0) && invalid.stdout.contains("a backup is overdue"),
        "{invalid:?}"
    );
    diagnosis::finds(&cluster.operator, NAME, &["backup-overdue"]);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn what_keeps_pods_from_being_created_is_named_and_stops_a_roll() {
    let Some(cluster) = Cluster::create(1, 1, "1.34.3") else {
        return;
    };
    let (operator, machines) = (&cluster.operator, cluster.machines());
    let webhook = |group: &str, resource: &str| {
        let rule = json!({ "apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource] });
        let hook = json!({
            "name": "dead.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": { "url": "https://127.0.0.1:9" }, "rules": [rule],
        });
        let object = json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
            "metadata": { "name": "dead" }, "webhooks": [hook],
        });
        operator.write(&format!("{resource}.json"), object.to_string());
    };
    webhook("", "pods");
    webhook("batch", "jobs");
    let label = "label namespace kube-system pod-security.kubernetes.io/enforce";
    for (cause, cure, words) in [
        (
            "create -f pods.json",
            "delete -f pods.json",
            "dead.example.test",
        ),
        (
            "create -f jobs.json",
            "delete -f jobs.json",
            "dead.example.test",
        ),
        (
            &format!("{label}=restricted"),
            &format!("{label}-"),
            "violates PodSecurity",
        ),
        (
            "-n kube-system create quota tight --hard pods=1",
            "-n kube-system delete quota tight",
            "exceeded quota: tight",
        ),
    ] {
        cluster.kubectl(cause).succeeds();
        let finding = diagnosis::finds(operator, NAME, &["pod-creation-refused"]);
        assert!(finding.to_string().contains(words), "{finding:#}");
        let invalid = cluster.kedger("validate cluster");
        assert!(
            invalid.status != Some(0) && invalid.stdout.contains(words),
            "{invalid:?}"
        );
        cluster
            .kedger("rolling-update cluster --force --yes")
            .fails_saying(&["no new pod starts", words]);
        assert_eq!(cluster.machines(), machines);
        cluster.has_no_cordon();
        cluster.kubectl(cure).succeeds();
    }
    diagnosis::finds(operator, NAME, &[]);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn removing_a_group_an_add_on_or_all_workers_takes_nothing_else_with_it() {
    let Some(cluster) = Cluster::create(1, 1, "1.34.3") else {
        return;
    };
    let objects = "apiVersion: v1\nkind: Namespace\nmetadata: {name: team}\n---\n\
        apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings, namespace: team}\n---\n\
        apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data, namespace: team}\n\
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n";
    edit(&cluster, |spec| {
        spec["addons"] = json!([{ "name": "team", "inline": objects }])
    });
    cluster.kedger("create ig spare --edit=false").succeeds();
    cluster.update();

    // Both edits wait while the group goes.
    edit(&cluster, |spec| spec["addons"] = json!([]));
    cluster.edit_workers("--set spec.minSize=0 --set spec.maxSize=0");
    cluster.kedger("delete ig spare --yes").succeeds();
    assert_eq!((cluster.machines().len(), cluster.workers().len()), (2, 1));
    cluster
        .kedger(&format!("delete instance {} --yes", cluster.workers()[0]))
        .succeeds();
    assert_eq!(cluster.workers().len(), 1, "{WORKERS} has shrunk");
    cluster.kubectl("-n team get configmap settings").succeeds();

    workload::deploy(&cluster.operator, &workload::busybox(&cluster.operator), 1);
    cluster.update();
    cluster
        .kubectl("-n team get configmap settings")
        .fails_saying(&["NotFound"]);
    let ending = "-n team get namespace/team pvc/data -o jsonpath={..deletionTimestamp}";
    assert_eq!(cluster.kubectl(ending).succeeds(), "");
    let placed = || {
        cluster
            .kubectl("get pods -o jsonpath={..nodeName}")
            .succeeds()
    };
    let taints = cluster.of_nodes("/spec/taints/0/key").into_values();
    assert_eq!(
        Vec::from_iter(taints),
        ["node-role.kubernetes.io/control-plane"]
    );
    assert!(!placed().contains("control-plane"));

    edit(&cluster, |spec| {
        spec["scheduleOnControlPlanes"] = json!(true)
    });
    cluster.update();
    eventually("a pod on the control plane", || {
        placed()
            .contains("control-plane")
            .then_some(())
            .ok_or("none")
    });

    let folder = cluster.operator.store().join(NAME).join("backups").join(
        cluster.operator.record(NAME, "cluster")["id"]
            .as_str()
            .unwrap(),
    );
    cluster.kedger("delete cluster --yes").succeeds();
    let mut files = fs::read_dir(folder)
        .unwrap()
        .map(|file| file.unwrap().path());
    assert!(files.any(|file| file.to_str().unwrap().ends_with("-delete.json")));
}
