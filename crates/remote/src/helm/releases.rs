//! Helm's releases, read from the Secrets in which it keeps them, without running Helm.

use std::collections::BTreeSet;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, ListParams};
use serde_json::Value;

use super::MARK;
use crate::{Kube, KubeError};

/// The most that a release may unpack to.
const LARGEST: u64 = 128 << 20;

/// The status of a revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Deployed,
    /// Started and not finished. Helm refuses to continue from this status.
    Pending,
    /// Half removed.
    Uninstalling,
    /// Failed, or uninstalled with its history kept. Helm can continue from this status.
    Failed,
}

/// One revision of a release. Its values and manifest may hold secrets.
pub struct Revision {
    pub status: Status,
    pub chart: String,
    pub version: String,
    /// As they were given, without the chart's defaults.
    pub values: Value,
    /// Its objects, as YAML.
    pub manifest: String,
    secret: String,
    namespace: String,
}

impl Revision {
    /// Makes Helm forget this revision. Its objects stay, and the next one takes them over.
    pub async fn forget(&self, kube: &Kube) -> Result<(), KubeError> {
        let secrets = Api::<Secret>::namespaced(kube.client(), &self.namespace);
        secrets
            .delete(&self.secret, &DeleteParams::default())
            .await?;
        Ok(())
    }
}

/// The latest revision of a release, if it has any.
pub async fn latest_revision(
    kube: &Kube,
    name: &str,
    namespace: &str,
) -> Result<Option<Revision>, KubeError> {
    let secrets = Api::<Secret>::namespaced(kube.client(), namespace);
    let selector = ListParams::default().labels(&format!("owner=helm,name={name}"));
    let revisions = secrets.list_metadata(&selector).await?.into_iter();
    let latest = revisions.max_by_key(|secret| secret.labels().get("version")?.parse::<u64>().ok());
    let Some(latest) = latest else {
        return Ok(None);
    };
    let secret = secrets.get(&latest.name_any()).await?;
    let unreadable = || {
        let name = secret.name_any();
        KubeError::Invalid(format!(
            "the Secret {namespace}/{name} holds no Helm release"
        ))
    };
    decode(&secret).map(Some).ok_or_else(unreadable)
}

/// The namespace and name of every release that kedger has installed.
pub async fn kedgers_releases(kube: &Kube) -> Result<BTreeSet<(String, String)>, KubeError> {
    let selector = ListParams::default().labels(&format!("owner=helm,{MARK}"));
    let revisions = Api::<Secret>::all(kube.client())
        .list_metadata(&selector)
        .await?;
    let releases = revisions
        .iter()
        .filter_map(|secret| Some((secret.namespace()?, secret.labels().get("name")?.clone())));
    Ok(releases.collect())
}

fn decode(secret: &Secret) -> Option<Revision> {
    let packed = BASE64_STANDARD
        .decode(&secret.data.as_ref()?.get("release")?.0)
        .ok()?;
    let mut json = Vec::new();
    let mut unpacking = flate2::read::GzDecoder::new(packed.as_slice()).take(LARGEST);
    unpacking.read_to_end(&mut json).ok()?;
    let release: Value = serde_json::from_slice(&json).ok()?;
    let text = |pointer| Some(release.pointer(pointer)?.as_str()?.to_owned());
    Some(Revision {
        status: match secret.labels().get("status")?.as_str() {
            "deployed" => Status::Deployed,
            "uninstalling" => Status::Uninstalling,
            status if status.starts_with("pending") => Status::Pending,
            _ => Status::Failed,
        },
        chart: text("/chart/metadata/name")?,
        version: text("/chart/metadata/version")?,
        values: release["config"]
            .as_object()
            .cloned()
            .unwrap_or_default()
            .into(),
        manifest: text("/manifest").unwrap_or_default(),
        secret: secret.name_any(),
        namespace: secret.namespace()?,
    })
}
