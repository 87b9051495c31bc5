//! Actions: changes that take time, and lock their resources meanwhile.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::listing::{self, Listing, Query};
use super::project::Project;
use super::refusal::{Refusal, Result, require};
use super::table::{Id, Kind, Ref};
use super::timing::timestamp;

pub(super) const LISTING: Listing = Listing {
    filters: &[("id", &[]), ("status", &["running", "success", "error"])],
    sorts: &["id", "command", "status", "started", "finished"],
};

type Effect = Box<dyn FnOnce(&mut Project) + Send>;

/// An action that is yet to start.
pub(super) struct Job {
    command: &'static str,
    takes: Duration,
    locks: Vec<Ref>,
    mentions: Option<Ref>,
}

impl Job {
    pub fn new(command: &'static str, locks: Ref, takes: Duration) -> Self {
        Self {
            command,
            takes,
            locks: vec![locks],
            mentions: None,
        }
    }

    pub fn locking(mut self, resource: Ref) -> Self {
        self.locks.push(resource);
        self
    }

    /// Names a resource without locking it.
    pub fn mentioning(mut self, resource: Ref) -> Self {
        self.mentions = Some(resource);
        self
    }

    fn resources(&self) -> impl Iterator<Item = &Ref> {
        self.locks.iter().chain(&self.mentions)
    }
}

struct Action {
    job: Job,
    started: String,
    finished: Option<String>,
    failure: Option<String>,
}

/// Every action so far, and the effects that are still to come.
#[derive(Default)]
pub(super) struct Actions {
    all: BTreeMap<Id, Action>,
    running: Vec<Id>,
    /// By time and then by order of arrival. Not every effect belongs to an action.
    effects: BTreeMap<(Instant, Id), Effect>,
}

impl Actions {
    /// The commands of the actions that lock a resource.
    pub fn running_on(&self, resource: Ref) -> impl Iterator<Item = &'static str> {
        let jobs = self.running.iter().filter_map(|id| self.all.get(id));
        let jobs = jobs.filter(move |action| action.job.locks.contains(&resource));
        jobs.map(|action| action.job.command)
    }

    pub fn is_running(&self, command: &str, resource: Ref) -> bool {
        self.running_on(resource).any(|it| it == command)
    }

    pub fn require_idle(&self, resource: Ref) -> Result<()> {
        let Some(command) = self.running_on(resource).next() else {
            return Ok(());
        };
        let message = format!("the {} is busy with {command}", resource.kind.name());
        Err(match resource.kind {
            Kind::Network => Refusal::new(409, "conflict", message),
            _ => Refusal::new(423, "locked", message),
        })
    }

    /// For updates, which meet a running action with another code than actions do.
    pub fn require_unchanging(&self, resource: Ref) -> Result<()> {
        let conflict = |locked: Refusal| Refusal::new(409, "conflict", locked.message);
        self.require_idle(resource).map_err(conflict)
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.effects.keys().next().map(|(due, _)| *due)
    }

    pub fn finish(&mut self, ids: &[Id], failure: Option<&str>) {
        self.running.retain(|id| !ids.contains(id));
        for id in ids {
            if let Some(action) = self.all.get_mut(id) {
                action.finished = Some(timestamp());
                action.failure = failure.map(str::to_owned).or(action.failure.take());
            }
        }
    }

    /// When a running action is to have its effect.
    pub fn due(&self, action: Id) -> Option<Instant> {
        let mut effects = self.effects.keys();
        effects.find_map(|(due, id)| (*id == action).then_some(*due))
    }

    /// Has a running action end in an error.
    pub fn doom(&mut self, id: Id, failure: &str) {
        if let Some(action) = self.all.get_mut(&id) {
            action.failure = Some(failure.to_owned());
        }
    }

    /// One action, if it concerns a resource that is `relevant`.
    pub fn get(&self, id: Id, relevant: impl Fn(&Ref) -> bool) -> Result<Value> {
        let action = self.all.get(&id);
        let action = action.filter(|action| action.job.resources().any(relevant));
        let action = action.ok_or_else(|| Refusal::not_found("action"))?;
        Ok(action.show(id))
    }

    pub fn list(&self, relevant: impl Fn(&Ref) -> bool) -> Vec<Value> {
        let ids = self.all.keys();
        ids.filter_map(|id| self.get(*id, &relevant).ok()).collect()
    }

    /// The reply to `GET /actions`, which has no pages.
    pub fn by_ids(&self, query: &Query) -> Result<Value> {
        let ids: Result<Vec<Id>, _> = listing::values(query, "id").map(str::parse).collect();
        let mut ids = ids.map_err(|_| Refusal::invalid("id", "must be a number"))?;
        require(!ids.is_empty(), "id", "is required")?;
        ids.sort_unstable();
        ids.dedup();
        let found = ids.iter().filter_map(|id| self.get(*id, |_| true).ok());
        Ok(json!({"actions": LISTING.select(found.collect(), query)?}))
    }
}

impl Action {
    fn show(&self, id: Id) -> Value {
        let (status, progress) = match (&self.finished, &self.failure) {
            (None, _) => ("running", 0),
            (Some(_), None) => ("success", 100),
            (Some(_), Some(_)) => ("error", 100),
        };
        let error = |message| json!({"code": "action_failed", "message": message});
        json!({
            "id": id,
            "command": self.job.command,
            "status": status,
            "progress": progress,
            "started": self.started,
            "finished": self.finished,
            "resources": self.job.resources().collect::<Vec<_>>(),
            "error": self.finished.as_ref().and(self.failure.as_ref()).map(error),
        })
    }
}

impl Project {
    /// Starts an action whose effect comes at its end, and shows it.
    pub fn start(&mut self, job: Job, effect: impl FnOnce(&mut Self) + Send + 'static) -> Value {
        let id = self.later(job.takes, effect);
        let action = Action {
            job,
            started: timestamp(),
            finished: None,
            failure: None,
        };
        let shown = action.show(id);
        self.actions.all.insert(id, action);
        self.actions.running.push(id);
        shown
    }

    /// Starts an action, and gives the usual reply.
    pub fn act(
        &mut self,
        job: Job,
        effect: impl FnOnce(&mut Self) + Send + 'static,
    ) -> Result<Value> {
        Ok(json!({"action": self.start(job, effect)}))
    }

    /// Has something happen later, with no action to show for it.
    pub fn later(&mut self, wait: Duration, effect: impl FnOnce(&mut Self) + Send + 'static) -> Id {
        self.at(self.now + self.latency.of(wait), effect)
    }

    /// The same, at a time that does not depend on the latency.
    pub fn at(&mut self, due: Instant, effect: impl FnOnce(&mut Self) + Send + 'static) -> Id {
        let id = self.new_id();
        self.actions.effects.insert((due, id), Box::new(effect));
        id
    }

    /// Brings about the effects that are due. Their actions run on until they are finished.
    pub fn take_effects(&mut self) -> Vec<Id> {
        self.now = Instant::now();
        let mut ids = Vec::new();
        while let Some(next) = self.actions.effects.first_entry()
            && next.key().0 <= self.now
        {
            let ((_, id), effect) = next.remove_entry();
            effect(self);
            ids.push(id);
        }
        ids
    }
}
