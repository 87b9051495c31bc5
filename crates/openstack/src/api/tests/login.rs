use futures::future::try_join_all;
use serde_json::{Value, json};

use super::{Answer, LOGIN, PASSWORD, serve, serve_all};
use crate::api::catalogue::versioned;
use crate::api::{Client, Error, Service};

fn unauthorized() -> Answer {
    Some((
        401,
        json!({ "error": { "message": format!("you sent {PASSWORD}") } }),
    ))
}

async fn get_port(client: &Client) -> Result<Option<Value>, Error> {
    client.get(Service::Network, "ports/a", "").await
}

#[tokio::test]
async fn all_who_find_the_token_refused_share_one_renewal() {
    let (client, log) = serve(|seen| match seen.header("x-auth-token") {
        Some("token-2") => Some((200, json!({}))),
        _ => unauthorized(),
    })
    .await;
    try_join_all((0..20).map(|_| get_port(&client)))
        .await
        .unwrap();
    assert_eq!(log.count(LOGIN), 2);
    // No more were in progress with the first token than there are slots.
    assert!(log.count("GET") <= 20 + 8);
    let session = client.session().await.unwrap();
    assert_eq!(
        (session.region.as_deref(), session.may_make_credentials),
        (Some("north"), true)
    );
}

#[tokio::test]
async fn a_fresh_token_that_is_refused_too_ends_the_request() {
    let (client, log) = serve(|_| unauthorized()).await;
    assert_eq!(get_port(&client).await.unwrap_err().status, Some(401));
    assert_eq!((log.count(LOGIN), log.count("GET")), (2, 2));
}

#[tokio::test]
async fn a_token_at_the_end_of_its_life_is_replaced_before_it_is_sent() {
    let (client, log) = serve_all(&[], |seen| {
        let mut grant = seen.grant();
        if seen.count == 1 {
            grant["token"]["expires_at"] = grant["token"]["issued_at"].clone();
        }
        Some((200, grant))
    })
    .await;
    get_port(&client).await.unwrap();
    assert_eq!(
        log.matching("GET")[0].header("x-auth-token"),
        Some("token-2")
    );
}

#[tokio::test]
async fn a_wrong_password_is_named_and_not_tried_over_and_over() {
    let (client, log) = serve_all(&[], |_| unauthorized()).await;
    let failure = client.session().await.unwrap_err();
    let text = failure.to_string();
    assert!(
        text.contains("password of the user \"ada\"") && text.contains("OS_* variables"),
        "{text}"
    );
    assert!(!text.contains(PASSWORD), "{text}");
    assert_eq!(failure, get_port(&client).await.unwrap_err().into());
    assert_eq!(log.count(LOGIN), 2);
}

#[tokio::test]
async fn a_wrong_or_missing_project_is_answered_with_those_that_the_user_has() {
    for (name, cause) in [("lap", "no project \"lap\""), ("", "name no project")] {
        let (client, _) = serve_all(&[("OS_PROJECT_NAME", name)], |seen| match &*seen.line {
            LOGIN if seen.body["auth"]["scope"].is_object() => unauthorized(),
            LOGIN => Some((201, json!({ "token": { "user": { "id": "u1" } } }))),
            _ => Some((
                200,
                json!({ "projects": [{ "id": "ab12", "name": "lab", "domain_id": "d" }] }),
            )),
        })
        .await;
        let text = client.session().await.unwrap_err().to_string();
        assert!(
            text.contains(cause) && text.contains("lab (ID ab12"),
            "{text}"
        );
    }
}

#[tokio::test]
async fn a_wrong_region_or_interface_is_answered_with_those_on_offer() {
    for (variables, offered) in [
        (
            [("OS_REGION_NAME", "west"), ("OS_INTERFACE", "")],
            "north, south",
        ),
        (
            [("OS_REGION_NAME", ""), ("OS_INTERFACE", "")],
            "north, south",
        ),
        (
            [("OS_REGION_NAME", "south"), ("OS_INTERFACE", "")],
            "offered   admin",
        ),
    ] {
        let (client, _) = serve_all(&variables, |seen| {
            let mut grant = seen.grant();
            let nova = grant["token"]["catalog"][0]["endpoints"].as_array_mut()?;
            nova.push(json!({ "interface": "admin", "region": "south", "url": nova[0]["url"] }));
            Some((201, grant))
        })
        .await;
        let text = client.session().await.unwrap_err().to_string();
        assert!(text.contains(offered), "{text}");
    }
}

