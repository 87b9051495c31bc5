use kedger_engine::FailureKind::{Ambiguous, Permanent, Transient};
use serde_json::{Value, json};

use super::{LOGIN, PASSWORD, serve, serve_all};
use crate::api::Service;

fn neutron(kind: &str) -> Value {
    json!({ "NeutronError": { "type": kind, "message": "words" } })
}

#[tokio::test]
async fn a_failed_creation_is_sorted_and_repeated_only_if_it_had_no_effect() {
    let echo = json!({ "badRequest": { "message": format!("Value: {PASSWORD}, token-1") } });
    for (answer, kind, sent, words) in [
        (None, Ambiguous, 1, "no answer from Nova"),
        (
            Some((503, json!("<html><h1>Out\nof order</h1></html>"))),
            Ambiguous,
            1,
            "Out of order",
        ),
        (Some((201, json!("{\"server\":"))), Ambiguous, 1, "not JSON"),
        (Some((429, json!(""))), Transient, 8, "HTTP 429"),
        (
            Some((429, json!("come back tomorrow"))),
            Transient,
            1,
            "tomorrow",
        ),
        (Some((409, neutron("PortInUse"))), Transient, 1, "words"),
        (
            Some((409, neutron("OverQuota"))),
            Permanent,
            1,
            "larger quota",
        ),
        (
            Some((413, json!({ "overLimit": { "message": "over quota" } }))),
            Permanent,
            1,
            "larger quota",
        ),
        (
            Some((
                403,
                json!({ "faultcode": "Client", "faultstring": "Policy" }),
            )),
            Permanent,
            1,
            "Policy",
        ),
        (Some((400, echo)), Permanent, 1, "Value: ***, ***"),
        (Some((307, json!(""))), Permanent, 1, "redirect"),
    ] {
        let (client, log) = serve(move |_| answer.clone()).await;
        let body = json!({ "server": { "user_data": PASSWORD } });
        let made = client.post::<Value>(Service::Compute, "servers", "server", &body);
        let error = made.await.unwrap_err();
        assert_eq!(
            (error.kind(), log.count("POST /compute")),
            (kind, sent),
            "{error}"
        );
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[tokio::test]
async fn what_is_harmless_to_repeat_is_repeated_within_bounds() {
    let (client, log) = serve(|_| Some((500, neutron("Trouble")))).await;
    let error = client
        .delete(Service::Network, "ports/a")
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.status, &*error.kind),
        (Transient, Some(500), "Trouble")
    );
    assert_eq!(log.count("DELETE"), 8);
}

#[tokio::test]
async fn what_is_not_there_is_none_or_deleted_and_an_empty_reply_is_null() {
    let (client, log) = serve(|seen| {
        Some((
            if seen.line.starts_with("PUT") {
                202
            } else {
                404
            },
            json!(""),
        ))
    })
    .await;
    let got = client.get::<Value>(Service::Volume, "volumes/a", "volume");
    assert_eq!(got.await.unwrap(), None);
    client
        .delete(Service::Balancer, "lbaas/loadbalancers/a?cascade=true")
        .await
        .unwrap();
    let () = client
        .put(Service::Balancer, "lbaas/pools/a/members", "", &json!({}))
        .await
        .unwrap();
    assert_eq!(log.count("GET /volume/v3/ab12/volumes/a"), 1);
    assert_eq!(
        log.count("DELETE /lb/v2.0/lbaas/loadbalancers/a?cascade=true"),
        1
    );
    assert_eq!(log.count(""), 4);
}

#[tokio::test]
async fn a_reply_of_the_wrong_shape_is_not_quoted() {
    let (client, _) = serve(|_| Some((200, json!({ "port": PASSWORD })))).await;
    let error = client
        .get::<u8>(Service::Network, "ports/a", "port")
        .await
        .unwrap_err();
    assert!(
        error.message.ends_with("invalid type: string, expected u8"),
        "{error}"
    );
}

#[tokio::test]
async fn nova_is_spoken_to_in_the_newest_version_that_both_know() {
    let listed = json!([{ "id": "v2.0", "version": "" }, { "id": "v2.1", "version": "2.38" }]);
    for (path, status, document, minor) in [
        (
            "v2.1/",
            200,
            json!({ "version": { "version": "2.100" } }),
            79,
        ),
        (
            "v2.1/",
            200,
            json!({ "version": { "max_version": "2.9" } }),
            9,
        ),
        (
            "v2.1/",
            200,
            json!({ "version": { "id": "v2.0", "version": "" } }),
            0,
        ),
        ("", 200, json!({ "versions": listed }), 38),
        ("", 300, json!({ "versions": { "values": listed } }), 38),
    ] {
        let (client, log) = serve_all(&[], move |seen| match &*seen.line {
            LOGIN => Some((201, seen.grant())),
            line if line == format!("GET /compute/{path}") => Some((status, document.clone())),
            _ => Some((404, json!({}))),
        })
        .await;
        assert_eq!(client.microversion(Service::Compute).await.unwrap(), minor);
        assert_eq!(client.microversion(Service::Volume).await.unwrap(), 0);
        client.delete(Service::Compute, "servers/a").await.unwrap();
        let expected = (minor > 0).then(|| format!("compute 2.{minor}"));
        assert_eq!(
            log.matching("DELETE")[0].header("openstack-api-version"),
            expected.as_deref()
        );
        assert_eq!(log.count("GET /compute/v2.1/"), 1);
    }
}
