//! Single requests to Swift, when to repeat them, and what their failures mean.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kedger_http::root_cause;
use reqwest::header::HeaderMap;
use reqwest::{Method, Response};
use secrecy::ExposeSecret;
use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use url::Url;

use super::{SwiftLogin, SwiftSession};
use crate::objects::network::{REQUEST_TIMEOUT, RETRY_TIMEOUT};
use crate::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Half a megabit a second.
const SLOWEST_BYTES_A_SECOND: u64 = 62_500;

pub struct Request {
    pub method: Method,
    /// The container, and then the parts of an object's name.
    pub path: Vec<String>,
    pub query: Vec<(&'static str, String)>,
    pub headers: Vec<(&'static str, String)>,
    pub content: Content,
    /// The size of what is sent or fetched, which lengthens the timeout.
    pub size: u64,
    pub is_anonymous: bool,
    /// The store's address, for errors.
    pub address: String,
}

pub enum Content {
    None,
    Bytes(Vec<u8>),
    Upload(PathBuf),
    /// The answer goes to this file.
    Download(PathBuf),
}

/// A success, or one of the two answers about an object: 404 and 412.
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// The account that answered.
    pub account: String,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn found(self) -> Option<Self> {
        Some(self).filter(|reply| reply.status != 404)
    }
}

enum Fault {
    Unanswered(reqwest::Error),
    Refused(u16),
    Local(Error),
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        Self::Unanswered(error)
    }
}

impl Request {
    pub async fn send(self, login: Arc<dyn SwiftLogin>) -> Result<Reply> {
        let (start, mut pause, mut refused) = (Instant::now(), FIRST_PAUSE, None);
        loop {
            let session = login.session(refused.as_ref()).await;
            let session = session.map_err(|failure| Error::login(&self.address, failure))?;
            let fault = match self.exchange(&session).await {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            match fault {
                Fault::Refused(401) if refused.is_none() && !self.is_anonymous => {
                    refused = Some(session.token);
                }
                _ if fault.is_transient() && start.elapsed() + pause < RETRY_TIMEOUT => {
                    tokio::time::sleep(pause).await;
                    pause = LONGEST_PAUSE.min(pause * 3);
                }
                _ => return Err(self.explain(fault, &session.url)),
            }
        }
    }

    async fn exchange(&self, session: &SwiftSession) -> Result<Reply, Fault> {
        let mut response = self.start(session).await?;
        let status = response.status().as_u16();
        let (method, path) = (&self.method, response.url().path());
        tracing::debug!("state store: {method} {path} -> {status}");
        // For an object, 202 means that Swift has dropped the write in favour of a newer version.
        let is_dropped = status == 202 && self.method == Method::PUT && self.path.len() > 1;
        let is_conditional = self.headers.iter().any(|it| it.0 == "if-none-match");
        if is_dropped || !(matches!(status, 200..300 | 404) || status == 412 && is_conditional) {
            return Err(Fault::Refused(status));
        }
        let headers = response.headers().clone();
        let body = match &self.content {
            Content::Download(to) if status == 200 => {
                let unwritable = |cause| Fault::Local(Error::io("write", to, cause));
                let mut file = File::create(to).await.map_err(unwritable)?;
                while let Some(piece) = response.chunk().await? {
                    file.write_all(&piece).await.map_err(unwritable)?;
                }
                file.flush().await.map_err(unwritable)?;
                Vec::new()
            }
            _ => response.bytes().await?.into(),
        };
        Ok(Reply {
            status,
            headers,
            body,
            account: session.url.clone(),
        })
    }

    async fn start(&self, session: &SwiftSession) -> Result<Response, Fault> {
        let url = self.url(&session.url).ok_or_else(|| {
            Fault::Local(Error::refused(
                "Swift's address in the catalogue is not a URL",
                "check it with `openstack catalog list`, or set object_store_endpoint_override",
            ))
        })?;
        let transfer = Duration::from_secs(self.size / SLOWEST_BYTES_A_SECOND);
        let builder = session.client.request(self.method.clone(), url);
        let mut builder = (builder
            .query(&self.query)
            .timeout(REQUEST_TIMEOUT + transfer))
        .header("x-newest", "true");
        if !self.is_anonymous {
            builder = builder.header("x-auth-token", session.token.expose_secret());
        }
        for (name, value) in &self.headers {
            builder = builder.header(*name, value);
        }
        if self.method == Method::PUT {
            builder = builder.header("content-length", self.size);
        }
        builder = match &self.content {
            Content::None | Content::Download(_) => builder,
            Content::Bytes(bytes) => builder.body(bytes.clone()),
            Content::Upload(from) => {
                let unreadable = |cause| Fault::Local(Error::io("read", from, cause));
                builder.body(File::open(from).await.map_err(unreadable)?)
            }
        };
        Ok(builder.send().await?)
    }

    fn url(&self, account: &str) -> Option<Url> {
        let mut url = Url::parse(account).ok()?;
        url.path_segments_mut().ok()?.extend(&self.path);
        Some(url)
    }

    /// The answer's text is left out, since it can quote the request.
    fn explain(&self, fault: Fault, account: &str) -> Error {
        let action = match self.method {
            Method::PUT => "write to",
            Method::DELETE => "delete from",
            _ => "read",
        };
        let (reason, status, help) = match fault {
            Fault::Local(error) => return error,
            Fault::Unanswered(error) => (
                format!("no usable answer from {account}: {}", root_cause(&error)),
                None,
                "check the network, HTTPS_PROXY and OS_INTERFACE; a private CA's certificate goes in OS_CACERT",
            ),
            Fault::Refused(status) => {
                let (meaning, help) = meaning(status);
                (
                    format!("{account} {meaning} ({status})"),
                    Some(status),
                    help,
                )
            }
        };
        Error::Bucket {
            action,
            address: self.address.clone(),
            reason,
            status,
            help,
        }
    }
}

impl Fault {
    /// 422 is an upload that was damaged on its way, and 498 is Swift's rate limit.
    fn is_transient(&self) -> bool {
        match self {
            Self::Unanswered(error) => !error.is_builder(),
            Self::Refused(status) => matches!(status, 202 | 408 | 409 | 422 | 429 | 498 | 500..),
            Self::Local(_) => false,
        }
    }
}

fn meaning(status: u16) -> (&'static str, &'static str) {
    match status {
        202 | 409 => (
            "holds a version that it takes for newer than this change",
            "run the command again; if this lasts, the clocks of the cloud's Swift proxies differ",
        ),
        401 => (
            "does not accept the token that Keystone has issued",
            "check Swift's address, and any access rules of the application credential",
        ),
        403 => (
            "denies this login access",
            "the user needs the role that the cloud requires for object storage, often member or swiftoperator",
        ),
        413 => (
            "has no room for the object",
            "check the quotas of the account and the container; Swift's usual limit for one object is 5 GiB",
        ),
        408 | 422 | 429 | 498 | 500.. => (
            "keeps failing",
            "run the command again when the store has recovered",
        ),
        _ => (
            "refuses the request",
            "check Swift's address with `openstack catalog list`",
        ),
    }
}
