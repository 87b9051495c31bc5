//! A store in a folder on this machine.

mod blob_store;
mod disk;
mod lock;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;

use crate::{Backend, Error, Holder, Lease, Result};
pub use blob_store::FolderBlobStore;
pub use disk::give_to_folder_owner;
use lock::{Attempt, Lock};

pub struct Folder {
    root: PathBuf,
}

impl Folder {
    pub fn new(root: &Path) -> Result<Self> {
        let root = std::path::absolute(root).map_err(|cause| Error::io("find", root, cause))?;
        Ok(Self {
            root: root.components().collect(),
        })
    }
}

#[async_trait]
impl Backend for Folder {
    fn address(&self) -> String {
        self.root.display().to_string()
    }

    async fn list(&self, cluster: Option<&str>) -> Result<Vec<String>> {
        let path = cluster.map_or(self.root.clone(), |cluster| self.root.join(cluster));
        let is_cluster = cluster.is_some();
        blocking("read", path, move |path| match disk::names(path) {
            Ok(names) => Ok(names
                .into_iter()
                .filter(|name| !is_working_file(name))
                .collect()),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            // A plain file at the top of the store holds no cluster.
            Err(_) if is_cluster && path.is_file() => Ok(Vec::new()),
            Err(cause) => Err(cause),
        })
        .await
    }

    async fn get(&self, cluster: &str, file: &str) -> Result<Option<Vec<u8>>> {
        let path = self.root.join(cluster).join(file);
        blocking("read", path, |path| {
            disk::unless_missing(std::fs::read(path))
        })
        .await
    }

    async fn lock(&self, cluster: &str, holder: Holder) -> Result<Box<dyn Lease>> {
        let folder = self.root.join(cluster);
        match blocking("lock", folder, move |folder| Lock::take(folder, &holder)).await? {
            Attempt::Taken(lock) => Ok(Box::new(FolderLease(Arc::new(lock)))),
            Attempt::Held(holder) => Err(Error::Locked {
                name: cluster.to_owned(),
                holder: holder.map(Box::new),
                lease: None,
            }),
        }
    }

    async fn holders(&self, cluster: &str) -> Result<Vec<Holder>> {
        // Only the operating system knows whether the lock's file is a dead process's.
        match self.lock(cluster, Holder::this_process("a look")).await {
            Ok(_) => Ok(Vec::new()),
            Err(Error::Locked {
                holder: Some(holder),
                ..
            }) => Ok(vec![*holder]),
            Err(other) => Err(other),
        }
    }

    async fn break_lock(&self, cluster: &str) -> Result<()> {
        match self.holders(cluster).await?.first() {
            None => Ok(()),
            Some(holder) => Err(Error::refused(
                format!("the lock of {cluster} is held by a running process: {holder}"),
                "stop that process; in a folder, the lock ends with it",
            )),
        }
    }
}

struct FolderLease(Arc<Lock>);

impl FolderLease {
    /// The task shares the lock, since it continues when its caller is cancelled.
    async fn change(
        &self,
        action: &'static str,
        file: &str,
        work: impl FnOnce(&Path) -> io::Result<()> + Send + 'static,
    ) -> Result<()> {
        let lock = Arc::clone(&self.0);
        blocking(action, lock.folder().join(file), move |path| {
            work(path)?;
            disk::sync(lock.folder())
        })
        .await
    }
}

#[async_trait]
impl Lease for FolderLease {
    async fn put(&self, file: &str, bytes: Vec<u8>) -> Result<()> {
        self.change("write", file, move |path| disk::replace(path, &bytes))
            .await
    }

    async fn delete(&self, file: &str) -> Result<()> {
        self.change("delete", file, disk::delete).await
    }

    async fn release(self: Box<Self>) -> Result<()> {
        drop(self);
        Ok(())
    }
}

fn is_working_file(name: &str) -> bool {
    name == lock::FILE || name.starts_with(disk::TEMPORARY_PREFIX)
}

async fn blocking<T: Send + 'static>(
    action: &'static str,
    path: PathBuf,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let owned = path.clone();
    let outcome = tokio::task::spawn_blocking(move || work(&owned)).await;
    outcome
        .map_err(io::Error::from)
        .flatten()
        .map_err(|cause| Error::io(action, path, cause))
}
