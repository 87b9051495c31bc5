//! Holding a lease: renewing it, noticing its loss, and writing only while it lasts.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use async_trait::async_trait;
use object_store::PutMode;
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinHandle;

use super::lock::{Lock, Moment};
use super::network::background;
use super::probe::Conditions;
use crate::{Error, Lease, Lost, Result, Variables};

const LEASE: &str = "KEDGER_LOCK_LEASE";
const DEFAULT_LEASE: Duration = Duration::from_secs(60);
const LEASE_SECONDS: std::ops::RangeInclusive<u64> = 6..=3600;
/// How often expiry is checked, and a failed renewal is retried.
const TICK: Duration = Duration::from_millis(250);
/// How long a `drop` waits for the release. A lock that is left behind expires.
const RELEASE_WAIT: Duration = Duration::from_secs(5);
const TAKEN: &str = "somebody broke it or took it over";

/// How long a lock lasts without being renewed.
pub fn length(variables: &Variables) -> Result<Duration> {
    let Some(text) = variables.word(LEASE) else {
        return Ok(DEFAULT_LEASE);
    };
    let seconds = kedger_spec::parse_duration(&text).map(|length| length.as_secs());
    match seconds {
        Ok(seconds) if LEASE_SECONDS.contains(&seconds) => Ok(Duration::from_secs(seconds)),
        _ => Err(Error::refused(
            format!("{LEASE} is {text:?}"),
            "set it to a duration from 6s to 1h",
        )),
    }
}

#[derive(Clone)]
enum LeaseStatus {
    /// Since the last successful renewal was sent.
    Held(Moment),
    Lost(String),
}

struct Held {
    lock: Lock,
    status: Mutex<LeaseStatus>,
    releasing: Notify,
}

impl Held {
    /// Renews the lease each time that a sixth of it has passed, until it is lost or released.
    async fn renew(&self, mut renewed: Moment) {
        let mut renewals = 0;
        loop {
            if tokio::time::timeout(TICK, self.releasing.notified())
                .await
                .is_ok()
            {
                return;
            }
            if renewed.elapsed() < self.lock.length / 6 {
                continue;
            }
            let sent = Moment::now();
            renewals += 1;
            match self.while_held(self.lock.renew(renewals)).await {
                Ok(true) => renewed = sent,
                Ok(false) => return drop(self.lose(TAKEN)),
                Err(Error::LockLost { .. }) => return,
                Err(error) => tracing::debug!("the lock was not renewed: {error}"),
            }
            self.set_status(LeaseStatus::Held(renewed));
        }
    }

    /// Runs `work`, but not past the lock's end.
    async fn while_held<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            error = self.ended() => Err(error),
            outcome = work => outcome,
        }
    }

    async fn ended(&self) -> Error {
        let usable = self.lock.usable_length();
        loop {
            let status = self.status().clone();
            match status {
                LeaseStatus::Lost(reason) => return self.lose(&reason),
                LeaseStatus::Held(renewed) if renewed.elapsed() >= usable => {
                    let (store, seconds) = (self.lock.objects.address(), usable.as_secs());
                    return self.lose(&format!(
                        "it could not be renewed in {store} for {seconds}s"
                    ));
                }
                LeaseStatus::Held(_) => tokio::time::sleep(TICK).await,
            }
        }
    }

    fn lose(&self, reason: &str) -> Error {
        self.set_status(LeaseStatus::Lost(reason.to_owned()));
        Error::LockLost {
            name: self.lock.cluster.clone(),
            reason: reason.to_owned(),
        }
    }

    /// A lock that is lost stays lost.
    fn set_status(&self, new: LeaseStatus) {
        let mut status = self.status();
        if matches!(*status, LeaseStatus::Held(_)) {
            *status = new;
        }
    }

    fn status(&self) -> MutexGuard<'_, LeaseStatus> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a change, after asking the store whether the lock has been broken.
    async fn change(&self, change: impl Future<Output = Result<()>>) -> Result<()> {
        match self.while_held(self.lock.own_entry()).await? {
            Some(_) => self.while_held(change).await,
            None => Err(self.lose(TAKEN)),
        }
    }
}

pub struct ObjectLease {
    held: Arc<Held>,
    runtime: &'static Handle,
    /// Until the release begins.
    renewer: Option<JoinHandle<()>>,
}

impl ObjectLease {
    /// Starts renewing a lock that was taken at `taken`.
    pub fn keep(lock: Lock, taken: Moment) -> Result<Self> {
        let runtime = background()?;
        let held = Arc::new(Held {
            lock,
            status: Mutex::new(LeaseStatus::Held(taken)),
            releasing: Notify::new(),
        });
        let shared = Arc::clone(&held);
        let renewer = Some(runtime.spawn(async move { shared.renew(taken).await }));
        Ok(Self {
            held,
            runtime,
            renewer,
        })
    }

    fn begin_release(&mut self, done: impl FnOnce(Result<()>) + Send + 'static) {
        let Some(renewer) = self.renewer.take() else {
            return;
        };
        let held = Arc::clone(&self.held);
        self.runtime.spawn(async move {
            // A renewal in flight must finish first, or it could recreate a deleted claim.
            held.releasing.notify_one();
            let _ = renewer.await;
            let outcome = match held.lock.conditions {
                Conditions::Unreliable => held.lock.withdraw().await,
                // After the lease expires, the shared object could become another holder's before the delete.
                _ => held.while_held(held.lock.withdraw()).await,
            };
            done(outcome);
        });
    }
}

#[async_trait]
impl Lease for ObjectLease {
    async fn put(&self, file: &str, bytes: Vec<u8>) -> Result<()> {
        let Lock {
            objects, cluster, ..
        } = &self.held.lock;
        let put = async {
            objects
                .put(cluster, file, bytes, PutMode::Overwrite)
                .await
                .map(drop)
        };
        self.held.change(put).await
    }

    async fn delete(&self, file: &str) -> Result<()> {
        let Lock {
            objects, cluster, ..
        } = &self.held.lock;
        self.held.change(objects.delete(cluster, file)).await
    }

    fn lost(&self) -> Lost {
        let held = Arc::clone(&self.held);
        Box::pin(async move { held.ended().await })
    }

    fn caveat(&self) -> Option<String> {
        let lock = &self.held.lock;
        (lock.conditions == Conditions::Unreliable).then(|| {
            format!(
                "{} does not honour conditional writes, so its lock is a claim, \
                 which is safe only if listings show new objects at once",
                lock.objects.address()
            )
        })
    }

    fn is_versioned(&self) -> bool {
        self.held.lock.objects.is_versioned()
    }

    fn cleartext_switch(&self) -> Option<&'static str> {
        self.held.lock.objects.cleartext_switch()
    }

    async fn release(mut self: Box<Self>) -> Result<()> {
        let (sender, outcome) = oneshot::channel();
        self.begin_release(|outcome| drop(sender.send(outcome)));
        outcome.await.unwrap_or(Ok(()))
    }
}

impl Drop for ObjectLease {
    /// It waits, since the process may be about to end or to take the lock again.
    fn drop(&mut self) {
        let (sender, outcome) = mpsc::channel();
        self.begin_release(move |outcome| drop(sender.send(outcome)));
        if let Ok(Err(error)) = outcome.recv_timeout(RELEASE_WAIT) {
            tracing::debug!("the lock was not released: {error}");
        }
    }
}
