//! Firewall rules, private clusters and the API's load balancer.

use serde_json::{Value, json};

use super::{Moved, SMALL, report};

#[test]
fn custom_firewall_rules_are_kept() {
    let Some(moved) = report("firewall-rules") else {
        return;
    };
    assert_eq!(
        moved.spec("otter")["firewallRules"],
        json!([{"name": "web", "direction": "in", "protocol": "tcp", "ports": "443", "cidrs": ["0.0.0.0/0"]}])
    );
    assert_eq!(moved.warnings(), [""; 0]);
}

#[test]
fn outbound_rules_leave_a_way_to_download_and_a_wrong_rule_is_left_out() {
    let with = |rules: &str| {
        Moved::of(&format!(
            "{SMALL}networking:\n  allowed_networks:\n    custom_firewall_rules:\n{rules}"
        ))
    };
    let traffic = |moved: &Moved| {
        let rules = moved.spec("shop")["firewallRules"]
            .as_array()
            .unwrap()
            .iter();
        let line = |it: &Value| format!("{} {} {}", it["direction"], it["protocol"], it["ports"]);
        Vec::from_iter(rules.map(|it| line(it).replace('"', "")))
    };
    let moved = with(
        "    - {protocol: icmp, port: any, source_ips: ['::/0']}
    - {port: 70000, source_ips: [0.0.0.0/0]}
    - {port: 80, source_ips: [nowhere]}
    - {port: 25, direction: out, destination_ips: [0.0.0.0/0]}
",
    );
    assert_eq!(
        traffic(&moved),
        ["in icmp null", "out tcp 25", "out tcp 443"]
    );
    moved.says("in.yaml:13: spec.firewallRules[1].ports: \"70000\" is not a port");
    moved.says("in.yaml:14: spec.firewallRules[2].cidrs[0]");
    moved.says("so one for HTTPS is added");

    let moved = with("    - {direction: out, destination_ips: [0.0.0.0/0]}\n");
    assert_eq!(traffic(&moved), ["out tcp any"]);
    assert_eq!(moved.warnings(), [""; 0]);
}

#[test]
fn a_private_cluster_on_an_existing_network_needs_no_bastion() {
    let Some(moved) = report("own-nat-gateway") else {
        return;
    };
    let cluster = moved.spec("otter");
    assert_eq!(moved.groups(), ["control-plane-fsn1 cx23 fsn1 1-1"]);
    assert_eq!(cluster["networkID"], "backbone");
    assert_eq!(cluster["subnets"][0]["type"], "Private");
    assert_eq!(cluster["api"]["loadBalancer"]["type"], "None");
    assert_eq!(cluster["scheduleOnControlPlanes"], true);
}

#[test]
fn the_api_is_public_only_if_it_was() {
    let private = "public_network: {ipv4: false}, private_network: {existing_network_name: a}";
    let asked = "create_load_balancer_for_the_kubernetes_api: true";
    for (more, kind) in [
        (String::new(), "Public"),
        (format!("networking: {{{private}}}"), "Internal"),
        (format!("networking: {{{private}}}\n{asked}"), "Public"),
        (
            format!("networking: {{{private}, ssh: {{use_private_ip: true}}}}\n{asked}"),
            "Internal",
        ),
    ] {
        let moved = Moved::of(&(SMALL.replace("cx23", "cx23\n  instance_count: 3") + &more));
        assert_eq!(
            moved.spec("shop")["api"]["loadBalancer"]["type"],
            kind,
            "{more}"
        );
    }
}
