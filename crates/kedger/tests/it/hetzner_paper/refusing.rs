//! What cannot be built is refused before anything is made.

use std::fs;

use serde_json::json;

use super::project::{NAME, PUBLIC_KEY, Project, apply};
use crate::support::shared;

#[test]
fn retired_images_and_types_are_refused_at_once_with_their_successors() {
    let Some(mut project) = Project::new() else {
        return;
    };
    let Some(folder) = shared("cases/1-hetzner") else {
        return;
    };
    project.operator.write(".ssh/hetzner.pub", PUBLIC_KEY);
    let arguments = fs::read_to_string(folder.join("create.args")).unwrap();
    project
        .run(&format!("kedger {}", arguments.trim()))
        .fails_saying(&["ubuntu-20.04", "ubuntu-24.04"]);

    let retired = folder.join("../operators/hetzner-retired-type.yaml");
    for manifest in [folder.join("cluster.yaml"), retired] {
        project
            .run(&format!("kedger create -f '{}'", manifest.display()))
            .succeeds();
    }
    project.apply("test.example.k8s.local").fails_saying(&[
        "ubuntu-24.04",
        "cx21 is retired",
        "cx23",
    ]);
    project
        .apply("attic.k8s.local")
        .fails_saying(&["cx21 is retired", "successor is cx23"]);
    project.ends_with(&[]);
}

#[test]
fn mixed_network_zones_are_refused_even_without_a_token() {
    let Some(mut project) = Project::new() else {
        return;
    };
    let Some(file) = shared("cases/operators/hetzner-mixed-network-zones.args") else {
        return;
    };
    let arguments = fs::read_to_string(file).unwrap();
    let ran = project.run(&format!("HCLOUD_TOKEN= kedger {}", arguments.trim()));
    ran.fails_saying(&["nbg1 (eu-central)", "ash (us-east)", "network zones"]);
    let preview = "HCLOUD_TOKEN= kedger create cluster a.k8s.local --cloud hetzner --zones ash --dry-run -o yaml";
    let manifests = project.run(preview).succeeds();
    assert_eq!(manifests.matches("machineType: cx23").count(), 2);
    assert!(!manifests.contains("annotations"), "{manifests}");
    assert_eq!(project.report()["requests"], 0);
}

#[test]
fn a_firewall_that_would_keep_kedger_out_is_refused() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project
        .create(NAME, "--ssh-access ::/0")
        .fails_saying(&["--ssh-access", "allows no IPv4 address"]);
    project.ends_with(&[]);
}

#[test]
fn a_token_that_will_not_do_is_named_and_never_shown() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.create(NAME, "").succeeds();
    for (token, cause) in [
        ("", "no token"),
        (
            "mistyped-secret",
            "does not accept the token in HCLOUD_TOKEN",
        ),
        ("$KEDGER_SIM_READ_ONLY_TOKEN", "read-only"),
    ] {
        let ran = project.run(&format!("HCLOUD_TOKEN={token} {} -v 10", apply(NAME)));
        assert!(!ran.fails_saying(&[cause]).contains("mistyped-secret"));
    }
    let preview = format!("HCLOUD_TOKEN=$KEDGER_SIM_READ_ONLY_TOKEN kedger update cluster {NAME}");
    assert!(project.run(&preview).succeeds().contains("Monthly price"));
    project.ends_with(&[]);
}

#[test]
fn what_hetzner_cannot_serve_is_named() {
    let Some(mut project) = Project::new() else {
        return;
    };
    for (flags, words) in [
        ("--control-plane-zones mars1", &["mars1", "nbg1"][..]),
        ("--node-size cpx21", &["cpx21", "cpx22"]),
        (
            "--node-size huge",
            &["huge does not exist", "cx23", "--node-size"],
        ),
        (
            "--node-image rocky-9",
            &["rocky-9", "only Debian and Ubuntu"],
        ),
        ("--image debian-11", &["debian-11", "debian-13"]),
        ("--node-count 99", &["at most 100", "101"]),
        ("--network-cidr 11.0.0.0/16", &["11.0.0.0/16", "10.0.0.0/8"]),
        ("--network-id 4711", &["no network 4711"]),
        ("--ssh-access ::/0", &["SSH", "IPv4"]),
        ("--set spec.sshKeyName=lost", &["no SSH key named \"lost\""]),
        (
            "--networking kubenet --set spec.podCIDR=100.96.0.0/11",
            &["to route it", "podCIDR"],
        ),
    ] {
        project
            .create(NAME, &format!("--yes {flags}"))
            .fails_saying(words);
    }
    project.ends_with(&[]);
}

#[test]
fn what_others_have_in_the_project_is_respected() {
    let Some(mut project) = Project::new() else {
        return;
    };
    let routes = json!([
        { "destination": "10.0.200.0/24", "gateway": "10.0.1.9" },
    ]);
    let network = project.foreign_network(&["10.0.1.0/24"], routes);
    let server = project.foreign_server("neighbour", network);
    for (flags, words) in [
        ("--networking kubenet", &["10.0.200.0/24", "collide"][..]),
        (
            "--node-count 98",
            &["at most 100", "1 that are not the cluster's"],
        ),
        (
            "--network-cidr 10.1.0.0/16",
            &["set spec.networkCIDR to 10.0.0.0/16"],
        ),
    ] {
        project
            .create(NAME, &format!("--yes --network-id {network} {flags}"))
            .fails_saying(words);
    }
    let (firewall, volume) = ("nodes.a.k8s.local", "etcd-1.etcd-main.a.k8s.local");
    project.ask("POST /firewalls", json!({ "name": firewall }));
    project.ask(
        "POST /volumes",
        json!({ "name": volume, "size": 10, "location": "fsn1" }),
    );
    project
        .create(NAME, "--yes")
        .fails_saying(&[firewall, volume, "not this cluster's"]);
    project.ask(&format!("DELETE /servers/{server}"), json!(null));
    project.ends_with(&[volume, firewall, "theirs"]);
}

#[test]
fn user_data_that_hetzner_would_refuse_is_refused_first() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.create(NAME, "--networking cni").succeeds();
    let label = "    kops.k8s.io/instancegroup: nodes-fsn1\n";
    // Values that do not shrink when user data is compressed.
    let noise = |index: u128| (2 * index + 3).wrapping_pow(127);
    let more = (0..2000).map(|index| format!("    label-{index}: x{:x}\n", noise(index)));
    project.edit(NAME, label, &more.collect::<String>());
    project.apply(NAME).fails_saying(&["nodes-fsn1", "32 KiB"]);
    project.ends_with(&[]);
}
