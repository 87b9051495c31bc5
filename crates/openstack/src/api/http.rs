//! Single requests, and when to retry them.

use std::sync::Arc;
use std::time::Duration;

use kedger_engine::{Failure, FailureKind};
use kedger_http::{SystemTrust, header, root_cause};
use reqwest::{Method, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{Error, Service, tls};
use crate::credentials::Credentials;

const TIMEOUT: Duration = Duration::from_secs(60);
/// Less than Apache's five seconds: a POST on a connection that is being closed has an unknown outcome.
const IDLE: Duration = Duration::from_secs(3);
const ATTEMPTS: u32 = 8;
/// No attempt starts later than this after the first.
const PATIENCE: Duration = Duration::from_secs(90);
const FIRST_BACKOFF: Duration = Duration::from_millis(if cfg!(test) { 1 } else { 50 });
/// Keystone's path for tokens, whose header carries a token in both directions.
pub(super) const TOKENS: &str = "auth/tokens";
const SUBJECT: &str = "x-subject-token";

pub(super) struct Request<'a> {
    pub method: Method,
    pub service: Service,
    pub root: &'a str,
    pub path: &'a str,
    pub query: &'a [(&'a str, &'a str)],
    pub body: Option<&'a Value>,
    /// Nova's or Cinder's microversion, or 0 for none.
    pub minor: u16,
}

impl<'a> Request<'a> {
    pub fn new(method: Method, service: Service, root: &'a str, path: &'a str) -> Self {
        Self {
            method,
            service,
            root,
            path,
            query: &[],
            body: None,
            minor: 0,
        }
    }

    fn is_for_a_token(&self) -> bool {
        self.service == Service::Identity && self.path == TOKENS
    }
}

pub(super) struct Reply {
    pub body: Value,
    /// The token that Keystone issued, if it did.
    pub subject: SecretString,
}

#[derive(Clone)]
pub(super) struct Http {
    pub client: reqwest::Client,
    pub system_trust: Option<Arc<SystemTrust>>,
}

impl Http {
    pub fn new(credentials: &Credentials) -> Result<Self, Failure> {
        let (config, system_trust) = tls::config(credentials)?;
        let builder = kedger_http::client(TIMEOUT)
            .pool_idle_timeout(IDLE)
            .tls_backend_preconfigured(config);
        #[cfg(test)]
        let builder = builder.no_proxy();
        let client = builder.build().map_err(|error| {
            Failure::permanent(format!("cannot set up HTTPS: {}", root_cause(&error)))
        })?;
        Ok(Self {
            client,
            system_trust,
        })
    }

    /// Sends a request until it succeeds or is given up, always with the same token.
    pub async fn persist(
        &self,
        request: &Request<'_>,
        token: Option<&SecretString>,
    ) -> Result<Reply, Error> {
        let mut attempts = Attempts::new(request);
        loop {
            match self.once(request, token).await {
                Ok(reply) => return Ok(reply),
                Err(error) => attempts.pause(error).await?,
            }
        }
    }

    pub async fn once(
        &self,
        request: &Request<'_>,
        token: Option<&SecretString>,
    ) -> Result<Reply, Error> {
        let what = format!("{} {}/{}", request.method, request.root, request.path);
        let token = token.map(ExposeSecret::expose_secret);
        let outcome = self.exchange(request, token, &what).await;
        outcome.map_err(|error| error.with("from", &what))
    }

    async fn exchange(
        &self,
        request: &Request<'_>,
        token: Option<&str>,
        what: &str,
    ) -> Result<Reply, Error> {
        let Request { service, query, .. } = *request;
        let response = self.build(request, token).send().await.map_err(|error| {
            tracing::debug!("{service}: {what} {query:?} -> {}", root_cause(&error));
            unanswered(request, &error)
        })?;
        let status = response.status();
        let id = header(&response, "x-openstack-request-id").to_owned();
        // Bodies stay out of the log: they hold passwords and user data.
        tracing::debug!("{service}: {what} {query:?} -> {status} {id}");
        let subject = header(&response, SUBJECT).into();
        let retry_after = retry_after(header(&response, "retry-after"));
        let text = response.text().await;
        let text = text.map_err(|error| unanswered(request, &error))?;
        // A list of versions comes as "300 Multiple Choices".
        if !(status.is_success() || status == 300 && request.path.is_empty()) {
            let mut secrets = Vec::from_iter(token);
            secrets.extend(request.body.into_iter().flat_map(secrets_in));
            let error = Error::refusal(service, status.as_u16(), &text, &secrets);
            return Err(Error {
                retry_after,
                ..error.with("request", &id)
            });
        }
        let body = match serde_json::from_str(&text) {
            Ok(body) => body,
            // Some services answer "202 Accepted" in prose.
            Err(_) if text.trim().is_empty() || status == 202 && !text.starts_with('{') => {
                Value::Null
            }
            Err(_) => {
                return Err(Failure::ambiguous(format!("{service}'s answer is not JSON")).into());
            }
        };
        Ok(Reply { body, subject })
    }

