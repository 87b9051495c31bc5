use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use kedger_release::{Arch, Component, ImageRole};
use serde_json::Value;

use super::server::Reply;
use super::world::{KUBELET, OFFICIAL_KUBELET, VERSION, World, order, untar};
use crate::checksum::of_bytes;
use crate::fill::Order;
use crate::{Builds, Error, Event, verify};

#[tokio::test]
async fn resolving_reads_only_the_checksum_files_of_what_is_not_pinned() {
    let world = World::new().await;
    let release = world.resolve(None).await.unwrap();
    for file in release.files.values() {
        assert_eq!(file.sha256, of_bytes(file.path.as_bytes()), "{}", file.path);
    }
    assert!(release.images.values().all(|image| image.archive.is_none()));
    let targets = world.server.targets();
    // The kubelet's sum is pinned, and crictl's is asked for too.
    assert_eq!(targets.len(), Component::UPSTREAM.len());
    assert!(
        targets
            .iter()
            .all(|target| target.to_lowercase().contains("sha256"))
    );
}

#[tokio::test]
async fn a_release_has_crictl_once_that_is_published_and_a_mirror_passes_it_on() {
    let world = World::new().await;
    let has_crictl =
        |release: kedger_release::Release| release.files.contains_key(&Component::Crictl);
    assert!(!has_crictl(world.resolve(None).await.unwrap()));
    let file = "github.com/kubernetes-sigs/cri-tools/releases/download/v1.34.0/crictl-v1.34.0-linux-amd64.tar.gz";
    world.server.set(file, Reply::Body("crictl".into()));
    let sum = of_bytes(b"crictl") + "\n";
    (world.server).set(&format!("{file}.sha256"), Reply::Body(sum.into()));
    assert!(has_crictl(world.fill(Builds::Official).await.unwrap()));
    assert!(has_crictl(
        world.resolve(Some(&world.location())).await.unwrap()
    ));
}

#[tokio::test]
async fn a_page_in_place_of_a_checksum_file_is_named() {
    let world = World::new().await;
    let listing = "dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubectl.sha256";
    world
        .server
        .set(listing, Reply::Body("<html>Please log in</html>".into()));
    let error = world.resolve(None).await.unwrap_err().to_string();
    assert!(
        error.contains(listing) && error.contains("no SHA-256 sum"),
        "{error}"
    );
}

#[tokio::test]
async fn a_filled_folder_is_whole_and_readable_and_needs_no_more_requests() {
    let world = World::new().await;
    let release = world.fill(Builds::Auto).await.unwrap();
    assert!(release.is_official() && !world.has_leftovers());
    assert_eq!(release.downloads().count(), 13);
    for file in release.downloads() {
        let path = world.folder.join(&file.path);
        assert_eq!(of_bytes(&fs::read(&path).unwrap()), file.sha256);
        assert_eq!(
            fs::metadata(&path).unwrap().permissions().mode() & 0o777,
            0o644
        );
    }
    world.server.requests();
    assert_eq!(world.fill(Builds::Official).await.unwrap(), release);
    assert_eq!(world.server.requests(), []);
}

#[tokio::test]
async fn a_pulled_image_is_named_and_holds_the_blobs_of_its_platform() {
    let world = World::new().await;
    let release = world
        .fill_with(Order {
            arch: Arch::Arm64,
            ..order()
        })
        .await
        .unwrap();
    let image = &release.images[&ImageRole::Pause];
    let path = world.folder.join(&image.archive.as_ref().unwrap().path);
    let files = untar(fs::File::open(path).unwrap());
    let blob = |descriptor: &Value| {
        &files[&descriptor["digest"]
            .as_str()
            .unwrap()
            .replace("sha256:", "blobs/sha256/")]
    };
    let index: Value = serde_json::from_slice(&files["index.json"]).unwrap();
    let entry = &index["manifests"][0];
    assert_eq!(
        entry["annotations"]["io.containerd.image.name"],
        image.reference
    );
    let manifest: Value = serde_json::from_slice(blob(entry)).unwrap();
    assert_eq!(blob(&manifest["config"]), b"config for linux/arm64");
    assert_eq!(blob(&manifest["layers"][0]), b"layer for linux/arm64");
}

