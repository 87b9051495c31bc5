//! `-f` with a URL.

use std::net::Ipv4Addr;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Redirect;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::operator::Operator;

const DRAFT: &str = "create cluster shop --cloud hetzner --zones fsn1 --dry-run -o yaml";

/// A web server, which ends with the runtime, and its host and port.
fn serve(router: Router) -> (Runtime, String) {
    let runtime = Runtime::new().unwrap();
    let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
    let listener = listener.unwrap();
    let host = listener.local_addr().unwrap().to_string();
    runtime.spawn(async { axum::serve(listener, router).await });
    (runtime, host)
}

#[test]
fn every_command_that_takes_a_file_takes_a_url_with_a_login_and_a_query() {
    let mut operator = Operator::new();
    let manifests = operator.kedger(DRAFT).succeeds();
    let windows = format!("\u{feff}{}", manifests.replace('\n', "\r\n"));
    let windows = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    let guarded = async move |uri: Uri, headers: HeaderMap| {
        // me:hush,1
        let has_login = (headers.get("authorization")).is_some_and(|it| it == "Basic bWU6aHVzaCwx");
        match has_login && uri.query() == Some("sig=hush,hush") {
            true => Ok(windows),
            false => Err(StatusCode::UNAUTHORIZED),
        }
    };
    let (_server, host) = serve(
        Router::new()
            .route("/guarded", get(guarded))
            .route("/moved", get(async || Redirect::temporary("/plain")))
            .route("/plain", get(async move || manifests))
            .route(
                "/logins",
                get(async || r#"{"auths": {"a": {"auth": "b"}}}"#),
            ),
    );
    let url = format!("http://me:hush,1@{host}/guarded?sig=hush,hush");
    let created = operator.kedger(&format!("create -v=10 -f {url}"));
    assert!(!format!("{created:?}").contains("hush"), "{created:?}");
    assert!(created.succeeds().contains("Created cluster/shop"));

    let replaced = operator.kedger(&format!("replace -f http://{host}/moved"));
    assert!(replaced.succeeds().contains("Stored cluster/shop"));
    let secret = operator.kedger(&format!(
        "create secret dockerconfig shop -f http://{host}/logins"
    ));
    assert_eq!(secret.succeeds(), "Created secret/dockerconfig\n");
    for verb in ["apply", "delete"] {
        let ran = operator.kedger(&format!("{verb} -f {url} --name other"));
        ran.fails_saying(&["other", "shop"]);
    }

    // The server answers for any host, as a proxy does.
    operator.variables = vec![("HTTP_PROXY".to_owned(), format!("http://{host}"))];
    let proxied = operator.kedger("replace -f http://127.0.0.1:1/plain");
    assert!(proxied.succeeds().contains("Stored cluster/shop"));
}

#[test]
fn a_bad_url_is_named_without_its_secrets_and_reads_no_local_file() {
    let operator = Operator::new();
    operator.write(
        "team.yaml",
        "{apiVersion: v1, kind: Namespace, metadata: {name: hush}}",
    );
    let addons = format!(
        "spec:\n  addons:\n  - manifest: ../../team.yaml\n  - manifest: {}\n",
        operator.path("team.yaml").display()
    );
    let including = operator
        .kedger(DRAFT)
        .succeeds()
        .replacen("spec:\n", &addons, 1);
    let (_server, host) = serve(
        Router::new()
            .route("/including", get(async move || including))
            .route(
                "/large",
                get(async || "#".repeat(kedger_spec::MAX_FILE_BYTES + 1)),
            )
            .route("/loop", get(async || Redirect::temporary("/loop?hush")))
            .route(
                "/page",
                get(async || "\n<!DOCTYPE html><title>Log in</title>"),
            )
            .route("/wrong", get(async || "\nkind: Clutser")),
    );
    #[rustfmt::skip]
    let cases: [(_, &[&str]); 6] = [
        ("including", &["addons[0].manifest", "addons[1].manifest", "cannot name a file on this computer"]),
        ("large", &["too large"]),
        ("loop", &["redirects too often"]),
        ("none", &["does not exist"]),
        ("page", &["is a web page"]),
        ("wrong", &["/wrong:2: kind"]),
    ];
    for (path, words) in cases {
        let ran = operator.kedger(&format!("create -f http://me:hush@{host}/{path}?sig=hush"));
        let said = ran.fails_saying(words);
        let is_named = said.contains(&format!("http://{host}/{path}"));
        assert!(is_named && !said.contains("hush"), "{said}");
    }
    let invalid = operator.kedger(&format!("create -f http://me:hush/hush@{host}/a"));
    assert!(!invalid.fails_saying(&["is not valid"]).contains("hush"));
    assert!(!operator.store().exists());
}