    fn build(&self, request: &Request<'_>, token: Option<&str>) -> RequestBuilder {
        let url = format!("{}/{}", request.root, request.path);
        let builder = self.client.request(request.method.clone(), url);
        let mut builder = builder
            .query(request.query)
            .header("accept", "application/json");
        if let Some(token) = token {
            builder = builder.header("x-auth-token", token);
            if request.is_for_a_token() {
                builder = builder.header(SUBJECT, token);
            }
        }
        if request.minor > 0 && request.service == Service::Volume {
            let version = format!("volume 3.{}", request.minor);
            builder = builder.header("openstack-api-version", version);
        } else if request.minor > 0 {
            // Before 2.27 Nova knows only the second.
            builder = builder
                .header(
                    "openstack-api-version",
                    format!("compute 2.{}", request.minor),
                )
                .header(
                    "x-openstack-nova-api-version",
                    format!("2.{}", request.minor),
                );
        }
        match request.body {
            Some(body) => builder.json(body),
            None => builder,
        }
    }
}

/// The remaining attempts of one request.
pub(super) struct Attempts {
    /// Whether the request is idempotent.
    harmless: bool,
    start: Instant,
    failed: u32,
}

impl Attempts {
    pub fn new(request: &Request<'_>) -> Self {
        Self {
            harmless: request.method != Method::POST || request.is_for_a_token(),
            start: Instant::now(),
            failed: 0,
        }
    }

    /// Counts a failure, and says whether there may be another attempt.
    pub fn take_one(&mut self) -> bool {
        self.failed += 1;
        self.failed < ATTEMPTS
    }

    /// Waits for the next attempt, or returns the error if there will be none.
    pub async fn pause(&mut self, mut error: Error) -> Result<(), Error> {
        if self.harmless && error.kind() == FailureKind::Ambiguous {
            error.failure.kind = FailureKind::Transient;
        }
        let backoff = FIRST_BACKOFF * (1 << self.failed);
        let pause = backoff.max(error.retry_after.unwrap_or_default());
        // A conflict lasts until something else changes, so the caller has to handle it.
        let may_pass = error.kind() == FailureKind::Transient && error.status != Some(409);
        if !may_pass || pause > PATIENCE.saturating_sub(self.start.elapsed()) || !self.take_one() {
            return Err(error);
        }
        sleep(pause).await;
        Ok(())
    }
}

/// The header holds seconds or a date.
fn retry_after(text: &str) -> Option<Duration> {
    let until = || {
        let date = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
        Duration::try_from(date.duration_since(jiff::Timestamp::now())).ok()
    };
    text.parse().map(Duration::from_secs).ok().or_else(until)
}

fn secrets_in(body: &Value) -> Vec<&str> {
    let mut found = Vec::new();
    for (key, value) in body.as_object().into_iter().flatten() {
        match key.as_str() {
            "password" | "secret" | "user_data" => found.extend(value.as_str()),
            "token" => found.extend(value["id"].as_str()),
            _ => {}
        }
        found.extend(secrets_in(value));
    }
    found
}

fn unanswered(request: &Request<'_>, error: &reqwest::Error) -> Failure {
    let (Request { service, root, .. }, cause) = (request, root_cause(error));
    if let Some(refusal) = cause
        .downcast_ref()
        .and_then(|cause| tls::refusal(root, cause))
    {
        return refusal;
    }
    let (kind, help) = if error.is_builder() {
        (
            FailureKind::Permanent,
            "check its address with `openstack catalog list`",
        )
    } else if error.is_connect() {
        (
            FailureKind::Transient,
            "check the network, HTTPS_PROXY, OS_AUTH_URL and OS_INTERFACE",
        )
    } else {
        (FailureKind::Ambiguous, "")
    };
    Failure::new(kind, format!("no answer from {service} at {root}: {cause}")).help(help)
}
