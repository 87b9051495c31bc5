//! Control planes reach a bucket that is in another region, demands headers, is behind a proxy,
//! or has a private CA.

use std::net::{SocketAddr, TcpListener};
use std::process::Command;
use std::sync::Arc;

use kedger_backup::{BackupCredentials, StateCopy};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;

use crate::minio::Minio;
use crate::proxy::{Request, answer, demanding_headers, in_another_region, proxy};
use crate::schedule::Plane;
use crate::{ID, MACHINES_KEY, NAME, PASSPHRASE, World, says};

/// A store in MinIO's open bucket, behind a front that makes it private, with these variables too.
async fn open_world(minio: &Minio, more: &[(&str, &str)]) -> World {
    let own = proxy(minio, Request::forward);
    let all = own.iter().map(|(name, value)| (*name, value.as_str()));
    let all: Vec<_> = all
        .chain(MACHINES_KEY)
        .chain(more.iter().copied())
        .collect();
    World::new(Some(minio.store("open")), &all).await
}

fn front(minio: &Minio, handle: fn(Request) -> Vec<u8>) -> String {
    proxy(minio, handle).remove(0).1
}

fn closed_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

async fn stores_a_backup(world: &World) {
    assert_eq!(Plane::new(world, "cp").await.tick(), None);
    world.fetch(None).await.unwrap();
}

#[tokio::test]
async fn a_bucket_that_anybody_can_read_takes_only_encrypted_backups() {
    let Some(minio) = Minio::shared() else { return };
    let direct = ("S3_ENDPOINT", &*minio.variables().remove(0).1);
    let world = open_world(minio, &[direct]).await;
    let (state, _) = StateCopy::of(&world.store, NAME, (ID, 1), "keys")
        .await
        .unwrap();
    let refusal = world.archive.keep_state(&state).await.unwrap_err();
    says(&refusal.message, "anybody can read");
    assert_eq!(minio.names(&world.address), [""; 0]);
    stores_a_backup(&open_world(minio, &[direct, PASSPHRASE]).await).await;
}

#[tokio::test]
async fn the_region_is_learnt_by_kedger_and_followed_by_machines() {
    let Some(minio) = Minio::shared() else { return };
    let swift = front(minio, in_another_region);
    for (variable, region) in [
        ("S3_ENDPOINT", "gra"),
        ("KEDGER_BACKUP_ENDPOINT", "us-east-1"),
    ] {
        let world = open_world(minio, &[(variable, &swift)]).await;
        let backup_credentials =
            BackupCredentials::choose(&world.store, &world.address, None).await;
        assert_eq!(
            json!(backup_credentials.unwrap().unwrap())["region"],
            region
        );
        stores_a_backup(&world).await;
    }
}

#[tokio::test]
async fn a_store_that_does_not_answer_changes_nothing_that_was_learnt_of_it() {
    let Some(minio) = Minio::shared() else { return };
    let refusing = front(minio, |_| answer(403, ""));
    let world = open_world(minio, &[("S3_ENDPOINT", &refusing)]).await;
    let choose = |stored| BackupCredentials::choose(&world.store, &world.address, stored);
    let mut stored = json!(choose(None).await.unwrap().unwrap());
    (stored["region"], stored["authorities"]) = (json!("gra"), json!("a CA"));
    let stored: BackupCredentials = serde_json::from_value(stored).unwrap();
    assert_eq!(choose(Some(stored.clone())).await.unwrap().unwrap(), stored);
}

#[tokio::test]
async fn machines_send_the_headers_that_a_bucket_demands() {
    let Some(minio) = Minio::shared() else { return };
    let demanding = front(minio, demanding_headers);
    let encryption = ("KEDGER_S3_SERVER_SIDE_ENCRYPTION", "AES256");
    stores_a_backup(&open_world(minio, &[("S3_ENDPOINT", &demanding), encryption]).await).await;
}

