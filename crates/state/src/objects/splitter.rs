//! Taking a lock in Swift, where two conditional writes that overlap can both succeed.
//!
//! It is Lamport's fast mutual exclusion, which needs only that a read shows every finished write.
//! A contender writes its token to a second object, finds the lock free, writes the lock, and reads
//! the second object back. Of contenders that overlap, at most one still finds its own token there,
//! and that one has the lock at once.
//!
//! Any other may have overwritten that winner's lock. So if the lock is its own, it waits until a
//! winner would have stopped for want of a renewal, and only then tries again.

use object_store::PutMode;

use super::lock::{Entry, Lock, Moment, ROUNDS, entries};
use super::probe::Probe;
use crate::Result;

/// Holds the token of the contender that came last. Losing it only makes a contender wait.
const LAST_CONTENDER: &str = ".kedger-contender";

impl Lock {
    /// Takes the lock, and returns the moment from which its lease runs.
    pub async fn take_by_splitter(&self, probe: &Probe) -> Result<Moment> {
        let (objects, cluster, token) = (&self.objects, &self.cluster, self.token().as_bytes());
        let mut has_waited = false;
        for _ in 0..ROUNDS {
            // So that those who wait for a holder do not disturb one another.
            self.replaceable(probe, has_waited).await?;
            let start = Moment::now();
            let announced = objects.put(cluster, LAST_CONTENDER, token.into(), PutMode::Overwrite);
            announced.await?;
            self.write_if_free(probe, has_waited).await?;
            let last = objects.get(cluster, LAST_CONTENDER).await?;
            has_waited = false;
            if self.own_entry().await?.is_none() {
                continue;
            }
            if last.is_some_and(|last| last.bytes == token) {
                // The next contender overwrites one that is left behind.
                let _ = objects.delete(cluster, LAST_CONTENDER).await;
                return Ok(start);
            }
            tracing::debug!("state store: another command asked for the lock at the same time");
            tokio::time::sleep(self.usable_length()).await;
            has_waited = true;
        }
        Err(self.held_by(None))
    }

    async fn write_if_free(&self, probe: &Probe, has_waited: bool) -> Result<()> {
        let found = self.replaceable(probe, has_waited).await?;
        // One replica that has missed the last release is enough for Swift to refuse a create.
        if !self.write(found.as_ref(), 0).await?
            && entries(&*self.objects, &self.cluster).await?.is_empty()
        {
            self.write_as(PutMode::Overwrite, 0).await?;
        }
        Ok(())
    }

    /// The lock as it is stored, unless somebody may be relying on it.
    async fn replaceable(&self, probe: &Probe, has_waited: bool) -> Result<Option<Entry>> {
        match entries(&*self.objects, &self.cluster).await?.pop() {
            Some(entry) if self.is_live(&entry, probe) && !(has_waited && self.is_mine(&entry)) => {
                Err(self.held_by(Some(&entry)))
            }
            found => Ok(found),
        }
    }
}
