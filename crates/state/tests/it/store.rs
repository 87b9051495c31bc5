use std::fs;
use std::os::unix::fs::MetadataExt;

use kedger_state::Error;

use crate::{NAME, World, manifests, names};

#[tokio::test]
async fn reading_creates_nothing() {
    let world = World::new();
    assert!(world.store.clusters().await.unwrap().is_empty());
    assert!(!world.cluster.exists().await.unwrap());
    assert_eq!(world.cluster.read::<String>("keys").await.unwrap(), None);
    assert!(matches!(
        world.cluster.manifests().await,
        Err(Error::NotFound { .. })
    ));
    assert!(names(&world.home).is_empty());
}

#[tokio::test]
async fn what_is_written_reads_back_and_is_private() {
    let world = World::with_cluster().await;
    assert_eq!(world.store.clusters().await.unwrap(), [NAME]);
    assert_eq!(world.cluster.manifests().await.unwrap(), manifests(NAME));
    assert_eq!(
        world.cluster.read::<String>("keys").await.unwrap().unwrap(),
        "hunter2"
    );
    assert_eq!(
        names(world.folder()),
        ["format", "keys.record.json", "manifests.yaml"]
    );
    let mode = |file: &str| fs::metadata(world.folder().join(file)).unwrap().mode() & 0o777;
    assert_eq!(
        [".", "..", "keys.record.json", "manifests.yaml"].map(mode),
        [0o700, 0o700, 0o600, 0o600]
    );
}

#[tokio::test]
async fn a_missing_cluster_is_reported_with_those_that_exist() {
    let world = World::with_cluster().await;
    fs::write(world.folder().join("../notes.txt"), "").unwrap();
    let error = world
        .store
        .cluster("other")
        .unwrap()
        .manifests()
        .await
        .unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with(&format!("in {}, which holds {NAME}", world.store))
    );
}

#[tokio::test]
async fn names_cannot_leave_their_folder() {
    let world = World::new();
    for name in ["", ".", "..", "../a", "a/b", "/a"] {
        assert!(matches!(
            world.store.cluster(name),
            Err(Error::BadName { .. })
        ));
        assert!(matches!(
            world.cluster.read::<u8>(name).await,
            Err(Error::BadName { .. })
        ));
    }
}

#[tokio::test]
async fn a_folder_of_kops_or_of_a_stranger_is_left_alone() {
    for (file, complaint) in [
        ("config", "kOps"),
        ("manifests.yaml", "not kedger's"),
        ("format", "not kedger's"),
    ] {
        let world = World::new();
        world.put(file, "theirs");
        assert!(world.store.clusters().await.unwrap().is_empty());
        assert!(
            world
                .cluster
                .lock("test")
                .await
                .unwrap_err()
                .to_string()
                .contains(complaint)
        );
        assert_eq!(names(world.folder()), [file]);
    }
}

#[tokio::test]
async fn a_newer_format_is_listed_but_neither_read_nor_locked() {
    let world = World::with_cluster().await;
    world.put("format", "2\n");
    assert_eq!(world.store.clusters().await.unwrap(), [NAME]);
    for error in [
        world.cluster.manifests().await.unwrap_err(),
        world.cluster.read::<String>("keys").await.unwrap_err(),
        world.cluster.lock("test").await.unwrap_err(),
    ] {
        assert!(matches!(error, Error::NewerFormat { found: 2, .. }));
    }
}

#[tokio::test]
async fn a_damaged_record_is_named_and_not_quoted() {
    let world = World::with_cluster().await;
    let error = world.cluster.read::<u8>("keys").await.unwrap_err();
    assert!(error.to_string().contains("keys.record.json is damaged"));
    assert!(!format!("{error} {error:?}").contains("hunter2"));
}

#[tokio::test]
async fn another_clusters_manifests_are_not_stored() {
    let world = World::with_cluster().await;
    let locked = world.cluster.lock("test").await.unwrap();
    assert!(locked.write_manifests(&manifests("other")).await.is_err());
    assert_eq!(world.cluster.manifests().await.unwrap(), manifests(NAME));
}

#[tokio::test]
async fn removal_leaves_no_folder() {
    let world = World::with_cluster().await;
    world.put(".kedger-new-abc", "half a record");
    world
        .cluster
        .lock("delete")
        .await
        .unwrap()
        .remove()
        .await
        .unwrap();
    assert!(!world.folder().exists());
}

#[tokio::test]
async fn removal_spares_the_files_of_others_and_frees_the_name() {
    let world = World::with_cluster().await;
    world.put("notes.json", "{}");
    world
        .cluster
        .lock("delete")
        .await
        .unwrap()
        .remove()
        .await
        .unwrap();
    assert_eq!(names(world.folder()), ["format", "notes.json"]);
    assert!(world.store.clusters().await.unwrap().is_empty());
    world.cluster.lock("create").await.unwrap();
}

#[tokio::test]
async fn records_go_only_if_a_removal_was_cut_off_after_the_manifests() {
    for (removing, has_manifests, kept) in [
        (true, false, false),
        (true, true, true),
        (false, false, true),
    ] {
        let world = World::with_cluster().await;
        if removing {
            world.put("removing", "");
        }
        if !has_manifests {
            fs::remove_file(world.folder().join("manifests.yaml")).unwrap();
        }
        world
            .cluster
            .lock("test")
            .await
            .unwrap()
            .release()
            .await
            .unwrap();
        assert_eq!(
            world
                .cluster
                .read::<String>("keys")
                .await
                .unwrap()
                .is_some(),
            kept
        );
        assert!(!world.folder().join("removing").exists());
    }
}
