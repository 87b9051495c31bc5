//! The store and the format, without machines.

use std::fs;

use kedger_backup::{Archive, Packer, search};
use kedger_pki::Keys;
use kedger_state::{Change, Protection};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::{ID, NAME, PASSPHRASE, World, says, snapshot, store};

#[tokio::test]
async fn a_snapshot_of_several_parts_comes_back_from_a_bucket() {
    let Some(world) = World::in_bucket(&[]).await else {
        return;
    };
    world.back_up(&snapshot(100), 1).await;
    let large = snapshot(9 << 20);
    world.back_up(&large, 0).await;
    assert!(world.database(None).await == large);
    world.archive.clear().await.unwrap();
    assert!(
        world
            .archive
            .blob_store()
            .list()
            .await
            .unwrap()
            .files
            .is_empty()
    );
}

#[tokio::test]
async fn a_snapshot_that_was_cut_on_its_way_is_not_stored() {
    let mut packer = Packer::new(None).unwrap();
    packer.write_all(&snapshot(4096)[..4096]).await.unwrap();
    says(&packer.finish().await.err().unwrap().message, "hash");
}

#[tokio::test]
async fn each_kind_of_damage_is_refused_by_its_name() {
    let world = World::in_folder(&[]).await;
    let backup = world.back_up(&snapshot(4096), 0).await;
    let id = &backup.id;
    let (file, index) = (
        world.path(&format!("{id}.main.db.gz")),
        world.path(&format!("{id}.json")),
    );
    let (good, good_index) = (fs::read(&file).unwrap(), fs::read(&index).unwrap());

    let unknown = world.refusal("20200101T000000Z-asked").await;
    says(&unknown, "there is no backup");
    says(&unknown, id);
    says(&world.refusal("../../x").await, "there is no backup");

    fs::write(&file, &good[..100]).unwrap();
    says(&world.refusal(id).await, "cut short: it has 100 of");
    let mut flipped = good.clone();
    flipped[500] ^= 1;
    fs::write(&file, &flipped).unwrap();
    says(&world.refusal(id).await, "does not match its SHA-256 sum");
    fs::remove_file(&file).unwrap();
    says(&world.refusal(id).await, "main.db.gz is missing");
    fs::write(&file, &good).unwrap();

    fs::write(&index, &good_index[..50]).unwrap();
    says(&world.refusal(id).await, "its index is cut short");
    let mut foreign: Value = serde_json::from_slice(&good_index).unwrap();
    foreign["clusterId"] = json!("another");
    fs::write(&index, foreign.to_string()).unwrap();
    says(&world.refusal(id).await, "another cluster's");
    fs::remove_file(&index).unwrap();
    says(&world.refusal(id).await, "it has no index");
    assert!(world.archive.backups().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_successor_of_the_same_name_neither_takes_nor_prunes_the_backups() {
    let mut world = World::in_folder(&[]).await;
    let old = world.back_up(&snapshot(100), 1000).await;
    let successor = Archive::new(
        world.store.blob_store(&world.address, "test").unwrap(),
        "successor",
    );
    let predecessor = std::mem::replace(&mut world.archive, successor);
    says(&world.refusal(&old.id).await, "another cluster's");
    says(
        &world.fetch(None).await.unwrap_err().message,
        "there is no backup",
    );
    let new = world.back_up(&snapshot(100), 0).await;
    world.archive.prune(&new, 1).await.unwrap();
    assert_eq!(predecessor.backups().await.unwrap(), [Ok(old)]);
}

#[tokio::test]
async fn pruning_takes_what_is_old_or_abandoned_and_nothing_else() {
    let world = World::in_folder(&[]).await;
    world.back_up(&snapshot(100), 100).await;
    let (kept, abandoned) = (
        world.back_up(&snapshot(100), 60).await,
        world.back_up(&snapshot(100), 50).await,
    );
    fs::remove_file(world.path(&format!("{}.json", abandoned.id))).unwrap();
    fs::write(world.path("notes.txt"), "").unwrap();
    let newest = world.back_up(&snapshot(100), 0).await;
    world.archive.prune(&newest, 3).await.unwrap();
    assert_eq!(
        world.archive.backups().await.unwrap(),
        [Ok(kept), Ok(newest)]
    );
    assert_eq!(world.files().await.len(), 5);
}

#[tokio::test]
async fn a_backup_comes_with_the_keys_of_its_time_and_recovery_with_the_latest() {
    let world = World::in_folder(&[]).await;
    let then = world.replace_keys().await;
    let backup = world.back_up(&snapshot(100), 0).await;
    let now = world.replace_keys().await;
    world.keep_state().await;
    let opened = world.fetch(None).await.unwrap();
    assert_eq!(opened.state.read::<Keys>("keys").await.unwrap(), Some(then));
    for from in [
        world.address.clone(),
        format!("{}/{}", world.archive.address(), backup.id),
    ] {
        let found = search(&world.store, &from, "test").await.unwrap();
        let [(copy, _)] = &found[..] else {
            panic!("{from}")
        };
        let keys = copy.open(&world.store).unwrap().read::<Keys>("keys").await;
        assert_eq!(
            (copy.cluster_id.as_str(), keys.unwrap().as_ref()),
            (ID, Some(&now))
        );
    }
}

#[tokio::test]
async fn backups_follow_the_state_into_encryption_and_to_a_new_passphrase() {
    let mut world = World::in_folder(&[]).await;
    let plain = world.back_up(&snapshot(100), 2).await;
    let new = "a longer and newer one";
    let mut change = async |variables: &[(&str, &str)]| {
        world.store = world.with(variables);
        let state = world.store.cluster(NAME).unwrap();
        state
            .change_encryption(&Change::UsePassphrase)
            .await
            .unwrap();
        world.keep_state().await;
        assert_eq!(
            world
                .archive
                .reseal(&world.store, &Protection::Passphrase)
                .await,
            []
        );
        world.back_up(&snapshot(200), 1).await
    };
    let first = change(&[PASSPHRASE]).await;
    change(&[PASSPHRASE, ("KEDGER_STATE_NEW_PASSPHRASE", new)]).await;

    let stored = fs::read(world.path(&format!("{}.main.db.gz.age", first.id))).unwrap();
    assert!(stored.starts_with(b"age-encryption.org/v1\n"));
    world.store = world.with(&[(PASSPHRASE.0, new)]);
    assert_eq!(world.database(Some(&plain.id)).await, snapshot(100));
    assert_eq!(world.database(Some(&first.id)).await, snapshot(200));
    let former = store("/nonexistent", &[PASSPHRASE]);
    for generation in [&plain.generation, &first.generation] {
        let file = world.path(&format!("state.{generation}.json"));
        let found = search(&former, file.to_str().unwrap(), "test")
            .await
            .unwrap();
        let refusal = found[0]
            .0
            .open(&former)
            .unwrap()
            .manifests()
            .await
            .unwrap_err();
        says(&refusal.to_string(), "the passphrase is wrong");
    }
}
