//! The one place that every request passes: its time, its token, its count and its checks.

use std::sync::Arc;
use std::time::Duration;

use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::Response;
use tokio::time::{Instant, sleep};

use super::input::Body;
use super::listing::{self, LARGEST_PAGE};
use super::refusal::{Refusal, Result};
use super::routes::{Answer, no_such_path};
use super::{Books, Hetzner, timing};

const LARGEST_BODY: usize = 1 << 20;

/// A request, taken apart.
struct Call<'a> {
    head: &'a Parts,
    /// What follows `/v1`, or nothing if that is missing.
    path: Vec<&'a str>,
    query: Vec<(String, String)>,
    body: &'a [u8],
}

pub(super) async fn pass(State(cloud): State<Arc<Hetzner>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, LARGEST_BODY).await else {
        let refusal = Refusal::new(400, "json_error", "the body is too long, or cut short");
        return respond(&refusal.into());
    };
    let path = head.uri.path().strip_prefix("/v1/");
    let query = head.uri.query().unwrap_or_default().as_bytes();
    let call = Call {
        head: &head,
        path: path.map_or(Vec::new(), |path| path.split('/').collect()),
        query: url::form_urlencoded::parse(query).into_owned().collect(),
        body: &body,
    };

    // Half of the time is on the way back, so a client that is killed can miss a reply.
    wait(cloud.latency.of(timing::REQUEST / 2)).await;
    if call.path.first() == Some(&"load_balancers") {
        cloud.refresh_health().await;
    }
    let (response, takes) = cloud.handle(&call);
    wait(cloud.latency.of(timing::REQUEST / 2 + takes)).await;
    response
}

async fn wait(time: Duration) {
    if !time.is_zero() {
        sleep(time).await;
    }
}

impl Hetzner {
    fn handle(&self, call: &Call) -> (Response, Duration) {
        let mut books = self.books();
        books.requests += 1;
        let outcome = self.admit(&mut books, call);
        let outcome = outcome.and_then(|()| self.carry_out(&mut books, call));
        let mut answer = books.audit(call, outcome);
        books.mishaps.reword(&mut answer);

        let mut response = respond(&answer);
        let headers = response.headers_mut();
        for (name, number) in books.rate_limit.headers() {
            headers.insert(name, number.into());
        }
        headers.insert("x-correlation-id", books.requests.into());
        (response, answer.takes)
    }

    fn admit(&self, books: &mut Books, call: &Call) -> Result<()> {
        if !books.rate_limit.spend() {
            return Err(Refusal::throttled());
        }
        let reads = call.head.method == Method::GET;
        match call.header(header::AUTHORIZATION).strip_prefix("Bearer ") {
            Some(token) if token == self.token || token == self.second_token => Ok(()),
            Some(token) if token == self.read_only_token && reads => Ok(()),
            Some(token) if token == self.read_only_token => Err(Refusal::read_only()),
            _ => Err(Refusal::unauthorized()),
        }
    }

    fn carry_out(&self, books: &mut Books, call: &Call) -> Result<Answer> {
        if call.path.is_empty() {
            return Err(no_such_path());
        }
        let is_json = call
            .header(header::CONTENT_TYPE)
            .starts_with("application/json");
        if !call.body.is_empty() && !is_json {
            let message = "the Content-Type must be application/json";
            return Err(Refusal::new(400, "json_error", message).violation());
        }
        let body = Body::parse(call.body)?;
        let project = &mut books.project;
        project.now = Instant::now();
        if self.is_paper {
            let done = project.take_effects();
            project.actions.finish(&done, None);
        }
        let operation = (call.head.method.as_str(), &call.path[..]);
        let answer = books
            .mishaps
            .route(project, operation, &call.query, &body)?;
        if call.head.method != Method::GET {
            self.changed.notify_one();
        }
        Ok(answer)
    }
}

impl Books {
    /// Notes what broke the specification, on either side.
    fn audit(&mut self, call: &Call, outcome: Result<Answer>) -> Answer {
        let (method, path) = (call.head.method.as_str(), &call.path);
        let mut findings = Vec::new();
        match (&outcome, &mut self.document) {
            (Err(refusal), _) if refusal.is_violation => findings.push(refusal.message.clone()),
            (_, Some(document)) => findings.extend(document.check_request(method, path, call.body)),
            (_, None) => {}
        }
        if matches!(listing::number(&call.query, "per_page"), Ok(Some(it)) if it > LARGEST_PAGE) {
            findings.push(format!("per_page is over {LARGEST_PAGE}"));
        }
        let answer = outcome.unwrap_or_else(Answer::from);
        if let Some(document) = &mut self.document {
            let faults = document.check_reply(method, path, answer.status, answer.body.as_ref());
            findings.extend(
                faults
                    .iter()
                    .map(|it| format!("the simulator's reply: {it}")),
            );
        }
        let request = format!("{method} {}", call.head.uri.path());
        let findings = findings.iter().map(|it| format!("{request}: {it}"));
        self.violations.extend(findings);
        answer
    }
}

impl Call<'_> {
    fn header(&self, name: header::HeaderName) -> &str {
        let value = self.head.headers.get(name);
        value.and_then(|it| it.to_str().ok()).unwrap_or_default()
    }
}

pub(super) fn respond(answer: &Answer) -> Response {
    let mut response = Response::default();
    *response.status_mut() = StatusCode::from_u16(answer.status).unwrap_or_default();
    if let Some(body) = &answer.body {
        let json = HeaderValue::from_static("application/json");
        response.headers_mut().insert(header::CONTENT_TYPE, json);
        *response.body_mut() = body.to_string().into();
    }
    response
}
