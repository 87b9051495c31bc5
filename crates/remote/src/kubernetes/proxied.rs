//! A client whose connections go through a proxy.
//!
//! kube's own proxy support sends no password to a SOCKS proxy, and verifies an `https://` proxy
//! against the cluster's CA instead of the system's CAs.

use http::Uri;
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::ConfigExt;
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

use super::config::host_and_port;
use crate::{Proxy, Stream};

pub(super) fn client(config: &Config, proxy: Proxy) -> Result<Client, kube::Error> {
    let tunnel = tower::service_fn(move |server: Uri| {
        let proxy = proxy.clone();
        Box::pin(async move {
            let (host, port) = host_and_port(&server);
            proxy.connect(host, port).await.map(TokioIo::new)
        })
    });
    let mut connector =
        TimeoutConnector::new(config.rustls_https_connector_with_connector(tunnel)?);
    // Longer than for a direct connection, so that the error can name a proxy that is down.
    connector.set_connect_timeout(config.read_timeout);
    connector.set_read_timeout(config.read_timeout);
    connector.set_write_timeout(config.write_timeout);
    connector.set_reset_reader_on_write(config.reset_reader_on_write);
    let http = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, &config.default_namespace))
}

impl Connection for Box<dyn Stream> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}
