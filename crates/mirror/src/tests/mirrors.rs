use std::fs;

use kedger_release::Arch;
use serde_json::{Value, json};

use super::server::Reply;
use super::world::{KUBELET, World, files_below, order};
use crate::fill::Order;
use crate::index::INDEX_FILE;
use crate::{Builds, Error, Location};

/// Serves the world's folder, at an address with credentials.
fn serve(world: &World) -> Location {
    for (path, bytes) in files_below(&world.folder) {
        world
            .server
            .set(&format!("mirror/{path}"), Reply::Body(bytes));
    }
    world.server.requests();
    Location::parse(&format!("{}mirror", world.server.url).replace("//", "//me:secret@")).unwrap()
}

#[tokio::test]
async fn a_copy_equals_its_upstream_and_asks_nobody_else() {
    let origin = World::new().await;
    let release = origin.fill(Builds::Packages).await.unwrap();
    for upstream in [origin.location(), serve(&origin)] {
        let copy = World::new().await;
        let order = Order {
            upstream: Some(&upstream),
            ..order()
        };
        let official = copy
            .fill_with(Order {
                builds: Builds::Official,
                ..order
            })
            .await;
        assert!(matches!(official, Err(Error::NotOfficial { .. })));
        assert_eq!(copy.fill_with(order).await.unwrap(), release);
        assert!(files_below(&copy.folder) == files_below(&origin.folder));
        assert_eq!(copy.server.requests(), []);
    }
    assert!(
        origin
            .server
            .requests()
            .iter()
            .all(|(_, login)| login.starts_with("Basic "))
    );
}

#[tokio::test]
async fn a_corrupt_upstream_file_is_refused_without_showing_credentials() {
    let origin = World::new().await;
    origin.fill(Builds::Auto).await.unwrap();
    fs::write(origin.folder.join(KUBELET), KUBELET.to_uppercase()).unwrap();
    for upstream in [origin.location(), serve(&origin)] {
        let copy = World::new().await;
        let error = copy
            .fill_with(Order {
                upstream: Some(&upstream),
                ..order()
            })
            .await
            .unwrap_err();
        assert!(
            matches!(error, Error::Mismatch { .. }) && !format!("{error:?}").contains("secret")
        );
    }
}

#[tokio::test]
async fn without_its_index_a_mirror_works_as_a_copy_of_the_official_layout() {
    let origin = World::new().await;
    let release = origin.fill(Builds::Auto).await.unwrap();
    // The second architecture shares etcd's and runc's checksum files with the first.
    origin
        .fill_with(Order {
            arch: Arch::Arm64,
            ..order()
        })
        .await
        .unwrap();
    fs::remove_file(origin.folder.join(INDEX_FILE)).unwrap();
    for upstream in [origin.location(), serve(&origin)] {
        let copy = World::new().await;
        let plain = copy
            .fill_with(Order {
                upstream: Some(&upstream),
                ..order()
            })
            .await
            .unwrap();
        assert_eq!(plain.files, release.files);
        assert!(copy.warnings().contains("no images"));
        assert_eq!(copy.fill(Builds::Auto).await.unwrap(), release);
    }
}

#[tokio::test]
async fn what_a_mirror_lacks_is_named_with_the_command_that_adds_it() {
    let world = World::new().await;
    let command = "kedger mirror DIR --kubernetes-version 1.34.3 --arch amd64";
    world
        .fill_with(Order {
            arch: Arch::Arm64,
            ..order()
        })
        .await
        .unwrap();
    let error = world.resolve(Some(&world.location())).await.unwrap_err();
    assert!(
        error.to_string().ends_with("it has 1.34.3 (arm64)"),
        "{error}"
    );
    assert!(error.help().unwrap().contains(command));

    world.fill(Builds::Auto).await.unwrap();
    fs::remove_file(world.folder.join(KUBELET)).unwrap();
    let error = world.resolve(Some(&world.location())).await.unwrap_err();
    assert!(error.to_string().contains(KUBELET) && error.help().unwrap().contains(command));
}

#[tokio::test]
async fn an_index_with_a_bad_value_is_refused() {
    let world = World::new().await;
    world.fill(Builds::Auto).await.unwrap();
    let file = world.folder.join(INDEX_FILE);
    let good: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let cases = [
        (
            "images/pause/archive/path",
            json!("a/../../b"),
            "relative path",
        ),
        ("images/pause/archive/path", json!("/b"), "relative path"),
        (
            "images/pause/archive/path",
            json!(INDEX_FILE),
            "relative path",
        ),
        (
            "images/pause/reference",
            json!("a.test/b c:1"),
            "image reference",
        ),
        ("images", json!({}), "lacks the pause image"),
        ("files/etcd/members/0", json!("../etcd"), "relative path"),
        ("files/etcd/members/0", json!("--help"), "relative path"),
        ("files/etcd/members", json!([]), "wrong members"),
        ("files/etcd/version", json!("3'"), "not a version"),
        ("files/etcd/sha256", json!(""), "no SHA-256 sum"),
        ("files/kubelet/sha256", json!("0".repeat(64)), "another sum"),
        (
            "files/kubelet/path",
            json!("other/kubelet"),
            "marked official",
        ),
        (
            "files/kubelet/officialUrl",
            json!("https://a.test/"),
            "marked official",
        ),
        (
            "files/kubelet/version",
            json!("1.33.4"),
            "another Kubernetes version",
        ),
    ];
    for (pointer, value, words) in cases {
        let mut index = good.clone();
        *index
            .pointer_mut(&format!("/releases/0/{pointer}"))
            .unwrap() = value;
        fs::write(&file, index.to_string()).unwrap();
        let error = world.resolve(Some(&world.location())).await.unwrap_err();
        assert!(error.to_string().contains(words), "{pointer}: {error}");
    }
    fs::write(&file, r#"{"format": 2}"#).unwrap();
    assert!(matches!(
        world.fill(Builds::Auto).await,
        Err(Error::NewerIndex { .. })
    ));
}
