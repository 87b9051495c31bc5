//! k3s and rke2: their ports, and the channels of a mirror.

use serde_json::{Value, json};

use super::project::{MIRROR, NAME, Project, text};
use crate::operator::Ran;

fn create(project: &mut Project, flags: &str) -> Ran {
    project.run(&format!(
        "kedger create cluster {NAME} --cloud hetzner --zones fsn1 {flags}"
    ))
}

/// The ports that the balancer passes on, and those that any firewall opens.
fn ports(project: &mut Project) -> Value {
    let balancer = project.find("load_balancers", "api");
    let mut passed = Vec::new();
    for service in balancer["services"].as_array().unwrap() {
        let (port, check) = (&service["listen_port"], &service["health_check"]);
        let is_filtered = service["proxyprotocol"] == true;
        assert_eq!(service["destination_port"] != *port, is_filtered);
        assert_eq!(check["port"], *port);
        assert_eq!(check["protocol"], "tcp");
        passed.push(port.as_u64());
    }
    passed.sort();
    let firewalls = project.list("firewalls");
    let rules = firewalls
        .iter()
        .flat_map(|one| one["rules"].as_array().unwrap());
    let mut open: Vec<_> = rules.map(|rule| text(&rule["port"])).collect();
    open.sort_unstable();
    open.dedup();
    let filtered = balancer["services"]
        .to_string()
        .matches("\"proxyprotocol\":true")
        .count();
    json!({"passed": passed, "filtered": filtered, "open": open})
}

#[test]
fn only_rke2_has_a_port_for_joining_and_no_server_shows_it() {
    let Some(mut project) = Project::new() else {
        return;
    };
    for (product, passed) in [("k3s", json!([6443])), ("rke2", json!([6443, 9345]))] {
        create(&mut project, &format!("--distribution {product}")).succeeds();
        project.converge(NAME);
        assert_eq!(
            ports(&mut project),
            json!({"passed": passed, "filtered": 0, "open": ["22"]})
        );

        project.edit(
            NAME,
            "kubernetesApiAccess:\n  - 0.0.0.0/0",
            "kubernetesApiAccess:\n  - 203.0.113.0/24",
        );
        project.converge(NAME);
        assert_eq!(
            ports(&mut project),
            json!({"passed": passed, "filtered": passed.as_array().unwrap().len(), "open": ["22"]})
        );
        project.delete(NAME).succeeds();
    }
    project.ends_with(&[]);
}

#[test]
fn a_channel_is_asked_until_an_update_has_frozen_its_answer() {
    let Some(mut project) = Project::new() else {
        return;
    };
    let point = |project: &Project, channel: &str, version: &str| {
        (project.operator).write(&format!("{MIRROR}/channels/k3s/{channel}"), version);
    };
    let versions = |project: &Project| {
        let record = project.operator.record(NAME, "cluster");
        json!([
            record["channel"]["version"],
            record["releases"]["amd64"]["kubernetes"]
        ])
    };
    point(&project, "stable", "v1.24.3+k3s1");
    let previewed = create(&mut project, "--distribution k3s");
    assert!(
        previewed.stderr.contains("stable stands for 1.24.3+k3s1"),
        "{previewed:?}"
    );
    assert_eq!(versions(&project), json!([null, null]));

    point(&project, "stable", "v1.24.8+k3s1");
    let applied = project.apply(NAME);
    for words in [
        "Kubernetes 1.24 reached its end of life",
        "hcloud-csi is left out",
    ] {
        let lines: Vec<_> = applied
            .stderr
            .lines()
            .filter(|line| line.contains(words))
            .collect();
        assert!(
            matches!(lines[..], [line] if line.starts_with("warning: ")),
            "{applied:?}"
        );
    }
    applied.succeeds();
    let frozen = json!(["1.24.8+k3s1", "1.24.8+k3s1"]);
    assert_eq!(versions(&project), frozen);

    for answer in ["v1.33.4+k3s1", "no version"] {
        point(&project, "stable", answer);
        assert_eq!(project.changes(NAME), [""; 0]);
    }
    project.edit(
        NAME,
        "maxSize: 1\n  minSize: 1\n  nodeLabels:\n    kops.k8s.io/instancegroup: nodes",
        "maxSize: 2\n  minSize: 2\n  nodeLabels:\n    kops.k8s.io/instancegroup: nodes",
    );
    project.converge(NAME);
    assert_eq!(project.list("servers").len(), 3);
    assert_eq!(versions(&project), frozen);

    // Another channel is asked afresh.
    project.edit(
        NAME,
        "kubernetesVersion: stable",
        "kubernetesVersion: latest",
    );
    point(&project, "latest", "v1.33.4+k3s1");
    project.apply(NAME).succeeds();
    assert_eq!(versions(&project), json!(["1.33.4+k3s1", "1.33.4+k3s1"]));
    project.delete(NAME).succeeds();
    project.ends_with(&[]);
}
