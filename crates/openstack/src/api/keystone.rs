//! Logging in, and staying logged in.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use kedger_engine::{Failure, FailureKind};
use reqwest::Method as Verb;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};

use super::catalogue::{Catalogue, Directory};
use super::http::{Http, Reply, Request, TOKENS};
use super::refusal::no_project;
use super::{Error, Service, Session, read};
use crate::credentials::{Credentials, Domain, Method, Named, Scope};

/// How long before it expires a token is renewed, unless that is over half its life. Nova keeps
/// using a request's token while it builds a server.
const MARGIN: Duration = Duration::from_secs(15 * 60);

pub(super) struct Token {
    pub secret: SecretString,
    /// By the wall clock, which keeps running while a laptop sleeps.
    due: Option<SystemTime>,
    discarded: AtomicBool,
    grant: Grant,
}

impl Token {
    pub fn is_due(&self) -> bool {
        self.due.is_some_and(|due| due <= SystemTime::now())
    }

    /// Makes the next request log in again, unless another already has.
    pub fn discard(&self) {
        self.discarded.store(true, Ordering::Relaxed);
    }

    /// The address of the project's account in Swift.
    pub fn swift_account(&self, credentials: &Credentials) -> Result<String, Failure> {
        let project = self.grant.project.as_ref().ok_or_else(no_project)?;
        self.grant.catalog.swift_account(credentials, &project.id)
    }

    /// Of the application credential that it was issued for, if any.
    pub fn application_credential_id(&self) -> Option<&str> {
        self.grant.application_credential.as_ref()?["id"].as_str()
    }

    fn is_good(&self) -> bool {
        !self.is_due() && !self.discarded.load(Ordering::Relaxed)
    }
}

/// What Keystone says about a token.
#[derive(Deserialize)]
struct Grant {
    user: Reference,
    project: Option<Reference>,
    #[serde(default)]
    catalog: Catalogue,
    issued_at: Option<String>,
    expires_at: Option<String>,
    application_credential: Option<Value>,
    #[serde(rename = "OS-TRUST:trust")]
    trust: Option<Value>,
}

#[derive(Deserialize)]
struct Reference {
    id: String,
    #[serde(default)]
    name: String,
}

impl Grant {
    /// From Keystone's own two times, so that this machine's clock may be wrong.
    fn useful_life(&self) -> Option<Duration> {
        let time = |text: &Option<String>| text.as_deref()?.parse::<Timestamp>().ok();
        let issued = time(&self.issued_at).unwrap_or_else(Timestamp::now);
        let life = Duration::try_from(time(&self.expires_at)?.duration_since(issued)).ok()?;
        Some(life - MARGIN.min(life / 2))
    }
}

pub(super) struct Keystone {
    http: Http,
    pub credentials: Credentials,
    /// A rejection is cached too: retrying could get the account locked.
    latest: Mutex<Option<Result<Arc<Token>, Failure>>>,
    directory: OnceCell<Directory>,
}

impl Keystone {
    pub fn new(http: Http, credentials: Credentials) -> Self {
        Self {
            http,
            credentials,
            latest: Mutex::new(None),
            directory: OnceCell::new(),
        }
    }

    /// A token that stays valid for a while. Concurrent callers share one login, even if it fails.
    pub async fn token(&self) -> Result<Arc<Token>, Failure> {
        let (mut latest, waited) = match self.latest.try_lock() {
            Ok(latest) => (latest, false),
            Err(_) => (self.latest.lock().await, true),
        };
        match &*latest {
            Some(Ok(token)) if token.is_good() => Ok(Arc::clone(token)),
            Some(Err(failure)) if waited || failure.kind == FailureKind::Permanent => {
                Err(failure.clone())
            }
            _ => latest.insert(self.log_in().await.map(Arc::new)).clone(),
        }
    }

