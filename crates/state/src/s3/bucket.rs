//! The requests that the store makes.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kedger_http::root_cause;
use md5::{Digest, Md5};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{
    BackoffConfig, ClientOptions, HeaderMap, HeaderValue, ObjectStore, ObjectStoreExt, PutMode,
    PutPayload, RetryConfig,
};

use super::Address;
use super::explain::refusal;
use super::http::Http;
use super::settings::{ALLOW_HTTP, Settings};
use crate::layout::{FORMAT, MANIFESTS};
use crate::objects::network::{REQUEST_TIMEOUT, RETRY_TIMEOUT};
use crate::objects::{Conditions, Object, Objects};
use crate::{Error, Listing, Result, Variables};

pub struct Bucket {
    pub address: Address,
    /// The endpoint and the source of the credentials, for errors.
    pub endpoint: String,
    pub credentials: String,
    /// Whether requests cross a network without TLS, and the operator has not allowed that.
    is_cleartext: bool,
    http: Http,
    client: Mutex<Client>,
    /// The cluster files that were written through this client and not deleted since.
    written: Mutex<BTreeSet<(String, String)>>,
}

/// The client for the region in which the bucket is thought to be.
#[derive(Clone)]
struct Client {
    builder: AmazonS3Builder,
    s3: AmazonS3,
}

impl Bucket {
    pub fn open(address: &Address, variables: &Variables) -> Result<Self> {
        Self::open_with(address, variables, REQUEST_TIMEOUT, None)
    }

    /// With `timeout` for each request, and `region` instead of the configured one.
    pub fn open_with(
        address: &Address,
        variables: &Variables,
        timeout: Duration,
        region: Option<String>,
    ) -> Result<Self> {
        let settings = Settings::read(address, variables)?;
        let http = Http::new(variables, timeout)?;
        let retry = RetryConfig {
            backoff: BackoffConfig {
                init_backoff: Duration::from_millis(200),
                max_backoff: Duration::from_secs(2),
                base: 3.,
            },
            max_retries: 3,
            retry_timeout: RETRY_TIMEOUT,
        };
        let builder = settings
            .builder
            .with_region(region.unwrap_or(settings.region))
            .with_bucket_name(&address.bucket)
            .with_http_connector(http.clone())
            .with_retry(retry)
            // Deleting in bulk needs a checksum header and is missing from some stores.
            .with_disable_bulk_delete(true);
        let s3 = builder.clone().build().map_err(|cause| {
            let reason = format!("cannot use {address}: {}", root_cause(&cause));
            Error::refused(reason, "check the S3_* and AWS_* variables")
        })?;
        Ok(Self {
            address: address.clone(),
            endpoint: settings.endpoint,
            credentials: settings.credentials,
            is_cleartext: settings.is_cleartext,
            http,
            client: Mutex::new(Client { builder, s3 }),
            written: Mutex::default(),
        })
    }

    async fn list(&self, cluster: Option<&str>) -> Result<Listing> {
        self.list_at(self.path(cluster.into_iter().flat_map(|it| it.split('/'))))
            .await
    }

    /// A cluster's folder. Swift's listings lag behind its writes, so a file that is `expected`,
    /// or that was written through this, is asked for by name if the listing lacks it.
    async fn list_checked(&self, cluster: &str, expected: &[&str]) -> Result<Listing> {
        let mut listing = self.list(Some(cluster)).await?;
        let mut unlisted: BTreeSet<_> = expected.iter().map(|file| (*file).to_owned()).collect();
        let written = lock(&self.written).clone().into_iter();
        unlisted.extend(written.filter_map(|(of, file)| (of == cluster).then_some(file)));
        unlisted.retain(|file| !listing.files.contains(file));
        for file in unlisted {
            if self.get(cluster, &file).await?.is_some() {
                listing.files.push(file);
            }
        }
        Ok(listing)
    }

    /// The region that the store accepts for the bucket, if it answers a listing.
    pub async fn find_region(&self) -> Option<String> {
        self.list(None).await.ok()?;
        let client = lock(&self.client);
        client.builder.get_config_value(&AmazonS3ConfigKey::Region)
    }

    pub async fn list_at(&self, folder: Path) -> Result<Listing> {
        let list = || async { self.client().list_with_delimiter(Some(&folder)).await };
        let listed = self.following_region(list).await;
        let listed = listed.map_err(|error| self.explain("read", &folder, &error))?;
        // A console that shows folders makes an empty object for each.
        let name = |path: &Path| {
            path.filename()
                .filter(|_| *path != folder)
                .map(str::to_owned)
        };
        Ok(Listing {
            files: listed
                .objects
                .iter()
                .filter_map(|it| name(&it.location))
                .collect(),
            folders: listed.common_prefixes.iter().filter_map(name).collect(),
        })
    }