#[tokio::test]
async fn machines_use_the_egress_proxy_unless_the_store_is_excluded() {
    let Some(minio) = Minio::shared() else { return };
    let egress = front(minio, |request| match request.line.contains(" http://") {
        true => request.forward(),
        false => answer(400, ""),
    });
    for (host, excludes, is_direct) in [
        ("127.0.0.1", "10.0.0.0/8,.svc", false),
        ("127.0.0.1", "10.0.0.0/8,127.0.0.0/8", true),
        ("localhost", "10.0.0.0/8,localhost", true),
        ("localhost", "10.0.0.0/8,*", true),
    ] {
        let closed = format!("http://{host}:{}", closed_port());
        let variables = [
            ("KEDGER_BACKUP_ENDPOINT", closed.as_str()),
            ("https_proxy", &egress),
            ("no_proxy", excludes),
        ];
        let world = open_world(minio, &variables).await;
        match is_direct {
            true => says(
                &Plane::new(&world, "cp").await.tick().unwrap(),
                &format!("{closed}: "),
            ),
            false => stores_a_backup(&world).await,
        }
    }
}

/// Serves MinIO over TLS as `localhost`, directly or after a proxy's `CONNECT`. Gives the port and
/// the CA.
async fn tls_front(minio: SocketAddr) -> (u16, String) {
    let mut params = CertificateParams::default();
    params
        .distinguished_name
        .push(DnType::CommonName, "Private CA");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
    let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let mut params = CertificateParams::new(["localhost".to_owned()]).unwrap();
    params.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate().unwrap();
    let chain = vec![params.signed_by(&key, &ca).unwrap().der().clone()];
    #[allow(deprecated, reason = "ring is the workspace's one crypto backend")]
    let provider = tokio_rustls::rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into());
    let config = config.with_safe_default_protocol_versions().unwrap();
    let config = config.with_no_client_auth();
    let config = config.with_single_cert(chain, key.serialize_der().try_into().unwrap());
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let serve = move |mut client: TcpStream, acceptor: TlsAcceptor| async move {
        let mut head = vec![0];
        client.peek(&mut head).await?;
        if head == b"C" {
            while !head.ends_with(b"\r\n\r\n") {
                head.push(client.read_u8().await?);
            }
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        }
        let mut client = acceptor.accept(client).await?;
        copy_bidirectional(&mut client, &mut TcpStream::connect(minio).await?).await
    };
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(serve(client, acceptor.clone()));
        }
    });
    (port, ca.pem())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_ca_from_the_system_store_reaches_machines_that_tunnel_through_a_proxy() {
    // The system's store is the whole process's, so the test runs again in a process of its own.
    let Some(system_store) = std::env::var_os("TEST_SYSTEM_STORE") else {
        let (file, test) = (
            tempfile::NamedTempFile::new().unwrap(),
            std::thread::current(),
        );
        let status = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", test.name().unwrap()])
            .envs(["TEST_SYSTEM_STORE", "SSL_CERT_FILE"].map(|name| (name, file.path())))
            .env("NO_PROXY", "localhost")
            .status();
        return assert!(status.unwrap().success());
    };
    let Some(minio) = Minio::shared() else { return };
    let (port, ca) = tls_front(minio.address).await;
    std::fs::write(system_store, ca).unwrap();
    let variables = [
        ("S3_ENDPOINT", &*format!("https://localhost:{port}")),
        (
            "KEDGER_BACKUP_ENDPOINT",
            &format!("https://localhost:{}", closed_port()),
        ),
        ("https_proxy", &format!("http://127.0.0.1:{port}")),
    ];
    stores_a_backup(&World::in_bucket(&variables).await.unwrap()).await;
}

#[tokio::test]
async fn machines_put_the_bucket_in_the_host_name_when_asked_to() {
    let Some(minio) = Minio::shared() else { return };
    let egress = front(minio, |request| {
        let is_virtual = request.line.starts_with("GET http://open.localhost:1/?")
            && request.headers["host"] == "open.localhost:1";
        answer(
            403,
            if is_virtual {
                "<Code>Virtual</Code>"
            } else {
                ""
            },
        )
    });
    let variables = [
        ("KEDGER_BACKUP_ENDPOINT", "http://localhost:1"),
        ("https_proxy", &egress),
    ];
    let world = open_world(minio, &variables).await;
    let plane = Plane::new(&world, "cp").await;
    plane.set_bucket_setting("addressingStyle", "virtual");
    says(&plane.tick().unwrap(), "403 Virtual");
}
