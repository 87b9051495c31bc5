//! A folder, or a prefix in a bucket or a container, that holds large files, without a lock.
//! Backups are kept in one.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::folder::FolderBlobStore;
use crate::layout::BACKUPS;
use crate::locate::Location;
use crate::s3::BucketBlobStore;
use crate::swift::{Container, ContainerBlobStore};
use crate::{ClusterStore, RequestOptions, Result, Store};

/// A store for files, each of which is written atomically. It need not exist until the first write.
#[async_trait]
pub trait BlobStore: Debug + Send + Sync {
    /// Where it is, as the operator would write it.
    fn address(&self) -> String;

    /// Where it is, for a program other than kedger.
    fn place(&self) -> Place;

    /// The subfolder of that name.
    fn below(&self, name: &str) -> Arc<dyn BlobStore>;

    /// Its direct children.
    async fn list(&self) -> Result<Listing>;

    /// A small file's content, if it exists.
    async fn read(&self, file: &str) -> Result<Option<Vec<u8>>>;

    /// Replaces a small file.
    async fn write(&self, file: &str, bytes: Vec<u8>) -> Result<()>;

    /// Replaces a file of any size with a local one.
    async fn upload(&self, file: &str, from: &Path) -> Result<()>;

    /// Copies a file of any size to this computer, and returns whether it exists.
    async fn download(&self, file: &str, to: &Path) -> Result<bool>;

    /// Deletes a file, if it exists.
    async fn delete(&self, file: &str) -> Result<()>;

    /// Whether somebody without credentials can read that file, which should be small.
    async fn is_public(&self, _file: &str) -> bool {
        false
    }

    /// Removes the leftovers of interrupted writes, and the folder itself if it is then empty.
    async fn clean_up(&self) {}

    /// Whether its answers so far show that it keeps old versions of what is deleted.
    fn is_versioned(&self) -> bool {
        false
    }
}

/// The names in a folder, in any order.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub files: Vec<String>,
    pub folders: Vec<String>,
}

/// Where a blob store is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Folder(PathBuf),
    Bucket { bucket: String, prefix: String },
    Container { container: String, prefix: String },
}

/// The operator's settings for accessing buckets or containers.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Without one, it is AWS. In Swift, it is the project's account.
    pub endpoint: Option<String>,
    pub region: String,
    /// Whether the store has answered. If not, the region is only the configured one.
    pub is_reachable: bool,
    pub options: RequestOptions,
    /// The CAs to trust beside the public ones, as PEM.
    pub ca_bundle: Option<String>,
    /// Only for Swift.
    pub keystone: Option<Keystone>,
    /// The ID of the application credential that the operator logs in with, if any.
    pub operators_key_id: Option<String>,
}

/// Where a client of Swift logs in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Keystone {
    pub auth_url: String,
    /// Whether any certificate is accepted.
    pub insecure: bool,
}

impl Store {
    /// The blob store at `address`, with this store's settings. `origin` is where the address came from.
    pub fn blob_store(&self, address: &str, origin: &str) -> Result<Arc<dyn BlobStore>> {
        Ok(match self.parse(address, origin)? {
            Location::Folder(path) | Location::Default(path) => {
                Arc::new(FolderBlobStore::new(&path)?)
            }
            Location::Bucket(address) => {
                Arc::new(BucketBlobStore::new(address, self.variables.clone()))
            }
            Location::Container(address) => Arc::new(ContainerBlobStore(Container::new(
                &address,
                self.swift.clone(),
            ))),
        })
    }

    /// The access settings for the bucket or container at `address`, or `None` for a folder.
    pub async fn entry(&self, address: &str, origin: &str) -> Result<Option<Entry>> {
        match self.parse(address, origin)? {
            Location::Bucket(address) => {
                crate::s3::entry(&address, &self.variables).await.map(Some)
            }
            Location::Container(address) => {
                let container = Container::new(&address, self.swift.clone());
                container.entry().await.map(Some)
            }
            Location::Folder(_) | Location::Default(_) => Ok(None),
        }
    }
}

impl ClusterStore {
    /// The blob store for backups next to the state. Its content is not part of the state.
    pub fn blob_store(&self) -> Result<Arc<dyn BlobStore>> {
        if self.store.capabilities().saves_at_end {
            let folder = self.store.folder_beside_terraform()?.join(&self.name);
            return Ok(Arc::new(FolderBlobStore::new(&folder)?));
        }
        self.store.blob_store(&self.address_of(BACKUPS), "--state")
    }
}
