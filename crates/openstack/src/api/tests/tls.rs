use std::sync::Arc;

use kedger_engine::{Failure, FailureKind};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::{Log, credentials};
use crate::api::{Client, Session};
use crate::credentials::{ClientCertificate, Credentials};

type CertificateAuthority = CertifiedIssuer<'static, KeyPair>;

fn ca(name: &str) -> CertificateAuthority {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn issue(ca: &CertificateAuthority, host: &str) -> (Certificate, KeyPair) {
    let (params, key) = (
        CertificateParams::new([host.to_owned()]).unwrap(),
        KeyPair::generate().unwrap(),
    );
    (params.signed_by(&key, ca).unwrap(), key)
}

/// A Keystone that asks for a client certificate if it has a CA for `clients`.
async fn serve(
    certificate: &Certificate,
    key: &KeyPair,
    clients: Option<&CertificateAuthority>,
) -> Credentials {
    #[allow(deprecated, reason = "ring is the workspace's one crypto backend")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = clients.map_or_else(WebPkiClientVerifier::no_client_auth, |ca| {
        let mut roots = RootCertStore::empty();
        roots.add(ca.der().clone()).unwrap();
        WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider))
            .build()
            .unwrap()
    });
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier);
    let config = config.with_single_cert(
        vec![certificate.der().clone()],
        key.serialize_der().try_into().unwrap(),
    );
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        // Closing a refused connection could reset it before its alert is read.
        let mut refused = Vec::new();
        loop {
            match acceptor
                .accept(listener.accept().await.unwrap().0)
                .into_fallible()
                .await
            {
                Ok(stream) => {
                    Log::default()
                        .answer(stream, |seen| Some((201, seen.grant())))
                        .await
                }
                Err((_, stream)) => refused.push(stream),
            }
        }
    });
    credentials(&address, &[])
}

async fn log_in(
    credentials: &Credentials,
    trusted: Option<&CertificateAuthority>,
) -> Result<Session, Failure> {
    let ca_pem = trusted.map(CertificateAuthority::pem);
    Client::new(Credentials {
        ca_pem,
        ..credentials.clone()
    })?
    .session()
    .await
}

#[tokio::test]
async fn a_private_ca_is_trusted_when_given_and_named_when_not() {
    let (right, wrong) = (ca("Right CA"), ca("Wrong CA"));
    let (certificate, key) = issue(&right, "127.0.0.1");
    let mut credentials = serve(&certificate, &key, None).await;
    log_in(&credentials, Some(&right)).await.unwrap();
    for trusted in [None, Some(&wrong)] {
        let failure = log_in(&credentials, trusted).await.unwrap_err();
        let text = failure.to_string();
        assert!(
            text.contains(&credentials.auth_url) && text.contains("CN=Right CA"),
            "{text}"
        );
        assert_eq!(failure.kind, FailureKind::Permanent);
    }
    credentials.insecure = true;
    log_in(&credentials, Some(&wrong)).await.unwrap();
}

#[tokio::test]
async fn a_certificate_may_be_its_own_ca_but_only_for_its_own_names() {
    let own = ca("Own");
    let credentials = serve(own.as_ref(), own.key(), None).await;
    log_in(&credentials, Some(&own)).await.unwrap();

    let (certificate, key) = issue(&own, "other.example");
    let mut credentials = serve(&certificate, &key, None).await;
    credentials.ca_pem = Some(certificate.pem());
    let failure = Client::new(credentials)
        .unwrap()
        .session()
        .await
        .unwrap_err();
    assert!(failure.to_string().contains("use a host name"), "{failure}");
}

#[tokio::test]
async fn a_cloud_that_asks_for_a_certificate_gets_it() {
    let ca = ca("CA");
    let (certificate, key) = issue(&ca, "127.0.0.1");
    let mut credentials = serve(&certificate, &key, Some(&ca)).await;
    let failure = log_in(&credentials, Some(&ca)).await.unwrap_err();
    assert!(failure.to_string().contains("OS_CERT"), "{failure}");
    let (certificate, key) = issue(&ca, "ada");
    credentials.client_certificate = Some(ClientCertificate {
        chain_pem: certificate.pem(),
        key_pem: key.serialize_pem().into(),
    });
    log_in(&credentials, Some(&ca)).await.unwrap();
}
