//! A client for a simulator in this process.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::http::{HeaderMap, Request};
use kedger_sim::Latency;
use kedger_sim::hetzner::{Document, Hetzner};
use serde_json::{Value, json};
use tower::ServiceExt;

static OPENAPI: LazyLock<Option<PathBuf>> = LazyLock::new(crate::needs::openapi);

/// When dropped, it fails the test if there was a violation that nobody asked for.
pub struct Api {
    pub cloud: Arc<Hetzner>,
    pub token: String,
    expected_violations: usize,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Reply {
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.status < 300, "{}", self.body);
        self.body
    }

    #[track_caller]
    pub fn refused(self, status: u16, code: &str) {
        let given = (self.status, self.body["error"]["code"].as_str());
        assert_eq!(given, (status, Some(code)), "{}", self.body);
    }
}

impl Api {
    /// Checked against the OpenAPI document.
    pub fn new(latency: Latency) -> Self {
        Self::with(
            latency,
            OPENAPI.as_ref().map(|it| Document::read(it).unwrap()),
        )
    }

    pub fn with(latency: Latency, document: Option<Document>) -> Self {
        let cloud = Hetzner::new(latency, document, None);
        Self {
            token: cloud.token.clone(),
            cloud,
            expected_violations: 0,
        }
    }

    pub async fn send(&self, method: &str, path: &str, body: String) -> Reply {
        let request = Request::builder()
            .method(method)
            .uri(format!("/v1{}", path.replace(' ', "%20")))
            .header("authorization", format!("Bearer {}", self.token))
            .header("content-type", "application/json");
        let request = request.body(Body::from(body)).unwrap();
        let response = self.cloud.router().oneshot(request).await.unwrap();
        let (head, body) = response.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap();
        Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            body: serde_json::from_slice(&body).unwrap_or_default(),
        }
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send("GET", path, String::new()).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, body.to_string()).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, String::new()).await
    }

    pub async fn act(&self, resource: &Made, command: &str, body: Value) -> Reply {
        let path = format!("{}/actions/{command}", resource.path);
        self.post(&path, body).await
    }

    pub async fn show(&self, resource: &Made) -> Value {
        self.get(&resource.path).await.ok()[resource.kind].take()
    }

    /// Creates a resource, and waits for its actions.
    pub async fn make(&self, kind: &'static str, body: Value) -> Made {
        let reply = self.post(&format!("/{kind}s"), body).await.ok();
        tokio::time::sleep(Duration::from_secs(10)).await;
        Made::of(kind, &reply)
    }

    /// Checks that the request just made, and no other since the last check, was a violation.
    #[track_caller]
    pub fn was_violation(&mut self, naming: &str) {
        self.expected_violations += 1;
        let violations = self.cloud.report().violations;
        assert_eq!(
            violations.len(),
            self.expected_violations,
            "{violations:#?}"
        );
        assert!(
            violations.last().unwrap().contains(naming),
            "{violations:#?}"
        );
    }

    /// Checks that a body is refused, and reported, on account of one field.
    pub async fn violates(&mut self, path: &str, body: Value, field: &str) {
        let reply = self.post(path, body).await;
        let named = &reply.body["error"]["details"]["fields"][0]["name"];
        assert_eq!(named, field, "{}", reply.body);
        reply.refused(422, "invalid_input");
        self.was_violation(field);
    }
}

impl Drop for Api {
    fn drop(&mut self) {
        let violations = self.cloud.report().violations;
        let as_expected = violations.len() == self.expected_violations;
        assert!(as_expected || std::thread::panicking(), "{violations:#?}");
    }
}

pub struct Made {
    pub id: u64,
    pub path: String,
    kind: &'static str,
}

impl Made {
    pub fn of(kind: &'static str, reply: &Value) -> Self {
        let id = reply[kind]["id"].as_u64().unwrap();
        let path = format!("/{kind}s/{id}");
        Self { id, path, kind }
    }
}

pub fn with(mut body: Value, more: Value) -> Value {
    let more = more.as_object().unwrap().clone();
    body.as_object_mut().unwrap().extend(more);
    body
}

pub fn server(name: &str, more: Value) -> Value {
    let usual = json!({"server_type": "cx23", "image": "debian-13", "location": "fsn1"});
    with(with(usual, json!({"name": name})), more)
}

pub fn subnet(range: &str) -> Value {
    json!({"type": "cloud", "network_zone": "eu-central", "ip_range": range})
}

pub fn network() -> Value {
    json!({"name": "net", "ip_range": "10.0.0.0/16", "subnets": [subnet("10.0.0.0/24")]})
}

pub fn volume(name: &str) -> Value {
    json!({"name": name, "size": 10, "location": "fsn1"})
}

pub fn balancer(more: Value) -> Value {
    with(
        json!({"name": "lb", "load_balancer_type": "lb11", "location": "fsn1"}),
        more,
    )
}

pub fn service(port: u16) -> Value {
    json!({
        "protocol": "tcp", "listen_port": port, "destination_port": port, "proxyprotocol": false,
        "health_check": {"protocol": "tcp", "port": port, "interval": 3, "timeout": 2, "retries": 1},
    })
}
