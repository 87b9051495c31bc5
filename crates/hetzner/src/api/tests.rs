//! The client against a scripted server on loopback.

use std::sync::{Arc, Mutex};

use futures::future::join_all;
use kedger_engine::FailureKind;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::{Client, Network, PlacementGroup, Resource, SshKey};
use crate::credentials::Credentials;

const TOKEN: &str = "not-to-be-seen";

/// The request lines so far, such as `GET /actions?id=1`.
type Log = Arc<Mutex<Vec<String>>>;

/// `script` gets the log, whose last line is the request. `None` drops the connection.
async fn serve(
    script: impl Fn(&[String]) -> Option<(u16, Value)> + Send + 'static,
) -> (Client, Log) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let log = Log::default();
    let written = Arc::clone(&log);
    tokio::spawn(async move {
        loop {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let mut head = String::new();
            while stream.read_line(&mut head).await.unwrap() > 2 {}
            let length = head
                .lines()
                .find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
            stream.read_exact(&mut body).await.unwrap();
            written
                .lock()
                .unwrap()
                .push(head.split(" HTTP/").next().unwrap().to_owned());
            let reply = script(&written.lock().unwrap());
            if let Some((status, body)) = reply {
                let reply = format!("HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}");
                stream.write_all(reply.as_bytes()).await.unwrap();
            }
        }
    });
    let credentials = Credentials::find(|name| match name {
        "HCLOUD_ENDPOINT" => Some(endpoint.clone()),
        _ => Some(TOKEN.to_owned()),
    });
    (Client::new(credentials.unwrap()).unwrap(), log)
}

fn error(status: u16, code: &str) -> Option<(u16, Value)> {
    Some((
        status,
        json!({ "error": { "code": code, "message": format!("you sent {TOKEN}") } }),
    ))
}

fn key(id: usize) -> Value {
    json!({ "id": id, "name": "key", "public_key": "", "labels": null, "novelty": [1] })
}

#[tokio::test]
async fn a_list_follows_its_pages_through_failures_and_unknown_fields() {
    let page = |ids: [usize; 2], next: Option<u32>| {
        Some((
            200,
            json!({ "ssh_keys": ids.map(key), "meta": { "pagination": { "next_page": next } } }),
        ))
    };
    let (client, log) = serve(move |log| match log.len() {
        1 => page([1, 2], Some(2)),
        2 => None,
        3 => Some((502, json!("a gateway's page"))),
        _ => page([2, 3], None),
    })
    .await;
    let keys: Vec<SshKey> = client.list(&[]).await.unwrap();
    assert_eq!(keys.iter().map(Resource::id).collect::<Vec<_>>(), [1, 2, 3]);
    assert_eq!(log.lock().unwrap()[3], "GET /ssh_keys?page=2&per_page=50");
}

#[tokio::test]
async fn a_failed_creation_is_sorted_sent_once_and_keeps_the_token_to_itself() {
    for (reply, kind) in [
        (None, FailureKind::Ambiguous),
        (error(500, "server_error"), FailureKind::Ambiguous),
        (error(409, "uniqueness_error"), FailureKind::Ambiguous),
        (error(599, "novelty"), FailureKind::Ambiguous),
        (error(423, "locked"), FailureKind::Transient),
        (error(403, "maintenance"), FailureKind::Transient),
        (error(423, "protected"), FailureKind::Permanent),
        (
            error(403, "resource_limit_exceeded"),
            FailureKind::Permanent,
        ),
        (error(401, "unauthorized"), FailureKind::Permanent),
        (error(422, "novelty"), FailureKind::Permanent),
    ] {
        let (client, log) = serve(move |_| reply.clone()).await;
        let failure = client
            .create::<SshKey>(&json!({}))
            .await
            .unwrap_err()
            .failure;
        assert_eq!(
            (failure.kind, log.lock().unwrap().len()),
            (kind, 1),
            "{failure}"
        );
        assert!(!format!("{failure:?}").contains(TOKEN));
    }
}

