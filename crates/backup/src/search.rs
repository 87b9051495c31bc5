//! Finding copies of clusters' state when all that is known is where backups went.

use std::sync::Arc;

use kedger_state::{BlobStore, Store};

use crate::state_copy::{CURRENT, is_state_copy};
use crate::{Archive, Name, Result, StateCopy, from_state};

/// From a state store to a cluster's name, to its `backups`, to its ID; or from a bucket, along
/// kOps' `<name>/backups/etcd/main`, to the ID.
const DEPTH: usize = 5;

/// The copies of the state at `address` or below it, each with its archive. That may name a state
/// store, a backup store, one cluster's folder there, or a backup or a file in that folder.
///
/// A backup's address selects its cluster's latest state, since machines and keys change after a snapshot.
pub async fn search(
    store: &Store,
    address: &str,
    origin: &str,
) -> Result<Vec<(StateCopy, Archive)>> {
    let (folder, last) = address.rsplit_once('/').unwrap_or((".", address));
    let is_backup = last.split('.').next().and_then(Name::parse).is_some();
    let (top, file) = match (is_state_copy(last), is_backup) {
        (true, _) => (folder, last),
        (_, true) => (folder, CURRENT),
        _ => (address, CURRENT),
    };
    below(store.blob_store(top, origin).map_err(from_state)?, file).await
}

async fn below(top: Arc<dyn BlobStore>, file: &str) -> Result<Vec<(StateCopy, Archive)>> {
    let (mut shelves, mut found) = (vec![(top, 0)], Vec::new());
    while let Some((blob_store, depth)) = shelves.pop() {
        let listing = blob_store.list().await.map_err(from_state)?;
        // Other programs keep a `state.json` too, but none of them has generation files.
        let has = |is: &dyn Fn(&str) -> bool| listing.files.iter().any(|name| is(name));
        if has(&|name| name == file) && has(&|name| is_state_copy(name) && name != CURRENT) {
            let copy = StateCopy::read(&*blob_store, file).await?;
            found.extend(copy.map(|copy| {
                let archive = Archive::at(blob_store, &copy.cluster_id);
                (copy, archive)
            }));
        } else if depth < DEPTH {
            let folders = listing.folders.iter();
            shelves.extend(folders.map(|folder| (blob_store.below(folder), depth + 1)));
        }
    }
    found.sort_by_key(|(copy, _)| copy.saved);
    Ok(found)
}
