//! Servers, with their groups, volumes and addresses.

use kedger_sim::Latency;
use kedger_sim::faults::{Fault, Faults};
use serde_json::json;

use crate::api::{Api, balancer, server, volume, with};

#[tokio::test(start_paused = true)]
async fn a_spread_group_holds_ten() {
    let api = Api::new(Latency::None);
    let group = api
        .make("placement_group", json!({"name": "a", "type": "spread"}))
        .await;
    let member = |n| server(&format!("s{n}"), json!({"placement_group": group.id}));
    for number in 0..10 {
        api.make("server", member(number)).await;
    }
    api.post("/servers", member(10))
        .await
        .refused(422, "placement_error");
    api.delete(&group.path)
        .await
        .refused(422, "resource_in_use");
    let running = api.make("server", server("late", json!({}))).await;
    let late = api.act(
        &running,
        "add_to_placement_group",
        json!({"placement_group": group.id}),
    );
    late.await.refused(422, "server_not_stopped");
}

#[tokio::test(start_paused = true)]
async fn a_volume_serves_one_server_in_its_own_location() {
    let mut api = Api::new(Latency::None);
    api.violates("/volumes", with(volume("a"), json!({"size": 9})), "size")
        .await;
    let disk = api.make("volume", volume("a")).await;
    let far = server("far", json!({"location": "nbg1", "volumes": [disk.id]}));
    api.violates("/servers", far, "location").await;

    let machine = api.make("server", server("a", json!({}))).await;
    let assignee = json!({"id": machine.id, "type": "server"});
    api.act(&disk, "attach", json!({"assignee": assignee}))
        .await
        .ok();
    let shown = api.show(&disk).await;
    assert_eq!(
        (&shown["assignee"], &shown["server"]),
        (&assignee, &json!(machine.id))
    );
    let second = server("b", json!({"volumes": [disk.id]}));
    api.post("/servers", second)
        .await
        .refused(422, "volume_already_attached");
}

#[tokio::test(start_paused = true)]
async fn only_an_address_that_was_asked_for_outlives_its_server() {
    let api = Api::new(Latency::None);
    let ip = api
        .make(
            "primary_ip",
            json!({"name": "mine", "type": "ipv4", "location": "fsn1"}),
        )
        .await;
    let machine = api
        .make(
            "server",
            server("a", json!({"public_net": {"ipv4": ip.id}})),
        )
        .await;
    assert_eq!(
        api.show(&machine).await["public_net"]["ipv4"]["ip"],
        "203.0.113.1"
    );
    api.delete(&ip.path)
        .await
        .refused(422, "must_be_unassigned");
    api.act(&ip, "unassign", json!({}))
        .await
        .refused(422, "server_not_stopped");
    api.delete(&machine.path).await.ok();
    let ips = api.get("/primary_ips").await.ok()["primary_ips"].take();
    assert_eq!(ips.as_array().unwrap().len(), 1);
    assert_eq!(ips[0]["assignee_type"], "unassigned");
    assert_eq!(
        json!(api.cloud.report().left),
        json!([{"kind": "primary_ip", "name": "mine"}])
    );
}

#[tokio::test(start_paused = true)]
async fn a_server_without_an_interface_cannot_start() {
    let mut api = Api::new(Latency::None);
    let order = server(
        "a",
        json!({"public_net": {"enable_ipv4": false, "enable_ipv6": false}}),
    );
    api.violates("/servers", order.clone(), "public_net").await;
    let machine = api
        .make("server", with(order, json!({"start_after_create": false})))
        .await;
    api.act(&machine, "poweron", json!({}))
        .await
        .refused(422, "service_error");
    api.was_violation("interface");
}

#[tokio::test(start_paused = true)]
async fn a_servers_own_address_is_kept_once_auto_delete_is_off() {
    let api = Api::new(Latency::None);
    let first = api.make("server", server("a", json!({}))).await;
    let ip = api.show(&first).await["public_net"]["ipv4"].take();
    let (path, keep) = (
        format!("/primary_ips/{}", ip["id"]),
        json!({"auto_delete": false}),
    );
    api.send("PUT", &path, keep.to_string()).await.ok();
    api.delete(&first.path).await.ok();
    let order = server("b", json!({"public_net": {"ipv4": ip["id"]}}));
    let second = api.make("server", order).await;
    assert_eq!(
        api.show(&second).await["public_net"]["ipv4"]["ip"],
        ip["ip"]
    );
    api.delete(&second.path).await.ok();
    let order = balancer(json!({"public_net": {"ipv4": ip["id"]}}));
    let third = api.make("load_balancer", order).await;
    assert_eq!(api.show(&third).await["public_net"]["ipv4"]["ip"], ip["ip"]);
}

#[tokio::test(start_paused = true)]
async fn a_freed_public_address_comes_straight_back_only_as_a_fault() {
    for faults in [&[][..], &[Fault::AddressReused]] {
        let api = Api::new(Latency::None);
        api.cloud.suffer(&Faults::new(faults, 1));
        for (kind, order) in [
            ("server", server("a", json!({}))),
            ("load_balancer", balancer(json!({}))),
        ] {
            let address = async || {
                let made = api.make(kind, order.clone()).await;
                let address = api.show(&made).await["public_net"]["ipv4"]["ip"].take();
                api.delete(&made.path).await.ok();
                address
            };
            let (first, second) = (address().await, address().await);
            assert_eq!(first == second, !faults.is_empty(), "{first} {second}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_seventeenth_volume_is_refused_with_the_code_that_the_csi_driver_knows() {
    let api = Api::new(Latency::None);
    let machine = api.make("server", server("a", json!({}))).await;
    for number in 1..=17 {
        let disk = api.make("volume", volume(&format!("pvc-{number}"))).await;
        let reply = api
            .act(&disk, "attach", json!({"server": machine.id}))
            .await;
        match number {
            17 => reply.refused(422, "limit_exceeded_error"),
            _ => drop(reply.ok()),
        }
    }
}
