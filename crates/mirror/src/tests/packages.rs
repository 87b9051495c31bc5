use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use kedger_release::{Arch, Component, ImageRole, Origin, Release};
use semver::Version;

use super::world::{VERSION, World, order, untar};
use crate::fill::Order;
use crate::folder::blocking;
use crate::{Builds, Error};

fn of_version(version: &Version) -> Order<'_> {
    Order {
        version,
        builds: Builds::Packages,
        ..order()
    }
}

fn assert_archives_hold_their_members(folder: &Path, release: &Release) {
    for file in release
        .files
        .values()
        .filter(|file| !file.members.is_empty())
    {
        let listed = Command::new("tar")
            .arg("-tf")
            .arg(folder.join(&file.path))
            .output()
            .unwrap();
        assert!(listed.status.success());
        assert_eq!(
            String::from_utf8(listed.stdout).unwrap(),
            file.members.join("\n") + "\n"
        );
    }
}

#[tokio::test]
async fn packages_take_the_official_shapes_under_their_true_versions() {
    let world = World::new().await;
    let release = world.fill(Builds::Packages).await.unwrap();
    assert_eq!(world.server.requests(), []);
    assert_archives_hold_their_members(&world.folder, &release);
    let file = &release.files[&Component::Containerd];
    assert_eq!(
        (file.version.as_str(), file.origin),
        ("1.7.24", Origin::Debian)
    );
    assert_eq!(
        file.path,
        "debian/containerd/1.7.24_ds1-6_deb13u1/amd64/containerd-1.7.24-linux-amd64.tar"
    );
    let programs = untar(File::open(world.folder.join(&file.path)).unwrap());
    assert!(programs["bin/ctr"].ends_with(b" ctr"));
    assert_eq!(
        release.images[&ImageRole::Probe].reference,
        "kedger.invalid/probe:1.37.0-6_b3"
    );
}

/// Clusters hold these sums. If this fails, their machines cannot be replaced from a new cache.
#[tokio::test]
async fn the_same_packages_give_the_same_sums_in_every_kedger() {
    let release = World::new().await.fill(Builds::Packages).await.unwrap();
    let sums: String = release
        .downloads()
        .map(|file| file.sha256.as_str())
        .collect();
    assert_eq!(
        crate::checksum::of_bytes(sums.as_bytes()),
        "dcab40147bb9affec5f0990d5f7f256014ba4cc4522e3d4196e1b79c729a9210"
    );
}

#[tokio::test]
async fn a_second_version_fetches_only_kubernetes_and_a_lost_file_only_its_package() {
    let world = World::new().await;
    let calls = world.sources.programs.join("calls");
    let first = world.fill(Builds::Packages).await.unwrap();
    fs::remove_file(&calls).unwrap();
    let second = world
        .fill_with(of_version(&Version::new(1, 33, 4)))
        .await
        .unwrap();
    assert_eq!(second.files[&Component::Kubelet].version, "1.33.4");
    assert_eq!(second.images, first.images);
    let called = fs::read_to_string(&calls).unwrap();
    assert!(
        !called.contains("mmdebstrap") && !called.contains("coredns"),
        "{called}"
    );

    fs::remove_file(&calls).unwrap();
    fs::remove_file(world.folder.join(&first.files[&Component::Runc].path)).unwrap();
    assert_eq!(world.fill(Builds::Auto).await.unwrap(), first);
    let called = fs::read_to_string(&calls).unwrap();
    assert!(
        called.contains("--include=runc ") && !called.contains("micromamba"),
        "{called}"
    );
}

#[tokio::test]
async fn a_version_that_is_not_packaged_lists_those_that_are() {
    let world = World::new().await;
    let error = world
        .fill_with(of_version(&Version::new(1, 30, 0)))
        .await
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "conda-forge has no Kubernetes 1.30.0 for amd64; it has 1.33.4, 1.34.3"
    );
}

#[tokio::test]
async fn a_missing_tool_is_named_with_how_to_get_it() {
    for tool in ["micromamba", "mmdebstrap"] {
        let world = World::new().await;
        fs::remove_file(world.sources.programs.join(tool)).unwrap();
        let error = world.fill(Builds::Packages).await.unwrap_err();
        assert!(matches!(error, Error::NoProgram { program, .. } if program == tool));
        assert!(error.help().unwrap().contains(&format!("install {tool}")));
    }
}

#[tokio::test]
async fn a_program_that_needs_a_loader_gets_no_image() {
    let world = World::new().await;
    fs::write(world.sources.programs.join("dynamic"), "").unwrap();
    let error = world.fill(Builds::Packages).await.unwrap_err();
    assert!(error.to_string().contains("not static"), "{error}");
}

#[tokio::test]
async fn a_cancelled_fill_kills_the_tools_children_and_frees_the_folder() {
    let world = World::new().await;
    let fifo = world.sources.programs.join("hang");
    assert!(
        Command::new("mkfifo")
            .arg(&fifo)
            .status()
            .unwrap()
            .success()
    );
    let path = fifo.clone();
    let mut held_by_child = tokio::select! {
        outcome = world.fill(Builds::Packages) => panic!("the fill ended: {outcome:?}"),
        opened = blocking(move || File::open(path)) => opened.unwrap(),
    };
    assert_eq!(held_by_child.read(&mut [0]).unwrap(), 0);
    fs::remove_file(fifo).unwrap();
    world.fill(Builds::Packages).await.unwrap();
    assert!(!world.has_leftovers());
}

#[tokio::test]
#[ignore = "downloads from Debian and conda-forge"]
async fn real_packages_give_the_same_release_twice() {
    let (arch, mut releases) = (Arch::host().unwrap(), Vec::new());
    for _ in 0..2 {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path();
        let fill = crate::fill(
            folder,
            &VERSION,
            arch,
            None,
            Builds::Packages,
            Arc::new(drop),
        )
        .await;
        let release = fill.unwrap();
        assert_archives_hold_their_members(folder, &release);
        assert!(
            crate::verify(folder, release.downloads())
                .await
                .unwrap()
                .is_empty()
        );
        releases.push(release);
    }
    assert_eq!(releases[0], releases[1]);
}
