//! A thin client for OpenStack's services. It knows nothing of clusters.
//!
//! A path is relative to its service's versioned root, such as `servers/detail`.

mod catalogue;
mod error;
mod http;
mod keystone;
mod pages;
mod refusal;
mod swift;
#[cfg(test)]
pub(crate) mod tests;
mod tls;
mod versions;

use std::sync::atomic::AtomicUsize;

use kedger_engine::Failure;
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{OnceCell, Semaphore};

pub use self::error::Error;
use self::http::{Attempts, Http, Request};
use self::keystone::Keystone;
pub use self::swift::Swift;
use crate::credentials::Credentials;
pub use crate::service::Service;

const MOST_AT_ONCE: usize = 8;
/// The microversion from which Cinder extends a volume that is attached.
const EXTEND_IN_USE: u16 = 42;
/// The microversion from which Cinder shows backups' metadata.
const BACKUP_METADATA: u16 = 43;

/// Who is logged in, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Session {
    pub user_id: String,
    pub project_id: String,
    pub project_name: String,
    /// The one that was asked for, or else the only one with Nova.
    pub region: Option<String>,
    /// Not under a restricted application credential or a trust.
    pub may_make_credentials: bool,
}

/// Logs in when it is first used, and again whenever its token is about to expire.
pub struct Client {
    credentials: Credentials,
    http: Http,
    keystone: Keystone,
    slots: Semaphore,
    nova_minor: OnceCell<u16>,
    /// The longest page that Nova has returned: a lower bound on its unpublished page limit.
    nova_page: AtomicUsize,
}

impl Client {
    /// Sends nothing yet.
    pub fn new(credentials: Credentials) -> Result<Self, Failure> {
        let http = Http::new(&credentials)?;
        Ok(Self {
            keystone: Keystone::new(http.clone(), credentials.clone()),
            http,
            credentials,
            slots: Semaphore::new(MOST_AT_ONCE),
            nova_minor: OnceCell::new(),
            nova_page: AtomicUsize::new(0),
        })
    }

    /// What it logs in with.
    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    /// The CAs that the services so far have needed from this computer's trust store, as PEM, if
    /// any of them is not a public one.
    pub fn private_roots(&self) -> Option<String> {
        self.http.system_trust.as_ref()?.private_roots()
    }

    /// Logs in, unless that is done. A refusal says which part is wrong, as far as can be told.
    pub async fn session(&self) -> Result<Session, Failure> {
        Ok(self.keystone.directory().await?.session.clone())
    }

    /// Whether the cloud offers a service, in the session's region and on its interface.
    pub async fn has(&self, service: Service) -> Result<bool, Failure> {
        Ok(self.keystone.directory().await?.root(service).is_ok())
    }

    /// Whether the catalogue has a service under exactly this type.
    pub async fn has_type(&self, kind: &str) -> Result<bool, Failure> {
        Ok(self.keystone.directory().await?.types.contains(kind))
    }

    /// The minor version that is sent with each request, or 0 if none is.
    pub async fn microversion(&self, service: Service) -> Result<u16, Failure> {
        if service != Service::Compute {
            return Ok(0);
        }
        let minor = self.nova_minor.get_or_try_init(|| self.negotiate());
        Ok(*minor.await?)
    }

    /// The items under `key`, from every page.
    pub async fn list<T: DeserializeOwned>(
        &self,
        service: Service,
        path: &str,
        key: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        let items = self.all_pages(service, path, key, query).await?;
        read(service, path, key, &items.into())
    }

    /// What the reply has under `key`, or nothing if the answer is 404.
    pub async fn get<T: DeserializeOwned>(
        &self,
        service: Service,
        path: &str,
        key: &str,
    ) -> Result<Option<T>, Error> {
        match self.call(Method::GET, service, path, &[], None).await {
            Err(error) if error.status == Some(404) => Ok(None),
            reply => read(service, path, key, field(&reply?, key)).map(Some),
        }
    }

    /// Sends `body`, and reads the reply's `key`, or all of it if that is empty. It is not retried
    /// if it may have arrived: then the failure is ambiguous.
    pub async fn post<T: DeserializeOwned>(
        &self,
        service: Service,
        path: &str,
        key: &str,
        body: &Value,
    ) -> Result<T, Error> {
        let reply = self.call(Method::POST, service, path, &[], Some(body));
        read(service, path, key, field(&reply.await?, key))
    }

    /// Like [`Self::post`], but retried after any transient failure.
    pub async fn put<T: DeserializeOwned>(
        &self,
        service: Service,
        path: &str,
        key: &str,
        body: &Value,
    ) -> Result<T, Error> {
        let reply = self.call(Method::PUT, service, path, &[], Some(body));
        read(service, path, key, field(&reply.await?, key))
    }

    /// Deletes something, unless it is gone already. `path` may end in a query.
    pub async fn delete(&self, service: Service, path: &str) -> Result<(), Error> {
        match self.call(Method::DELETE, service, path, &[], None).await {
            Err(error) if error.status != Some(404) => Err(error),
            _ => Ok(()),
        }
    }

    async fn call(
        &self,
        method: Method,
        service: Service,
        path: &str,
        query: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<Value, Error> {
        let root = self.keystone.directory().await?.root(service)?;
        let minor = match service {
            Service::Volume if path.starts_with("backups") => BACKUP_METADATA,
            Service::Volume if body.is_some_and(|it| it.get("os-extend").is_some()) => {
                EXTEND_IN_USE
            }
            _ => self.microversion(service).await?,
        };
        let request = Request {
            query,
            body,
            minor,
            ..Request::new(method, service, root, path)
        };
        self.send(&request).await
    }

    async fn send(&self, request: &Request<'_>) -> Result<Value, Error> {
        let (mut attempts, mut renewed) = (Attempts::new(request), false);
        loop {
            // The token comes second, since it could expire in the queue.
            let slot = self.slots.acquire().await;
            let token = self.keystone.token().await?;
            let error = match self.http.once(request, Some(&token.secret)).await {
                Ok(reply) => return Ok(reply.body),
                Err(error) => error,
            };
            drop(slot);
            // A service calls the others with this token, and reports their rejection of it as "not found".
            let has_lapsed = match error.status {
                Some(401) => !renewed || token.is_due(),
                Some(400) => token.is_due(),
                _ => false,
            };
            if has_lapsed && attempts.take_one() {
                renewed = true;
                token.discard();
            } else {
                attempts.pause(error).await?;
            }
        }
    }
}

fn field<'a>(reply: &'a Value, key: &str) -> &'a Value {
    if key.is_empty() { reply } else { &reply[key] }
}

fn read<T: DeserializeOwned>(
    service: Service,
    path: &str,
    key: &str,
    value: &Value,
) -> Result<T, Error> {
    T::deserialize(value).map_err(|error| error::unreadable(service, path, key, &error.to_string()))
}
