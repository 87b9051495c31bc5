//! The requests that the store makes.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use futures::future::try_join_all;
use md5::{Digest, Md5};
use reqwest::Method;
use serde::Deserialize;
use tokio::fs::File;
use tokio::io::AsyncReadExt;

use super::http::{Content, Reply, Request};
use super::{SharedLogin, SwiftLogin};
use crate::objects::network::{ENTRY_TIMEOUT, background, is_remote_http, run_on};
use crate::objects::{Address, Object};
use crate::{Entry, Error, Listing, Result};

/// A folder in a container.
#[derive(Clone)]
pub struct Container {
    login: SharedLogin,
    /// The container's name, and then the folders.
    path: Vec<String>,
    seen: Arc<Seen>,
}

/// What the answers so far have shown.
#[derive(Default)]
struct Seen {
    account: OnceLock<String>,
    keeps_versions: AtomicBool,
    /// Under `X-Versions-Location`, a delete brings the object's previous version back.
    restores_versions: AtomicBool,
}

/// An entry of a listing, which is an object or a folder.
#[derive(Deserialize)]
struct Listed {
    #[serde(alias = "subdir")]
    name: String,
    #[serde(default)]
    content_type: String,
}

impl Container {
    pub fn new(address: &Address, login: SharedLogin) -> Self {
        let folders = address.prefix.parts().map(|part| part.as_ref().to_owned());
        Self {
            login,
            path: [address.bucket.clone()]
                .into_iter()
                .chain(folders)
                .collect(),
            seen: Arc::default(),
        }
    }

    pub fn below(&self, folder: &str) -> Self {
        let mut below = self.clone();
        below.path.extend(folder.split('/').map(str::to_owned));
        below
    }

    pub fn name(&self) -> &str {
        &self.path[0]
    }

    pub fn prefix(&self) -> String {
        self.path[1..].join("/")
    }

    pub fn is_versioned(&self) -> bool {
        self.seen.keeps_versions.load(Ordering::Relaxed)
    }

    pub fn is_cleartext(&self) -> bool {
        (self.seen.account.get()).is_some_and(|url| is_remote_http(url))
    }

    /// The listing as Swift has it, which may lag. A container that does not exist is empty.
    pub async fn list(&self) -> Result<Listing> {
        let prefix = String::from_iter(self.path[1..].iter().map(|part| format!("{part}/")));
        let (mut listing, mut marker) = (Listing::default(), String::new());
        // A cloud chooses its own size of page, so only an empty one shows the end.
        loop {
            let page = self.page(&prefix, &marker).await?;
            match page.last() {
                Some(last) if last.name != marker => marker.clone_from(&last.name),
                _ => return Ok(listing),
            }
            for entry in page {
                let name = entry.name.strip_prefix(&prefix).unwrap_or_default();
                match name.strip_suffix('/') {
                    Some(folder) => listing.folders.push(folder.to_owned()),
                    // A console that shows folders makes an empty object for each.
                    None if name.is_empty() || entry.content_type == "application/directory" => {}
                    None => listing.files.push(name.to_owned()),
                }
            }
        }
    }

    async fn page(&self, prefix: &str, marker: &str) -> Result<Vec<Listed>> {
        let query = [
            ("format", "json"),
            ("delimiter", "/"),
            ("prefix", prefix),
            ("marker", marker),
        ];
        let request = Request {
            query: query.map(|(key, value)| (key, value.to_owned())).into(),
            ..self.request_for_container(Method::GET)
        };
        let Some(reply) = self.send(request).await?.found() else {
            return Ok(Vec::new());
        };
        self.note_versioning(&reply);
        if reply.body.is_empty() {
            return Ok(Vec::new());
        }
        serde_json::from_slice(&reply.body).map_err(|_| self.unlike_swift(&reply, "read"))
    }

    fn note_versioning(&self, reply: &Reply) {
        let restores = reply.header("x-versions-location").is_some();
        let enabled = reply.header("x-versions-enabled");
        let keeps = reply.header("x-history-location").is_some()
            || enabled.is_some_and(|value| value.eq_ignore_ascii_case("true"));
        (self.seen.restores_versions).store(restores, Ordering::Relaxed);
        self.seen.keeps_versions.store(keeps, Ordering::Relaxed);
    }

    /// The listing, in which each of `files` is present exactly if it exists now.
    pub async fn list_confirming(&self, files: &BTreeSet<String>) -> Result<Listing> {
        let (mut listing, existing) = tokio::try_join!(self.list(), self.existing(files))?;
        listing.files.retain(|file| !files.contains(file));
        listing.files.extend(existing);
        Ok(listing)
    }

    /// Those of `files` that exist.
    pub async fn existing(&self, files: &BTreeSet<String>) -> Result<Vec<String>> {
        let heads = try_join_all(files.iter().map(|file| self.head(file))).await?;
        let pairs = files.iter().zip(heads);
        Ok(Vec::from_iter(
            pairs.filter_map(|(file, head)| head.map(|_| file.clone())),
        ))
    }

    async fn head(&self, file: &str) -> Result<Option<Reply>> {
        Ok(self.send(self.request(Method::HEAD, file)).await?.found())
    }

    pub async fn get(&self, file: &str) -> Result<Option<Object>> {
        let Some(reply) = self.send(self.request(Method::GET, file)).await?.found() else {
            return Ok(None);
        };
        let written = reply.header("last-modified");
        let written = written.and_then(|text| jiff::fmt::rfc2822::parse(text).ok());
        let written = written.ok_or_else(|| self.unlike_swift(&reply, "read"))?;
        Ok(Some(Object {
            written: written.timestamp().into(),
            tag: None,
            bytes: reply.body,
        }))
    }

