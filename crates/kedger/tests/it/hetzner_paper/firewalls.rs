//! The operator's own firewall rules.

use serde_json::{Value, json};

use super::project::{NAME, Project, text};

fn set_rules(project: &mut Project, what: &str, rules: Value) -> crate::operator::Ran {
    project.change(what, |spec| spec["firewallRules"] = rules)
}

/// The rules of the firewall whose name begins so, each as `in tcp 22 0.0.0.0/0`.
fn rules(project: &mut Project, start: &str) -> Vec<String> {
    let firewall = project.find("firewalls", start);
    let line = |rule: &Value| {
        let peers = ["source_ips", "destination_ips"].map(|key| rule[key].as_array().unwrap());
        let peers = Vec::from_iter(peers.into_iter().flatten().map(text)).join(",");
        let port = rule["port"].as_str().unwrap_or("-");
        format!(
            "{} {} {port} {peers}",
            text(&rule["direction"]),
            text(&rule["protocol"])
        )
    };
    firewall["rules"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

#[test]
fn rules_reach_their_machines_never_open_the_api_and_are_named_when_they_go() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.build(NAME, "--ssh-access 192.0.2.0/24");
    let ssh = "in tcp 22 192.0.2.0/24";
    let of_cluster = json!([
        {"name": "web", "direction": "in", "protocol": "tcp", "ports": "400-500", "cidrs": ["0.0.0.0/0", "::/0"]},
        {"protocol": "icmp", "cidrs": ["192.0.2.7/32"]},
    ]);
    set_rules(&mut project, "cluster", of_cluster).succeeds();
    let https = json!([{"direction": "out", "ports": 443, "cidrs": ["0.0.0.0/0"]}]);
    set_rules(&mut project, "ig nodes-fsn1", https).succeeds();
    project.converge(NAME);

    let ping = "in icmp - 192.0.2.7/32";
    assert_eq!(
        rules(&mut project, "nodes."),
        [ping, ssh, "in tcp 400-500 0.0.0.0/0"]
    );
    let around_api = [
        ping,
        ssh,
        "in tcp 400-442 0.0.0.0/0",
        "in tcp 444-500 0.0.0.0/0",
    ];
    assert_eq!(rules(&mut project, "control-plane."), around_api);
    let out = ["tcp 443", "tcp 53", "udp 123", "udp 53"].map(|it| format!("out {it} 0.0.0.0/0"));
    assert_eq!(rules(&mut project, "rules.nodes-fsn1."), out);
    let worker = project.find("servers", "nodes-fsn1")["id"].clone();
    crate::support::eventually("the group's firewall find its server", || {
        let target = project.find("firewalls", "rules.")["applied_to"][0].clone();
        let found = &target["applied_to_resources"];
        (*found == json!([{"type": "server", "server": {"id": worker}}]))
            .then_some(())
            .ok_or(target)
    });

    set_rules(&mut project, "cluster", json!([])).succeeds();
    set_rules(&mut project, "ig nodes-fsn1", json!([])).succeeds();
    let plan = project.preview(NAME).succeeds();
    for removed in ["remove tcp 400-500 from 0.0.0.0/0", "tcp 443 to 0.0.0.0/0"] {
        assert!(plan.contains(removed), "{plan}");
    }
    project.converge(NAME);
    assert_eq!(rules(&mut project, "nodes."), [ssh]);
    assert_eq!(project.list("firewalls").len(), 2);

    let web = json!([{"ports": "80", "cidrs": ["0.0.0.0/0"]}]);
    set_rules(&mut project, "ig nodes-fsn1", web).succeeds();
    project.converge(NAME);
    project.delete(NAME).succeeds();
    project.ends_with(&[]);
}

#[test]
fn rules_that_are_wrong_or_cannot_work_are_refused_by_their_field() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.create(NAME, "--topology private").succeeds();
    let all = ["0.0.0.0/0"];
    for (rule, said) in [
        (
            json!({"ports": "90-80", "cidrs": all}),
            "firewallRules[0].ports: \"90-80\" is not a port",
        ),
        (json!({"cidrs": all}), "firewallRules[0].ports: is required"),
        (
            json!({"protocol": "icmp", "ports": 8, "cidrs": all}),
            "icmp has no ports",
        ),
        (
            json!({"ports": 80, "cidrs": []}),
            "firewallRules[0].cidrs: must not be empty",
        ),
        (
            json!({"directon": "out", "ports": 443, "cidrs": all}),
            "did you mean direction?",
        ),
        (
            json!({"direction": "out", "ports": 25, "cidrs": all}),
            "spec.firewallRules: its outbound rules would keep",
        ),
        (
            json!({"direction": "out", "ports": 443, "cidrs": ["192.0.2.0/24"]}),
            "from downloading",
        ),
    ] {
        set_rules(&mut project, "cluster", json!([rule])).fails_saying(&[said]);
    }
    let many = (1000..1050).map(|port| json!({"ports": port, "cidrs": all}));
    set_rules(&mut project, "cluster", many.collect()).succeeds();
    set_rules(
        &mut project,
        "ig nodes-fsn1",
        json!([{"ports": 80, "cidrs": all}]),
    )
    .succeeds();
    project.apply(NAME).fails_saying(&[
        "spec.firewallRules and the access lists come to 51 rules",
        "spec.firewallRules of nodes-fsn1 cannot take effect",
    ]);
    project.ends_with(&[]);
}