    pub async fn get_at(&self, path: Path) -> Result<Option<Object>> {
        let get = || async {
            let found = self.client().get(&path).await?;
            Ok(Object {
                tag: found.meta.e_tag.clone(),
                written: found.meta.last_modified.into(),
                bytes: found.bytes().await?.into(),
            })
        };
        match self.following_region(get).await {
            Ok(object) => Ok(Some(object)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.explain("read", &path, &error)),
        }
    }

    /// Whether an unsigned request can read the object.
    pub async fn is_public_at(&self, path: &Path) -> bool {
        let builder = lock(&self.client).builder.clone();
        match builder.with_skip_signature(true).build() {
            Ok(anonymous) => anonymous.get(path).await.is_ok(),
            Err(_) => false,
        }
    }

    pub async fn put_at(&self, path: Path, bytes: Vec<u8>, mode: PutMode) -> Result<bool> {
        use object_store::Error::{AlreadyExists, Precondition};
        let (payload, is_conditional) = (PutPayload::from(bytes), mode != PutMode::Overwrite);
        let put = || async {
            let (client, options) = (self.client_to_send(&payload)?, mode.clone().into());
            client.put_opts(&path, payload.clone(), options).await
        };
        match self.following_region(put).await {
            Ok(_) => Ok(true),
            Err(AlreadyExists { .. } | Precondition { .. }) if is_conditional => Ok(false),
            Err(error) => Err(self.explain("write to", &path, &error)),
        }
    }

    pub async fn delete_at(&self, path: Path) -> Result<()> {
        let delete = || async { self.client().delete(&path).await };
        match self.following_region(delete).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.explain("delete from", &path, &error)),
        }
    }

    fn path<'a>(&self, parts: impl IntoIterator<Item = &'a str>) -> Path {
        parts
            .into_iter()
            .fold(self.address.prefix.clone(), Path::join)
    }

    pub fn client(&self) -> AmazonS3 {
        lock(&self.client).s3.clone()
    }

    /// A client that signs and sends this payload's `Content-MD5`, without which a bucket with
    /// Object Lock refuses it. `object_store` takes such a header only for a whole client.
    pub fn client_to_send(&self, payload: &PutPayload) -> object_store::Result<AmazonS3> {
        let md5 = payload.iter().fold(Md5::new(), Md5::chain_update);
        let mut headers = HeaderMap::new();
        if let Ok(value) = HeaderValue::try_from(BASE64_STANDARD.encode(md5.finalize())) {
            headers.insert("content-md5", value);
        }
        let Client { builder, s3 } = lock(&self.client).clone();
        builder
            .with_credentials(s3.credentials().clone())
            .with_client_options(ClientOptions::new().with_default_headers(headers))
            .build()
    }

    /// Makes a request, and makes it again if its refusal names another region.
    async fn following_region<T, F>(&self, request: impl Fn() -> F) -> object_store::Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        match request().await {
            Err(error) if self.redirect(&error).is_some() => request().await,
            outcome => outcome,
        }
    }

    /// Switches to the region that a refusal names.
    fn redirect(&self, error: &object_store::Error) -> Option<()> {
        let refusal = refusal(error).filter(|it| matches!(it.status, 301 | 307 | 400))?;
        let mut client = lock(&self.client);
        let builder = client.builder.clone().with_region(refusal.region.as_ref()?);
        let s3 = builder.clone().build().ok()?;
        *client = Client { builder, s3 };
        Some(())
    }
}

#[async_trait]
impl Objects for Bucket {
    fn address(&self) -> String {
        self.address.to_string()
    }

    async fn folders(&self) -> Result<Vec<String>> {
        Ok(self.list(None).await?.folders)
    }

    async fn files(&self, cluster: &str) -> Result<Listing> {
        // These two decide whether the cluster exists, and whether its keys may be deleted.
        self.list_checked(cluster, &[FORMAT, MANIFESTS]).await
    }

    async fn lock_files(&self, cluster: &str, usual: &str) -> Result<Vec<String>> {
        Ok(self.list_checked(cluster, &[usual]).await?.files)
    }

    async fn get(&self, cluster: &str, file: &str) -> Result<Option<Object>> {
        self.get_at(self.path(cluster.split('/').chain([file])))
            .await
    }

    async fn put(&self, cluster: &str, file: &str, bytes: Vec<u8>, mode: PutMode) -> Result<bool> {
        lock(&self.written).insert((cluster.to_owned(), file.to_owned()));
        self.put_at(self.path([cluster, file]), bytes, mode).await
    }

    async fn delete(&self, cluster: &str, file: &str) -> Result<()> {
        lock(&self.written).remove(&(cluster.to_owned(), file.to_owned()));
        self.delete_at(self.path([cluster, file])).await
    }

    async fn is_public(&self, cluster: &str, file: &str) -> bool {
        self.is_public_at(&self.path([cluster, file])).await
    }

    fn is_versioned(&self) -> bool {
        self.http.has_seen_version()
    }

    fn conditions(&self) -> Option<Conditions> {
        None
    }

    fn cleartext_switch(&self) -> Option<&'static str> {
        self.is_cleartext.then_some(ALLOW_HTTP)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
