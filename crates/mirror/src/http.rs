//! Requests with timeouts, bounded retries and errors that hold no secret.

use std::sync::OnceLock;
use std::time::Duration;

use kedger_http::root_cause;
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use url::Url;

use crate::location::shown;
use crate::{Error, Result};

const ATTEMPTS: u32 = 3;
const MOST_REDIRECTS: usize = 10;

/// The largest index, manifest or checksum file that is read into memory.
pub(crate) const LARGEST_DOCUMENT: usize = 4 << 20;

pub(crate) struct Http {
    /// How long a server may stay silent. A slow download has no limit.
    pub(crate) stall: Duration,
    /// The pause after the first failed attempt, which then grows.
    pub(crate) pause: Duration,
    /// Whether `HTTPS_PROXY` and the related variables apply.
    pub(crate) use_proxy: bool,
    /// Made on first use: loading the system's CAs is slow, and fails where there are none.
    client: OnceLock<reqwest::Result<Client>>,
}

impl Default for Http {
    fn default() -> Self {
        Self {
            stall: Duration::from_secs(30),
            pause: Duration::from_millis(500),
            use_proxy: true,
            client: OnceLock::new(),
        }
    }
}

impl Http {
    pub(crate) fn get(&self, url: &Url) -> Result<RequestBuilder> {
        match self.client.get_or_init(|| self.build()) {
            Ok(client) => Ok(client.get(url.clone())),
            Err(error) => Err(Error::unusable(shown(url), root_cause(error))),
        }
    }

    fn build(&self) -> reqwest::Result<Client> {
        let builder = kedger_http::unlimited_client()
            .read_timeout(self.stall)
            .referer(false)
            .redirect(Policy::custom(redirect));
        if self.use_proxy {
            builder
        } else {
            builder.no_proxy()
        }
        .build()
    }

    /// A successful response, whose body is yet to be read.
    pub(crate) async fn open(&self, url: &Url) -> Result<Response> {
        successful(send(self.get(url)?, url).await?, url)
    }

    /// Runs `attempt` again, a few times, while its error is transient.
    pub(crate) async fn retry<T, F>(&self, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        for failures in 1..ATTEMPTS {
            match attempt().await {
                Err(error) if error.is_transient() => tracing::debug!(%error, "trying again"),
                outcome => return outcome,
            }
            tokio::time::sleep(self.pause * failures * failures).await;
        }
        attempt().await
    }
}

/// Sums that are not pinned are only as good as the connection, so it must stay encrypted.
fn redirect(attempt: Attempt) -> reqwest::redirect::Action {
    let was_secure = attempt.previous().iter().any(|url| url.scheme() == "https");
    if was_secure && attempt.url().scheme() != "https" {
        attempt.error("it redirects from HTTPS to plain HTTP")
    } else if attempt.previous().len() > MOST_REDIRECTS {
        attempt.error("it redirects too often")
    } else {
        attempt.follow()
    }
}

pub(crate) async fn send(request: RequestBuilder, url: &Url) -> Result<Response> {
    tracing::debug!(address = shown(url), "GET");
    request.send().await.map_err(|error| failure(error, url))
}

pub(crate) fn successful(response: Response, url: &Url) -> Result<Response> {
    let address = shown(url);
    match response.status() {
        StatusCode::OK => Ok(response),
        StatusCode::NOT_FOUND => Err(Error::NotFound { address }),
        status => Err(Error::Status {
            address,
            status: status.as_u16(),
        }),
    }
}

/// The whole body of a small response.
pub(crate) async fn document(response: Response, url: &Url) -> Result<Vec<u8>> {
    body(response, url, LARGEST_DOCUMENT).await
}

/// The whole body of a response of at most `limit` bytes.
pub(crate) async fn body(mut response: Response, url: &Url, limit: usize) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(|error| failure(error, url))?
    {
        body.extend_from_slice(&chunk);
        if body.len() > limit {
            return Err(Error::unusable(shown(url), "it is too large"));
        }
    }
    Ok(body)
}

pub(crate) fn failure(error: reqwest::Error, url: &Url) -> Error {
    let error = error.without_url();
    let (address, cause) = (shown(url), root_cause(&error).to_string());
    if error.is_connect() {
        Error::Unreachable { address, cause }
    } else if error.is_redirect() || error.is_builder() {
        Error::Unusable { address, cause }
    } else {
        Error::Interrupted { address, cause }
    }
}
