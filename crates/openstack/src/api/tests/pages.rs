use serde_json::{Value, json};

use super::{Answer, serve};
use crate::api::{Client, Service};

fn items(ids: &str) -> Value {
    ids.chars().map(|id| json!({ "id": id })).collect()
}

/// Its link has a port where nothing listens, and no filter.
fn page(key: &str, ids: &str, next: Option<&str>) -> Answer {
    let link = |query| json!({ "rel": "next", "href": format!("http://127.0.0.1:1/x?{query}") });
    Some((
        200,
        json!({ key: items(ids), format!("{key}_links"): Vec::from_iter(next.map(link)) }),
    ))
}

async fn ids(client: &Client, service: Service, path: &str, query: &[(&str, &str)]) -> String {
    let key = path.rsplit(['/', '-']).next().unwrap();
    let items: Vec<Value> = client.list(service, path, key, query).await.unwrap();
    items
        .iter()
        .filter_map(|item| item["id"].as_str())
        .collect()
}

#[tokio::test]
async fn a_list_keeps_its_host_and_filter_through_failures_and_empty_pages() {
    let (client, _) = serve(|seen| {
        match (
            seen.line.strip_prefix("GET /network/v2.0/ports?name=a+b")?,
            seen.count,
        ) {
            (_, 1) => None,
            (_, 2) => Some((502, "<html>Bad Gateway</html>".into())),
            ("", _) => page("ports", "ab", Some("limit=2&marker=b")),
            ("&marker=b", _) => page("ports", "", Some("limit=2&marker=x")),
            _ => page("ports", "bc", None),
        }
    })
    .await;
    assert_eq!(
        ids(&client, Service::Network, "ports", &[("name", "a b")]).await,
        "abc"
    );
}

#[tokio::test]
async fn a_list_starts_again_when_its_marker_is_deleted() {
    let (client, _) = serve(|seen| match (seen.line.contains("marker"), seen.count) {
        (false, 1) => page("servers", "ab", Some("marker=b")),
        (false, _) => page("servers", "ac", None),
        (true, _) => Some((
            400,
            json!({ "badRequest": { "message": "marker [b] not found" } }),
        )),
    })
    .await;
    assert_eq!(ids(&client, Service::Compute, "servers", &[]).await, "ac");
}

#[tokio::test]
async fn glance_is_asked_for_long_pages_and_its_relative_link_is_understood() {
    let (client, _) = serve(|seen| match &*seen.line {
        "GET /image/v2/images?limit=1000" => Some((
            200,
            json!({ "images": items("a"), "next": "/v2/images?marker=a" }),
        )),
        "GET /image/v2/images?limit=1000&marker=a" => page("images", "b", None),
        _ => None,
    })
    .await;
    assert_eq!(ids(&client, Service::Image, "images", &[]).await, "ab");
}

#[tokio::test]
async fn octavia_without_a_limit_is_asked_once() {
    let (client, log) = serve(|_| page("pools", "a", Some("limit=None&marker=a"))).await;
    assert_eq!(
        ids(&client, Service::Balancer, "lbaas/pools", &[]).await,
        "a"
    );
    assert_eq!(log.count("GET /lb/v2.0/lbaas/pools"), 1);
}

#[tokio::test]
async fn server_groups_are_read_by_offset_until_a_page_is_known_to_be_short() {
    let (client, log) = serve(|seen| match seen.line.split_once("?offset=") {
        None => page("groups", "ab", None),
        Some((_, "2")) => page("groups", "cd", None),
        Some(_) => page("groups", "e", None),
    })
    .await;
    assert_eq!(
        ids(&client, Service::Compute, "os-server-groups", &[]).await,
        "abcde"
    );
    assert_eq!(log.count("GET /compute/v2.1/os-server-groups"), 3);
}

#[tokio::test]
async fn a_list_that_cannot_be_finished_is_an_error_and_never_a_part() {
    for reply in [
        page("ports", "a", Some("marker=a")),
        page("ports", "a", Some("page=2")),
        page("others", "a", None),
        Some((200, json!({ "ports": [], "truncated": true }))),
    ] {
        let (client, _) = serve(move |_| reply.clone()).await;
        let listed = client.list::<Value>(Service::Network, "ports", "ports", &[]);
        assert!(listed.await.unwrap_err().message.contains("ports"));
    }
}
