//! Pulling a public image from a registry into an OCI archive.

use kedger_release::{Arch, Download, Origin};
use reqwest::header::{ACCEPT, WWW_AUTHENTICATE};
use reqwest::{Response, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use url::Url;

use crate::archive::Content;
use crate::fill::Filling;
use crate::folder::blocking;
use crate::location::shown;
use crate::oci::{self, Parts};
use crate::sources::Sources;
use crate::{Error, Result, checksum, fetch, http};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

#[derive(Deserialize)]
struct ImageIndex {
    #[serde(default)]
    manifests: Vec<Descriptor>,
}

#[derive(Deserialize)]
struct Manifest {
    config: Descriptor,
    layers: Vec<Descriptor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    media_type: Option<String>,
    digest: String,
    platform: Option<Platform>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
}

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

/// Puts the image `HOST/REPOSITORY:TAG` into the folder.
pub(crate) async fn pull(filling: &Filling<'_>, reference: &str) -> Result<Download> {
    filling.announce(reference.to_owned());
    let (folder, arch) = (&filling.folder, filling.order.arch);
    let malformed = || Error::unusable(reference, "it is not of the form HOST/REPOSITORY:TAG");
    let (name, tag) = reference.rsplit_once(':').ok_or_else(malformed)?;
    let (host, path) = name.split_once('/').ok_or_else(malformed)?;
    let repository = Repository {
        sources: filling.sources,
        base: format!("https://{host}/v2/{path}"),
        token: Mutex::new(None),
    };

    let (mut parts, manifest) = repository.manifest(tag, arch).await?;
    for blob in [manifest.config].into_iter().chain(manifest.layers) {
        let (url, sum) = repository.by_digest("blobs", &blob)?;
        let scratch = folder.scratch_path();
        let attempt =
            || async { fetch::save(repository.open(&url).await?, &url, &scratch, sum).await };
        filling.sources.http.retry(attempt).await?;
        parts.blobs.push((sum.to_owned(), Content::File(scratch)));
    }

    let scratch = folder.scratch_path();
    let (to, reference) = (scratch.clone(), reference.to_owned());
    let write = move || {
        parts
            .write(&reference, arch, &to)
            .and_then(|()| checksum::of_file(&to))
    };
    let sha256 = blocking(write)
        .await
        .map_err(Error::io("write", &scratch))?;
    let path = format!("images/{name}/{tag}/linux-{arch}.tar");
    folder.publish(&scratch, &path, &sha256).await?;
    Ok(Download {
        version: tag.trim_start_matches('v').to_owned(),
        path,
        official_url: None,
        sha256,
        origin: Origin::Official,
        members: Vec::new(),
    })
}

struct Repository<'a> {
    sources: &'a Sources,
    base: String,
    /// An anonymous token, once the registry has asked for one.
    token: Mutex<Option<String>>,
}

impl Repository<'_> {
    /// The manifest for `arch`, both as an image without blobs and parsed.
    async fn manifest(&self, tag: &str, arch: Arch) -> Result<(Parts, Manifest)> {
        let url = self
            .sources
            .official(&format!("{}/manifests/{tag}", self.base))?;
        let index: ImageIndex = parse(&self.document(&url).await?, &url)?;
        let fits = |platform: &Platform| {
            platform.os == "linux" && platform.architecture == arch.to_string()
        };
        let entry = index
            .manifests
            .into_iter()
            .find(|entry| entry.platform.as_ref().is_some_and(fits))
            .ok_or_else(|| {
                Error::unusable(shown(&url), format!("it lists no image for linux/{arch}"))
            })?;

        let (url, sum) = self.by_digest("manifests", &entry)?;
        let manifest = self.document(&url).await?;
        fetch::expect_sum(shown(&url), sum, checksum::of_bytes(&manifest))?;
        let parsed = parse(&manifest, &url)?;
        let manifest_type = entry
            .media_type
            .unwrap_or_else(|| oci::MANIFEST_TYPE.to_owned());
        Ok((
            Parts {
                manifest,
                manifest_type,
                blobs: Vec::new(),
            },
            parsed,
        ))
    }

    /// The address of a manifest or blob, and the sum that it must have.
    fn by_digest<'d>(&self, kind: &str, descriptor: &'d Descriptor) -> Result<(Url, &'d str)> {
        let digest = &descriptor.digest;
        let sum = digest
            .strip_prefix("sha256:")
            .filter(|sum| checksum::is_sum(sum))
            .ok_or_else(|| {
                Error::unusable(&self.base, format!("{digest:?} is not a SHA-256 digest"))
            })?;
        Ok((
            self.sources
                .official(&format!("{}/{kind}/{digest}", self.base))?,
            sum,
        ))
    }

    async fn document(&self, url: &Url) -> Result<Vec<u8>> {
        self.sources
            .http
            .retry(|| async { http::document(self.open(url).await?, url).await })
            .await
    }

    async fn open(&self, url: &Url) -> Result<Response> {
        let mut token = self.token.lock().await;
        let mut response = self.send(url, token.as_deref()).await?;
        if let Some(issuer) = token_issuer(&response) {
            let answer = http::document(self.sources.http.open(&issuer).await?, &issuer).await?;
            let grant: Grant = parse(&answer, &issuer)?;
            *token = grant.token.or(grant.access_token);
            response = self.send(url, token.as_deref()).await?;
        }
        http::successful(response, url)
    }

    async fn send(&self, url: &Url, token: Option<&str>) -> Result<Response> {
        let mut request = self.sources.http.get(url)?.header(ACCEPT, MANIFEST_TYPES);
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        http::send(request, url).await
    }
}

/// Where a refusal with `Bearer realm="...",service="...",scope="..."` says to get a token.
fn token_issuer(response: &Response) -> Option<Url> {
    if response.status() != StatusCode::UNAUTHORIZED {
        return None;
    }
    let challenge = response.headers().get(WWW_AUTHENTICATE)?.to_str().ok()?;
    let parameter = |name: &str| {
        let (_, rest) = challenge.split_once(&format!("{name}=\""))?;
        rest.split_once('"').map(|(value, _)| value)
    };
    let mut issuer = Url::parse(parameter("realm")?).ok()?;
    for name in ["service", "scope"] {
        if let Some(value) = parameter(name) {
            issuer.query_pairs_mut().append_pair(name, value);
        }
    }
    Some(issuer)
}

fn parse<T: DeserializeOwned>(bytes: &[u8], url: &Url) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| Error::unusable(shown(url), error))
}
