//! The operator's firewall rules, workers' data volumes, and the load balancer that is a default.

use serde_json::{Value, json};

use super::cloud::{Cloud, text};

const NAME: &str = "a.k8s.local";

/// Those rules of a security group that name no other group, each as `ingress tcp 22 0.0.0.0/0`.
fn rules(cloud: &Cloud, start: &str) -> Vec<String> {
    let group = cloud.find("security_groups", start);
    let all = group["security_group_rules"].as_array().unwrap().iter();
    let line = |rule: &Value| {
        let parts = [
            "direction",
            "protocol",
            "port_range_min",
            "remote_ip_prefix",
        ]
        .map(|key| &rule[key]);
        let parts = parts.into_iter().filter(|it| !it.is_null());
        Vec::from_iter(parts.map(|it| it.to_string().replace('"', ""))).join(" ")
    };
    all.filter(|it| it["remote_group_id"].is_null())
        .map(line)
        .collect()
}

pub fn they_are_made_changed_and_deleted(cloud: &Cloud) {
    let flags = "--zones zone-1,zone-2 --control-plane-zones zone-1 --control-plane-count 3 --node-count 2 --api-loadbalancer-type= --os-octavia=False --admin-access 192.0.2.0/24";
    cloud.create(NAME, flags).succeeds();
    cloud.edit(NAME, None, |cluster| {
        let web = json!({"ports": 443, "cidrs": ["198.18.0.0/15"]});
        let others =
            ["icmp", "gre", "esp"].map(|it| json!({"protocol": it, "cidrs": ["198.18.0.0/15"]}));
        let all_ports = json!({"protocol": "udp", "ports": "any", "cidrs": ["198.18.0.0/15"]});
        cluster["spec"]["firewallRules"] = [web, all_ports].into_iter().chain(others).collect();
    });
    cloud.edit(NAME, Some("nodes-zone-1"), |group| {
        group["spec"]["firewallRules"] =
            json!([{"direction": "out", "ports": 443, "cidrs": ["0.0.0.0/0"]}]);
        group["spec"]["volumes"] = json!([{"device": "/dev/vdd", "size": 2}]);
    });
    cloud.converge(NAME);
    assert_eq!(cloud.list("loadbalancers").len(), 1);

    let has = |group, rule: &str| rules(cloud, group).iter().any(|it| it == rule);
    let web = "ingress tcp 443 198.18.0.0/15";
    assert!(has("nodes.", web) && !has("masters.", web));
    // Only the group without outbound rules may still send anything anywhere.
    assert!(!has("nodes.", "egress") && !has("rules.nodes-zone-1", "egress"));
    assert!(has("rules.nodes-zone-2", "egress") && has("masters.", "egress"));
    assert!(has("rules.nodes-zone-1", "egress tcp 443 0.0.0.0/0"));
    let groups = cloud.find("ports", "nodes-zone-1")["security_groups"].to_string();
    assert!(groups.contains(&cloud.id("security_groups", "rules.nodes-zone-1")));

    let volume = cloud.find("volumes", "data.0.vdd");
    let server = cloud.id("servers", "nodes-zone-1");
    assert_eq!(volume["attachments"][0]["server_id"], server);
    cloud.ask(&format!("DELETE compute/servers/{server}"), Value::Null);
    cloud.sees("volumes", "data.0.vdd", "status", "available");
    cloud.converge(NAME);
    cloud.edit(NAME, Some("nodes-zone-1"), |group| {
        group["spec"]["firewallRules"] = json!([]);
        group["spec"]["volumes"][0]["size"] = json!(3);
    });
    cloud.converge(NAME);
    assert!(has("nodes.", "egress"));
    let grown = cloud.find("volumes", "data.0.vdd");
    let seen = json!([
        grown["id"],
        grown["size"],
        grown["attachments"][0]["server_id"]
    ]);
    assert_eq!(
        seen,
        json!([volume["id"], 3, cloud.id("servers", "nodes-zone-1")])
    );

    let deleted = cloud.delete(NAME).succeeds();
    assert!(
        deleted.contains("data.0.vdd") && deleted.contains("a worker's data"),
        "{deleted}"
    );
    cloud.sees("volumes", "data.0.vdd", "status", "available");
    let path = format!("volumev3/volumes/{}", text(&volume["id"]));
    cloud.ask(&format!("DELETE {path}"), Value::Null);
    crate::support::eventually("the volume go", || {
        let left = cloud.list("volumes");
        left.is_empty().then_some(()).ok_or(left)
    });
}
