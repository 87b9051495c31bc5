//! A balancer's services and their health checks.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::hetzner::input::{Body, require_length, require_within};
use crate::hetzner::refusal::{Refusal, Result, require};

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(in crate::hetzner) struct Service {
    protocol: Protocol,
    pub listen_port: u16,
    pub destination_port: u16,
    proxyprotocol: bool,
    pub health_check: HealthCheck,
    #[serde(skip_serializing_if = "Option::is_none")]
    http: Option<Http>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Protocol {
    Tcp,
    Http,
    Https,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
struct Http {
    cookie_name: String,
    cookie_lifetime: u32,
    timeout_idle: u32,
    certificates: Vec<u64>,
    redirect_http: bool,
    sticky_sessions: bool,
}

impl Default for Http {
    fn default() -> Self {
        Self {
            cookie_name: "HCLBSTICKY".into(),
            cookie_lifetime: 300,
            timeout_idle: 50,
            certificates: Vec::new(),
            redirect_http: false,
            sticky_sessions: false,
        }
    }
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(in crate::hetzner) struct HealthCheck {
    protocol: Protocol,
    pub port: u16,
    pub interval: u32,
    pub timeout: u32,
    pub retries: u32,
    /// Once checked, there exactly if the protocol is HTTP.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<HttpCheck>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(in crate::hetzner) struct HttpCheck {
    // Naming the function makes the field required, although it may be null.
    #[serde(deserialize_with = "Option::deserialize")]
    domain: Option<String>,
    pub path: String,
    #[serde(default)]
    response: String,
    #[serde(default = "usual_status_codes")]
    status_codes: Vec<String>,
    #[serde(default)]
    pub tls: bool,
}

fn usual_status_codes() -> Vec<String> {
    vec!["2??".into(), "3??".into()]
}

impl Service {
    /// Checks the service, and fills in what its protocol implies.
    pub(super) fn checked(mut self) -> Result<Self> {
        require(self.listen_port > 0, "listen_port", "must not be 0")?;
        require(
            self.destination_port > 0,
            "destination_port",
            "must not be 0",
        )?;
        self.health_check.check()?;
        if self.protocol == Protocol::Tcp {
            require(self.http.is_none(), "http", "is not for the protocol tcp")?;
            return Ok(self);
        }
        let http = self.http.get_or_insert_default();
        require_length(&http.cookie_name, 1..=100, "http.cookie_name")?;
        require_within(http.cookie_lifetime, 30..=86_400, "http.cookie_lifetime")?;
        require_within(http.timeout_idle, 30..=300, "http.timeout_idle")?;
        let may_redirect = !http.redirect_http || self.protocol == Protocol::Https;
        require(may_redirect, "http.redirect_http", "is only for https")?;
        match http.certificates.is_empty() {
            true => Ok(self),
            false => Err(Refusal::not_found("certificate")),
        }
    }

    /// The service with the fields of `changes` in place of its own.
    pub(super) fn updated(&self, changes: Value) -> Result<Self> {
        let mut fields = json!(self);
        if changes["protocol"] == "tcp"
            && let Some(fields) = fields.as_object_mut()
        {
            fields.remove("http");
        }
        if changes["health_check"]["protocol"] == "tcp"
            && let Some(check) = fields["health_check"].as_object_mut()
        {
            check.remove("http");
        }
        merge(&mut fields, changes);
        Body::from(fields).read::<Self>()?.checked()
    }
}

fn merge(into: &mut Value, changes: Value) {
    match (into, changes) {
        (Value::Object(into), Value::Object(changes)) => {
            for (key, change) in changes {
                merge(into.entry(key).or_insert(Value::Null), change);
            }
        }
        (into, change) => *into = change,
    }
}

impl HealthCheck {
    fn check(&self) -> Result<()> {
        let known = self.protocol != Protocol::Https;
        require(known, "health_check.protocol", "must be tcp or http")?;
        require(self.port > 0, "health_check.port", "must not be 0")?;
        require_within(self.interval, 3..=60, "health_check.interval")?;
        require_within(self.timeout, 1..=60, "health_check.timeout")?;
        require_within(self.retries, 1..=5, "health_check.retries")?;
        let paired = self.http.is_some() == (self.protocol == Protocol::Http);
        let rule = "goes with the protocol http, and with no other";
        require(paired, "health_check.http", rule)?;
        self.http.iter().try_for_each(HttpCheck::check)
    }
}

impl HttpCheck {
    fn check(&self) -> Result<()> {
        let field = |name| format!("health_check.http.{name}");
        let domain = self.domain.as_deref().unwrap_or_default();
        require_length(domain, 0..=128, &field("domain"))?;
        let plain = !domain.contains([' ', '%', '\\']);
        require(plain, &field("domain"), "must have no space, % or \\")?;
        require_length(&self.path, 1..=256, &field("path"))?;
        let plain = !self.path.contains(char::is_whitespace);
        require(plain, &field("path"), "must have no space")?;
        require_length(&self.response, 0..=256, &field("response"))?;
        let few = self.status_codes.len() <= 20;
        require(few, &field("status_codes"), "must be at most 20")
    }
}
