use std::sync::Arc;

use kedger_state::Error;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use crate::{World, names};

#[tokio::test]
async fn a_second_taker_is_told_who_holds_the_lock_and_can_still_read() {
    let world = World::with_cluster().await;
    let first = world.cluster.lock("update cluster").await.unwrap();
    let error = world
        .cluster
        .lock("delete cluster")
        .await
        .unwrap_err()
        .to_string();
    assert!(error.contains(&format!(
        "(pid {}) for update cluster, since 2",
        std::process::id()
    )));
    world.cluster.manifests().await.unwrap();
    first.release().await.unwrap();
    world.cluster.lock("delete cluster").await.unwrap();
}

#[tokio::test]
async fn a_cluster_that_never_came_to_exist_leaves_nothing() {
    let world = World::new();
    drop(world.cluster.lock("create").await.unwrap());
    assert!(names(&world.home).is_empty());
    let locked = world.cluster.lock("create").await.unwrap();
    locked.write("keys", &1).await.unwrap();
    locked.release().await.unwrap();
    assert!(names(&world.home).is_empty());
}

#[tokio::test]
async fn the_file_of_a_dead_holder_locks_nothing() {
    let world = World::new();
    world.put(".kedger-lock", &"x".repeat(1000));
    let _locked = world.cluster.lock("create").await.unwrap();
    assert!(matches!(
        world.cluster.lock("test").await,
        Err(Error::Locked {
            holder: Some(_),
            ..
        })
    ));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_child_process_does_not_inherit_the_lock() {
    use std::process::{Command, Stdio};

    let world = World::new();
    let _locked = world.cluster.lock("create").await.unwrap();
    let listing = Command::new("ls")
        .args(["-l", "/proc/self/fd"])
        .stdin(Stdio::null())
        .output();
    let descriptors = String::from_utf8(listing.unwrap().stdout).unwrap();
    assert!(descriptors.contains("/dev/null") && !descriptors.contains(".kedger-lock"));
}

#[tokio::test(flavor = "multi_thread")]
async fn takers_that_race_with_removal_never_hold_the_lock_together() {
    let world = World::new();
    let inside = Arc::new(Mutex::new(()));
    let mut takers = JoinSet::new();
    for _ in 0..4 {
        let (cluster, inside) = (world.cluster.clone(), Arc::clone(&inside));
        takers.spawn(async move {
            let mut turns = 0;
            while turns < 10 {
                let locked = match cluster.lock("race").await {
                    Err(Error::Locked { .. }) => continue,
                    other => other.unwrap(),
                };
                let alone = inside.try_lock().unwrap();
                locked.write("turn", &turns).await.unwrap();
                drop(alone);
                locked.remove().await.unwrap();
                turns += 1;
            }
        });
    }
    takers.join_all().await;
    assert!(!world.folder().exists());
}
