//! A cluster's lock in a bucket or a container.
//!
//! Where conditional creates work, all contenders compete for one object. Elsewhere each writes a
//! claim: an object with a unique name. Either way a contender then lists the folder, and has the
//! lock only if its entry is the only one, so the two kinds also exclude each other. In Swift the
//! one object is taken as `splitter` describes.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use object_store::PutMode;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};

use super::probe::{Conditions, Probe};
use super::{Object, Objects, random};
use crate::{Error, Holder, Result};

/// The lock object's name, and the prefix of each claim's name.
const FILE: &str = ".kedger-lock";
/// How often contenders whose claims collide back off and retry.
pub const ROUNDS: u64 = 8;
const PAUSE_MILLISECONDS: u64 = 150;
/// Without `If-Match`, how long to wait for other contenders after overwriting an expired lock.
const TAKEOVER_WAIT: Duration = Duration::from_secs(2);
/// A store gives times in whole seconds.
const PRECISION: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body {
    token: String,
    holder: Holder,
    /// The boot and PID namespace in which the holder's process ID is valid.
    pid_space: Option<String>,
    lease_seconds: u32,
    /// Gives each renewal an ETag of its own.
    renewals: u64,
}

/// A lock or a claim, as found in the bucket.
pub struct Entry {
    pub file: String,
    object: Object,
    body: Option<Body>,
}

impl Entry {
    pub fn holder(&self) -> Option<Holder> {
        Some(self.body.as_ref()?.holder.clone())
    }

    fn lease(&self) -> Option<Duration> {
        Some(Duration::from_secs(
            self.body.as_ref()?.lease_seconds.into(),
        ))
    }

    fn new(file: String, object: Object) -> Self {
        let body = serde_json::from_slice(&object.bytes).ok();
        Self { file, object, body }
    }
}

pub async fn entries(objects: &dyn Objects, cluster: &str) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for file in objects.lock_files(cluster, FILE).await? {
        if file.starts_with(FILE)
            && let Some(object) = objects.get(cluster, &file).await?
        {
            entries.push(Entry::new(file, object));
        }
    }
    Ok(entries)
}

/// A moment by both the monotonic and the wall clock, since the monotonic one stops during sleep.
#[derive(Clone, Copy)]
pub struct Moment(Instant, SystemTime);

impl Moment {
    pub fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    pub fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

/// One contender's side of the lock.
pub struct Lock {
    pub objects: Arc<dyn Objects>,
    pub cluster: String,
    pub conditions: Conditions,
    pub length: Duration,
    file: String,
    body: Body,
}

impl Lock {
    pub fn new(
        objects: Arc<dyn Objects>,
        cluster: &str,
        conditions: Conditions,
        holder: Holder,
        length: Duration,
    ) -> Result<Self> {
        let token = format!("{:016x}", random()?);
        Ok(Self {
            objects,
            cluster: cluster.to_owned(),
            conditions,
            length,
            file: match conditions {
                Conditions::Unreliable => format!("{FILE}-{token}"),
                _ => FILE.to_owned(),
            },
            body: Body {
                token,
                holder,
                pid_space: pid_space(),
                lease_seconds: length.as_secs().try_into().unwrap_or(u32::MAX),
                renewals: 0,
            },
        })
    }

    pub fn token(&self) -> &str {
        &self.body.token
    }

    /// How long a holder goes on without a renewal. It stops a third of the lease early, which leaves
    /// time for requests in flight.
    pub fn usable_length(&self) -> Duration {
        self.length * 2 / 3
    }

