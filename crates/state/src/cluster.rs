use kedger_spec::{Manifests, Source};
use serde::de::DeserializeOwned;

use crate::layout::{self, FORMAT, KOPS_CONFIG, MANIFESTS, VERSION};
use crate::{Error, Holder, Locked, Result, Store};

/// One cluster's part of a store, for reading. Every method fails if the folder is kOps', is
/// somebody else's, or is in a newer format.
#[derive(Clone, Debug)]
pub struct ClusterStore {
    pub(crate) store: Store,
    pub(crate) name: String,
}

impl ClusterStore {
    /// The cluster's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where the cluster's files are.
    pub fn address(&self) -> String {
        format!(
            "{}/{}",
            self.store.to_string().trim_end_matches('/'),
            self.name
        )
    }

    /// Whether the cluster has manifests.
    pub async fn exists(&self) -> Result<bool> {
        Ok(self.files().await?.iter().any(|file| file == MANIFESTS))
    }

    /// The stored manifests, or [`Error::NotFound`].
    pub async fn manifests(&self) -> Result<Manifests> {
        let Some(bytes) = self.get(MANIFESTS).await? else {
            return Err(Error::NotFound {
                name: self.name.clone(),
                store: self.store.to_string(),
                clusters: self.store.clusters().await?,
            });
        };
        self.parse_manifests(bytes)
            .map_err(|reason| self.damaged(MANIFESTS, reason))
    }

    /// A record, if it has been written.
    pub async fn read<T: DeserializeOwned>(&self, record: &str) -> Result<Option<T>> {
        let file = layout::record_file(record)?;
        let Some(bytes) = self.get(&file).await? else {
            return Ok(None);
        };
        // The parser's own message quotes values, and records hold keys.
        serde_json::from_slice(&bytes).map(Some).map_err(|error| {
            let fault = if error.is_data() {
                "an unexpected value"
            } else {
                "broken JSON"
            };
            let place = format!("line {}, column {}", error.line(), error.column());
            self.damaged(&file, format!("{fault} at {place}"))
        })
    }

    /// Takes the cluster's lock, or fails at once with [`Error::Locked`]. `purpose` is shown to
    /// those who are refused meanwhile. The cluster need not exist.
    pub async fn lock(&self, purpose: &str) -> Result<Locked> {
        // Not even a lock may be put in a folder that is not ours.
        self.files().await?;
        let lease = self
            .store
            .backend
            .lock(&self.name, Holder::this_process(purpose))
            .await?;
        Locked::new(self.clone(), lease).await
    }

    /// The folder's files, if it is empty or ours to use.
    pub(crate) async fn files(&self) -> Result<Vec<String>> {
        let backend = &self.store.backend;
        let files = backend.list(Some(&self.name)).await?;
        let has = |name| files.iter().any(|file| file == name);
        let address = self.address();
        if has(KOPS_CONFIG) {
            return Err(Error::Kops { address });
        }
        if !has(FORMAT) {
            return if files.is_empty() {
                Ok(files)
            } else {
                Err(Error::Foreign { address })
            };
        }
        // It is gone if the cluster has been removed since the listing.
        let Some(format) = backend.get(&self.name, FORMAT).await? else {
            return Ok(Vec::new());
        };
        match String::from_utf8_lossy(&format).trim().parse() {
            Ok(VERSION) => Ok(files),
            Ok(found) if found > VERSION => Err(Error::NewerFormat { address, found }),
            _ if has(MANIFESTS) => Err(self.damaged(FORMAT, "it holds no version".to_owned())),
            _ => Err(Error::Foreign { address }),
        }
    }

    async fn get(&self, file: &str) -> Result<Option<Vec<u8>>> {
        if self.files().await?.is_empty() {
            return Ok(None);
        }
        self.store.backend.get(&self.name, file).await
    }

    pub(crate) fn parse_manifests(&self, bytes: Vec<u8>) -> Result<Manifests, String> {
        let source = Source {
            name: self.address_of(MANIFESTS),
            bytes,
        };
        let clusters = kedger_spec::read(&[source])
            .and_then(|documents| kedger_spec::gather(documents, |_| None))
            .map_err(|problems| problems.to_string())?;
        match <[Manifests; 1]>::try_from(clusters) {
            Ok([manifests]) if manifests.cluster.name() == self.name => Ok(manifests),
            _ => Err(format!(
                "it must describe the cluster {} and no other",
                self.name
            )),
        }
    }

    pub(crate) fn address_of(&self, file: &str) -> String {
        format!("{}/{file}", self.address())
    }

    fn damaged(&self, file: &str, reason: String) -> Error {
        Error::Damaged {
            address: self.address_of(file),
            reason,
        }
    }
}