    pub async fn directory(&self) -> Result<&Directory, Failure> {
        if let Some(directory) = self.directory.get() {
            return Ok(directory);
        }
        let token = self.token().await?;
        let session = self.session(&token.grant)?;
        let new = || async { Directory::new(&self.credentials, &token.grant.catalog, session) };
        self.directory.get_or_try_init(new).await
    }

    fn session(&self, grant: &Grant) -> Result<Session, Failure> {
        let project = grant.project.as_ref().ok_or_else(no_project)?;
        let application = grant.application_credential.as_ref();
        let is_restricted = application.is_some_and(|one| one["restricted"] != false);
        Ok(Session {
            user_id: grant.user.id.clone(),
            project_id: project.id.clone(),
            project_name: project.name.clone(),
            region: self.credentials.region.clone(),
            may_make_credentials: !is_restricted && grant.trust.is_none(),
        })
    }

    async fn log_in(&self) -> Result<Token, Failure> {
        let start = SystemTime::now();
        let Credentials {
            method,
            scope,
            source,
            ..
        } = &self.credentials;
        let reply = match (method, scope) {
            // Not every token can be exchanged for another, so one is used as it is if it can be.
            (Method::Token(token), None) => {
                let reply = self.get(TOKENS, token).await;
                reply.map(|reply| Reply {
                    subject: token.clone(),
                    ..reply
                })
            }
            _ => self.issue(scope.as_ref().map(scope_json)).await,
        };
        let reply = match reply {
            Ok(reply) => reply,
            Err(error) => return Err(self.explain(error).await.with("source", source)),
        };
        let grant: Grant = read(Service::Identity, TOKENS, "token", &reply.body["token"])?;
        if grant.project.is_none() {
            let failure = self.offer_projects(no_project(), &reply.subject).await;
            return Err(failure.with("source", source));
        }
        Ok(Token {
            secret: reply.subject,
            due: grant.useful_life().and_then(|life| start.checked_add(life)),
            discarded: AtomicBool::new(false),
            grant,
        })
    }

    /// Asks for a token.
    pub async fn issue(&self, scope: Option<Value>) -> Result<Reply, Error> {
        let mut body = json!({ "auth": { "identity": identity_json(&self.credentials.method) } });
        if let Some(scope) = scope {
            body["auth"]["scope"] = scope;
        }
        let request = Request {
            body: Some(&body),
            ..Request::new(
                Verb::POST,
                Service::Identity,
                &self.credentials.auth_url,
                TOKENS,
            )
        };
        self.http.persist(&request, None).await
    }

    pub async fn get(&self, path: &str, token: &SecretString) -> Result<Reply, Error> {
        let request = Request::new(
            Verb::GET,
            Service::Identity,
            &self.credentials.auth_url,
            path,
        );
        self.http.persist(&request, Some(token)).await
    }
}

fn identity_json(method: &Method) -> Value {
    let (name, proof) = match method {
        Method::Password { user, password } => {
            let mut user = named_json(user);
            user["password"] = password.expose_secret().into();
            ("password", json!({ "user": user }))
        }
        Method::ApplicationId { id, secret } => (
            "application_credential",
            json!({ "id": id, "secret": secret.expose_secret() }),
        ),
        Method::ApplicationName { name, user, secret } => (
            "application_credential",
            json!({ "name": name, "user": named_json(user), "secret": secret.expose_secret() }),
        ),
        Method::Token(token) => ("token", json!({ "id": token.expose_secret() })),
    };
    json!({ "methods": [name], name: proof })
}

fn scope_json(scope: &Scope) -> Value {
    match scope {
        Scope::Project(project) => json!({ "project": named_json(project) }),
        Scope::Trust(id) => json!({ "OS-TRUST:trust": { "id": id } }),
    }
}

fn named_json(named: &Named) -> Value {
    match named {
        Named::Id(id) => json!({ "id": id }),
        Named::Name(name, Domain::Id(id)) => json!({ "name": name, "domain": { "id": id } }),
        Named::Name(name, Domain::Name(domain)) => {
            json!({ "name": name, "domain": { "name": domain } })
        }
    }
}
