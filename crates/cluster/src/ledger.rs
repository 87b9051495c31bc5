//! The record while steps change it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use kedger_engine::Failure;
use kedger_state::Locked;

use crate::error::from_state;
use crate::record::{RECORD, Record};

/// Lets many steps store their progress. Changes made during one write share the next.
pub(crate) struct Ledger {
    current: Mutex<Record>,
    stored: tokio::sync::Mutex<Record>,
    /// A preview has no lock and stores nothing.
    locked: Option<Locked>,
}

impl Ledger {
    pub fn new(record: Record, locked: Option<Locked>) -> Self {
        Self {
            current: Mutex::new(record.clone()),
            stored: tokio::sync::Mutex::new(record),
            locked,
        }
    }

    pub fn read<T>(&self, read: impl FnOnce(&Record) -> T) -> T {
        read(&self.current())
    }

    /// Changes the record for this run. The next [`Ledger::store`] stores that too.
    pub fn stage(&self, change: impl FnOnce(&mut Record)) {
        change(&mut self.current());
    }

    /// Changes the record, and returns once the change is in the store.
    pub async fn store(&self, change: impl FnOnce(&mut Record)) -> Result<(), Failure> {
        self.stage(change);
        let mut stored = self.stored.lock().await;
        let Some(current) = self.read(|current| (*current != *stored).then(|| current.clone()))
        else {
            return Ok(());
        };
        let locked = self
            .locked
            .as_ref()
            .ok_or_else(|| Failure::permanent("the state cannot be written without its lock"))?;
        locked
            .write(RECORD, &current)
            .await
            .map_err(|error| from_state(&error))?;
        *stored = current;
        Ok(())
    }

    fn current(&self) -> MutexGuard<'_, Record> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
