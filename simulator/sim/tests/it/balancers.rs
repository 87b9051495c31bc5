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

fn default_check(port: u16) -> Value {
    json!({"protocol": "tcp", "port": port, "interval": 15, "timeout": 10, "retries": 3})
}

#[tokio::test(start_paused = true)]
async fn kops_balancer_gets_the_defaults_that_it_leaves_out() {
    let api = Api::new(Latency::None);
    let net = api.make("network", network()).await;
    let service = json!({"protocol": "tcp", "listen_port": 443, "destination_port": 8443});
    let selector =
        json!({"selector": "kops.k8s.io/cluster=a,kops.k8s.io/instance-role=ControlPlane"});
    let order = balancer(json!({
        "algorithm": {"type": "round_robin"},
        "targets": [{"type": "label_selector", "label_selector": selector, "use_private_ip": true}],
        "services": [service],
        "network": net.id,
    }));
    let lb = api.make("load_balancer", order).await;
    let defaults = json!({"proxyprotocol": false, "health_check": default_check(8443)});
    assert_eq!(api.show(&lb).await["services"][0], with(service, defaults));
}

#[tokio::test(start_paused = true)]
async fn the_cloud_controller_builds_and_changes_a_services_balancer() {
    let api = Api::new(Latency::None);
    let net = api.make("network", network()).await;
    let order = server("a", json!({"networks": [net.id]}));
    let machine = api.make("server", order).await;
    let order = balancer(json!({"public_interface": false}));
    let lb = api.make("load_balancer", order).await;
    let act = async |command, body| api.act(&lb, command, body).await.ok();
    let check = async || api.show(&lb).await["services"][0]["health_check"].take();
    let service = |port: u16, check: Value| json!({"protocol": "tcp", "listen_port": 80, "destination_port": port, "health_check": check});

    act("attach_to_network", json!({"network": net.id})).await;
    act(
        "add_service",
        service(30080, json!({"protocol": "tcp", "port": 30080})),
    )
    .await;
    act("add_target", target(&machine, true)).await;
    assert_eq!(check().await, default_check(30080));

    let https = json!({"protocol": "https", "port": 30081, "retries": 2, "http": {}});
    act("update_service", service(30081, https)).await;
    let http = json!({"domain": "", "path": "/", "response": "", "status_codes": ["2??", "3??"], "tls": true});
    let changed = json!({"protocol": "http", "retries": 2, "http": http});
    assert_eq!(check().await, with(default_check(30081), changed));
    act(
        "update_service",
        service(30082, json!({"protocol": "tcp", "port": 30082})),
    )
    .await;
    assert_eq!(
        check().await,
        with(default_check(30082), json!({"retries": 2}))
    );

    act("detach_from_network", json!({"network": net.id})).await;
    act(
        "attach_to_network",
        json!({"network": net.id, "ip": "10.0.0.99"}),
    )
    .await;
    act("enable_public_interface", json!({})).await;
    let ip = api.show(&lb).await["public_net"]["ipv4"]["ip"].take();
    act(
        "change_dns_ptr",
        json!({"ip": ip, "dns_ptr": "www.example.com"}),
    )
    .await;
    let shown = api.show(&lb).await;
    assert_eq!(shown["public_net"]["ipv4"]["dns_ptr"], "www.example.com");
    assert_eq!(shown["private_net"][0]["ip"], "10.0.0.99");
    assert_eq!(shown["targets"][0]["server"]["id"], machine.id);
}

#[tokio::test(start_paused = true)]
async fn an_ip_target_must_be_the_accounts_dedicated_server() {
    let api = Api::new(Latency::None);
    let order = balancer(json!({"services": [{"protocol": "http"}]}));
    let lb = api.make("load_balancer", order).await;
    let act = |command, ip| api.act(&lb, command, json!({"type": "ip", "ip": {"ip": ip}}));
    act("add_target", "203.0.113.1")
        .await
        .refused(422, "ip_not_owned");
    act("add_target", "10.0.0.2")
        .await
        .refused(422, "network_has_no_vswitch_subnet");
    act("add_target", "198.51.100.3").await.ok();
    act("add_target", "198.51.100.3")
        .await
        .refused(422, "target_already_defined");
    let health = json!([{"listen_port": 80, "status": "healthy"}]);
    let shown = json!([{"type": "ip", "ip": {"ip": "198.51.100.3"}, "health_status": health}]);
    assert_eq!(api.show(&lb).await["targets"], shown);
    act("remove_target", "198.51.100.3").await.ok();
    assert_eq!(api.show(&lb).await["targets"], json!([]));
}

#[tokio::test(start_paused = true)]
async fn the_clis_empty_objects_change_nothing_in_a_tcp_service() {
    let api = Api::new(Latency::None);
    let lb = api
        .make(
            "load_balancer",
            balancer(json!({"services": [service(22)]})),
        )
        .await;
    let change =
        json!({"listen_port": 22, "proxyprotocol": true, "http": {}, "health_check": {"http": {}}});
    api.act(&lb, "update_service", change).await.ok();
    let changed = with(service(22), json!({"proxyprotocol": true}));
    assert_eq!(api.show(&lb).await["services"][0], changed);
}