#[tokio::test]
async fn missing_truncated_and_corrupt_files_alone_are_fetched_again() {
    let world = World::new().await;
    let release = world.fill(Builds::Auto).await.unwrap();
    let path = |component| world.folder.join(&release.files[&component].path);
    fs::remove_file(path(Component::Etcd)).unwrap();
    fs::write(path(Component::Kubelet), KUBELET.to_uppercase()).unwrap();
    assert_eq!(
        verify(&world.folder, release.downloads()).await.unwrap(),
        [KUBELET]
    );
    fs::write(path(Component::Runc), "").unwrap();
    world.events.lock().unwrap().clear();

    assert_eq!(world.fill(Builds::Auto).await.unwrap(), release);
    assert_eq!(world.events.lock().unwrap().len(), 3);
    assert!(
        verify(&world.folder, release.downloads())
            .await
            .unwrap()
            .is_empty()
    );
}

#[tokio::test]
async fn verifying_against_an_outline_removes_nothing() {
    let world = World::new().await;
    let release = world.fill(Builds::Auto).await.unwrap();
    let outline = world.sources.outline(&VERSION, Arch::Amd64).unwrap();
    assert!(verify(&world.folder, outline.downloads()).await.is_err());
    assert_eq!(
        world.resolve(Some(&world.location())).await.unwrap(),
        release
    );
}

#[tokio::test]
async fn transient_errors_are_retried() {
    let world = World::new().await;
    world.server.once(OFFICIAL_KUBELET, Reply::Cut);
    world.server.once(OFFICIAL_KUBELET, Reply::Status(503));
    world.fill(Builds::Auto).await.unwrap();
    assert_eq!(
        fs::read_to_string(world.folder.join(KUBELET)).unwrap(),
        KUBELET
    );
}

#[tokio::test]
async fn a_host_that_answers_badly_ends_the_fill_without_a_turn_to_packages() {
    let cases = [
        (Reply::Body("other".into()), "instead of", 1),
        (Reply::Status(404), "does not exist", 1),
        (Reply::Status(403), "status 403", 1),
        (Reply::Status(503), "status 503", 3),
        (Reply::Stall, "broke off", 3),
    ];
    for (reply, words, attempts) in cases {
        let mut world = World::new().await;
        if matches!(reply, Reply::Stall) {
            world.sources.http.stall = Duration::from_secs(1);
        }
        world.server.set(OFFICIAL_KUBELET, reply);
        let error = world.fill(Builds::Auto).await.unwrap_err();
        let message = error.to_string();
        assert!(
            message.contains(OFFICIAL_KUBELET) && message.contains(words),
            "{message}"
        );
        assert_eq!(error.is_transient(), attempts > 1);
        let targets = world.server.targets();
        assert_eq!(
            targets
                .iter()
                .filter(|target| target.ends_with(OFFICIAL_KUBELET))
                .count(),
            attempts
        );
        assert!(!world.folder.join(KUBELET).exists() && !world.has_leftovers());
        assert_eq!(world.warnings(), "");
    }
}

#[tokio::test]
async fn a_layer_that_differs_from_its_digest_is_refused() {
    let world = World::new().await;
    let layer = format!("storage/{}", of_bytes(b"layer for linux/amd64"));
    world.server.set(&layer, Reply::Body("other".into()));
    assert!(matches!(
        world.fill(Builds::Auto).await,
        Err(Error::Mismatch { .. })
    ));
}

#[tokio::test]
async fn only_auto_turns_to_packages_when_the_hosts_are_out_of_reach() {
    let mut world = World::new().await;
    world.cut_off();
    assert!(matches!(
        world.fill(Builds::Official).await,
        Err(Error::Unreachable { .. })
    ));
    assert!(!world.fill(Builds::Auto).await.unwrap().is_official());
    assert!(world.warnings().contains("cannot reach"));
}

#[tokio::test]
async fn asking_for_official_builds_replaces_packages_but_keeps_their_files() {
    let world = World::new().await;
    let packages = world.fill(Builds::Packages).await.unwrap();
    assert_eq!(world.fill(Builds::Auto).await.unwrap(), packages);
    assert!(world.fill(Builds::Official).await.unwrap().is_official());
    assert!(
        packages
            .downloads()
            .all(|file| world.folder.join(&file.path).exists())
    );
}

#[tokio::test]
async fn concurrent_fills_download_once_and_clear_what_a_killed_one_left() {
    let world = Arc::new(World::new().await);
    fs::create_dir_all(world.folder.join(".kedger-partial-old/0")).unwrap();
    let start =
        |world: Arc<World>| tokio::spawn(async move { world.fill(Builds::Auto).await.unwrap() });
    let (first, second) = tokio::try_join!(start(world.clone()), start(world.clone())).unwrap();
    assert_eq!(first, second);
    let kubelet = Event::Fetching("kubelet 1.34.3".into());
    assert_eq!(
        world
            .events
            .lock()
            .unwrap()
            .iter()
            .filter(|event| **event == kubelet)
            .count(),
        1
    );
    assert!(!world.has_leftovers());
}
