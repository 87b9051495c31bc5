//! The copy of a cluster's state that is kept with its backups.

use jiff::Timestamp;
use kedger_engine::Failure;
use kedger_pki::Keys;
use kedger_state::{Cipher, ClusterStore, Duplicate, Protection, Shelf, Store};
use serde::{Deserialize, Serialize};

use crate::{FORMAT, Result, from_state, parse, sha256, to_json};

pub(crate) const CURRENT: &str = "state.json";
pub(crate) const READERS: &str = "readers.";
/// In hexadecimal digits.
const GENERATION_LENGTH: usize = 16;

/// A cluster's state at one moment, encrypted if that is.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StateCopy {
    format: u32,
    pub cluster: String,
    pub cluster_id: String,
    pub saved: Timestamp,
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
        cluster_id: &str,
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

    pub(crate) async fn read(shelf: &dyn Shelf, file: &str) -> Result<Option<Self>> {
        let Some(bytes) = shelf.read(file).await.map_err(from_state)? else {
            return Ok(None);
        };
        let address = format!("{}/{file}", shelf.address());
        let damaged = |reason: &str| Failure::permanent(format!("{address} {reason}"));
        let copy: Self = parse(&bytes).map_err(|reason| damaged(&reason))?;
        if copy.sha256 != sum(&copy.files)? {
            return Err(damaged("is damaged: it does not match its SHA-256 sum"));
        }
        Ok(Some(Self { address, ..copy }))
    }

    /// Stores it under both of its names, unless it is there.
    pub(crate) async fn write(&self, shelf: &dyn Shelf) -> Result<()> {
        for file in [&generation_file(&self.generation), CURRENT] {
            // Whatever is wrong with the stored one, writing either mends it or says why not.
            let stored = Self::read(shelf, file).await.ok().flatten();
            if stored.is_none_or(|stored| stored.sha256 != self.sha256) {
                let written = shelf.write(file, to_json(self)?).await;
                written.map_err(from_state)?;
            }
        }
        Ok(())
    }
}

/// What stands for a cluster's keys, together with the one that its backups are encrypted to.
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
