//! HTTPS under a throw-away CA, as private clouds and mirrors often have.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::serve::Listener;
use jiff::Timestamp;
use kedger_pki::{CertificateAuthority, Request, Usage};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::runner;

/// Serves until the program ends, and returns the CA's certificate as PEM.
pub(crate) async fn serve(address: SocketAddr, router: Router) -> Result<String> {
    let ca = CertificateAuthority::new("Example Internal CA", Timestamp::now())?;
    let listener = Encrypted {
        acceptor: Arc::new(configure(&ca, address)?).into(),
        plain: runner::listen(address).await?,
        handshakes: JoinSet::new(),
    };
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(ca.bundle())
}

fn configure(ca: &CertificateAuthority, address: SocketAddr) -> Result<ServerConfig> {
    let keypair = ca.issue(&Request {
        common_name: address.ip().to_string(),
        organizations: Vec::new(),
        usage: Usage::Server,
        names: vec![address.ip().to_string()],
        not_before: Timestamp::now(),
        not_after: ca.primary().expires()?,
    })?;
    let certificate = CertificateDer::from_pem_slice(keypair.certificate.as_bytes())?;
    let key = PrivateKeyDer::from_pem_slice(keypair.key.expose().as_bytes())?;
    #[allow(deprecated, reason = "ring is the workspace's one crypto backend")]
    let provider = rustls::crypto::ring::default_provider();
    Ok(ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?)
}

struct Encrypted<L: Listener> {
    plain: L,
    acceptor: TlsAcceptor,
    /// They run side by side, so that a silent client holds up no other.
    handshakes: JoinSet<io::Result<Connection<L>>>,
}

type Connection<L> = (TlsStream<<L as Listener>::Io>, SocketAddr);

impl<L: Listener<Addr = SocketAddr>> Listener for Encrypted<L> {
    type Io = TlsStream<L::Io>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> Connection<L> {
        loop {
            tokio::select! {
                (stream, peer) = self.plain.accept() => {
                    let handshake = self.acceptor.accept(stream);
                    self.handshakes.spawn(async move { Ok((handshake.await?, peer)) });
                }
                Some(ended) = self.handshakes.join_next() => {
                    // A client that distrusts the CA says so itself.
                    if let Ok(Ok(connection)) = ended {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.plain.local_addr()
    }
}
