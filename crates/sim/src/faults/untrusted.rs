//! HTTPS with a certificate that nobody has reason to trust.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::serve::Listener;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

const PORT: u16 = 443;
const AUTHORITY: &str = "Example Internal CA";

/// Serves until the program ends.
pub(super) async fn serve(address: Ipv4Addr, router: Router) -> Result<()> {
    let plain = TcpListener::bind((address, PORT)).await;
    let listener = Secured {
        plain: plain.with_context(|| format!("cannot listen on {address}:{PORT}"))?,
        acceptor: acceptor(address).context("cannot make a certificate")?,
    };
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(())
}

fn acceptor(address: Ipv4Addr) -> Result<TlsAcceptor> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let name = &mut authority.distinguished_name;
    name.push(DnType::CommonName, AUTHORITY);
    let issuer = Issuer::new(authority, KeyPair::generate()?);

    let (host, key) = (address.to_string(), KeyPair::generate()?);
    let mut server = CertificateParams::new([host.clone()])?;
    server.distinguished_name.push(DnType::CommonName, host);
    let chain = vec![server.signed_by(&key, &issuer)?.into()];
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    #[allow(deprecated, reason = "ring is the workspace's one crypto backend")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth();
    Ok(Arc::new(config.with_single_cert(chain, key.into())?).into())
}

struct Secured {
    plain: TcpListener,
    acceptor: TlsAcceptor,
}

impl Listener for Secured {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (connection, client) = Listener::accept(&mut self.plain).await;
            // A client that checks the certificate breaks off here.
            if let Ok(connection) = self.acceptor.accept(connection).await {
                return (connection, client);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.plain.local_addr()
    }
}
