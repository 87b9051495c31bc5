#![allow(clippy::unwrap_used)]

mod archive;
mod credentials;
#[allow(dead_code, reason = "the state's tests use the rest")]
#[path = "../../../state/tests/it/minio.rs"]
mod minio;
#[allow(dead_code, reason = "the state's tests use the rest")]
#[path = "../../../state/tests/it/proxy.rs"]
mod proxy;
mod reaching;
mod schedule;
#[path = "../../../state/tests/it/simulated.rs"]
mod simulated;
mod swift;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use kedger_backup::{Archive, Backup, Opened, Packer, Reason, StateCopy};
use kedger_engine::Failure;
use kedger_pki::Keys;
use kedger_spec::Source;
use kedger_state::{Cipher, Store};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::minio::Minio;

const NAME: &str = "demo.k8s.local";
const ID: &str = "7k2m9x0c4b1q";
const PASSPHRASE: (&str, &str) = ("KEDGER_STATE_PASSPHRASE", "correct horse battery");

const MACHINES_KEY: [(&str, &str); 2] = [
    ("KEDGER_BACKUP_ACCESS_KEY_ID", minio::KEY),
    ("KEDGER_BACKUP_SECRET_ACCESS_KEY", minio::SECRET),
];

/// A stored cluster, and a place for its backups.
struct World {
    home: tempfile::TempDir,
    store: Store,
    /// The backup store.
    address: String,
    archive: Archive,
}

impl World {
    async fn in_folder(variables: &[(&str, &str)]) -> Self {
        Self::new(None, variables).await
    }

    async fn in_bucket(variables: &[(&str, &str)]) -> Option<Self> {
        let minio = Minio::shared()?;
        let own = minio.variables();
        let all = own.iter().map(|(name, value)| (*name, value.as_str()));
        let all = all.chain(MACHINES_KEY);
        let all: Vec<_> = all.chain(variables.iter().copied()).collect();
        // Such a name must be encoded in paths and queries, and signed as it is encoded.
        Some(Self::new(Some(minio.store("state") + "/a b+c"), &all).await)
    }

    async fn new(address: Option<String>, variables: &[(&str, &str)]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let path = |name| home.path().join(name).display().to_string();
        let (store, address) = (
            store(&path("state"), variables),
            address.unwrap_or(path("kept")),
        );
        let archive = Archive::new(store.blob_store(&address, "test").unwrap(), ID);
        let world = Self {
            home,
            store,
            address,
            archive,
        };
        world.replace_keys().await;
        world
    }

    async fn replace_keys(&self) -> Keys {
        let cluster = json!({
            "apiVersion": "kops.k8s.io/v1alpha2",
            "kind": "Cluster",
            "metadata": {"name": NAME},
            "spec": {"cloudProvider": "local"},
        });
        let source = Source {
            name: "test".into(),
            bytes: cluster.to_string().into_bytes(),
        };
        let manifests = kedger_spec::gather(kedger_spec::read(&[source]).unwrap(), |_| None);
        let keys = Keys::generate(Timestamp::now()).unwrap();
        let locked = self
            .store
            .cluster(NAME)
            .unwrap()
            .lock("test")
            .await
            .unwrap();
        locked.write("keys", &keys).await.unwrap();
        locked
            .write_manifests(&manifests.unwrap()[0])
            .await
            .unwrap();
        keys
    }

    /// The same operator, with other variables.
    fn with(&self, variables: &[(&str, &str)]) -> Store {
        store(&self.store.to_string(), variables)
    }

    async fn keep_state(&self) -> (StateCopy, Option<Cipher>) {
        let (state, cipher) = StateCopy::of(&self.store, NAME, (ID, 1), "keys")
            .await
            .unwrap();
        self.archive.keep_state(&state).await.unwrap();
        (state, cipher)
    }

    async fn back_up(&self, snapshot: &[u8], hours_ago: i64) -> Backup {
        let (state, cipher) = self.keep_state().await;
        let mut packer = Packer::new(cipher.as_ref()).unwrap();
        packer.write_all(snapshot).await.unwrap();
        let snapshots = BTreeMap::from([("main".to_owned(), packer.finish().await.unwrap())]);
        let name = self
            .archive
            .next_name(ago(hours_ago), Reason::Asked)
            .await
            .unwrap();
        let backup = Backup::new(name, &state, "1.34.3".parse().unwrap(), "cp");
        self.archive.add(backup, snapshots).await.unwrap()
    }

    async fn fetch(&self, id: Option<&str>) -> Result<Opened, Failure> {
        let (present, _) = StateCopy::of(&self.store, NAME, (ID, 1), "keys").await?;
        self.archive.fetch(id, &present, &self.store).await
    }

    async fn database(&self, id: Option<&str>) -> Vec<u8> {
        let opened = self.fetch(id).await.unwrap();
        content(&opened.snapshots["main"])
    }

    async fn refusal(&self, id: &str) -> String {
        self.fetch(Some(id)).await.unwrap_err().to_string()
    }

    /// The archive's files, other than the copies of the state.
    async fn files(&self) -> Vec<String> {
        let mut files = self.archive.blob_store().list().await.unwrap().files;
        files.retain(|file| !file.starts_with("state.") && !file.starts_with("readers."));
        files.sort();
        files
    }

    /// One of the files of an archive that is a folder.
    fn path(&self, file: &str) -> PathBuf {
        PathBuf::from(self.archive.address()).join(file)
    }
}

fn store(address: &str, variables: &[(&str, &str)]) -> Store {
    let store = Store::locate_with(Some(address), variables.iter().copied().collect());
    store.unwrap().with_swift(simulated::login())
}

fn content(mut file: &File) -> Vec<u8> {
    let mut bytes = Vec::new();
    file.rewind().unwrap();
    file.read_to_end(&mut bytes).unwrap();
    bytes
}

fn ago(hours: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_hours(hours)
}

/// Bytes that do not compress, ended by their sum as etcd ends a snapshot.
fn snapshot(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    let sum = ring::digest::digest(&ring::digest::SHA256, &bytes);
    [&bytes, sum.as_ref()].concat()
}

#[track_caller]
fn says(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in: {text}");
}
