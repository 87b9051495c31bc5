//! A blob store in a folder on this computer.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;

use super::{Folder, blocking, disk, is_working_file};
use crate::{BlobStore, Listing, Place, Result};

#[derive(Debug)]
pub struct FolderBlobStore(PathBuf);

impl FolderBlobStore {
    pub fn new(path: &Path) -> Result<Self> {
        Ok(Self(Folder::new(path)?.root))
    }

    async fn put(&self, file: &str, mut content: impl Read + Send + 'static) -> Result<()> {
        let folder = self.0.clone();
        let write = move |path: &Path| {
            disk::create_folder(&folder, &mut Vec::new())?;
            disk::replace_from(path, &mut content)?;
            disk::sync(&folder)
        };
        blocking("write", self.0.join(file), write).await
    }
}

#[async_trait]
impl BlobStore for FolderBlobStore {
    fn address(&self) -> String {
        self.0.display().to_string()
    }

    fn place(&self) -> Place {
        Place::Folder(self.0.clone())
    }

    fn below(&self, name: &str) -> Arc<dyn BlobStore> {
        Arc::new(Self(self.0.join(name)))
    }

    async fn list(&self) -> Result<Listing> {
        let list = |path: &Path| {
            let names = disk::unless_missing(disk::names(path))?.unwrap_or_default();
            let names = names.into_iter().filter(|name| !is_working_file(name));
            let (folders, files) = names.partition(|name| path.join(name).is_dir());
            Ok(Listing { files, folders })
        };
        blocking("read", self.0.clone(), list).await
    }

    async fn read(&self, file: &str) -> Result<Option<Vec<u8>>> {
        let read = |path: &Path| disk::unless_missing(fs::read(path));
        blocking("read", self.0.join(file), read).await
    }

    async fn write(&self, file: &str, bytes: Vec<u8>) -> Result<()> {
        self.put(file, io::Cursor::new(bytes)).await
    }

    async fn upload(&self, file: &str, from: &Path) -> Result<()> {
        let source = blocking("read", from.to_owned(), |path| File::open(path)).await?;
        self.put(file, source).await
    }

    async fn download(&self, file: &str, to: &Path) -> Result<bool> {
        let open = |path: &Path| disk::unless_missing(File::open(path));
        let Some(mut source) = blocking("read", self.0.join(file), open).await? else {
            return Ok(false);
        };
        let copy = move |path: &Path| io::copy(&mut source, &mut File::create(path)?);
        blocking("write", to.to_owned(), copy).await.map(|_| true)
    }

    async fn delete(&self, file: &str) -> Result<()> {
        blocking("delete", self.0.join(file), disk::delete).await
    }

    async fn clean_up(&self) {
        let clean_up = |path: &Path| {
            for name in disk::names(path)? {
                if name.starts_with(disk::TEMPORARY_PREFIX) {
                    disk::delete(&path.join(name))?;
                }
            }
            fs::remove_dir(path)
        };
        // A folder with anything else in it stays.
        let _ = blocking("delete", self.0.clone(), clean_up).await;
    }
}
