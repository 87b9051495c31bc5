//! Firewalls.

use std::time::Duration;

use kedger_sim::Latency;
use serde_json::json;

use crate::api::{Api, network, server, with};

#[tokio::test(start_paused = true)]
async fn rules_follow_the_prose() {
    let mut api = Api::new(Latency::None);
    let rule = json!({"direction": "in", "protocol": "tcp", "port": "22", "source_ips": ["::/0"]});
    for (more, field) in [
        (json!({"protocol": "ipip"}), "rules[0].protocol"),
        (json!({"protocol": "icmp"}), "port"),
        (json!({"port": 22}), "rules[0].port"),
        (json!({"port": "90-80"}), "port"),
        (json!({"source_ips": ["10.0.0.1/8"]}), "source_ips"),
        (json!({"source_ips": []}), "source_ips"),
        (json!({"direction": "out"}), "source_ips"),
    ] {
        let order = json!({"name": "a", "rules": [with(rule.clone(), more)]});
        api.violates("/firewalls", order, field).await;
    }
    api.violates(
        "/firewalls",
        json!({"name": "a", "rules": vec![rule; 51]}),
        "rules",
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_server_has_five_firewalls_counting_those_of_selectors() {
    let api = Api::new(Latency::None);
    let selector = json!([{"type": "label_selector", "label_selector": {"selector": "web"}}]);
    let order = |n| json!({"name": format!("f{n}"), "apply_to": selector});
    let first = api.make("firewall", order(0)).await;
    let machine = api
        .make("server", server("a", json!({"labels": {"web": ""}})))
        .await;
    for number in 1..5 {
        api.make("firewall", order(number)).await;
    }
    api.post("/firewalls", order(5))
        .await
        .refused(403, "resource_limit_exceeded");

    let direct = json!([{"type": "server", "server": {"id": machine.id}}]);
    assert_eq!(
        api.show(&first).await["applied_to"][0]["applied_to_resources"],
        direct
    );
    let removal = api.act(
        &first,
        "remove_from_resources",
        json!({"remove_from": direct}),
    );
    removal
        .await
        .refused(422, "firewall_managed_by_label_selector");
    // As Terraform does, with the servers that the selector matches.
    let shown = api.show(&first).await["applied_to"].take();
    api.act(
        &first,
        "remove_from_resources",
        json!({"remove_from": shown}),
    )
    .await
    .ok();
    api.delete(&first.path).await.ok();
}

#[tokio::test(start_paused = true)]
async fn a_private_server_can_have_no_firewall() {
    let api = Api::new(Latency::None);
    let net = api.make("network", network()).await;
    let firewall = api.make("firewall", json!({"name": "a"})).await;
    let order = json!({
        "networks": [net.id],
        "firewalls": [{"firewall": firewall.id}],
        "public_net": {"enable_ipv4": false, "enable_ipv6": false},
    });
    api.post("/servers", server("a", order))
        .await
        .refused(422, "private_net_only_server");
}

#[tokio::test(start_paused = true)]
async fn a_selector_keeps_its_firewall_only_until_its_last_server_is_gone() {
    let api = Api::new(Latency::Published);
    let selector = json!([{"type": "label_selector", "label_selector": {"selector": "web"}}]);
    let order = json!({"name": "a", "apply_to": selector});
    let firewall = api.make("firewall", order).await;
    let order = server("a", json!({"labels": {"web": ""}}));
    let machine = api.make("server", order).await;
    let delete = || api.delete(&firewall.path);
    delete().await.refused(422, "resource_in_use");
    api.delete(&machine.path).await.ok();
    delete().await.refused(422, "resource_in_use");
    tokio::time::sleep(Duration::from_secs(10)).await;
    delete().await.ok();
}