#[tokio::test]
async fn a_restricted_application_credential_sends_no_scope_and_makes_no_others() {
    let variables = [
        ("OS_PASSWORD", ""),
        ("OS_APPLICATION_CREDENTIAL_ID", "a1"),
        ("OS_APPLICATION_CREDENTIAL_SECRET", "s"),
    ];
    let (client, log) = serve_all(&variables, |seen| {
        let mut grant = seen.grant();
        grant["token"]["application_credential"] = json!({ "restricted": true });
        grant["token"]["catalog"].as_array_mut()?.pop();
        Some((201, grant))
    })
    .await;
    assert!(!client.session().await.unwrap().may_make_credentials);
    assert!(
        !client.has(Service::Balancer).await.unwrap() && client.has(Service::Volume).await.unwrap()
    );
    let identity = json!({ "methods": ["application_credential"], "application_credential": { "id": "a1", "secret": "s" } });
    assert_eq!(
        log.matching(LOGIN)[0].body,
        json!({ "auth": { "identity": identity } })
    );
}

#[tokio::test]
async fn a_token_without_a_project_is_used_as_it_is() {
    let variables = [
        ("OS_PASSWORD", ""),
        ("OS_PROJECT_NAME", ""),
        ("OS_TOKEN", "mine"),
    ];
    let (client, log) = serve_all(&variables, |seen| Some((200, seen.grant()))).await;
    get_port(&client).await.unwrap();
    let seen = log.matching("GET");
    assert_eq!(seen[0].header("x-subject-token"), Some("mine"));
    assert_eq!(seen[1].header("x-auth-token"), Some("mine"));
}

#[tokio::test]
async fn an_address_without_keystone_is_not_blamed_on_the_password() {
    let page = "<html><body>The requested URL /v3/auth/tokens was not found</body></html>";
    let (client, _) = serve_all(&[], move |_| Some((404, page.into()))).await;
    let failure = client.session().await.unwrap_err();
    assert!(
        failure.message.starts_with("there is no Keystone at"),
        "{failure}"
    );
}

#[test]
fn a_catalogue_address_may_or_may_not_have_the_version_and_the_project() {
    for (service, address, root) in [
        (Service::Compute, "https://v1:8774", "https://v1:8774/v2.1"),
        (
            Service::Compute,
            "https://h/v2/ab12/",
            "https://h/v2.1/ab12",
        ),
        (Service::Network, "https://h/vpc/", "https://h/vpc/v2.0"),
        (
            Service::Volume,
            "https://h/volume",
            "https://h/volume/v3/ab12",
        ),
        (Service::Volume, "https://h/v3", "https://h/v3/ab12"),
        (
            Service::Volume,
            "https://h/v2/%(tenant_id)s",
            "https://h/v3/ab12",
        ),
        (Service::Image, "https://h/v2/", "https://h/v2"),
        (Service::Balancer, "https://h/v2", "https://h/v2"),
    ] {
        assert_eq!(versioned(service, address, "ab12"), root);
    }
}

#[tokio::test]
async fn a_request_is_repeated_if_its_token_may_have_lapsed_on_the_way_through() {
    let (client, log) = serve_all(&[], |seen| {
        let mut grant = seen.grant();
        grant["token"]["expires_at"] = grant["token"]["issued_at"].clone();
        let is_first = seen.header("x-auth-token").is_some() && seen.count == 1;
        Some((if is_first { 400 } else { 200 }, grant))
    })
    .await;
    get_port(&client).await.unwrap();
    assert_eq!(log.count("GET"), 2);
}
