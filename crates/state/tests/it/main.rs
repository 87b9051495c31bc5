#![allow(clippy::unwrap_used)]

mod bucket;
mod bucket_lock;
mod encryption;
mod lock;
mod minio;
mod moving;
mod proxy;
mod simulated;
mod store;
mod swift;

use std::path::{Path, PathBuf};

use kedger_spec::{Manifests, Source};
use kedger_state::{ClusterStore, Store};
use serde_json::json;

const NAME: &str = "demo.k8s.local";

/// A store whose folder does not exist yet.
struct World {
    home: tempfile::TempDir,
    store: Store,
    cluster: ClusterStore,
}

impl World {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let store = Store::locate(home.path().join("state/kedger").to_str()).unwrap();
        Self {
            home,
            cluster: store.cluster(NAME).unwrap(),
            store,
        }
    }

    async fn with_cluster() -> Self {
        let world = Self::new();
        create(&world.cluster).await;
        world
    }

    fn folder(&self) -> PathBuf {
        self.cluster.address().into()
    }

    fn put(&self, file: &str, text: &str) {
        std::fs::create_dir_all(self.folder()).unwrap();
        std::fs::write(self.folder().join(file), text).unwrap();
    }
}

fn manifests(name: &str) -> Manifests {
    let cluster = json!({
        "apiVersion": "kops.k8s.io/v1alpha2",
        "kind": "Cluster",
        "metadata": {"name": name},
        "spec": {"cloudProvider": "local"},
    });
    let source = Source {
        name: "test".into(),
        bytes: cluster.to_string().into_bytes(),
    };
    kedger_spec::gather(kedger_spec::read(&[source]).unwrap(), |_| None)
        .unwrap()
        .remove(0)
}

fn names(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries
        .map(|it| it.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// The test cluster in the store at `address`, as somebody with these variables sees it.
fn open(address: &str, variables: &[(&str, String)]) -> ClusterStore {
    store(address, variables).cluster(NAME).unwrap()
}

fn store(address: &str, variables: &[(&str, String)]) -> Store {
    Store::locate_with(Some(address), variables.iter().cloned().collect()).unwrap()
}

async fn create(cluster: &ClusterStore) {
    let locked = cluster.lock("create").await.unwrap();
    locked.write("keys", "hunter2").await.unwrap();
    locked.write_manifests(&manifests(NAME)).await.unwrap();
}

/// Reads all that [`create`] wrote.
async fn check(cluster: &ClusterStore) -> kedger_state::Result<()> {
    assert_eq!(cluster.manifests().await?.cluster.name(), NAME);
    assert_eq!(cluster.read::<String>("keys").await?.unwrap(), "hunter2");
    Ok(())
}

#[track_caller]
fn fails_saying<T>(outcome: kedger_state::Result<T>, words: &str) -> String {
    let error = outcome.err().unwrap().to_string();
    assert!(error.contains(words), "{error}");
    error
}
