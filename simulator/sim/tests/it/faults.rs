//! What each fault of the API does to any client. Those of machines are drilled with kedger.

use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::Request;
use kedger_sim::Latency;
use kedger_sim::faults::{Fault, Faults, Provider};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tower::ServiceExt;

use crate::api::{Api, Made, network, server};

fn suffering(fault: Fault) -> Api {
    let api = Api::new(Latency::None);
    api.cloud.suffer(&Faults::new(&[fault], 1));
    api
}

/// A cloud, and a faulty way to it.
struct Line(Api, Router);

impl Line {
    fn new(fault: Fault, seed: u64) -> Self {
        let api = Api::with(Latency::None, None);
        let router = Faults::new(&[fault], seed).around_api(api.cloud.router(), Provider::Hetzner);
        Self(api, router)
    }

    /// Orders a firewall, and gives the status unless the connection broke.
    async fn order(&self, name: impl ToString) -> Option<u16> {
        let request = Request::post("/v1/firewalls")
            .header("authorization", format!("Bearer {}", self.0.token))
            .header("content-type", "application/json")
            .body(Body::from(json!({"name": name.to_string()}).to_string()));
        let response = self.1.clone().oneshot(request.unwrap()).await.unwrap();
        let status = response.status().as_u16();
        let body = to_bytes(response.into_body(), usize::MAX).await;
        body.ok().map(|_| status)
    }

    fn made(&self) -> usize {
        self.0.cloud.report().left.len()
    }
}

/// For each of 500 orders: its status, whether it took effect, and whether it was late.
async fn flaky_run(seed: u64) -> Vec<(Option<u16>, bool, bool)> {
    let (line, mut fates) = (Line::new(Fault::FlakyApi, seed), Vec::new());
    for name in 0..500 {
        let (before, start) = (line.made(), Instant::now());
        let status = line.order(name).await;
        fates.push((status, line.made() > before, !start.elapsed().is_zero()));
    }
    fates
}

#[tokio::test(start_paused = true)]
async fn a_flaky_api_spoils_a_fifth_of_the_requests_in_every_way_as_its_seed_says() {
    let fates = flaky_run(7).await;
    let spoiled = fates.iter().filter(|it| **it != (Some(201), true, false));
    assert!((75..125).contains(&spoiled.count()));
    for way in [
        (Some(500), false, false),
        (Some(503), false, false),
        (None, false, false),
        (Some(201), true, true),
        (Some(504), true, false),
        (None, true, false),
    ] {
        assert!(fates.contains(&way), "{way:?}");
    }
    assert_eq!(fates, flaky_run(7).await);
    assert_ne!(fates, flaky_run(8).await);
}

#[tokio::test]
async fn a_change_that_loses_its_reply_has_taken_effect() {
    let line = Line::new(Fault::LostReply, 1);
    assert_eq!(line.order("one").await, None);
    assert_eq!(line.order("two").await, Some(504));
    assert_eq!(line.made(), 2);
    assert_eq!(line.order("one").await, Some(409));
}

#[tokio::test(start_paused = true)]
async fn a_spent_allowance_gains_one_request_a_second() {
    let line = Line::new(Fault::RateLimit, 1);
    assert_eq!(line.order(1).await, Some(429));
    sleep(Duration::from_secs(2)).await;
    for (name, status) in [(1, 201), (2, 201), (3, 429)] {
        assert_eq!(line.order(name).await, Some(status));
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_begins_in_mid_run_and_passes() {
    let line = Line::new(Fault::ApiOutage, 1);
    for (name, status) in [(1, 201), (2, 201), (3, 503), (3, 503)] {
        assert_eq!(line.order(name).await, Some(status));
    }
    sleep(Duration::from_secs(5)).await;
    assert_eq!(line.order(3).await, Some(201));
}

#[tokio::test]
async fn a_type_that_sells_out_stays_so_in_the_catalogue_and_leaves_the_others() {
    let api = suffering(Fault::SoldOut);
    let is_available = async || {
        let reply = api.get("/server_types?name=cx23").await.ok();
        reply["server_types"][0]["locations"][0]["available"] == true
    };
    assert!(is_available().await);
    for location in ["fsn1", "nbg1"] {
        let order = server("a", json!({"location": location}));
        let reply = api.post("/servers", order).await;
        reply.refused(412, "resource_unavailable");
    }
    assert!(!is_available().await);
    let other = server("a", json!({"server_type": "cx33"}));
    api.post("/servers", other).await.ok();
}

#[tokio::test(start_paused = true)]
async fn a_server_that_fails_to_build_is_gone_and_the_next_is_built() {
    let api = suffering(Fault::ServerFails);
    let reply = api.post("/servers", server("a", json!({}))).await.ok();
    assert_eq!(reply["action"]["error"], Value::Null);
    let action = format!("/actions/{}", reply["action"]["id"]);
    assert_eq!(api.get(&action).await.ok()["action"]["status"], "error");
    let gone = api.get(&Made::of("server", &reply).path).await;
    gone.refused(404, "not_found");
    let next = api.make("server", server("a", json!({}))).await;
    assert_eq!(api.show(&next).await["status"], "running");
}

#[tokio::test(start_paused = true)]
async fn a_network_that_fails_to_attach_can_be_attached_afterwards() {
    let api = suffering(Fault::AttachFails);
    let network = api.make("network", network()).await.id;
    let order = server("a", json!({"networks": [network]}));
    let server = api.make("server", order).await;
    assert_eq!(api.show(&server).await["private_net"], json!([]));
    let join = json!({"network": network});
    api.act(&server, "attach_to_network", join).await.ok();
    assert_eq!(
        api.show(&server).await["private_net"][0]["network"],
        network
    );
}

#[tokio::test]
async fn what_someone_else_makes_is_in_the_project_but_not_in_the_report() {
    let api = suffering(Fault::NameTaken);
    let reply = api.post("/networks", network()).await;
    reply.refused(409, "uniqueness_error");
    assert_eq!(
        api.get("/networks").await.ok()["networks"][0]["name"],
        "net"
    );
    assert_eq!(api.cloud.report().left, []);
}

#[tokio::test(start_paused = true)]
async fn a_controllers_balancer_targets_the_first_server_and_is_in_the_report() {
    let api = suffering(Fault::ControllerBalancer);
    let network = api.make("network", network()).await.id;
    let order = server("a", json!({"networks": [network]}));
    let server = api.make("server", order).await;
    let balancer = &api.get("/load_balancers").await.ok()["load_balancers"][0];
    assert_eq!(balancer["targets"][0]["server"]["id"], server.id);
    assert_eq!(api.cloud.report().left[1].kind, "load_balancer");
}

#[tokio::test(start_paused = true)]
async fn a_locked_resource_goes_at_the_third_try() {
    let api = suffering(Fault::DeleteLocked);
    let network = api.make("network", network()).await;
    for status in [423, 423, 204] {
        assert_eq!(api.delete(&network.path).await.status, status);
    }
}

#[tokio::test(start_paused = true)]
async fn a_changed_api_has_new_fields_and_no_nulls_but_the_same_labels() {
    let api = suffering(Fault::ApiChanged);
    let order = server("a", json!({"labels": {"id": "1"}}));
    let shown = api.show(&api.make("server", order).await).await;
    assert!(shown.get("iso").is_none() && shown.get("lifecycle").is_some());
    assert_eq!(shown["labels"], json!({"id": "1"}));
}
