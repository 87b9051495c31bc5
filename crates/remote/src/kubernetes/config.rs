use std::net::IpAddr;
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

pub(super) fn config(access: &Access) -> Result<Config, KubeError> {
    let server: Uri = (access.server.parse().ok())
        .filter(|uri: &Uri| uri.scheme_str() == Some("https"))
        .ok_or_else(|| KubeError::Invalid(format!("{:?} is not an https URL", access.server)))?;
    // The parser's own error would quote the key.
    let kubeconfig = Kubeconfig::from_yaml(access.to_yaml().expose())
        .map_err(|_| KubeError::Invalid("the cluster's credentials cannot be read".into()))?;
    let user = kubeconfig
        .auth_infos
        .first()
        .and_then(|user| user.auth_info.clone());
    let mut config = Config::new(server);
    config.root_cert = Some(certificates(&access.authority)?);
    config.auth_info = user.unwrap_or_default();
    if !is_loopback(&config.cluster_url) {
        config.proxy_url = proxy(kubeconfig)?;
    }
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
        .ok_or_else(|| KubeError::Invalid("the cluster's authority cannot be read".into()))
}

/// kube's choice from the environment. Its errors are not passed on: the URL can hold a password.
fn proxy(kubeconfig: Kubeconfig) -> Result<Option<Uri>, KubeError> {
    let is_usable = |proxy: &Uri| {
        matches!(
            proxy.scheme_str(),
            Some("http" | "https" | "socks5" | "socks5h")
        )
    };
    match Config::try_from(kubeconfig) {
        Ok(config) if config.proxy_url.as_ref().is_none_or(is_usable) => Ok(config.proxy_url),
        _ => Err(KubeError::Invalid(
            "HTTPS_PROXY must be an http, https or socks5 URL, and NO_PROXY a list of hosts".into(),
        )),
    }
}

fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_is_known_in_each_spelling() {
        let check = |host: &str| is_loopback(&format!("https://{host}:6443").parse().unwrap());
        assert!(
            ["127.0.0.1", "127.9.0.1", "[::1]", "LocalHost"]
                .into_iter()
                .all(check)
        );
        assert!(
            !["192.0.2.1", "localhost.example", "127.example"]
                .into_iter()
                .any(check)
        );
    }
}
