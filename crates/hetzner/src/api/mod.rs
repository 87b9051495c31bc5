//! A thin client for Hetzner's Cloud API. It knows nothing of clusters.

mod actions;
mod error;
mod http;
mod model;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::future::try_join_all;
use kedger_engine::{Failure, FailureKind};
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::actions::{Action, Poller};
pub(crate) use self::error::Error;
use self::http::{Http, Query};
pub(crate) use self::model::*;
use crate::credentials::Credentials;

const BUILD_ATTEMPTS: u32 = 3;
const REMOVAL_ATTEMPTS: u32 = 60;
const PAGE: u32 = 50;
/// The largest ID that the specification allows, which no resource has.
const NO_ID: Id = (1 << 53) - 1;

pub(crate) struct Client {
    http: Arc<Http>,
    poller: Poller,
    /// How often each resource, by its kind and name, was accepted and then failed to build.
    failed_builds: Mutex<BTreeMap<(&'static str, String), u32>>,
}

impl Client {
    pub fn new(credentials: Credentials) -> Result<Self, Failure> {
        Ok(Self {
            http: Arc::new(Http::new(credentials)?),
            poller: Poller::default(),
            failed_builds: Mutex::default(),
        })
    }

    /// How many requests the project may still make at once.
    pub fn remaining(&self) -> u64 {
        self.http.remaining()
    }

    /// All pages of a list, by ID.
    pub async fn list<T: Resource>(&self, filter: Query<'_>) -> Result<Vec<T>, Failure> {
        let (path, mut found, mut page) = (format!("/{}", T::MANY), BTreeMap::new(), 1);
        loop {
            let paging = [("page", page.to_string()), ("per_page", PAGE.to_string())];
            let query = [filter, &paging].concat();
            let reply = self.http.call(Method::GET, &path, &query, None).await?;
            // A resource that is created between two pages can make an item appear on both.
            let items: Vec<T> = field(&reply, T::MANY)?;
            found.extend(items.into_iter().map(|item| (item.id(), item)));
            match reply["meta"]["pagination"]["next_page"].as_u64() {
                Some(next) if next > page => page = next,
                _ => return Ok(found.into_values().collect()),
            }
        }
    }

    pub async fn get<T: Resource>(&self, id: Id) -> Result<Option<T>, Failure> {
        let path = format!("/{}/{id}", T::MANY);
        match self.http.call(Method::GET, &path, &[], None).await {
            Err(error) if error.code == "not_found" => Ok(None),
            reply => field(&reply?, T::ONE),
        }
    }

    pub async fn pricing(&self) -> Result<Pricing, Failure> {
        let reply = self.http.call(Method::GET, "/pricing", &[], None).await?;
        field(&reply, "pricing")
    }

    /// Fails for a read-only token, by sending an empty update for a resource that does not exist.
    pub async fn prove_writable(&self) -> Result<(), Failure> {
        let path = format!("/{}/{NO_ID}", PlacementGroup::MANY);
        match self
            .http
            .call(Method::PUT, &path, &[], Some(&json!({})))
            .await
        {
            Err(error) if matches!(error.code.as_str(), "token_readonly" | "forbidden") => {
                Err(error.failure)
            }
            _ => Ok(()),
        }
    }

    /// Creates a resource and awaits its actions. Returns it as it was before they ran.
    pub async fn create<T: Resource>(&self, body: &Value) -> Result<T, Error> {
        let path = format!("/{}", T::MANY);
        let reply = self.http.call(Method::POST, &path, &[], Some(body)).await?;
        let outcome = self.finish(&reply).await;
        if let Some(id) = reply[T::ONE]["id"].as_u64()
            && outcome.as_ref().is_err_and(Error::is_shortage)
        {
            self.remove_failed::<T>(id).await?;
        }
        outcome.map_err(|error| self.failed_build::<T>(&body["name"], error))?;
        Ok(field(&reply, T::ONE)?)
    }