    /// Copies an object to this computer, and returns whether it exists.
    pub async fn download(&self, file: &str, to: &Path) -> Result<bool> {
        let Some(head) = self.head(file).await? else {
            return Ok(false);
        };
        let size = head.header("content-length").and_then(|it| it.parse().ok());
        let request = Request {
            content: Content::Download(to.to_owned()),
            size: size.unwrap_or_default(),
            ..self.request(Method::GET, file)
        };
        Ok(self.send(request).await?.found().is_some())
    }

    /// Writes an object. With `is_new`, it returns false instead if Swift finds one there.
    pub async fn put(&self, file: &str, bytes: Vec<u8>, is_new: bool) -> Result<bool> {
        let (sum, size) = (Md5::new_with_prefix(&bytes), bytes.len() as u64);
        let content = || Content::Bytes(bytes.clone());
        self.store(file, content, (sum, size), is_new).await
    }

    pub async fn upload(&self, file: &str, from: &Path) -> Result<()> {
        let measured = measure(from).await;
        let measured = measured.map_err(|cause| Error::io("read", from, cause))?;
        let content = || Content::Upload(from.to_owned());
        self.store(file, content, measured, false).await.map(drop)
    }

    /// The first write creates the container, as in kOps.
    async fn store(
        &self,
        file: &str,
        content: impl Fn() -> Content,
        (sum, size): (Md5, u64),
        is_new: bool,
    ) -> Result<bool> {
        if self.seen.restores_versions.load(Ordering::Relaxed) {
            return Err(Error::refused(
                format!(
                    "the container {} has X-Versions-Location, so a deleted lock or key would come back",
                    self.name()
                ),
                "use another container, or keep its versions with X-History-Location",
            ));
        }
        // Swift checks what arrives against the ETag.
        let mut headers = vec![
            ("etag", hex::encode(sum.finalize())),
            ("content-type", "application/octet-stream".to_owned()),
        ];
        headers.extend(is_new.then(|| ("if-none-match", "*".to_owned())));
        let request = || Request {
            headers: headers.clone(),
            content: content(),
            size,
            ..self.request(Method::PUT, file)
        };
        let mut reply = self.send(request()).await?;
        if reply.status == 404 {
            self.send(self.request_for_container(Method::PUT)).await?;
            reply = self.send(request()).await?;
        }
        match reply.status {
            404 => Err(self.unlike_swift(&reply, "write to")),
            status => Ok(status != 412),
        }
    }

    pub async fn delete(&self, file: &str) -> Result<()> {
        self.send(self.request(Method::DELETE, file))
            .await
            .map(drop)
    }

    pub async fn is_public(&self, file: &str) -> bool {
        let request = Request {
            is_anonymous: true,
            ..self.request(Method::HEAD, file)
        };
        (self.send(request).await).is_ok_and(|reply| reply.found().is_some())
    }

    /// The settings, which name a private CA only once Swift has shown that it depends on one.
    pub async fn entry(&self) -> Result<Entry> {
        let asking = self.send(self.request_for_container(Method::HEAD));
        let answer = tokio::time::timeout(ENTRY_TIMEOUT, asking).await;
        let address = self.to_string();
        let entry = self.with_login(|login| async move {
            (login.entry().await).map_err(|failure| Error::login(&address, failure))
        });
        Ok(Entry {
            is_reachable: matches!(answer, Ok(Ok(_))),
            ..entry.await?
        })
    }

    fn request(&self, method: Method, file: &str) -> Request {
        Request {
            path: self.below(file).path,
            ..self.request_for_container(method)
        }
    }

    fn request_for_container(&self, method: Method) -> Request {
        Request {
            method,
            path: vec![self.name().to_owned()],
            query: Vec::new(),
            headers: Vec::new(),
            content: Content::None,
            size: 0,
            is_anonymous: false,
            address: self.to_string(),
        }
    }

    async fn send(&self, request: Request) -> Result<Reply> {
        let reply = self.with_login(|login| request.send(login)).await?;
        self.seen.account.get_or_init(|| reply.account.clone());
        Ok(reply)
    }

    /// The login's connections must all live on the background thread, where leases use them.
    async fn with_login<T, F>(&self, work: impl FnOnce(Arc<dyn SwiftLogin>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let login = self.login.0.get().ok_or_else(|| {
            let reason = format!("this program has no login to OpenStack, which {self} needs");
            Error::refused(reason, "use the kedger command")
        })?;
        let outcome = run_on(background()?, work(Arc::clone(login))).await;
        outcome.ok_or_else(|| {
            let reason = format!("a request to {self} was cut off");
            Error::refused(reason, "run the command again")
        })?
    }

    fn unlike_swift(&self, reply: &Reply, action: &'static str) -> Error {
        Error::Bucket {
            action,
            address: self.to_string(),
            reason: format!(
                "{} does not answer as an account of Swift does ({})",
                reply.account, reply.status
            ),
            status: Some(reply.status),
            help: "check Swift's address with `openstack catalog list`",
        }
    }
}

/// A file's MD5 and size.
async fn measure(path: &Path) -> std::io::Result<(Md5, u64)> {
    let (mut file, mut piece) = (File::open(path).await?, vec![0; 1 << 20]);
    let (mut sum, mut size) = (Md5::new(), 0);
    loop {
        match file.read(&mut piece).await? {
            0 => return Ok((sum, size)),
            length => {
                sum.update(&piece[..length]);
                size += length as u64;
            }
        }
    }
}

impl fmt::Display for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "swift://{}", self.path.join("/"))
    }
}

impl fmt::Debug for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Container({self})")
    }
}
