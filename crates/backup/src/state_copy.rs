//! The copy of a cluster's state that is kept with its backups.

use jiff::Timestamp;
use kedger_engine::Failure;
use kedger_pki::Keys;
use kedger_state::{BlobStore, Cipher, ClusterStore, Duplicate, Protection, Store};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{FORMAT, Result, from_state, parse, sha256, to_json};

pub(crate) const CURRENT: &str = "state.json";
pub(crate) const READERS: &str = "readers.";
/// In hexadecimal digits.
const GENERATION_LENGTH: usize = 16;

/// A cluster's state at one moment, encrypted if the state is.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StateCopy {
    format: u32,
    pub cluster: String,
    pub cluster_id: String,
    pub saved: Timestamp,
    /// The state's serial. A copy never replaces one with a greater serial.
    #[serde(default)]
    pub serial: u64,
    /// What the snapshots of its time are encrypted to, if anything.
    pub public_key: Option<String>,
    /// Changes whenever the cluster's keys do, or the key that they are encrypted with.
    pub generation: String,
    /// Of `files`, as compact JSON.
    sha256: String,
    files: Duplicate,
    /// Where it was read.
    #[serde(skip)]
    pub address: String,
}

impl StateCopy {
    /// Copies a cluster whose keys are in the record `keys`, and gives what to encrypt with.
    pub async fn of(
        store: &Store,
        name: &str,
        (cluster_id, serial): (&str, u64),
        keys: &str,
    ) -> Result<(Self, Option<Cipher>)> {
        let reading = async {
            let files = store.cluster(name)?.duplicate().await?;
            // Read from the copy, so that all of it is of one moment.
            let copy = store.open_duplicate(files.clone(), name, &store.to_string())?;
            let keys = copy.read::<Keys>(keys).await?;
            Ok((files, keys, copy.cipher().await?))
        };
        let (files, keys, cipher) = reading.await.map_err(from_state)?;
        let public_key = cipher.as_ref().map(Cipher::public_key);
        let keys =
            keys.ok_or_else(|| Failure::permanent(format!("the state of {name} lacks its keys")))?;
        let generation = generation(&keys, public_key.as_deref())?;
        let copy = Self {
            format: FORMAT,
            cluster: name.to_owned(),
            cluster_id: cluster_id.to_owned(),
            saved: Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default(),
            serial,
            public_key,
            generation,
            sha256: sum(&files)?,
            files,
            address: store.to_string(),
        };
        Ok((copy, cipher))
    }

    /// The cluster in it, to be read with the keys of `store`'s operator.
    pub fn open(&self, store: &Store) -> Result<ClusterStore> {
        let opened = store.open_duplicate(self.files.clone(), &self.cluster, &self.address);
        opened.map_err(from_state)
    }

    pub(crate) async fn for_readers(self, store: &Store, readers: &Protection) -> Result<Self> {
        let files = self.open(store)?.duplicate_for(readers.clone()).await;
        let files = files.map_err(from_state)?;
        Ok(Self {
            sha256: sum(&files)?,
            files,
            ..self
        })
    }

    /// The copy with a change to one record, unless `change` says that there is none.
    pub(crate) async fn edited(
        self,
        store: &Store,
        record: &str,
        change: fn(&mut Value) -> bool,
    ) -> Result<Option<Self>> {
        let state = self.open(store)?;
        let mut value = state
            .read(record)
            .await
            .map_err(from_state)?
            .unwrap_or_default();
        if !change(&mut value) {
            return Ok(None);
        }
        let files = state.duplicate_with(record, &to_json(&value)?).await;
        let files = files.map_err(from_state)?;
        Ok(Some(Self {
            sha256: sum(&files)?,
            files,
            ..self
        }))
    }

    pub fn to_text(&self) -> Result<String> {
        serde_json::to_string(self).map_err(Failure::permanent)
    }

    /// Reads and checks a copy that was found at `address`.
    pub fn parse(bytes: &[u8], address: String) -> Result<Self> {
        let damaged = |reason: &str| Failure::permanent(format!("{address} {reason}"));
        let copy: Self = parse(bytes).map_err(|reason| damaged(&reason))?;
        if copy.sha256 != sum(&copy.files)? {
            return Err(damaged("is damaged: it does not match its SHA-256 sum"));
        }
        Ok(Self { address, ..copy })
    }

    pub(crate) async fn read(blob_store: &dyn BlobStore, file: &str) -> Result<Option<Self>> {
        let bytes = blob_store.read(file).await.map_err(from_state)?;
        let address = format!("{}/{file}", blob_store.address());
        bytes.map(|bytes| Self::parse(&bytes, address)).transpose()
    }

    /// Stores it under both of its names, unless it is there. `current` is the latest stored one.
    pub(crate) async fn write(
        &self,
        blob_store: &dyn BlobStore,
        current: Option<Self>,
    ) -> Result<()> {
        let own = generation_file(&self.generation);
        let of_generation = Self::read(blob_store, &own).await.ok().flatten();
        for (file, stored) in [(&*own, of_generation), (CURRENT, current)] {
            if stored.is_none_or(|stored| stored.sha256 != self.sha256) {
                let written = blob_store.write(file, to_json(self)?).await;
                written.map_err(from_state)?;
            }
        }
        Ok(())
    }
}

/// A fingerprint of a cluster's keys, and of the key that its backups are encrypted to.
pub fn generation(keys: &Keys, public_key: Option<&str>) -> Result<String> {
    let mut generation = sum(&(keys, public_key))?;
    generation.truncate(GENERATION_LENGTH);
    Ok(generation)
}

pub(crate) fn readers_file(public_key: Option<&str>) -> String {
    format!("{READERS}{}", public_key.unwrap_or("all"))
}

pub(crate) fn generation_file(generation: &str) -> String {
    format!("state.{generation}.json")
}

pub(crate) fn is_state_copy(file: &str) -> bool {
    file.starts_with("state.") && file.ends_with(".json")
}

fn sum(value: &impl Serialize) -> Result<String> {
    let bytes = serde_json::to_vec(value).map_err(Failure::permanent)?;
    Ok(sha256(&bytes))
}
