//! All of a cluster's files as one value, to be kept elsewhere and read like a store.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::layout::{self, FORMAT, KEYRING};
use crate::{Backend, ClusterStore, Error, Holder, Lease, Result, Store};

/// A cluster's files as they are stored, encrypted or not, each in Base64.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Duplicate(BTreeMap<String, String>);

impl Duplicate {
    pub(crate) fn insert(&mut self, file: &str, bytes: &[u8]) {
        (self.0).insert(file.to_owned(), BASE64_STANDARD.encode(bytes));
    }

    pub(crate) fn remove(&mut self, file: &str) {
        self.0.remove(file);
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    /// One file of the duplicate. `address` is where the duplicate was found.
    pub(crate) fn get(&self, file: &str, address: &str) -> Result<Option<Vec<u8>>> {
        let decoded = self.0.get(file).map(|text| BASE64_STANDARD.decode(text));
        decoded.transpose().map_err(|_| Error::Damaged {
            address: address.to_owned(),
            reason: format!("its {file} is not Base64"),
        })
    }
}

impl ClusterStore {
    /// The cluster's files. It needs no key.
    pub async fn duplicate(&self) -> Result<Duplicate> {
        let mut duplicate = Duplicate::default();
        for file in self.files().await? {
            if (layout::is_content(&file) || [FORMAT, KEYRING].contains(&file.as_str()))
                && let Some(bytes) = self.stored(&file).await?
            {
                duplicate.insert(&file, &bytes);
            }
        }
        Ok(duplicate)
    }

    /// The same, with one record replaced.
    pub async fn duplicate_with(&self, record: &str, json: &[u8]) -> Result<Duplicate> {
        let (mut duplicate, file) = (self.duplicate().await?, layout::record_file(record)?);
        match self.keyring().await? {
            Some(keyring) => duplicate.insert(&file, &keyring.encrypt(json)?),
            None => duplicate.insert(&file, json),
        }
        Ok(duplicate)
    }
}

impl Store {
    /// The cluster `name` in a duplicate that was found at `address`, for reading with this store's
    /// keys.
    pub fn open_duplicate(
        &self,
        files: Duplicate,
        name: &str,
        address: &str,
    ) -> Result<ClusterStore> {
        let mut store = self.clone();
        store.backend = Arc::new(Frozen {
            files,
            name: name.to_owned(),
            address: address.to_owned(),
        });
        store.cluster(name)
    }
}

struct Frozen {
    files: Duplicate,
    name: String,
    address: String,
}

#[async_trait]
impl Backend for Frozen {
    fn address(&self) -> String {
        self.address.clone()
    }

    async fn list(&self, cluster: Option<&str>) -> Result<Vec<String>> {
        Ok(match cluster {
            None => vec![self.name.clone()],
            Some(_) => self.files.names(),
        })
    }

    async fn get(&self, _: &str, file: &str) -> Result<Option<Vec<u8>>> {
        self.files.get(file, &self.address)
    }

    async fn lock(&self, _: &str, _: Holder) -> Result<Box<dyn Lease>> {
        Err(Error::refused(
            format!("{} is a copy, and cannot be changed", self.address),
            "`kedger recover state` makes a store of it",
        ))
    }

    async fn holders(&self, _: &str) -> Result<Vec<Holder>> {
        Ok(Vec::new())
    }

    async fn break_lock(&self, _: &str) -> Result<()> {
        Ok(())
    }
}
