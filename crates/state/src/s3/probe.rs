//! Finding out whether a bucket honours conditional writes, and what its clock says.

use std::time::{Instant, SystemTime};

use object_store::{PutMode, UpdateVersion};

use super::bucket::{Bucket, Object};
use super::{WORKING_PREFIX, random};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conditions {
    Honoured,
    /// Some releases of Ceph match only an ETag without its quotes.
    HonouredUnquoted,
    Unreliable,
}

impl Conditions {
    /// A write that succeeds only while the object is still `seen`, as far as the store can tell.
    pub fn replacing(self, seen: Option<&Object>) -> PutMode {
        let tag = match (self, seen) {
            (Self::Unreliable, _) => return PutMode::Overwrite,
            (_, None) => return PutMode::Create,
            (Self::Honoured, Some(seen)) => seen.tag.as_deref(),
            (Self::HonouredUnquoted, Some(seen)) => {
                seen.tag.as_deref().map(|it| it.trim_matches('"'))
            }
        };
        PutMode::Update(UpdateVersion {
            e_tag: tag.map(str::to_owned),
            version: None,
        })
    }
}

pub struct Probe {
    pub conditions: Conditions,
    /// The store's clock had passed the first by the time of the second.
    clock: (SystemTime, Instant),
}

impl Probe {
    pub async fn run(bucket: &Bucket, cluster: &str) -> Result<Self> {
        let file = format!("{WORKING_PREFIX}probe-{:016x}", random()?);
        let subject = Subject {
            bucket,
            cluster,
            file,
        };
        // Unconditional, so that a refusal is about the credentials.
        bucket
            .put(cluster, &subject.file, b"first".into(), PutMode::Overwrite)
            .await?;
        let probe = subject.examine().await;
        let deleted = bucket.delete(cluster, &subject.file).await;
        probe.and_then(|probe| deleted.map(|()| probe))
    }

    /// The time by the store's clock, erring towards the past.
    pub fn now(&self) -> SystemTime {
        self.clock.0 + self.clock.1.elapsed()
    }
}

struct Subject<'a> {
    bucket: &'a Bucket,
    cluster: &'a str,
    file: String,
}

impl Subject<'_> {
    async fn examine(&self) -> Result<Probe> {
        let first = self.bucket.get(self.cluster, &self.file).await?;
        let first = first.ok_or_else(|| {
            Error::refused(
                format!(
                    "{} does not show what was just written to it",
                    self.bucket.address
                ),
                "no lock is safe there; use a store with read-after-write consistency",
            )
        })?;
        let clock = (first.written, Instant::now());
        let conditions = match self.conditions(&first).await {
            Err(Error::Bucket {
                status: Some(400 | 405 | 501),
                ..
            }) => Conditions::Unreliable,
            other => other?,
        };
        tracing::debug!("state store: conditional writes are {conditions:?}");
        Ok(Probe { conditions, clock })
    }

    /// A second create must fail, the current ETag must pass, and then, being stale, fail.
    async fn conditions(&self, first: &Object) -> Result<Conditions> {
        if first.tag.is_none() || self.put("second", PutMode::Create).await? {
            return Ok(Conditions::Unreliable);
        }
        for form in [Conditions::Honoured, Conditions::HonouredUnquoted] {
            let unchanged = form.replacing(Some(first));
            if self.put("third", unchanged.clone()).await? {
                let is_ignored = self.put("fourth", unchanged).await?;
                return Ok(if is_ignored {
                    Conditions::Unreliable
                } else {
                    form
                });
            }
        }
        Ok(Conditions::Unreliable)
    }

    async fn put(&self, text: &str, mode: PutMode) -> Result<bool> {
        self.bucket
            .put(self.cluster, &self.file, text.into(), mode)
            .await
    }
}
