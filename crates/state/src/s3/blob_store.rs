//! A blob store in a bucket. Large files are transferred in parts, so none is held whole in memory.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use object_store::multipart::MultipartStore;
use object_store::path::Path as Key;
use object_store::{ObjectStoreExt, PutMode, PutPayload};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::OnceCell;

use super::Address;
use super::bucket::Bucket;
use crate::objects::Objects;
use crate::{BlobStore, Error, Listing, Place, Result, Variables};

/// S3 takes no part under 5 MiB.
const PIECE: u64 = 8 << 20;
/// Enough for a piece at half a megabit a second.
const PIECE_TIMEOUT: Duration = Duration::from_secs(150);

#[derive(Clone)]
pub struct BucketBlobStore {
    address: Address,
    variables: Variables,
    quick: Arc<OnceCell<Bucket>>,
    /// A client with a longer timeout, for transferring parts. Other requests should fail sooner.
    patient: Arc<OnceCell<Bucket>>,
}

impl BucketBlobStore {
    pub fn new(address: Address, variables: Variables) -> Self {
        Self {
            address,
            variables,
            quick: Arc::default(),
            patient: Arc::default(),
        }
    }

    async fn quick(&self) -> Result<&Bucket> {
        let open = || async { Bucket::open(&self.address, &self.variables) };
        self.quick.get_or_try_init(open).await
    }

    async fn patient(&self) -> Result<&Bucket> {
        let open = || async {
            // A refused HEAD has no body that names the region, and a part is costly to repeat.
            let region = self.quick().await?.find_region().await;
            Bucket::open_with(&self.address, &self.variables, PIECE_TIMEOUT, region)
        };
        self.patient.get_or_try_init(open).await
    }

    fn key(&self, file: &str) -> Key {
        self.address.prefix.clone().join(file)
    }
}

#[async_trait]
impl BlobStore for BucketBlobStore {
    fn address(&self) -> String {
        self.address.to_string()
    }

    fn place(&self) -> Place {
        Place::Bucket {
            bucket: self.address.bucket.clone(),
            prefix: self.address.prefix.to_string(),
        }
    }

    fn below(&self, name: &str) -> Arc<dyn BlobStore> {
        let mut below = self.clone();
        below.address.prefix = self.key(name);
        Arc::new(below)
    }

    async fn list(&self) -> Result<Listing> {
        let folder = self.address.prefix.clone();
        self.quick().await?.list_at(folder).await
    }

    async fn read(&self, file: &str) -> Result<Option<Vec<u8>>> {
        let object = self.quick().await?.get_at(self.key(file)).await?;
        Ok(object.map(|object| object.bytes))
    }

    async fn write(&self, file: &str, bytes: Vec<u8>) -> Result<()> {
        put(self.quick().await?, &self.key(file), bytes).await
    }

    async fn upload(&self, file: &str, from: &Path) -> Result<()> {
        let (bucket, key) = (self.patient().await?, self.key(file));
        let unreadable = |cause| Error::io("read", from, cause);
        let refused = |error| bucket.explain("write to", &key, &error);
        let mut source = File::open(from).await.map_err(unreadable)?;
        let mut piece = next_piece(&mut source).await.map_err(unreadable)?;
        if (piece.len() as u64) < PIECE {
            return put(bucket, &key, piece).await;
        }
        let client = bucket.client();
        let upload = client.create_multipart(&key).await.map_err(refused)?;
        let sending = async {
            let mut parts = Vec::new();
            while !piece.is_empty() {
                let payload = PutPayload::from(piece);
                let sender = bucket.client_to_send(&payload).map_err(refused)?;
                let part = sender.put_part(&key, &upload, parts.len(), payload).await;
                parts.push(part.map_err(refused)?);
                piece = next_piece(&mut source).await.map_err(unreadable)?;
            }
            let completed = client.complete_multipart(&key, &upload, parts).await;
            completed.map(drop).map_err(refused)
        };
        let outcome = sending.await;
        if outcome.is_err() {
            // Parts are billed although no listing shows them. The first failure is the one to report.
            let _ = client.abort_multipart(&key, &upload).await;
        }
        outcome
    }

    async fn download(&self, file: &str, to: &Path) -> Result<bool> {
        let (bucket, key) = (self.patient().await?, self.key(file));
        let unwritable = |cause| Error::io("write", to, cause);
        let refused = |error| bucket.explain("read", &key, &error);
        let size = match bucket.client().head(&key).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(false),
            found => found.map_err(refused)?.size,
        };
        let (mut target, mut start) = (File::create(to).await.map_err(unwritable)?, 0);
        while start < size {
            let end = size.min(start + PIECE);
            let piece = bucket.client().get_range(&key, start..end).await;
            let piece = piece.map_err(refused)?;
            target.write_all(&piece).await.map_err(unwritable)?;
            start = end;
        }
        target.flush().await.map_err(unwritable).map(|()| true)
    }

    async fn delete(&self, file: &str) -> Result<()> {
        self.quick().await?.delete_at(self.key(file)).await
    }

    async fn is_public(&self, file: &str) -> bool {
        match self.quick().await {
            Ok(bucket) => bucket.is_public_at(&self.key(file)).await,
            Err(_) => false,
        }
    }

    fn is_versioned(&self) -> bool {
        self.quick.get().is_some_and(Bucket::is_versioned)
    }
}

async fn put(bucket: &Bucket, key: &Key, bytes: Vec<u8>) -> Result<()> {
    let written = bucket.put_at(key.clone(), bytes, PutMode::Overwrite).await;
    written.map(drop)
}

async fn next_piece(source: &mut File) -> std::io::Result<Vec<u8>> {
    let mut piece = Vec::new();
    source.take(PIECE).read_to_end(&mut piece).await?;
    Ok(piece)
}

impl fmt::Debug for BucketBlobStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BucketShelf({})", self.address)
    }
}