    /// Takes the lock, and returns the moment from which its lease runs.
    pub async fn take(&self, probe: &Probe) -> Result<Moment> {
        for round in 1..=ROUNDS {
            let found = entries(&*self.objects, &self.cluster).await?;
            if let Some(live) = found.iter().find(|entry| self.is_live(entry, probe)) {
                return Err(self.held_by(Some(live)));
            }
            let start = Moment::now();
            match self.stake(found).await {
                Ok(true) => return Ok(start),
                Ok(false) => self.withdraw().await?,
                Err(error) => {
                    // If this fails too, the lease expires.
                    let _ = self.withdraw().await;
                    return Err(error);
                }
            }
            let pause = random()? % (PAUSE_MILLISECONDS * round);
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
        Err(self.held_by(None))
    }

    /// Writes this contender's entry in place of the `dead` ones, and returns whether it is alone.
    async fn stake(&self, dead: Vec<Entry>) -> Result<bool> {
        let (same, others): (Vec<_>, _) = dead.into_iter().partition(|it| it.file == self.file);
        for other in others {
            self.objects.delete(&self.cluster, &other.file).await?;
        }
        // The listing decides, not the response: a retried conditional write conflicts with its first try.
        self.write(same.first(), 0).await?;
        if self.conditions == Conditions::CreateOnly && !same.is_empty() {
            tokio::time::sleep(TAKEOVER_WAIT).await;
        }
        let found = entries(&*self.objects, &self.cluster).await?;
        Ok(matches!(&found[..], [only] if self.is_mine(only)))
    }

    /// Both times are the store's, so no two computers' clocks are compared.
    pub fn is_live(&self, entry: &Entry, probe: &Probe) -> bool {
        let age = probe.now().duration_since(entry.object.written);
        let has_expired =
            age.is_ok_and(|age| age > entry.lease().unwrap_or(self.length) + PRECISION);
        !has_expired
            && !entry
                .body
                .as_ref()
                .is_some_and(|body| self.has_died_here(body))
    }

    /// Saves the next run on the same computer from waiting for the lease of a killed one.
    fn has_died_here(&self, body: &Body) -> bool {
        let pid = body.holder.pid.try_into().ok().and_then(Pid::from_raw);
        body.pid_space.is_some()
            && (&body.pid_space, &body.holder.host)
                == (&self.body.pid_space, &self.body.holder.host)
            && pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
    }

    /// This contender's entry, unless the lock has been broken or taken over.
    pub async fn own_entry(&self) -> Result<Option<Entry>> {
        let object = self.objects.get(&self.cluster, &self.file).await?;
        let entry = object.map(|object| Entry::new(self.file.clone(), object));
        Ok(entry.filter(|entry| self.is_mine(entry)))
    }

    /// Renews the lease, and returns false if this contender no longer holds the lock.
    pub async fn renew(&self, renewals: u64) -> Result<bool> {
        let Some(own) = self.own_entry().await? else {
            return Ok(false);
        };
        if !self.write(Some(&own), renewals).await? {
            return Ok(self
                .own_entry()
                .await?
                .is_some_and(|it| it.object.bytes != own.object.bytes));
        }
        if self.conditions != Conditions::Unreliable {
            return Ok(true);
        }
        // The write may have recreated a claim that was broken just before it. A claim that has
        // never been renewed may only belong to a contender that is about to back off.
        let is_rival = |entry: &Entry| {
            !self.is_mine(entry) && entry.body.as_ref().is_some_and(|body| body.renewals > 0)
        };
        Ok(!entries(&*self.objects, &self.cluster)
            .await?
            .iter()
            .any(is_rival))
    }

    pub async fn withdraw(&self) -> Result<()> {
        match self.own_entry().await? {
            Some(own) => self.objects.delete(&self.cluster, &own.file).await,
            None => Ok(()),
        }
    }

    pub async fn write(&self, over: Option<&Entry>, renewals: u64) -> Result<bool> {
        let mode = self.conditions.replacing(over.map(|entry| &entry.object));
        self.write_as(mode, renewals).await
    }

    pub async fn write_as(&self, mode: PutMode, renewals: u64) -> Result<bool> {
        let body = Body {
            renewals,
            ..self.body.clone()
        };
        let bytes = serde_json::to_vec(&body).map_err(|cause| Error::Unstorable {
            address: format!("the lock of {}", self.cluster),
            reason: cause.to_string(),
        })?;
        self.objects
            .put(&self.cluster, &self.file, bytes, mode)
            .await
    }

    pub fn is_mine(&self, entry: &Entry) -> bool {
        entry
            .body
            .as_ref()
            .is_some_and(|body| body.token == self.body.token)
    }

    pub fn held_by(&self, entry: Option<&Entry>) -> Error {
        Error::Locked {
            name: self.cluster.clone(),
            holder: entry.and_then(Entry::holder).map(Box::new),
            lease: Some(entry.and_then(Entry::lease).unwrap_or(self.length)),
        }
    }
}

/// This boot's ID and this process's namespace, on Linux.
fn pid_space() -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = std::fs::read_link("/proc/self/ns/pid").ok()?;
    Some(format!("{} {}", boot.trim(), namespace.display()))
}
