//! Hetzner Cloud's API, as it is on 2026-12-25.
//!
//! `gate` takes each request and `routes` finds its operation, in the module of its kind of
//! resource. Operations change the `project` and do no I/O. With real machines, [`Hetzner::drive`]
//! has the datacenter follow.

mod actions;
mod balancers;
mod catalogue;
mod faults;
mod firewalls;
mod gate;
mod hosting;
mod input;
mod labels;
mod listing;
mod metadata;
mod networks;
mod openapi;
mod placement_groups;
mod primary_ips;
mod project;
mod rate_limit;
mod refusal;
mod routes;
mod servers;
mod ssh_keys;
mod table;
mod timing;
mod volumes;
mod world;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use kedger_datacenter::Datacenter;
use tokio::sync::{Notify, RwLock};
use tokio::time::timeout_at;

use self::faults::Mishaps;
pub(crate) use self::faults::Wording;
pub(crate) use self::hosting::Hosted;
pub use self::openapi::Document;
use self::project::Project;
use self::rate_limit::RateLimit;
use crate::faults::Faults;
use crate::{Latency, Report, secret};

const TOKEN_LENGTH: usize = 64;

/// One project at a simulated Hetzner.
pub struct Hetzner {
    /// The token that may read and write.
    pub token: String,
    /// Another such, as a project has while its token is replaced.
    pub second_token: String,
    /// The token that may only read.
    pub read_only_token: String,
    latency: Latency,
    is_paper: bool,
    datacenter: RwLock<Option<Datacenter>>,
    books: Mutex<Books>,
    changed: Notify,
    stopped: AtomicBool,
}

/// What requests change.
struct Books {
    project: Project,
    mishaps: Mishaps,
    rate_limit: RateLimit,
    document: Option<Document>,
    requests: u64,
    violations: Vec<String>,
}

impl Hetzner {
    /// An empty project. Without a datacenter its machines are paper.
    pub fn new(
        latency: Latency,
        document: Option<Document>,
        datacenter: Option<Datacenter>,
    ) -> Arc<Self> {
        let mut project = Project::new(latency);
        project.health = datacenter.as_ref().map(|_| Vec::new());
        Arc::new(Self {
            token: secret::random(TOKEN_LENGTH),
            second_token: secret::random(TOKEN_LENGTH),
            read_only_token: secret::random(TOKEN_LENGTH),
            latency,
            is_paper: datacenter.is_none(),
            datacenter: RwLock::new(datacenter),
            books: Mutex::new(Books {
                project,
                mishaps: Mishaps::default(),
                rate_limit: RateLimit::new(rate_limit::PER_HOUR),
                document,
                requests: 0,
                violations: Vec::new(),
            }),
            changed: Notify::new(),
            stopped: AtomicBool::new(false),
        })
    }

    /// From now on, those of these faults strike that are Hetzner's own.
    pub fn suffer(&self, faults: &Faults) {
        self.books().mishaps = Mishaps::new(faults.clone());
    }

    /// The API, whose paths begin with `/v1`.
    pub fn router(self: &Arc<Self>) -> Router {
        Router::new().fallback(gate::pass).with_state(self.clone())
    }

    /// What has happened so far.
    pub fn report(&self) -> Report {
        let books = self.books();
        Report {
            requests: books.requests,
            left: books.project.left(),
            violations: books.violations.clone(),
        }
    }

    /// Keeps the datacenter in step with the project until [`close`](Self::close). An action ends
    /// only once its effect is real, and fails, with a word to `warn`, if it cannot be made so.
    pub async fn drive(&self, warn: impl Fn(&str)) {
        let Some(datacenter) = &*self.datacenter.read().await else {
            return;
        };
        while !self.stopped.load(Ordering::SeqCst) {
            let (done, world) = {
                let books = &mut *self.books();
                let done = books.project.take_effects();
                (done, books.mishaps.distort(books.project.world()))
            };
            let failure = datacenter
                .apply(&world)
                .await
                .err()
                .map(|it| it.to_string());
            if let Some(failure) = &failure {
                warn(failure);
            }
            let due = {
                let actions = &mut self.books().project.actions;
                actions.finish(&done, failure.as_deref());
                actions.next_due()
            };
            match due {
                Some(due) => _ = timeout_at(due, self.changed.notified()).await,
                None => self.changed.notified().await,
            }
        }
    }

    /// Ends [`drive`](Self::drive), and removes the machines.
    pub async fn close(&self) -> kedger_datacenter::Result<()> {
        self.stopped.store(true, Ordering::SeqCst);
        self.changed.notify_one();
        match self.datacenter.write().await.take() {
            Some(datacenter) => datacenter.close().await,
            None => Ok(()),
        }
    }

    async fn refresh_health(&self) {
        if let Some(datacenter) = &*self.datacenter.read().await {
            // Without verdicts every target's health is unknown, which is then the truth.
            let verdicts = datacenter.health().await.unwrap_or_default();
            self.books().project.health = Some(verdicts);
        }
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
