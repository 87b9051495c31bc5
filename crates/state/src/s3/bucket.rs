//! The four requests that the store makes, and what their failures mean.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use kedger_http::root_cause;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{BackoffConfig, ObjectStore, ObjectStoreExt, PutMode, PutPayload, RetryConfig};

use super::Address;
use super::http::{Http, REQUEST_TIMEOUT, Refusal, causes};
use super::settings::{AWS, Settings};
use crate::{Error, Listing, Result, Variables};

pub struct Bucket {
    pub address: Address,
    /// The endpoint and the source of the credentials, for errors.
    endpoint: String,
    credentials: String,
    builder: AmazonS3Builder,
    client: Mutex<AmazonS3>,
}

pub struct Object {
    pub bytes: Vec<u8>,
    pub tag: Option<String>,
    /// By the store's clock.
    pub written: SystemTime,
}

impl Bucket {
    pub fn open(address: &Address, variables: &Variables) -> Result<Self> {
        Self::open_with(address, variables, REQUEST_TIMEOUT)
    }

    /// With `timeout` for each request.
    pub fn open_with(address: &Address, variables: &Variables, timeout: Duration) -> Result<Self> {
        let settings = Settings::read(address, variables)?;
        let retry = RetryConfig {
            backoff: BackoffConfig {
                init_backoff: Duration::from_millis(200),
                max_backoff: Duration::from_secs(2),
                base: 3.,
            },
            max_retries: 3,
            retry_timeout: Duration::from_secs(8),
        };
        let builder = settings
            .builder
            .with_bucket_name(&address.bucket)
            .with_http_connector(Http::new(variables, timeout)?)
            .with_retry(retry)
            // Deleting in bulk needs a checksum header and is missing from some stores.
            .with_disable_bulk_delete(true);
        let client = builder.clone().build().map_err(|cause| {
            let reason = format!("cannot use {address}: {}", root_cause(&cause));
            Error::refused(reason, "check the S3_* and AWS_* variables")
        })?;
        Ok(Self {
            address: address.clone(),
            endpoint: settings.endpoint,
            credentials: settings.credentials,
            builder,
            client: Mutex::new(client),
        })
    }

    pub async fn list(&self, cluster: Option<&str>) -> Result<Listing> {
        self.list_at(self.path(cluster.into_iter().flat_map(|it| it.split('/'))))
            .await
    }

    /// For a caller whose first request may be no listing. Only AWS has buckets in several regions
    /// behind one name, and whatever else is wrong shows at the next request.
    pub async fn located(self) -> Self {
        if self.endpoint == AWS {
            let _ = self.list(None).await;
        }
        self
    }

