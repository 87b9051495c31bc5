//! A blob store in a container.
//!
//! Its files' names are not known beforehand, so each folder has an object with the names that
//! were written last. Those are confirmed whenever the folder is listed.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;

use super::Container;
use crate::{BlobStore, Listing, Place, Result};

const RECENT: &str = ".kedger-recent";
/// The copies of the state, and about five backups.
const MOST_RECENT: usize = 24;

#[derive(Debug)]
pub struct ContainerBlobStore(pub Container);

impl ContainerBlobStore {
    /// Oldest first.
    async fn recent(&self) -> Result<Vec<String>> {
        let object = self.0.get(RECENT).await?;
        let names = object.and_then(|object| serde_json::from_slice(&object.bytes).ok());
        Ok(names.unwrap_or_default())
    }

    /// This comes before the write, so that no file can exist without having been noted.
    async fn note(&self, file: &str) -> Result<()> {
        let mut names = self.recent().await?;
        names.retain(|name| name != file);
        names.push(file.to_owned());
        let kept = &names[names.len().saturating_sub(MOST_RECENT)..];
        let json = serde_json::Value::from(kept).to_string();
        self.0.put(RECENT, json.into(), false).await.map(drop)
    }
}

#[async_trait]
impl BlobStore for ContainerBlobStore {
    fn address(&self) -> String {
        self.0.to_string()
    }

    fn place(&self) -> Place {
        Place::Container {
            container: self.0.name().to_owned(),
            prefix: self.0.prefix(),
        }
    }

    fn below(&self, name: &str) -> Arc<dyn BlobStore> {
        Arc::new(Self(self.0.below(name)))
    }

    async fn list(&self) -> Result<Listing> {
        let recent = BTreeSet::from_iter(self.recent().await?);
        let mut listing = self.0.list_confirming(&recent).await?;
        listing.files.retain(|file| file != RECENT);
        Ok(listing)
    }

    async fn read(&self, file: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.0.get(file).await?.map(|object| object.bytes))
    }

    async fn write(&self, file: &str, bytes: Vec<u8>) -> Result<()> {
        self.note(file).await?;
        self.0.put(file, bytes, false).await.map(drop)
    }

    async fn upload(&self, file: &str, from: &Path) -> Result<()> {
        self.note(file).await?;
        self.0.upload(file, from).await
    }

    async fn download(&self, file: &str, to: &Path) -> Result<bool> {
        self.0.download(file, to).await
    }

    async fn delete(&self, file: &str) -> Result<()> {
        self.0.delete(file).await
    }

    async fn is_public(&self, file: &str) -> bool {
        self.0.is_public(file).await
    }

    async fn clean_up(&self) {
        let cleaning = async {
            let recent = BTreeSet::from_iter(self.recent().await?);
            match !recent.is_empty() && self.0.existing(&recent).await?.is_empty() {
                true => self.0.delete(RECENT).await,
                false => Ok(()),
            }
        };
        if let Err(error) = cleaning.await {
            tracing::debug!("{RECENT} was not removed: {error}");
        }
    }

    fn is_versioned(&self) -> bool {
        self.0.is_versioned()
    }
}