    /// A resource that failed for lack of capacity may linger, locked at first, and block its name.
    async fn remove_failed<T: Resource>(&self, id: Id) -> Result<(), Failure> {
        let mut attempts = 1..REMOVAL_ATTEMPTS;
        loop {
            match self.delete::<T>(id).await {
                Err(failure)
                    if failure.kind == FailureKind::Transient && attempts.next().is_some() =>
                {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// A failed build is worth retrying, but only a few times.
    fn failed_build<T: Resource>(&self, name: &Value, Error { code, failure }: Error) -> Error {
        let builds = self.failed_builds.lock();
        let mut builds = builds.unwrap_or_else(PoisonError::into_inner);
        let times = builds.entry((T::ONE, name.to_string())).or_default();
        *times += 1;
        let mut failure = failure.in_doubt();
        if *times >= BUILD_ATTEMPTS && failure.kind != FailureKind::Permanent {
            failure.kind = FailureKind::Permanent;
            failure = failure
                .with("tried", format!("{times} times"))
                .help("Hetzner cannot build it now; try later");
        }
        Error { code, failure }
    }

    /// Replaces all labels of a resource.
    pub async fn relabel<T: Resource>(
        &self,
        id: Id,
        labels: &BTreeMap<String, String>,
    ) -> Result<(), Failure> {
        self.update::<T>(id, &json!({ "labels": labels })).await
    }

    /// Replaces the name or the labels of a resource, whichever `body` has.
    pub async fn update<T: Resource>(&self, id: Id, body: &Value) -> Result<(), Failure> {
        let path = format!("/{}/{id}", T::MANY);
        self.http.call(Method::PUT, &path, &[], Some(body)).await?;
        Ok(())
    }

    /// Runs an action until it ends.
    pub async fn act<T: Resource>(
        &self,
        id: Id,
        action: &str,
        body: Option<Value>,
    ) -> Result<(), Error> {
        let path = format!("/{}/{id}/actions/{action}", T::MANY);
        let reply = self
            .http
            .call(Method::POST, &path, &[], body.as_ref())
            .await?;
        self.finish(&reply).await
    }

    /// Runs an action to reach a state. However it fails, it counts as a success if that state is
    /// `reached`, as it is after a lost reply; so this is safe to retry.
    pub async fn achieve<T: Resource>(
        &self,
        id: Id,
        action: &str,
        body: Option<Value>,
        reached: impl Fn(&T) -> bool,
    ) -> Result<(), Error> {
        let Err(mut error) = self.act::<T>(id, action, body).await else {
            return Ok(());
        };
        if error.failure.kind != FailureKind::Permanent {
            self.await_actions::<T>(id).await;
        }
        if self.get(id).await?.as_ref().is_some_and(reached) {
            return Ok(());
        }
        // An earlier attempt may be in progress, and not show yet.
        if error.code.contains("already") {
            error.failure.kind = FailureKind::Transient;
        }
        error.failure = error.failure.repeatable();
        Err(error)
    }

    /// Waits for a resource's running actions to end, successfully or not. If they cannot be listed,
    /// the worst outcome is that a repeated action is refused.
    pub async fn await_actions<T: Resource>(&self, id: Id) {
        let path = format!("/{}/{id}/actions", T::MANY);
        let running = [("status", "running".to_owned())];
        if let Ok(reply) = self.http.call(Method::GET, &path, &running, None).await {
            let _ = self.finish(&reply).await;
        }
    }

    /// Deletes a resource, unless it is gone already. This is safe to retry.
    pub async fn delete<T: Resource>(&self, id: Id) -> Result<(), Failure> {
        let path = format!("/{}/{id}", T::MANY);
        let outcome = match self.http.call(Method::DELETE, &path, &[], None).await {
            Ok(reply) => self.finish(&reply).await,
            Err(error) if error.code == "not_found" => Ok(()),
            Err(error) => Err(error),
        };
        outcome.map_err(|error| error.failure.repeatable())
    }

    /// Awaits a reply's actions. Those that follow the first are not asked about before it ends.
    async fn finish(&self, reply: &Value) -> Result<(), Error> {
        let first: Option<Action> = field(reply, "action")?;
        let more: Option<Vec<Action>> = field(reply, "actions")?;
        let next: Option<Vec<Action>> = field(reply, "next_actions")?;
        for actions in [first.map(|action| vec![action]), more, next]
            .iter()
            .flatten()
        {
            try_join_all(
                actions
                    .iter()
                    .map(|action| self.poller.wait(&self.http, action)),
            )
            .await?;
        }
        Ok(())
    }
}

fn field<T: DeserializeOwned>(reply: &Value, key: &str) -> Result<T, Failure> {
    T::deserialize(&reply[key]).map_err(|error| {
        Failure::permanent(format!("cannot read {key:?} in Hetzner's answer: {error}"))
            .help("check HCLOUD_ENDPOINT; if it is right, the API has changed: upgrade kedger")
    })
}
