use kedger_cloud::Environment;
use kedger_state::SwiftLogin;
use secrecy::ExposeSecret;

use super::*;
use crate::api::Swift;

/// At a cloud without Nova, whose Swift is in the regions `east` and `west`.
async fn swift(more: &[(&str, &str)]) -> Swift {
    let (client, _) = serve_all(&[], |seen| {
        let endpoints = ["east", "west"].map(|region| {
            let url = format!("https://{region}.example/v1/AUTH_ab12/");
            json!({ "interface": "public", "region_id": region, "url": url })
        });
        let mut grant = seen.grant();
        grant["token"]["catalog"] = json!([{ "type": "object-store", "endpoints": endpoints }]);
        Some((201, grant))
    })
    .await;
    let login = [
        ("OS_AUTH_URL", client.credentials().auth_url.as_str()),
        ("OS_USERNAME", "ada"),
        ("OS_PASSWORD", PASSWORD),
    ];
    let variables = (login.iter().chain(more)).map(|&(name, value)| (name.into(), value.into()));
    Swift::new(Environment::default().with(variables.collect()))
}

#[tokio::test]
async fn swift_is_in_the_logins_region_unless_it_is_given_another() {
    let north = ("OS_REGION_NAME", "north");
    let other = "https://other.example/v1/AUTH_%(project_id)s";
    for (variables, host) in [
        (&[("OS_REGION_NAME", "east")][..], "east"),
        (&[north, ("OS_OBJECT_STORE_REGION_NAME", "west")], "west"),
        (
            &[north, ("OS_OBJECT_STORE_ENDPOINT_OVERRIDE", other)],
            "other",
        ),
    ] {
        let session = swift(variables).await.session(None).await.unwrap();
        assert_eq!(session.url, format!("https://{host}.example/v1/AUTH_ab12"));
    }
    for (variables, cause) in [
        (&[][..], "several regions"),
        (&[north], "object_store_region_name"),
    ] {
        let failure = swift(variables).await.session(None).await.err().unwrap();
        let text = failure.to_string();
        assert!(
            text.contains(cause) && text.contains("east, west"),
            "{text}"
        );
    }
}

#[tokio::test]
async fn requests_that_were_refused_with_one_token_share_the_next() {
    let swift = swift(&[("OS_REGION_NAME", "east")]).await;
    let first = swift.session(None).await.unwrap().token;
    for _ in 0..2 {
        let next = swift.session(Some(&first)).await.unwrap().token;
        assert_eq!(next.expose_secret(), "token-2");
    }
}
