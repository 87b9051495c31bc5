//! Load balancers.

use kedger_sim::Latency;
use serde_json::{Value, json};

use crate::api::{Api, Made, balancer, network, server, service, with};

fn target(server: &Made, private: bool) -> Value {
    json!({"type": "server", "server": {"id": server.id}, "use_private_ip": private})
}

#[tokio::test(start_paused = true)]
async fn private_targets_need_both_sides_on_the_network() {
    let api = Api::new(Latency::None);
    let (net, machine) = (api.make("network", network()).await, server("a", json!({})));
    let machine = api.make("server", machine).await;
    let lb = api.make("load_balancer", balancer(json!({}))).await;
    let add = || api.act(&lb, "add_target", target(&machine, true));
    add()
        .await
        .refused(422, "load_balancer_not_attached_to_network");
    api.act(
        &lb,
        "attach_to_network",
        json!({"network": net.id, "ip": "10.0.0.200"}),
    )
    .await
    .ok();
    add()
        .await
        .refused(422, "resolve_cloud_private_targets_error");
    api.act(&machine, "attach_to_network", json!({"network": net.id}))
        .await
        .ok();
    add().await.ok();
    add().await.refused(422, "target_already_defined");
    api.act(&lb, "disable_public_interface", json!({}))
        .await
        .ok();
    assert_eq!(api.show(&lb).await["public_net"]["enabled"], false);
}

#[tokio::test(start_paused = true)]
async fn a_paper_target_is_healthy_while_its_server_runs() {
    let api = Api::new(Latency::None);
    let machine = api.make("server", server("a", json!({}))).await;
    let order = balancer(json!({"services": [service(443)], "targets": [target(&machine, false)]}));
    let lb = api.make("load_balancer", order).await;
    let health = async || api.show(&lb).await["targets"][0]["health_status"][0]["status"].take();
    assert_eq!(health().await, "healthy");
    api.act(&machine, "poweroff", json!({})).await.ok();
    assert_eq!(health().await, "unhealthy");
    api.delete(&machine.path).await.ok();
    assert_eq!(api.show(&lb).await["targets"], json!([]));
    assert_eq!(api.delete(&lb.path).await.status, 201);
}

#[tokio::test(start_paused = true)]
async fn services_and_targets_are_checked_and_limited() {
    let mut api = Api::new(Latency::None);
    let mut services: Vec<_> = (1..5).map(service).collect();
    let lb = api
        .make("load_balancer", balancer(json!({"services": services})))
        .await;
    api.act(&lb, "add_service", service(1))
        .await
        .refused(412, "source_port_already_used");
    services[0]["health_check"]["interval"] = json!(1);
    let path = format!("{}/actions/add_service", lb.path);
    api.violates(&path, services.remove(0), "health_check.interval")
        .await;
    api.post(&path, with(service(5), json!({"protocol": "http"})))
        .await
        .ok();
    api.post(&path, service(6))
        .await
        .refused(403, "resource_limit_exceeded");

    let check = json!({"protocol": "http", "http": {"domain": null, "path": "/", "tls": true}});
    let check = with(service(5)["health_check"].take(), check);
    api.act(
        &lb,
        "update_service",
        json!({"listen_port": 5, "health_check": check}),
    )
    .await
    .ok();
    assert_eq!(
        api.show(&lb).await["services"][4]["health_check"]["http"]["tls"],
        true
    );

    for number in 0..26 {
        api.make("server", server(&format!("s{number}"), json!({})))
            .await;
    }
    let all = json!({"type": "label_selector", "label_selector": {"selector": "!none"}});
    api.act(&lb, "add_target", all.clone())
        .await
        .refused(403, "resource_limit_exceeded");
    api.act(&lb, "change_type", json!({"load_balancer_type": "lb21"}))
        .await
        .ok();
    api.act(&lb, "add_target", all).await.ok();
}
