//! Networks, subnets, routes and members.

use kedger_sim::Latency;
use serde_json::json;

use crate::api::{Api, balancer, network, server, subnet, with};

#[tokio::test(start_paused = true)]
async fn ranges_are_private_and_never_overlap() {
    let mut api = Api::new(Latency::None);
    for range in ["100.64.0.0/16", "10.0.0.0/25", "10.0.0.1/16", "10.0.0.0/7"] {
        api.violates(
            "/networks",
            json!({"name": "a", "ip_range": range}),
            "ip_range",
        )
        .await;
    }
    let net = api.make("network", network()).await;
    let path = format!("{}/actions/add_subnet", net.path);
    for range in ["10.0.0.128/25", "10.1.0.0/24", "10.0.1.0/31"] {
        api.violates(&path, subnet(range), "ip_range").await;
    }
    let abroad = with(subnet("10.0.1.0/24"), json!({"network_zone": "us-east"}));
    api.violates(&path, abroad, "network_zone").await;

    let path = format!("{}/actions/add_route", net.path);
    let route = |destination, gateway| json!({"destination": destination, "gateway": gateway});
    api.post(&path, route("0.0.0.0/0", "10.0.0.2")).await.ok();
    api.post(&path, route("10.0.8.0/24", "10.0.0.2")).await.ok();
    for to in [
        "100.96.0.0/24",
        "10.0.0.0/25",
        "10.0.8.0/23",
        "172.31.0.0/16",
        "0.0.0.0/0",
    ] {
        api.violates(&path, route(to, "10.0.0.2"), "destination")
            .await;
    }
    api.violates(&path, route("10.0.9.0/24", "10.0.0.1"), "gateway")
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_network_holds_a_hundred_routes_and_a_hundred_members() {
    let api = Api::with(Latency::None, None);
    let route = |n| json!({"destination": format!("10.1.{n}.0/24"), "gateway": "10.0.0.2"});
    let routes: Vec<_> = (0..100).map(route).collect();
    let net = api
        .make("network", with(network(), json!({"routes": routes})))
        .await;
    api.act(&net, "add_route", route(100))
        .await
        .refused(403, "resource_limit_exceeded");

    let member = |n| server(&format!("s{n}"), json!({"networks": [net.id]}));
    api.make("load_balancer", balancer(json!({"network": net.id})))
        .await;
    for number in 1..100 {
        api.make("server", member(number)).await;
    }
    api.post("/servers", member(100))
        .await
        .refused(403, "resource_limit_exceeded");
}

#[tokio::test(start_paused = true)]
async fn an_address_is_given_once_and_keeps_its_subnet() {
    let api = Api::new(Latency::None);
    let net = api.make("network", network()).await;
    let first = api
        .make("server", server("a", json!({"networks": [net.id]})))
        .await;
    let second = api.make("server", server("b", json!({}))).await;
    let join = |ip| json!({"network": net.id, "ip": ip});
    for ip in ["10.0.0.1", "10.0.0.2", "10.0.0.255", "10.0.1.5"] {
        api.act(&second, "attach_to_network", join(ip))
            .await
            .refused(422, "ip_not_available");
    }
    let again = api.act(&first, "attach_to_network", join("10.0.0.3")).await;
    again.refused(422, "server_already_attached");
    let abroad = json!({"networks": [net.id], "location": "ash", "server_type": "cpx11"});
    api.post("/servers", server("c", abroad))
        .await
        .refused(422, "no_subnet_available");

    let members = api.get(&format!("{}/members", net.path)).await.ok();
    assert_eq!(members["members"][0]["ip"], "10.0.0.2");
    let mac = api.show(&first).await["private_net"][0]["mac_address"].take();
    assert!(mac.as_str().unwrap().starts_with("86:00:00:"));

    let range = json!({"ip_range": "10.0.0.0/24"});
    api.act(&net, "delete_subnet", range.clone())
        .await
        .refused(422, "service_error");
    api.act(&first, "detach_from_network", json!({"network": net.id}))
        .await
        .ok();
    api.act(&net, "delete_subnet", range).await.ok();
    assert_eq!(api.show(&net).await["subnets"], json!([]));
}
