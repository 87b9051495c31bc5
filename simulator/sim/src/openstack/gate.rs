//! The proxy that every public request passes: its time, its count and its checks.
//!
//! The first segment of a path names the service. Paths, bodies and the `Host` header go through
//! as they are, so the services' links lead back here.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tokio::time::sleep;

use super::description::{Description, SWIFT};
use super::violations;
use crate::{Latency, Left, Report};

const REQUEST: Duration = Duration::from_millis(100);
const LARGEST_REFUSAL: usize = 16 << 20;

pub(super) struct Gate {
    ports: BTreeMap<String, u16>,
    scheme: &'static str,
    latency: Latency,
    client: Client<HttpConnector, Body>,
    requests: AtomicU64,
    violations: Mutex<Vec<String>>,
}

impl Gate {
    /// `scheme` is the one that clients use.
    pub fn new(description: &Description, scheme: &'static str, latency: Latency) -> Arc<Self> {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        // A kept connection can be closed just as it is used, which would be a fault of the gate's.
        let client = Client::builder(TokioExecutor::new())
            .pool_max_idle_per_host(0)
            .build(connector);
        let apis = description.apis.iter();
        let ports = apis.map(|(name, api)| (name.clone(), api.port));
        Arc::new(Self {
            ports: ports.chain([(SWIFT.0.to_owned(), SWIFT.1)]).collect(),
            scheme,
            latency,
            client,
            requests: AtomicU64::new(0),
            violations: Mutex::default(),
        })
    }

    pub fn router(self: &Arc<Self>) -> Router {
        Router::new().fallback(pass).with_state(self.clone())
    }

    pub fn report(&self, left: Vec<Left>) -> Report {
        Report {
            requests: self.requests.load(Ordering::Relaxed),
            left,
            violations: self.violations().clone(),
        }
    }

    async fn forward(&self, mut request: Request) -> Result<Response> {
        let asked = format!("{} {}", request.method(), request.uri().path());
        let api = request.uri().path().split('/').nth(1).unwrap_or_default();
        let Some(port) = self.ports.get(api) else {
            return Ok((StatusCode::NOT_FOUND, "no service has this path\n").into_response());
        };
        let target = request.uri().path_and_query().map_or("", |it| it.as_str());
        *request.uri_mut() = format!("http://127.0.0.1:{port}{target}").parse()?;
        let headers = request.headers_mut();
        drop_hop_by_hop(headers);
        headers.insert("x-forwarded-proto", HeaderValue::from_static(self.scheme));

        let (mut head, body) = self.client.request(request).await?.into_parts();
        drop_hop_by_hop(&mut head.headers);
        let mut body = Body::new(body);
        if head.status.is_client_error() {
            let refusal = to_bytes(body, LARGEST_REFUSAL).await?;
            let violation = violations::find(head.status, &refusal);
            self.violations()
                .extend(violation.map(|it| format!("{asked}: {it}")));
            body = refusal.into();
        }
        Ok(Response::from_parts(head, body))
    }

    /// Half of a request's time is on the way back, so a client that is killed can miss a reply.
    async fn travel(&self) {
        let time = self.latency.of(REQUEST / 2);
        if !time.is_zero() {
            sleep(time).await;
        }
    }

    fn violations(&self) -> MutexGuard<'_, Vec<String>> {
        let violations = self.violations.lock();
        violations.unwrap_or_else(PoisonError::into_inner)
    }
}

async fn pass(State(gate): State<Arc<Gate>>, request: Request) -> Response {
    gate.requests.fetch_add(1, Ordering::Relaxed);
    gate.travel().await;
    let response = gate.forward(request).await.unwrap_or_else(|error| {
        let message = format!("the service did not answer: {error:#}\n");
        (StatusCode::BAD_GATEWAY, message).into_response()
    });
    gate.travel().await;
    response
}

/// Removes the headers that concern one connection only.
fn drop_hop_by_hop(headers: &mut HeaderMap) {
    for name in ["connection", "keep-alive", "transfer-encoding", "expect"] {
        headers.remove(name);
    }
}
