//! From one minor version to the next.

use std::fs;

use super::cluster::{Cluster, NAME};
use super::load::{Load, Node};
use super::patches;

const OLD: &str = "1.33.4";
const NEW: &str = "1.34.3";

fn upgrade(version: &str) -> String {
    format!("upgrade cluster --kubernetes-version {version} --yes")
}

fn is_upgraded(node: &Node) -> bool {
    node.version.contains(NEW)
}

#[test]
fn a_small_cluster_is_upgraded_grown_rolled_and_shrunk_without_losing_a_write() {
    let Some(mut cluster) = Cluster::create(1, 1, OLD) else {
        return;
    };
    let load = Load::start(&cluster.operator);
    cluster.kedger(&upgrade("1.34")).succeeds();
    cluster.runs(NEW);
    let preview = cluster.kedger("upgrade cluster --kubernetes-version 1.34");
    assert_eq!(preview.succeeds(), "No upgrade required\n");

    let first = cluster.workers().remove(0);
    cluster.edit_workers("--set spec.minSize=2 --set spec.maxSize=2");
    cluster.update();
    assert_eq!(cluster.workers().len(), 2);

    let annotate = format!("annotate node {first} kops.k8s.io/needs-update=yes");
    cluster.kubectl(&annotate).succeeds();
    cluster.kedger("rolling-update cluster --yes").succeeds();
    let workers = cluster.workers();
    assert!(
        workers.len() == 2 && !workers.contains(&first),
        "{workers:?}"
    );

    cluster.edit_workers("--set spec.minSize=1 --set spec.maxSize=1");
    cluster.update();
    load.finish();
    cluster.is_at_rest(1, 1);

    // A restore that keeps the machines must start their backup schedule again.
    let backup = cluster.kedger("create backup -o json").json();
    cluster
        .kedger(&format!("restore cluster --yes --backup {}", backup["id"]))
        .succeeds();
    let timer = "systemctl is-active kedger-backup.timer";
    (cluster.site.run(&cluster.control_planes()[0], timer)).succeeds();
    cluster.is_at_rest(1, 1);

    patches::a_chart_follows_the_mirror_only_when_asked(&mut cluster);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn three_control_planes_are_upgraded_in_place_while_serving_though_kedger_is_killed() {
    let Some(cluster) = Cluster::create(3, 2, OLD) else {
        return;
    };
    refusals_change_nothing(&cluster);
    let (load, boots) = (Load::start(&cluster.operator), cluster.boots());

    let is_midway = || load.nodes().iter().any(is_upgraded);
    cluster.start(&upgrade(NEW)).kill_when(is_midway);
    assert!(!load.nodes().iter().all(is_upgraded));
    cluster.kedger(&upgrade(NEW)).succeeds();
    let (history, gaps) = (load.history(), load.finish());

    cluster.runs(NEW);
    cluster.is_at_rest(3, 2);
    assert_eq!(cluster.boots(), boots, "no machine is new, or has rebooted");
    for nodes in history {
        let workers_have_begun = nodes.iter().any(|node| node.is_worker && is_upgraded(node));
        let planes_are_done = nodes.iter().all(|node| node.is_worker || is_upgraded(node));
        assert!(planes_are_done || !workers_have_begun, "{nodes:#?}");
    }
    let backups = cluster.kedger("get backups").succeeds();
    let is_from_before = |row: &str| row.contains("upgrade") && row.contains(OLD);
    assert!(backups.lines().any(is_from_before), "{backups}");
    gaps.are_short();
}

fn refusals_change_nothing(cluster: &Cluster) {
    let stored = || {
        let manifests = cluster.operator.store().join(NAME).join("manifests.yaml");
        let record = cluster.operator.record(NAME, "cluster");
        (fs::read_to_string(manifests).unwrap(), record)
    };
    let before = stored();
    (cluster.kedger(&upgrade("1.35.0"))).fails_saying(&["skip", "1.34"]);
    (cluster.kedger(&upgrade("1.32.0"))).fails_saying(&["downgraded"]);
    cluster.site.cut_power(&cluster.control_planes()[2]);
    cluster.kedger(&upgrade(NEW)).fails_saying(&["quorum"]);
    assert_eq!(stored(), before);
    cluster.update();
    cluster.runs(OLD);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn an_upgrade_by_replacement_leaves_no_old_machine_and_every_write() {
    let Some(cluster) = Cluster::create(1, 1, OLD) else {
        return;
    };
    // The budget lets the only worker go once another has come.
    cluster.edit_workers("--set spec.rollingUpdate.maxSurge=1");
    cluster.mark_machines();
    let load = Load::start(&cluster.operator);
    let replace = format!("{} --replace --drain-timeout 1m", upgrade(NEW));
    cluster.kedger(&replace).succeeds();
    load.finish();
    cluster.runs(NEW);
    cluster.is_at_rest(1, 1);
    assert_eq!(cluster.marked(), [""; 0]);
}
