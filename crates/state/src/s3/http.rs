//! The HTTP client under `object_store`, which would otherwise hide why a request was refused.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use kedger_http::root_cause;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use reqwest::{Certificate, Client};
use tokio::runtime::Handle;

use crate::objects::network::{RETRY_TIMEOUT, background, run_on};
use crate::{Error, Result, Variables};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const THROTTLE_PAUSE: Duration = Duration::from_millis(500);
/// The kind of error after which `object_store` sends any request again.
const TRANSIENT: HttpErrorKind = HttpErrorKind::Request;

/// An answer other than success. The body's message is left out, since it can quote credentials.
#[derive(Debug, thiserror::Error)]
#[error("{}", format!("{status} {code}").trim_end())]
pub struct Refusal {
    pub status: u16,
    pub code: String,
    /// Where the bucket is, if the answer says.
    pub region: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Http {
    client: Client,
    runtime: &'static Handle,
    has_seen_version: Arc<AtomicBool>,
}

impl Http {
    /// It follows the process's proxy variables, and trusts the system's CAs and those in
    /// `AWS_CA_BUNDLE`.
    pub fn new(variables: &Variables, timeout: Duration) -> Result<Self> {
        let builder = || kedger_http::client(timeout).connect_timeout(CONNECT_TIMEOUT);
        let extra = extra_cas(variables)?;
        let client = builder().tls_certs_merge(extra.clone()).build();
        // A system without any CAs can still reach a store over plain HTTP.
        let client = client.or_else(|_| builder().tls_certs_only(extra).build());
        Ok(Self {
            client: client.map_err(|cause| {
                let reason = format!("cannot set up TLS: {}", root_cause(&cause));
                Error::refused(reason, "check AWS_CA_BUNDLE and the system's certificates")
            })?,
            runtime: background()?,
            has_seen_version: Arc::default(),
        })
    }

    /// Whether any answer has named an object's version.
    pub fn has_seen_version(&self) -> bool {
        self.has_seen_version.load(Ordering::Relaxed)
    }
}

fn extra_cas(variables: &Variables) -> Result<Vec<Certificate>> {
    let Some(path) = variables.path("AWS_CA_BUNDLE") else {
        return Ok(Vec::new());
    };
    let pem =
        std::fs::read(&path).map_err(|cause| Error::io("read AWS_CA_BUNDLE,", &path, cause))?;
    let found = Certificate::from_pem_bundle(&pem).ok();
    found.filter(|all| !all.is_empty()).ok_or_else(|| {
        let reason = format!("{} holds no certificates", path.display());
        Error::refused(reason, "name a PEM file in AWS_CA_BUNDLE")
    })
}

impl HttpConnector for Http {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Http {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let outcome = run_on(
            self.runtime,
            exchange_with_retry(self.client.clone(), request),
        )
        .await;
        let response = outcome.ok_or_else(|| {
            HttpError::new_boxed(HttpErrorKind::Unknown, "the request was cut off".into())
        })??;
        let version = response.headers().get("x-amz-version-id");
        if version.is_some_and(|id| id != "null") {
            self.has_seen_version.store(true, Ordering::Relaxed);
        }
        Ok(response)
    }
}

/// Retries after a 429 with longer waits. R2 allows one write a second to a key, and the usual
/// retries can all fall within that second.
async fn exchange_with_retry(
    client: Client,
    request: HttpRequest,
) -> Result<HttpResponse, HttpError> {
    let start = Instant::now();
    let is_throttled = |error: &HttpError| {
        causes(error).any(|cause| matches!(cause.downcast_ref(), Some(Refusal { status: 429, .. })))
    };
    loop {
        match exchange(&client, request.clone()).await {
            Err(error) if is_throttled(&error) && start.elapsed() < RETRY_TIMEOUT => {
                tokio::time::sleep(THROTTLE_PAUSE).await;
            }
            outcome => return outcome,
        }
    }
}

async fn exchange(client: &Client, request: HttpRequest) -> Result<HttpResponse, HttpError> {
    // Without the query, which can hold a web identity token.
    let line = format!("{} {}", request.method(), request.uri().path());
    let (parts, body) = client.call(request).await.map_err(transient)?.into_parts();
    let body = body.bytes().await.map_err(transient)?;
    let status = parts.status.as_u16();
    tracing::debug!("state store: {line} -> {status}");
    if parts.status.is_success() {
        return Ok(HttpResponse::from_parts(parts, body.into()));
    }
    let body = String::from_utf8_lossy(&body);
    let code = element(&body, "Code").unwrap_or_default();
    let kind = match status {
        404 if code == "NoSuchBucket" => HttpErrorKind::Unknown,
        // These are answers about one object, which `object_store` interprets.
        304 | 404 | 409 | 412 => return Ok(HttpResponse::from_parts(parts, code.into())),
        408 | 429 | 500 | 502.. => TRANSIENT,
        _ => HttpErrorKind::Unknown,
    };
    let header = parts.headers.get("x-amz-bucket-region");
    let region = header.and_then(|value| word(value.to_str().ok()?));
    let region = region.or_else(|| element(&body, "Region"));
    Err(HttpError::new(
        kind,
        Refusal {
            status,
            code,
            region,
        },
    ))
}

/// Conditional writes are retried too, which is safe because the lock reads back their outcome. It
/// is needed because MinIO resets a connection on which it has refused one.
fn transient(error: HttpError) -> HttpError {
    HttpError::new(TRANSIENT, error)
}

fn element(xml: &str, name: &str) -> Option<String> {
    word(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}

/// Only what is safe to print, and to put in a host name.
fn word(text: &str) -> Option<String> {
    let is_word = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    (is_word && (1..64).contains(&text.len())).then(|| text.to_owned())
}

pub fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}
