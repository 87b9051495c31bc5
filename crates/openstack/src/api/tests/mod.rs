//! The client against scripted servers on loopback.

mod login;
mod pages;
mod requests;
mod swift;
mod tls;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::Client;
use crate::credentials::Credentials;

const PASSWORD: &str = "not-to-be-seen";
pub(crate) const LOGIN: &str = "POST /v3/auth/tokens";

#[derive(Clone)]
pub(crate) struct Seen {
    /// Such as `GET /network/v2.0/ports?marker=a`.
    pub line: String,
    head: String,
    body: Value,
    /// How many requests with this line there have been, this one included.
    count: usize,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut lines = self.head.lines();
        lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// What Keystone grants, with every service on this same server.
    pub fn grant(&self) -> Value {
        let host = self.header("host").unwrap();
        let paths = [
            ("compute", "compute/v2.1"),
            ("network", "network/"),
            ("volumev3", "volume/v3/ab12"),
            ("image", "image"),
            ("load-balancer", "lb"),
        ];
        let catalog = paths.map(|(kind, path)| {
            let url = format!("http://{host}/{path}");
            json!({ "type": kind, "endpoints": [{ "interface": "public", "region_id": "north", "url": url }] })
        });
        json!({ "token": {
            "user": { "id": "u1" },
            "project": { "id": "ab12", "name": "lab" },
            "issued_at": "2001-01-01T00:00:00.000000Z",
            "expires_at": "2001-01-01T01:00:00.000000Z",
            "catalog": catalog,
        } })
    }
}

/// A status and a body, which is sent bare if it is a string. `None` drops the connection.
type Answer = Option<(u16, Value)>;

#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<Vec<Seen>>>);

impl Log {
    pub fn matching(&self, start: &str) -> Vec<Seen> {
        let mut all = self.0.lock().unwrap().clone();
        all.retain(|seen| seen.line.starts_with(start));
        all
    }

    fn count(&self, start: &str) -> usize {
        self.matching(start).len()
    }

    /// Answers one request. The n-th login's token is `token-n`.
    async fn answer(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        script: impl Fn(&Seen) -> Answer,
    ) {
        let (mut stream, mut head) = (BufReader::new(stream), String::new());
        while stream.read_line(&mut head).await.unwrap_or(0) > 2 {}
        let Some((line, _)) = head.split_once(" HTTP/") else {
            return;
        };
        let earlier = self
            .0
            .lock()
            .unwrap()
            .iter()
            .filter(|seen| seen.line == line)
            .count();
        let mut seen = Seen {
            line: line.to_owned(),
            head,
            body: Value::Null,
            count: earlier + 1,
        };
        let mut body = vec![
            0;
            seen.header("content-length")
                .map_or(0, |n| n.parse().unwrap())
        ];
        stream.read_exact(&mut body).await.unwrap();
        seen.body = serde_json::from_slice(&body).unwrap_or_default();
        self.0.lock().unwrap().push(seen.clone());
        if let Some((status, body)) = script(&seen) {
            let body = body
                .as_str()
                .map_or_else(|| body.to_string(), str::to_owned);
            let (count, length) = (seen.count, body.len());
            let wait = if body == "come back tomorrow" {
                86_400
            } else {
                0
            };
            let reply = format!(
                "HTTP/1.1 {status} X\r\nconnection: close\r\nx-subject-token: token-{count}\r\n\
                 retry-after: {wait}\r\ncontent-length: {length}\r\n\r\n{body}"
            );
            stream.write_all(reply.as_bytes()).await.unwrap();
            stream.flush().await.unwrap();
        }
    }
}

fn credentials(auth_url: &str, more: &[(&str, &str)]) -> Credentials {
    let usual = [
        ("OS_AUTH_URL", auth_url),
        ("OS_USERNAME", "ada"),
        ("OS_PASSWORD", PASSWORD),
        ("OS_PROJECT_NAME", "lab"),
    ];
    let variables = usual
        .iter()
        .filter(|one| more.iter().all(|other| other.0 != one.0))
        .chain(more);
    Credentials::from_variables(variables.map(|&(name, value)| (name.into(), value.into())))
        .unwrap()
}

/// `script` answers every request, logins too.
pub(crate) async fn serve_all(
    variables: &[(&str, &str)],
    script: impl Fn(&Seen) -> Answer + Send + Sync + 'static,
) -> (Client, Log) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let log = Log::default();
    let written = log.clone();
    tokio::spawn(async move {
        loop {
            written
                .answer(listener.accept().await.unwrap().0, &script)
                .await;
        }
    });
    (Client::new(credentials(&address, variables)).unwrap(), log)
}

/// `script` answers all but logins and Nova's version.
async fn serve(script: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> (Client, Log) {
    serve_all(&[], move |seen| match seen.line.as_str() {
        LOGIN => Some((201, seen.grant())),
        "GET /compute/v2.1/" => Some((200, json!({ "version": { "version": "2.100" } }))),
        _ => script(seen),
    })
    .await
}
