//! Against a server on loopback that demands a client certificate and gives one answer.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kedger_pki::{Access, CertificateAuthority, Request, Usage};
use kedger_remote::{Kube, KubeError};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;

pub fn credentials(port: u16) -> (Access, TlsAcceptor) {
    identity(port, true)
}

/// A CA's certificate, and a server with one from it.
pub fn without_client_check() -> (String, TlsAcceptor) {
    let (access, tls) = identity(0, false);
    (access.ca, tls)
}

fn identity(port: u16, checks_clients: bool) -> (Access, TlsAcceptor) {
    #[allow(deprecated, reason = "ring is the only crypto backend")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let ca = CertificateAuthority::new("ca", Timestamp::now()).unwrap();
    let request = Request {
        common_name: "test".into(),
        organizations: Vec::new(),
        usage: Usage::Peer,
        names: vec!["127.0.0.1".into()],
        not_before: Timestamp::now() - SignedDuration::from_hours(1),
        not_after: Timestamp::MAX,
    };
    let keypair = ca.issue(&request).unwrap();
    let der = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(der(&ca.bundle())).unwrap();
    let key = PrivateKeyDer::from_pem_slice(keypair.key.expose().as_bytes()).unwrap();
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let clients = match checks_clients {
        true => clients,
        false => clients.allow_unauthenticated(),
    };
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(clients.build().unwrap())
        .with_single_cert(vec![der(&keypair.certificate)], key);
    let access = Access {
        name: "test".into(),
        server: format!("https://127.0.0.1:{port}"),
        ca: ca.bundle(),
        client: Some(keypair),
        ..Access::default()
    };
    (access, Arc::new(config.unwrap()).into())
}

/// The task gives the head of the request.
pub async fn serve(status: u16, body: &str) -> (Access, JoinHandle<std::io::Result<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (access, tls) = credentials(listener.local_addr().unwrap().port());
    let answer = format!(
        "HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let task = tokio::spawn(async move {
        let mut stream = BufReader::new(tls.accept(listener.accept().await?.0).await?);
        let mut head = String::new();
        while stream.read_line(&mut head).await? > 2 {}
        stream.write_all(answer.as_bytes()).await?;
        stream.flush().await?;
        // Closing on an unread body would reset the connection.
        let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
        Ok(head)
    });
    (access, task)
}

fn connect(access: &Access) -> Kube {
    Kube::new(access).unwrap()
}

#[tokio::test]
async fn a_server_that_is_not_ready_names_its_failing_checks() {
    let report = "[+]ping ok\n[-]etcd failed: reason withheld\n[-]informer-sync failed: x\nreadyz check failed";
    let (access, _server) = serve(500, report).await;
    let error = connect(&access).ready().await.unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with("failing checks: etcd, informer-sync"),
        "{error}"
    );
    assert!(error.is_transient());
}

#[tokio::test]
async fn answers_are_sorted_into_transient_and_lasting() {
    for (status, transient) in [
        (401, false),
        (403, false),
        (409, true),
        (422, false),
        (429, true),
        (503, true),
    ] {
        let body = json!({"kind": "Status", "code": status, "message": "two\nlines"});
        let (access, _server) = serve(status, &body.to_string()).await;
        let error = connect(&access).get_text("/version").await.unwrap_err();
        assert_eq!(
            (error.status(), error.is_transient()),
            (Some(status), transient)
        );
        assert!(error.to_string().ends_with("two lines"));
    }
}

#[tokio::test]
async fn another_clusters_server_is_not_trusted() {
    let (theirs, _server) = serve(200, "ok").await;
    let access = Access {
        server: theirs.server,
        ..credentials(0).0
    };
    let error = connect(&access).ready().await.unwrap_err();
    assert!(matches!(error, KubeError::Untrusted(_)), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_silent_server_is_a_transient_failure() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (access, _) = credentials(listener.local_addr().unwrap().port());
    let error = connect(&access).ready().await.unwrap_err();
    assert!(error.is_transient() && error.status().is_none(), "{error}");
}
