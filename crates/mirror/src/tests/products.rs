use std::fs;
use std::sync::Arc;

use kedger_release::{Arch, Component, Product, Release};
use semver::Version;

use super::server::Reply;
use super::world::{World, order};
use crate::checksum::{base_name, of_bytes};
use crate::fill::Order;
use crate::resolve::resolve;
use crate::{Builds, Error, Location, Report, Result, channels};

const K3S: &str = "1.34.3+k3s1";
const RKE2: &str = "1.34.3+rke2r1";
const STABLE: &str = "update.k3s.io/v1-release/channels/stable";

/// Each file holds its own name, and longer names come first in the checksum files.
async fn world() -> World {
    let world = World::new().await;
    let k3s = "github.com/k3s-io/k3s/releases/download/v1.34.3%2Bk3s1";
    let rke2 = "github.com/rancher/rke2/releases/download/v1.34.3%2Brke2r1";
    let rke2_files = ["rke2-images.linux-amd64.tar.zst", "rke2.linux-amd64.tar.gz"];
    for (folder, arch, names) in [
        (k3s, "amd64", ["k3s-airgap-images-amd64.tar", "k3s"]),
        (k3s, "arm64", ["k3s-airgap-images-arm64.tar", "k3s-arm64"]),
        (rke2, "amd64", rke2_files),
    ] {
        let lines = names.map(|name| {
            let body = Reply::Body(name.into());
            world.server.set(&format!("{folder}/{name}"), body);
            format!("{}  {name}\n", of_bytes(name.as_bytes()))
        });
        let listing = format!("{folder}/sha256sum-{arch}.txt");
        world
            .server
            .set(&listing, Reply::Body(lines.concat().into()));
    }
    world
}

async fn found(world: &World, at: Option<&Location>, version: &str, arch: Arch) -> Result<Release> {
    resolve(&world.sources, at, &version.parse().unwrap(), arch).await
}

async fn filled(world: &World, version: &str, builds: Builds) -> Result<Release> {
    let version = &version.parse().unwrap();
    let order = Order {
        version,
        builds,
        ..order()
    };
    world.fill_with(order).await
}

async fn channel(world: &World, mirror: Option<&Location>, name: &str) -> Result<Version> {
    channels::look_up(&world.sources, mirror, Product::K3s, name).await
}

#[tokio::test]
async fn a_sum_is_that_of_the_whole_name() {
    let world = world().await;
    for (arch, name) in [(Arch::Amd64, "k3s"), (Arch::Arm64, "k3s-arm64")] {
        let release = found(&world, None, K3S, arch).await.unwrap();
        let sum = &release.files[&Component::K3s].sha256;
        assert_eq!(*sum, of_bytes(name.as_bytes()));
    }
}

#[tokio::test]
async fn a_release_that_its_upstream_lack_is_named() {
    let world = world().await;
    for (version, arch) in [("1.34.3+k3s9", Arch::Amd64), (RKE2, Arch::Arm64)] {
        let error = found(&world, None, version, arch).await.unwrap_err();
        let expected = format!("has no release v{version} for {arch}");
        assert!(error.to_string().contains(&expected), "{error}");
    }
}

#[tokio::test]
async fn rke2_has_its_images_only_from_a_mirror_that_holds_them() {
    let world = world().await;
    let has_images = async |mirror| {
        let release = found(&world, mirror, RKE2, Arch::Amd64).await.unwrap();
        release.files.get(&Component::Rke2Images).cloned()
    };
    assert_eq!(has_images(None).await, None);

    filled(&world, RKE2, Builds::Auto).await.unwrap();
    let mirror = world.location();
    let images = has_images(Some(&mirror)).await.unwrap();
    let path = world.folder.join(&images.path);
    assert_eq!(fs::read_to_string(&path).unwrap(), base_name(&images.path));

    fs::remove_file(world.folder.join("kedger-index.json")).unwrap();
    assert_eq!(has_images(Some(&mirror)).await, Some(images));
    fs::remove_file(path).unwrap();
    assert_eq!(has_images(Some(&mirror)).await, None);
}

#[test]
fn a_plus_is_escaped_in_an_address_and_not_in_a_folder() {
    let joined = |base| Location::parse(base).unwrap().join("v1+k3s1/k3s");
    assert_eq!(joined("/srv").to_string(), "/srv/v1+k3s1/k3s");
    let address = joined("https://example.org/m").to_string();
    assert_eq!(address, "https://example.org/m/v1%2Bk3s1/k3s");
}

#[tokio::test]
async fn packages_never_stand_for_a_product() {
    let mut world = world().await;
    world.cut_off();
    let error = filled(&world, K3S, Builds::Auto).await.unwrap_err();
    assert!(matches!(error, Error::Unreachable { .. }), "{error}");
    let error = filled(&world, K3S, Builds::Packages).await.unwrap_err();
    assert!(matches!(error, Error::OnlyOfficial(_)), "{error}");
}

#[tokio::test]
async fn a_channel_is_the_version_that_it_redirects_to() {
    let world = world().await;
    for tag in ["v1.34.3+k3s1", "v1.34.3%2Bk3s1"] {
        let page = format!("/github.com/k3s-io/k3s/releases/tag/{tag}");
        world.server.set(STABLE, Reply::Redirect(page));
        world.server.once(STABLE, Reply::Status(503));
        let version = channel(&world, None, "stable").await.unwrap();
        assert_eq!(version.to_string(), K3S);
    }
    for name in ["steady", "../channels/stable", ""] {
        let error = channel(&world, None, name).await.unwrap_err();
        assert!(matches!(error, Error::UnknownChannel { .. }), "{error}");
    }
}

#[tokio::test]
async fn a_mirror_answers_for_the_channels_stored_in_it_and_asks_nobody() {
    let world = world().await;
    let (mirror, report): (_, Report) = (world.location(), Arc::new(drop));
    for (name, version) in [("stable", K3S), ("latest", RKE2)] {
        let (channel, version) = ((Product::K3s, name), version.parse().unwrap());
        channels::store(&world.sources, &world.folder, channel, &version, &report)
            .await
            .unwrap();
    }
    let ask = |name| channel(&world, Some(&mirror), name);
    assert_eq!(ask("stable").await.unwrap().to_string(), K3S);
    let error = ask("latest").await.unwrap_err().to_string();
    assert!(error.contains("no version of k3s"), "{error}");
    let help = ask("v1.33").await.unwrap_err().help().unwrap();
    assert!(help.contains("--channel k3s/v1.33"), "{help}");
    assert_eq!(world.server.requests(), []);
}
