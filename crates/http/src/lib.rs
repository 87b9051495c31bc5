//! What kedger's HTTP clients have in common.
//!
//! Authentication, pagination and retries differ between services, and are left to their clients.

mod trust;

use std::error::Error;
use std::io;
use std::time::Duration;

use reqwest::{ClientBuilder, Response, Url};

pub use self::trust::{SystemTrust, private_roots_of};

/// A client that honours the proxy variables. It follows no redirect, which could leak a token.
pub fn client(timeout: Duration) -> ClientBuilder {
    unlimited_client().timeout(timeout)
}

/// The same without a limit on a request's time, for downloads of any size.
pub fn unlimited_client() -> ClientBuilder {
    // This fails only if a crypto provider is installed already, which is fine.
    #[allow(deprecated, reason = "ring is the workspace's one crypto backend")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
        .user_agent(concat!("kedger/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        .redirect(reqwest::redirect::Policy::none())
}

/// Whether paths can be appended to `address`, and it can be shown: it has no user or password.
pub fn is_plain_url(address: &str) -> bool {
    Url::parse(address).is_ok_and(|url| {
        matches!(url.scheme(), "http" | "https")
            && !url.authority().contains('@')
            && url.query().is_none()
            && url.fragment().is_none()
    })
}

/// A header's text, which is empty if there is none.
pub fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    let value = response.headers().get(name);
    value
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

/// The innermost error, which is the one that says what happened.
pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    // The `source` of an I/O error skips the error that it wraps.
    match error.downcast_ref().and_then(io::Error::get_ref) {
        Some(wrapped) => root_cause(wrapped),
        None => error.source().map_or(error, root_cause),
    }
}