#[tokio::test]
async fn a_request_over_the_rate_limit_is_sent_again() {
    let (client, _) = serve(|log| match log.len() {
        1 => error(429, "rate_limit_exceeded"),
        _ => Some((201, json!({ "ssh_key": key(7) }))),
    })
    .await;
    assert_eq!(client.create::<SshKey>(&json!({})).await.unwrap().id(), 7);
}

#[tokio::test]
async fn actions_are_polled_together_and_each_gets_its_own_outcome() {
    let (client, log) =
        serve(|log| {
            let request = log.last()?;
            let Some(query) = request.strip_prefix("GET /actions?id=") else {
                let id: u64 = request.rsplit('/').next()?.parse().ok()?;
                return Some((200, json!({ "action": { "id": id, "status": "running" } })));
            };
            let actions = query.split("&id=").map(|id| match id.parse::<u64>().unwrap() {
            13 => json!({ "id": 13, "status": "error", "error": { "code": "placement_error" } }),
            id => json!({ "id": id, "status": "success" }),
        });
            Some((200, json!({ "actions": actions.collect::<Vec<_>>() })))
        })
        .await;
    let outcomes = join_all((0..60).map(|id| client.delete::<PlacementGroup>(id))).await;
    let failed: Vec<_> = (0..60).filter(|&id| outcomes[id].is_err()).collect();
    assert_eq!(failed, [13]);
    let log = log.lock().unwrap();
    assert!(log.len() < 90 && log.iter().all(|line| line.matches("id=").count() <= 25));
}

#[tokio::test]
async fn an_action_whose_reply_is_lost_counts_if_its_state_is_reached() {
    let network = json!({ "id": 1, "ip_range": "10.0.0.0/16", "subnets": [], "routes": [] });
    let (client, _) = serve(move |log| {
        log.last()?
            .starts_with("GET")
            .then(|| (200, json!({ "network": network })))
    })
    .await;
    let outcome = |reached| client.achieve(1, "add_route", None, move |_: &Network| reached);
    outcome(true).await.unwrap();
    assert_eq!(
        outcome(false).await.unwrap_err().failure.kind,
        FailureKind::Transient
    );
}

#[test]
fn a_balancers_targets_may_be_bare_addresses() {
    let place = json!({ "id": 1, "name": "fsn1", "network_zone": "eu-central" });
    let balancer: super::model::Balancer = serde_json::from_value(json!({
        "id": 1, "name": "web", "load_balancer_type": { "id": 1, "name": "lb11" }, "location": place,
        "public_net": {}, "private_net": [], "services": [],
        "targets": [{ "type": "server", "server": { "id": 7, "ip": "10.0.0.7" } }, { "type": "ip", "ip": { "ip": "203.0.113.1" } }],
    }))
    .unwrap();
    assert_eq!(Vec::from_iter(balancer.servers()), [7]);
    assert_eq!(Vec::from_iter(balancer.addresses()), ["203.0.113.1"]);
}

#[tokio::test]
async fn what_found_no_room_is_gone_before_the_next_order() {
    let complaint = json!({ "code": "resource_unavailable", "message": "no room" });
    let action = json!({ "id": 1, "command": "create", "status": "error", "error": complaint });
    let (client, log) = serve(move |log| match log.len() {
        1 => Some((201, json!({ "ssh_key": key(7), "action": action }))),
        2 => error(423, "locked"),
        _ => Some((200, json!({}))),
    })
    .await;
    let refusal = client.create::<SshKey>(&json!({})).await.unwrap_err();
    assert!(refusal.is_shortage(), "{refusal:?}");
    assert_eq!(log.lock().unwrap()[1..], ["DELETE /ssh_keys/7"; 2]);
}

#[test]
fn a_server_runs_while_it_migrates() {
    let runs = |status| {
        let kind = json!({ "id": 1, "cores": 2, "memory": 4, "disk": 40, "architecture": "x86" });
        let server = json!({
            "id": 1, "status": status, "server_type": kind, "public_net": {},
            "location": { "id": 1, "network_zone": "eu-central" },
        });
        let server: super::Server = serde_json::from_value(server).unwrap();
        server.is_running()
    };
    assert_eq!(
        ["running", "migrating", "off"].map(runs),
        [true, true, false]
    );
}
