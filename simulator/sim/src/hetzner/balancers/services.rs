//! A balancer's services and their health checks.
//!
//! The specification requires nearly every field, but Hetzner fills in those that are missing, and
//! its own clients leave them out. The defaults here are those that the integration tests of its
//! Ansible collection expect of the real API.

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
    #[serde(default)]
    pub proxyprotocol: bool,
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
#[serde(deny_unknown_fields, default)]
pub(in crate::hetzner) struct HttpCheck {
    domain: Option<String>,
    pub path: String,
    response: String,
    status_codes: Vec<String>,
    pub tls: bool,
}

impl Default for HttpCheck {
    fn default() -> Self {
        Self {
            domain: Some(String::new()),
            path: "/".into(),
            response: String::new(),
            status_codes: vec!["2??".into(), "3??".into()],
            tls: false,
        }
    }
}

impl Service {
    /// A service with the fields of `order`, and defaults for the others.
    pub(super) fn new(order: Value) -> Result<Self> {
        let mut fields = match order["protocol"].as_str() {
            Some("http") => json!({"listen_port": 80, "destination_port": 80}),
            Some("https") => json!({"listen_port": 443, "destination_port": 80}),
            _ => json!({}),
        };
        let protocol = match order["protocol"] == "tcp" {
            true => "tcp",
            false => "http",
        };
        fields["health_check"] = json!({
            "protocol": protocol,
            "port": order["destination_port"].as_u64().unwrap_or(80),
            "interval": 15,
            "timeout": 10,
            "retries": 3,
        });
        Self::merged(fields, order)
    }

    /// The service with the fields of `changes` in place of its own.
    pub(super) fn updated(&self, changes: Value) -> Result<Self> {
        let mut fields = json!(self);
        if changes["protocol"] == "tcp" {
            remove_http(&mut fields);
        }
        if changes["health_check"]["protocol"] == "tcp" {
            remove_http(&mut fields["health_check"]);
        }
        Self::merged(fields, changes)
    }

    fn merged(mut fields: Value, changes: Value) -> Result<Self> {
        merge(&mut fields, changes);
        // Hetzner's CLI sends an empty `http` with every update, whatever the protocol.
        for pointer in ["", "/health_check"] {
            if let Some(part) = fields.pointer_mut(pointer)
                && part["http"] == json!({})
            {
                remove_http(part);
            }
        }
        Body::from(fields).read::<Self>()?.checked()
    }

    /// Checks the service, and fills in what its protocol implies.
    fn checked(mut self) -> Result<Self> {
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
}

fn remove_http(fields: &mut Value) {
    if let Some(fields) = fields.as_object_mut() {
        fields.remove("http");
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
    fn check(&mut self) -> Result<()> {
        require(self.port > 0, "health_check.port", "must not be 0")?;
        require_within(self.interval, 3..=60, "health_check.interval")?;
        require_within(self.timeout, 1..=60, "health_check.timeout")?;
        require_within(self.retries, 1..=5, "health_check.retries")?;
        if self.protocol == Protocol::Tcp {
            let rule = "is not for the protocol tcp";
            return require(self.http.is_none(), "health_check.http", rule);
        }
        let http = self.http.get_or_insert_default();
        // The cloud controller, the CLI and the Terraform provider all offer https.
        http.tls |= self.protocol == Protocol::Https;
        self.protocol = Protocol::Http;
        http.check()
    }
}

impl HttpCheck {
    /// The statuses that match one of the patterns, such as `2??` or `30*`, joined by commas.
    pub fn passing_statuses(&self) -> Option<String> {
        let matches = |status: &String, pattern: &str| {
            let start = pattern.trim_end_matches('*');
            (start.len() == 3 || start != pattern)
                && (start.chars().zip(status.chars())).all(|(want, has)| want == '?' || want == has)
        };
        let statuses = (100..600).map(|status: u16| status.to_string());
        let passing =
            statuses.filter(|status| self.status_codes.iter().any(|it| matches(status, it)));
        passing.reduce(|all, status| format!("{all},{status}"))
    }

    fn check(&self) -> Result<()> {
        let field = |name| format!("health_check.http.{name}");
        let domain = self.domain.as_deref().unwrap_or_default();
        require_length(domain, 0..=128, &field("domain"))?;
        let plain = !domain.contains([' ', '%', '\\']);
        require(plain, &field("domain"), "must have no space, % or \\")?;
        require_length(&self.path, 1..=256, &field("path"))?;
        let plain = self.path.starts_with('/') && self.path.chars().all(|it| it.is_ascii_graphic());
        require(plain, &field("path"), "must begin with / and have no space")?;
        require_length(&self.response, 0..=256, &field("response"))?;
        let few = self.status_codes.len() <= 20;
        require(few, &field("status_codes"), "must be at most 20")
    }
}
