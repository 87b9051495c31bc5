//! A web server that can misbehave.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use url::Url;

pub const TOKEN: &str = "anonymous-token";

#[derive(Clone)]
pub enum Reply {
    Body(Vec<u8>),
    Status(u16),
    Redirect(String),
    /// Challenges a request that lacks [`TOKEN`].
    Guarded(Box<Reply>),
    /// Sends a part of the body and hangs up.
    Cut,
    /// Sends a part of the body and falls silent.
    Stall,
}

#[derive(Default)]
struct State {
    /// Each reply serves once, from the end, except the first.
    replies: BTreeMap<String, Vec<Reply>>,
    /// The target and the `Authorization` header of each request.
    requests: Vec<(String, String)>,
}

#[derive(Clone)]
pub struct Server {
    pub url: Url,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap())
            .parse()
            .unwrap();
        let server = Self {
            url,
            state: Arc::default(),
        };
        let serving = server.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serving.clone().answer(stream));
            }
        });
        server
    }

    pub fn set(&self, path: &str, reply: Reply) {
        self.state
            .lock()
            .unwrap()
            .replies
            .insert(format!("/{path}"), vec![reply]);
    }

    /// Answers the next request for a path that is set differently.
    pub fn once(&self, path: &str, reply: Reply) {
        self.state
            .lock()
            .unwrap()
            .replies
            .get_mut(&format!("/{path}"))
            .unwrap()
            .push(reply);
    }

    /// The requests since the last call.
    pub fn requests(&self) -> Vec<(String, String)> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    pub fn targets(&self) -> Vec<String> {
        self.requests()
            .into_iter()
            .map(|(target, _)| target)
            .collect()
    }

    fn reply(&self, target: &str, authorization: &str) -> Reply {
        let mut state = self.state.lock().unwrap();
        state
            .requests
            .push((target.to_owned(), authorization.to_owned()));
        let reply = match state.replies.get_mut(target) {
            Some(replies) if replies.len() > 1 => replies.pop().unwrap(),
            Some(replies) => replies[0].clone(),
            None => Reply::Status(404),
        };
        match reply {
            Reply::Guarded(inner) if authorization == format!("Bearer {TOKEN}") => *inner,
            reply => reply,
        }
    }

    async fn answer(self, stream: TcpStream) -> std::io::Result<()> {
        let mut lines = BufReader::new(stream).lines();
        let request = lines.next_line().await?.unwrap_or_default();
        let mut authorization = String::new();
        while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
            authorization.extend(line.strip_prefix("authorization: "));
        }
        let reply = self.reply(
            request.split(' ').nth(1).unwrap_or_default(),
            &authorization,
        );
        let challenge = format!(
            "realm=\"{}token\",service=\"s\",scope=\"pull,list\"",
            self.url
        );
        let (status, header, body) = match &reply {
            Reply::Body(body) => (200, format!("content-length: {}", body.len()), &body[..]),
            Reply::Status(status) => (*status, "content-length: 0".into(), &[][..]),
            Reply::Redirect(to) => (307, format!("location: {to}"), &[][..]),
            Reply::Guarded(_) => (
                401,
                format!("www-authenticate: Bearer {challenge}"),
                &[][..],
            ),
            Reply::Cut | Reply::Stall => (200, "content-length: 9999".into(), &[b'x'; 999][..]),
        };
        let head = format!("HTTP/1.1 {status} -\r\nconnection: close\r\n{header}\r\n\r\n");
        let mut stream = lines.into_inner();
        stream.write_all(&[head.as_bytes(), body].concat()).await?;
        if matches!(reply, Reply::Stall) {
            std::future::pending::<()>().await;
        }
        Ok(())
    }
}
