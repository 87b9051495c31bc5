use std::time::Duration;

use http::Uri;
use kedger_pki::Access;
use kube::Config;
use kube::config::Kubeconfig;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::{KubeError, REQUEST_TIMEOUT};

/// Covers the TLS handshake too.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn server(access: &Access) -> Result<Uri, KubeError> {
    (access.server.parse().ok())
        .filter(|uri: &Uri| uri.scheme_str() == Some("https"))
        .ok_or_else(|| KubeError::Invalid(format!("{:?} is not an https URL", access.server)))
}

pub(super) fn config(access: &Access) -> Result<Config, KubeError> {
    let server = server(access)?;
    // The parser's own error would quote the key.
    let kubeconfig = Kubeconfig::from_yaml(access.to_yaml().expose())
        .map_err(|_| KubeError::Invalid("the cluster's credentials cannot be read".into()))?;
    let user = kubeconfig
        .auth_infos
        .first()
        .and_then(|user| user.auth_info.clone());
    let mut config = Config::new(server);
    config.root_cert = Some(certificates(&access.ca)?);
    config.tls_server_name.clone_from(&access.server_name);
    config.auth_info = user.unwrap_or_default();
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    config.write_timeout = Some(REQUEST_TIMEOUT);
    // The time that a connection has lain idle must not count against the next request.
    config.reset_reader_on_write = true;
    config.default_retry = false;
    Ok(config)
}

fn certificates(bundle: &str) -> Result<Vec<Vec<u8>>, KubeError> {
    CertificateDer::pem_slice_iter(bundle.as_bytes())
        .map(|certificate| certificate.ok().map(|der| der.to_vec()))
        .collect::<Option<Vec<_>>>()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| KubeError::Invalid("the cluster's CA cannot be read".into()))
}

/// The host comes without brackets.
pub(super) fn host_and_port(server: &Uri) -> (&str, u16) {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    (host, server.port_u16().unwrap_or(443))
}
