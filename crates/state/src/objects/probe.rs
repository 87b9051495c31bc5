//! Finding out whether a bucket honours conditional writes, and what its clock says.

use std::time::{Instant, SystemTime};

use object_store::{PutMode, UpdateVersion};

use super::{Object, Objects, WORKING_PREFIX, random};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conditions {
    Honoured,
    /// Some releases of Ceph match only an ETag without its quotes.
    HonouredUnquoted,
    /// Swift's S3 API honours `If-None-Match: *`, and not `If-Match`.
    CreateOnly,
    /// Swift's own API is known to check `If-None-Match: *` only as a write begins.
    NotAtomic,
    Unreliable,
}

impl Conditions {
    /// A write that succeeds only while the object is still `seen`, as far as the store can tell.
    pub fn replacing(self, seen: Option<&Object>) -> PutMode {
        let tag = match (self, seen) {
            (Self::Unreliable, _) | (Self::CreateOnly | Self::NotAtomic, Some(_)) => {
                return PutMode::Overwrite;
            }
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
    /// A time that the store's clock had passed, and the local instant at which that was known.
    clock: (SystemTime, Instant),
}

impl Probe {
    pub async fn run(objects: &dyn Objects, cluster: &str) -> Result<Self> {
        let file = format!("{WORKING_PREFIX}probe-{:016x}", random()?);
        let subject = Subject {
            objects,
            cluster,
            file,
        };
        // Unconditional, so that a refusal is about the credentials.
        objects
            .put(cluster, &subject.file, b"first".into(), PutMode::Overwrite)
            .await?;
        let probe = subject.examine().await;
        let deleted = objects.delete(cluster, &subject.file).await;
        probe.and_then(|probe| deleted.map(|()| probe))
    }

    /// The time by the store's clock, erring towards the past.
    pub fn now(&self) -> SystemTime {
        self.clock.0 + self.clock.1.elapsed()
    }
}

struct Subject<'a> {
    objects: &'a dyn Objects,
    cluster: &'a str,
    file: String,
}

impl Subject<'_> {
    async fn examine(&self) -> Result<Probe> {
        let first = self.objects.get(self.cluster, &self.file).await?;
        let first = first.ok_or_else(|| {
            Error::refused(
                format!(
                    "{} does not show what was just written to it",
                    self.objects.address()
                ),
                "no lock is safe there; use a store with read-after-write consistency",
            )
        })?;
        let clock = (first.written, Instant::now());
        let conditions = match self.objects.conditions() {
            Some(known) => known,
            None => self.conditions(&first).await?,
        };
        tracing::debug!("state store: conditional writes are {conditions:?}");
        Ok(Probe { conditions, clock })
    }

    /// A create must fail while the object is there, and succeed once it has been deleted.
    async fn conditions(&self, first: &Object) -> Result<Conditions> {
        if self.put("second", PutMode::Create).await? != Some(false) {
            return Ok(Conditions::Unreliable);
        }
        let conditions = self.etag_form(first).await?;
        self.objects.delete(self.cluster, &self.file).await?;
        Ok(match self.put("fifth", PutMode::Create).await? {
            Some(true) => conditions,
            _ => Conditions::Unreliable,
        })
    }

    /// The current ETag must pass, and then, being stale, fail.
    async fn etag_form(&self, first: &Object) -> Result<Conditions> {
        if first.tag.is_none() {
            return Ok(Conditions::CreateOnly);
        }
        for form in [Conditions::Honoured, Conditions::HonouredUnquoted] {
            let unchanged = form.replacing(Some(first));
            match self.put("third", unchanged.clone()).await? {
                Some(false) => {}
                Some(true) if self.put("fourth", unchanged).await? == Some(false) => {
                    return Ok(form);
                }
                _ => break,
            }
        }
        Ok(Conditions::CreateOnly)
    }

    /// Whether the condition held, or nothing if the store does not implement it.
    async fn put(&self, text: &str, mode: PutMode) -> Result<Option<bool>> {
        let put = self
            .objects
            .put(self.cluster, &self.file, text.into(), mode);
        match put.await {
            Err(Error::Bucket {
                status: Some(400 | 405 | 501),
                ..
            }) => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}
