//! The folder of one network, machine, volume, load balancer or file server.
//!
//! Its record is written first and removed last, so a partly created resource is still listed. The
//! lock is taken on the folder itself, so no lock file is left over.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Context;
use crate::{Result, files};

const RECORD: &str = "record.json";

#[derive(Debug)]
pub(crate) struct Folder(pub(crate) PathBuf);

/// An exclusive lock on a resource, against other tasks and other processes.
#[derive(Debug)]
pub(crate) struct Lock {
    file: File,
    path: PathBuf,
}

impl Folder {
    pub(crate) fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(crate) fn read<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        files::read_json(&self.join(RECORD))
    }

    pub(crate) fn exists(&self) -> bool {
        self.join(RECORD).exists()
    }

    pub(crate) async fn create_and_lock(&self) -> Result<Lock> {
        loop {
            files::make_private(&self.0)?;
            if let Some(lock) = self.lock().await? {
                return Ok(lock);
            }
        }
    }

    /// A shared lock, which blocks [`Folder::lock`] but not other shared locks. It never waits, so it may fail.
    pub(crate) fn try_lock_shared(&self) -> Option<File> {
        File::open(&self.0)
            .ok()
            .filter(|file| file.try_lock_shared().is_ok())
    }

    /// Waits for the lock; `None` if the folder is absent.
    pub(crate) async fn lock(&self) -> Result<Option<Lock>> {
        let path = &self.0;
        while let Some(file) = File::open(path).if_exists("open", path)? {
            match file.try_lock() {
                Ok(()) if is_at(&file, path) => {
                    return Ok(Some(Lock {
                        file,
                        path: path.clone(),
                    }));
                }
                // The last holder removed the folder.
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => {
                    tokio::time::sleep(Duration::from_millis(10)).await
                }
                Err(TryLockError::Error(error)) => return Err(error).context("lock", path),
            }
        }
        Ok(None)
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    matches!((file.metadata(), fs::metadata(path)), (Ok(a), Ok(b)) if a.ino() == b.ino())
}

impl Lock {
    pub(crate) async fn write(&self, record: &impl Serialize) -> Result<()> {
        files::write_json(&self.path.join(RECORD), record).await
    }

    /// A handle that keeps the lock for a child process, even if this one dies.
    pub(crate) fn share(&self) -> Result<File> {
        self.file
            .try_clone()
            .context("share the lock on", &self.path)
    }

    /// Removes the record with the folder. Whatever else matters must be gone already.
    pub(crate) async fn remove(self) -> Result<()> {
        files::remove_tree(&self.path).await
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_lock_has_one_holder_and_its_waiters_learn_of_a_removal() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = Folder(scratch.path().join("thing"));
        let held = folder.create_and_lock().await.unwrap();
        let mut waiter = Box::pin(folder.lock());
        assert!((&mut waiter).now_or_never().is_none());
        held.remove().await.unwrap();
        assert!(waiter.await.unwrap().is_none());
    }
}