    pub async fn list_at(&self, folder: Path) -> Result<Listing> {
        let mut listed = self.client().list_with_delimiter(Some(&folder)).await;
        // Every command lists first, so this is where a bucket in another region shows.
        if let Some(client) = listed.as_ref().err().and_then(|error| self.redirect(error)) {
            listed = client.list_with_delimiter(Some(&folder)).await;
        }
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

    pub async fn get(&self, cluster: &str, file: &str) -> Result<Option<Object>> {
        self.get_at(self.path(cluster.split('/').chain([file])))
            .await
    }

    pub async fn get_at(&self, path: Path) -> Result<Option<Object>> {
        let get = async {
            let found = self.client().get(&path).await?;
            Ok(Object {
                tag: found.meta.e_tag.clone(),
                written: found.meta.last_modified.into(),
                bytes: found.bytes().await?.into(),
            })
        };
        match get.await {
            Ok(object) => Ok(Some(object)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.explain("read", &path, &error)),
        }
    }

    /// Writes an object, and gives false if the store refuses because of `mode`'s condition.
    pub async fn put(
        &self,
        cluster: &str,
        file: &str,
        bytes: Vec<u8>,
        mode: PutMode,
    ) -> Result<bool> {
        use object_store::Error::{AlreadyExists, Precondition};
        let (path, payload) = (self.path([cluster, file]), PutPayload::from(bytes));
        let is_conditional = mode != PutMode::Overwrite;
        match self.client().put_opts(&path, payload, mode.into()).await {
            Ok(_) => Ok(true),
            Err(AlreadyExists { .. } | Precondition { .. }) if is_conditional => Ok(false),
            Err(error) => Err(self.explain("write to", &path, &error)),
        }
    }

    pub async fn delete(&self, cluster: &str, file: &str) -> Result<()> {
        self.delete_at(self.path([cluster, file])).await
    }

    pub async fn delete_at(&self, path: Path) -> Result<()> {
        match self.client().delete(&path).await {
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
        self.client
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// Switches to the region that a refusal names.
    fn redirect(&self, error: &object_store::Error) -> Option<AmazonS3> {
        let refusal = refusal(error).filter(|it| matches!(it.status, 301 | 307 | 400))?;
        let builder = self.builder.clone().with_region(refusal.region.as_ref()?);
        let client = builder.build().ok()?;
        *self.client.lock().unwrap_or_else(PoisonError::into_inner) = client.clone();
        Some(client)
    }

    pub fn explain(&self, action: &'static str, path: &Path, error: &object_store::Error) -> Error {
        tracing::debug!("state store: cannot {action} {path}");
        let refusal = refusal(error);
        let (reason, help) = match refusal {
            Some(refusal) => self.meaning(action, refusal),
            None => (
                format!(
                    "no usable answer from {}, with the credentials from {}: {}",
                    self.endpoint,
                    self.credentials,
                    root_cause(error)
                ),
                "check the endpoint, the network, HTTPS_PROXY and NO_PROXY; \
                 a private authority's certificate goes in AWS_CA_BUNDLE",
            ),
        };
        Error::Bucket {
            action,
            address: self.address.to_string(),
            reason,
            status: refusal.map(|refusal| refusal.status),
            help,
        }
    }

    fn meaning(&self, action: &str, refusal: &Refusal) -> (String, &'static str) {
        let (endpoint, credentials) = (&self.endpoint, &self.credentials);
        let (reason, help) = match (refusal.status, refusal.code.as_str()) {
            (_, "NoSuchBucket") => (
                format!(
                    "the bucket {} does not exist at {endpoint}",
                    self.address.bucket
                ),
                "create the bucket, or check its name and the endpoint",
            ),
            (_, "InvalidAccessKeyId") => (
                format!("{endpoint} does not know the access key from {credentials}"),
                "check the credentials, and that they are for this endpoint",
            ),
            (_, "SignatureDoesNotMatch") => (
                format!("the secret key from {credentials} is wrong"),
                "check the credentials",
            ),
            (
                _,
                "ExpiredToken"
                | "InvalidToken"
                | "InvalidTokenId"
                | "InvalidIdentityToken"
                | "ExpiredTokenException",
            ) => (
                format!("the token from {credentials} is wrong or has expired"),
                "get fresh credentials",
            ),
            (_, "RequestTimeTooSkewed") => (
                format!("this computer's clock is far from that of {endpoint}"),
                "set the clock",
            ),
            (401 | 403, _) => (
                format!("the credentials from {credentials} are denied access"),
                match action {
                    "read" => "use credentials that may list the bucket and get its objects",
                    _ => {
                        "changes need credentials that may put and delete objects; previews do not"
                    }
                },
            ),
            (408 | 429 | 500.., _) => (
                format!("{endpoint} keeps failing"),
                "run the command again when the store has recovered",
            ),
            _ => (
                format!("{endpoint} refuses the request"),
                "check the endpoint and the region (S3_REGION, or AWS_REGION)",
            ),
        };
        (format!("{reason} ({refusal})"), help)
    }
}

fn refusal(error: &object_store::Error) -> Option<&Refusal> {
    causes(error).find_map(|cause| cause.downcast_ref())
}
