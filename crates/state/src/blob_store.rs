//! A folder or a part of a bucket that holds large files, without a lock. Backups are kept on one.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;

use crate::folder::FolderBlobStore;
use crate::layout::BACKUPS;
use crate::locate::Location;
use crate::s3::BucketBlobStore;
use crate::{ClusterStore, RequestOptions, Result, Store};

/// A place for files, each of which is there whole or not at all. It need not exist until one is
/// written.
#[async_trait]
pub trait BlobStore: Debug + Send + Sync {
    /// Where it is, as the operator would write it.
    fn address(&self) -> String;

    /// Where it is, for a program other than kedger.
    fn place(&self) -> Place;

    /// The folder of that name on it.
    fn below(&self, name: &str) -> Arc<dyn BlobStore>;

    /// What is directly on it.
    async fn list(&self) -> Result<Listing>;

    /// A small file's content, if it exists.
    async fn read(&self, file: &str) -> Result<Option<Vec<u8>>>;

    /// Replaces a small file.
    async fn write(&self, file: &str, bytes: Vec<u8>) -> Result<()>;

    /// Replaces a file of any size with a local one.
    async fn upload(&self, file: &str, from: &Path) -> Result<()>;

    /// Copies a file of any size to this computer, and says whether it exists.
    async fn download(&self, file: &str, to: &Path) -> Result<bool>;

    /// Deletes a file, if it exists.
    async fn delete(&self, file: &str) -> Result<()>;

    /// Whether somebody without credentials can read that file, which should be small.
    async fn is_public(&self, _file: &str) -> bool {
        false
    }

    /// Removes what writes that were cut off have left, and the folder itself if it is then empty.
    async fn clean_up(&self) {}

    /// Whether its answers so far show that it keeps old versions of what is deleted.
    fn is_versioned(&self) -> bool {
        false
    }
}

/// The names in a folder, in any order.
#[derive(Debug, Default)]
pub struct Listing {
    pub files: Vec<String>,
    pub folders: Vec<String>,
}

/// Where a shelf is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Folder(PathBuf),
    Bucket { bucket: String, prefix: String },
}

/// How this operator gets into buckets.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Without one, it is AWS.
    pub endpoint: Option<String>,
    pub region: String,
    /// Whether the store has answered. If not, the region is only the configured one.
    pub is_reachable: bool,
    pub options: RequestOptions,
    /// The CAs to trust beside the public ones, as PEM.
    pub authorities: Option<String>,
}

impl Store {
    /// The shelf at `address`, which `origin` gave, with this store's settings.
    pub fn blob_store(&self, address: &str, origin: &str) -> Result<Arc<dyn BlobStore>> {
        Ok(match self.parse(address, origin)? {
            Location::Folder(path) | Location::Default(path) => {
                Arc::new(FolderBlobStore::new(&path)?)
            }
            Location::Bucket(address) => {
                Arc::new(BucketBlobStore::new(address, self.variables.clone()))
            }
        })
    }

    /// How the bucket at `address` is entered; nothing for a folder.
    pub async fn entry(&self, address: &str, origin: &str) -> Result<Option<Entry>> {
        match self.parse(address, origin)? {
            Location::Bucket(address) => {
                crate::s3::entry(&address, &self.variables).await.map(Some)
            }
            Location::Folder(_) | Location::Default(_) => Ok(None),
        }
    }
}

impl ClusterStore {
    /// The place for backups beside the state. What is there is no part of the state.
    pub fn blob_store(&self) -> Result<Arc<dyn BlobStore>> {
        if self.store.capabilities().saves_at_end {
            let folder = self.store.folder_beside_terraform()?.join(&self.name);
            return Ok(Arc::new(FolderBlobStore::new(&folder)?));
        }
        self.store.blob_store(&self.address_of(BACKUPS), "--state")
    }
}
