//! Replacing and rebooting machines.

use std::fs;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::cluster::{Cluster, WORKERS};
use super::load::Load;
use crate::operator::Ran;

const VERSION: &str = "1.34.3";
const ROLL: &str = "rolling-update cluster --yes --validation-timeout 2m";

#[test]
fn three_control_planes_are_replaced_in_turn_without_losing_a_write() {
    let Some(cluster) = Cluster::create(3, 1, VERSION) else {
        return;
    };
    cluster.mark_machines();
    let load = Load::start(&cluster.operator);
    let roll = format!("{ROLL} --force --instance-group-roles control-plane");
    cluster.kedger(&roll).succeeds();
    for nodes in load.history() {
        let serving = nodes.iter().filter(|node| node.is_in_service());
        assert!(
            serving.count() >= 3,
            "two were unavailable at once: {nodes:#?}"
        );
    }
    load.finish();
    assert_eq!(cluster.marked(), cluster.workers());
    cluster.is_at_rest(3, 1);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn every_machine_is_replaced_while_serving_though_kedger_is_killed() {
    let Some(cluster) = Cluster::create(3, 2, VERSION) else {
        return;
    };
    let (planes, workers) = (cluster.control_planes(), cluster.workers());
    cluster.mark_machines();
    let load = Load::start(&cluster.operator);

    // One control plane is new by then, and the next is on its way out.
    let is_midway = || {
        let nodes = load.history().into_iter().flatten();
        let mut cordoned = nodes.filter(|node| node.is_cordoned).map(|node| node.name);
        (cordoned.next()).is_some_and(|first| cordoned.any(|name| name != first))
    };
    let forced = format!("{ROLL} --force");
    cluster.start(&forced).kill_when(is_midway);
    let (old, boots) = (cluster.marked(), cluster.boots());
    let done: Vec<_> = planes.iter().filter(|name| !old.contains(name)).collect();
    cluster.kedger(&forced).succeeds();
    let (history, gaps) = (load.history(), load.finish());

    cluster.is_at_rest(3, 2);
    assert_eq!(cluster.marked(), [""; 0]);
    assert_eq!(cluster.control_planes(), planes);
    assert!(cluster.workers().iter().all(|name| !workers.contains(name)));
    let now = cluster.boots();
    let is_kept = |name: &&String| boots.get(*name) == now.get(*name);
    assert!(done.iter().any(is_kept), "the second run began afresh");
    for nodes in history {
        let serving = nodes.iter().filter(|node| node.is_in_service());
        assert!(serving.count() >= 4, "two were away at once: {nodes:#?}");
    }
    gaps.are_short();
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn rolls_honour_budgets_surge_take_one_instance_and_reboot() {
    let Some(cluster) = Cluster::create(1, 2, VERSION) else {
        return;
    };
    let load = Load::start(&cluster.operator);
    cluster.mark_machines();
    a_budget_that_blocks_is_named(&cluster);
    let blocked = load.lap();
    with_a_surge_two_workers_always_serve(&cluster, &load);
    one_instance_is_replaced(&cluster);
    let rolled = load.lap();
    a_reboot_keeps_the_machines(&cluster);
    load.finish();
    blocked.are_short();
    rolled.are_short();
}

fn roll_workers(cluster: &Cluster, flags: &str) -> Ran {
    cluster.kedger(&format!(
        "{ROLL} --force --instance-group {WORKERS} {flags}"
    ))
}

fn a_budget_that_blocks_is_named(cluster: &Cluster) {
    let require = |pods: u32| {
        let patch = json!({ "spec": { "minAvailable": pods } });
        let command = format!("patch poddisruptionbudget web --type merge -p '{patch}'");
        cluster.kubectl(&command).succeeds();
    };
    require(2);
    let pods = cluster.kubectl("get pods -o name").succeeds();
    let said = roll_workers(cluster, "--drain-timeout 10s")
        .fails_saying(&["PodDisruptionBudget default/web"]);
    let is_named = |pod: &str| said.contains(&pod.replace("pod/", "pod default/"));
    assert!(pods.lines().any(is_named), "{said}");
    assert_eq!(cluster.kubectl("get pods -o name").succeeds(), pods);
    cluster.has_no_cordon();
    require(1);
}

fn with_a_surge_two_workers_always_serve(cluster: &Cluster, load: &Load) {
    cluster.edit_workers("--set spec.rollingUpdate.maxSurge=1");
    let since = load.history().len();
    roll_workers(cluster, "").succeeds();
    assert_eq!(cluster.marked(), cluster.control_planes());
    for nodes in &load.history()[since..] {
        let workers = nodes.iter().filter(|node| node.is_worker);
        let serving = workers.clone().filter(|node| node.is_in_service());
        assert!(serving.count() >= 2 && workers.count() <= 3, "{nodes:#?}");
    }
    cluster.edit_workers("--unset spec.rollingUpdate");
    cluster.is_at_rest(1, 2);
}

fn one_instance_is_replaced(cluster: &Cluster) {
    cluster.mark_machines();
    let mut others = cluster.machines();
    let worker = others.pop().unwrap();
    (cluster.kedger(&format!("delete instance {worker}"))).succeeds();
    assert!(cluster.marked().contains(&worker), "that was a preview");
    (cluster.kedger(&format!("delete instance {worker} --yes"))).succeeds();
    assert_eq!(cluster.marked(), others);
    cluster.is_at_rest(1, 2);
}

fn a_reboot_keeps_the_machines(cluster: &Cluster) {
    cluster.mark_machines();
    let before = cluster.boots();
    (cluster.kedger(&format!("{ROLL} --reboot --force"))).succeeds();
    for (node, boot) in cluster.boots() {
        assert_ne!(before[&node], boot, "{node} has not rebooted");
    }
    assert_eq!(cluster.marked(), cluster.machines());
    cluster.is_at_rest(1, 2);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_replacement_that_cannot_come_up_stops_the_roll_which_goes_back_with_the_spec() {
    let Some(cluster) = Cluster::create(1, 2, VERSION) else {
        return;
    };
    let (image, before) = (image_without_a_kubelet(&cluster), cluster.workers());
    let group = cluster.kedger(&format!("get instancegroup {WORKERS} -o json"));
    let put_back = format!("--set spec.image={}", group.json()["spec"]["image"]);
    let load = Load::start(&cluster.operator);

    let root = image.path().join("root");
    cluster.edit_workers(&format!("--set spec.image={}", root.display()));
    let stopped = cluster.kedger(ROLL);
    let (kept, new): (Vec<_>, Vec<_>) =
        (cluster.workers().into_iter()).partition(|name| before.contains(name));
    assert_eq!((kept.len(), new.len()), (1, 1), "{}", stopped.stderr);
    let verdict = format!("{} cannot keep kubelet running", new[0]);
    stopped.fails_saying(&[&verdict, "unit-crashing"]);
    cluster.has_no_cordon();

    cluster.edit_workers(&put_back);
    cluster.kedger(ROLL).succeeds();
    let gaps = load.finish();
    cluster.is_at_rest(1, 2);
    assert!(cluster.workers().contains(&kept[0]));
    gaps.are_short();
}

/// The usual image as `root` in a new folder, except that its kubelet can never start.
fn image_without_a_kubelet(cluster: &Cluster) -> TempDir {
    let host = cluster.site.host();
    // Hard links cost nothing, and need the same file system.
    let folder = tempfile::tempdir_in(host.data_dir()).unwrap();
    let (usual, root) = (host.image(), folder.path().join("root"));
    Ran::of(Command::new("cp").arg("-al").arg(usual.root()).arg(&root)).succeeds();
    let overrides = root.join("etc/systemd/system/kubelet.service.d");
    fs::create_dir_all(&overrides).unwrap();
    let broken = "[Service]\nExecStartPre=/bin/false\n";
    fs::write(overrides.join("broken.conf"), broken).unwrap();
    folder
}
