//! Published latencies, and the locks that last as long.

use std::time::Duration;

use kedger_sim::Latency;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::api::{Api, Made, balancer, network, server, service, subnet, volume};

/// The whole seconds until all the actions in a reply have succeeded.
async fn seconds(api: &Api, reply: &Value) -> u64 {
    let lists = ["actions", "next_actions"].map(|key| reply[key].as_array());
    let actions = lists
        .into_iter()
        .flatten()
        .flatten()
        .chain(reply.get("action"));
    let ids: Vec<_> = actions.map(|it| format!("id={}", it["id"])).collect();
    let start = Instant::now();
    loop {
        let polled = api.get(&format!("/actions?{}", ids.join("&"))).await.ok();
        let polled = polled["actions"].as_array().unwrap();
        assert_eq!(polled.len(), ids.len());
        if polled.iter().all(|action| action["status"] == "success") {
            return start.elapsed().as_secs();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn things_take_their_published_times() {
    let api = Api::new(Latency::Published);
    let start = Instant::now();
    let net = Made::of("network", &api.post("/networks", network()).await.ok());
    assert_eq!(start.elapsed(), Duration::from_millis(1100));

    let mut made = Vec::new();
    for (kind, body, expected) in [
        ("volume", volume("a"), 3),
        (
            "server",
            server("a", json!({"start_after_create": false})),
            10,
        ),
        ("load_balancer", balancer(json!({})), 3),
        ("firewall", json!({"name": "a"}), 1),
    ] {
        let reply = api.post(&format!("/{kind}s"), body).await.ok();
        assert_eq!(seconds(&api, &reply).await, expected, "{kind}");
        made.push(Made::of(kind, &reply));
    }
    let (disk, machine, lb) = (&made[0], &made[1], &made[2]);
    let route = json!({"destination": "10.1.0.0/24", "gateway": "10.0.0.2"});
    for (resource, command, body, expected) in [
        (&net, "add_subnet", subnet("10.0.1.0/24"), 1),
        (&net, "add_route", route, 1),
        (machine, "attach_to_network", json!({"network": net.id}), 5),
        (disk, "attach", json!({"server": machine.id}), 5),
        (machine, "poweron", json!({}), 5),
        (lb, "attach_to_network", json!({"network": net.id}), 3),
        (lb, "add_service", service(443), 1),
        (
            lb,
            "add_target",
            json!({"type": "server", "server": {"id": machine.id}}),
            3,
        ),
    ] {
        let reply = api.act(resource, command, body).await.ok();
        assert_eq!(seconds(&api, &reply).await, expected, "{command}");
    }
    assert_eq!(
        seconds(&api, &api.delete(&machine.path).await.ok()).await,
        10
    );
}

#[tokio::test(start_paused = true)]
async fn next_actions_end_with_the_creation() {
    let api = Api::new(Latency::Published);
    let (net, disk) = (
        api.make("network", network()).await,
        api.make("volume", volume("a")).await,
    );
    let order = server("a", json!({"networks": [net.id], "volumes": [disk.id]}));
    let reply = api.post("/servers", order).await.ok();
    assert_eq!(reply["next_actions"].as_array().unwrap().len(), 3);
    assert_eq!(reply["server"]["status"], "initializing");
    assert_eq!(reply["server"]["private_net"], json!([]));
    assert_eq!(seconds(&api, &reply).await, 10);
    let shown = api.show(&Made::of("server", &reply)).await;
    assert_eq!(shown["status"], "running");
    assert_eq!(shown["private_net"][0]["ip"], "10.0.0.2");
    assert_eq!(shown["volumes"], json!([disk.id]));
}

#[tokio::test(start_paused = true)]
async fn a_running_action_locks_its_resource() {
    let api = Api::new(Latency::Published);
    let net = api.make("network", network()).await;
    api.act(&net, "add_subnet", subnet("10.0.1.0/24"))
        .await
        .ok();
    api.act(&net, "add_subnet", subnet("10.0.2.0/24"))
        .await
        .refused(409, "conflict");

    let disk = Made::of("volume", &api.post("/volumes", volume("a")).await.ok());
    let early = server("a", json!({"volumes": [disk.id]}));
    api.post("/servers", early).await.refused(423, "locked");

    let reply = api.post("/servers", server("a", json!({}))).await.ok();
    let machine = Made::of("server", &reply);
    api.act(&machine, "poweroff", json!({}))
        .await
        .refused(423, "locked");
    api.delete(&machine.path).await.refused(423, "locked");
}

#[tokio::test(start_paused = true)]
async fn a_deleted_server_is_out_of_sight_before_it_lets_go() {
    let api = Api::new(Latency::Published);
    let disk = api.make("volume", volume("a")).await;
    let machine = api
        .make("server", server("a", json!({"volumes": [disk.id]})))
        .await;
    let reply = api.delete(&machine.path).await.ok();
    api.get(&machine.path).await.refused(404, "not_found");
    api.delete(&disk.path).await.refused(422, "resource_in_use");
    seconds(&api, &reply).await;
    api.delete(&disk.path).await.ok();
    assert_eq!(api.cloud.report().left, []);
}

#[tokio::test(start_paused = true)]
async fn shutdown_succeeds_before_the_server_is_off() {
    let api = Api::new(Latency::Published);
    let machine = api.make("server", server("a", json!({}))).await;
    seconds(&api, &api.act(&machine, "shutdown", json!({})).await.ok()).await;
    assert_eq!(api.show(&machine).await["status"], "running");
    sleep(Duration::from_secs(5)).await;
    assert_eq!(api.show(&machine).await["status"], "off");
}
