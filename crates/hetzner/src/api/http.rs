//! HTTP requests, paced by the rate limit and retried where that is safe.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use kedger_engine::{Failure, FailureKind};
use kedger_http::{header, root_cause};
use reqwest::Method;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep};

use super::error::{Error, ErrorBody, is_shortage};
use crate::credentials::Credentials;

const MOST_AT_ONCE: usize = 32;
/// With no more requests than this left, they go out only as fast as the allowance refills.
const RESERVE: u64 = 5;
const REFILL: Duration = Duration::from_secs(1);
const RATE_PATIENCE: Duration = Duration::from_secs(90);
const READ_ATTEMPTS: u32 = 8;
const SHORTAGE_ATTEMPTS: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(50);

pub(super) type Query<'a> = &'a [(&'a str, String)];

pub(super) struct Http {
    client: reqwest::Client,
    credentials: Credentials,
    slots: Semaphore,
    /// The latest `RateLimit-Remaining`.
    remaining: AtomicU64,
    turn: Mutex<()>,
}

impl Http {
    pub fn new(credentials: Credentials) -> Result<Self, Failure> {
        let builder = kedger_http::client(Duration::from_secs(30));
        #[cfg(test)]
        let builder = builder.no_proxy();
        let client = builder.build().map_err(|error| {
            Failure::permanent(format!("cannot set up HTTPS: {}", root_cause(&error)))
                .help("install the system's CA certificates, or set SSL_CERT_FILE")
        })?;
        Ok(Self {
            client,
            credentials,
            slots: Semaphore::new(MOST_AT_ONCE),
            remaining: AtomicU64::new(u64::MAX),
            turn: Mutex::new(()),
        })
    }

    pub fn remaining(&self) -> u64 {
        self.remaining.load(Ordering::Relaxed)
    }

    /// A request that may have had an effect is never retried here: its step must check first.
    pub async fn call(
        &self,
        method: Method,
        path: &str,
        query: Query<'_>,
        body: Option<&Value>,
    ) -> Result<Value, Error> {
        let harmless = matches!(method, Method::GET | Method::PUT);
        let (start, mut failures) = (Instant::now(), 0);
        loop {
            let mut error = match self.once(&method, path, query, body).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            if error.code == "rate_limit_exceeded" && start.elapsed() < RATE_PATIENCE {
                self.remaining.store(0, Ordering::Relaxed);
                continue;
            }
            let mut attempts = if is_shortage(&error.code) {
                SHORTAGE_ATTEMPTS
            } else {
                1
            };
            if harmless && error.failure.kind != FailureKind::Permanent {
                (error.failure.kind, attempts) = (FailureKind::Transient, READ_ATTEMPTS);
            }
            failures += 1;
            if failures >= attempts {
                return Err(error);
            }
            sleep(FIRST_BACKOFF * (1 << (failures - 1))).await;
        }
    }

    async fn once(
        &self,
        method: &Method,
        path: &str,
        query: Query<'_>,
        body: Option<&Value>,
    ) -> Result<Value, Error> {
        let _slot = self.slots.acquire().await;
        self.pace().await;
        let what = format!("{method} {path}");
        let mut request = self
            .client
            .request(
                method.clone(),
                format!("{}{path}", self.credentials.endpoint),
            )
            .bearer_auth(self.credentials.token.expose_secret())
            .query(query);
        if let Some(body) = body {
            request = request.json(body);
        }
        let response = request.send().await;
        let response = response.map_err(|error| self.unanswered(&what, &error))?;
        let status = response.status();
        let correlation = header(&response, "x-correlation-id").to_owned();
        if let Ok(remaining) = header(&response, "ratelimit-remaining").parse() {
            self.remaining.store(remaining, Ordering::Relaxed);
        }
        // Bodies stay out of the log: they hold user data and root passwords.
        tracing::debug!("Hetzner: {what} -> {status} {correlation}");
        let text = response.text().await;
        let text = text.map_err(|error| self.unanswered(&what, &error))?;
        if !status.is_success() {
            return Err(self.refusal(&what, status.as_u16(), &text));
        }
        if text.is_empty() {
            return Ok(Value::Null);
        }
        serde_json::from_str(&text).map_err(|_| {
            let failure = Failure::ambiguous(format!("the answer to {what} is not JSON"));
            failure.with("endpoint", &self.credentials.endpoint).into()
        })
    }

    /// `RateLimit-Reset` is no guide: it tells when the allowance is full, up to an hour away.
    async fn pace(&self) {
        if self.remaining() <= RESERVE {
            let _turn = self.turn.lock().await;
            if self.remaining() <= RESERVE {
                sleep(REFILL).await;
            }
        }
    }

    fn refusal(&self, what: &str, status: u16, text: &str) -> Error {
        let Credentials { token, source, .. } = &self.credentials;
        let reply = serde_json::from_str::<Value>(text).unwrap_or_default();
        let mut complaint = ErrorBody::deserialize(&reply["error"]).unwrap_or_default();
        complaint.message = complaint.message.replace(token.expose_secret(), "***");
        let mut error = complaint.about(what, Some(status));
        error.failure = match error.code.as_str() {
            "unauthorized" => Failure::permanent(format!(
                "Hetzner does not accept the token in {source}"
            ))
            .help("make a new one in Hetzner's console, under the project's Security, API tokens"),
            "token_readonly" => Failure::permanent(format!("the token in {source} is read-only"))
                .help("use a token with Read & Write permission, or leave out --yes to preview"),
            "" => error.failure.with("endpoint", &self.credentials.endpoint),
            _ => error.failure,
        };
        error
    }

    fn unanswered(&self, what: &str, error: &reqwest::Error) -> Failure {
        let cause = root_cause(error).to_string();
        let (kind, help) = if cause.contains("certificate") {
            (
                FailureKind::Permanent,
                "add its issuer to the system's CAs, or set SSL_CERT_FILE",
            )
        } else if error.is_connect() {
            (
                FailureKind::Transient,
                "check the network, HTTPS_PROXY and HCLOUD_ENDPOINT",
            )
        } else {
            (FailureKind::Ambiguous, "")
        };
        let endpoint = &self.credentials.endpoint;
        Failure::new(kind, format!("no answer from {endpoint}: {cause}"))
            .with("from", what)
            .help(help)
    }
}
