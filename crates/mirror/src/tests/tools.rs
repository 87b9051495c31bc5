//! Helm, age and charts.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use kedger_release::{Arch, Download, Origin, Platform, Tool};

use super::server::Reply;
use super::world::World;
use crate::checksum::{base_name, of_bytes};
use crate::index::INDEX_FILE;
use crate::{Builds, Error, Location, Report, Result, charts, tools};

const HELM: Tool = Tool::Helm(Platform::Linux(Arch::Amd64));
const CHART: (&str, &str) = ("cilium", "1.2.3");

fn silent() -> Report {
    Arc::new(drop)
}

async fn world(served: &str) -> World {
    let mut world = World::new().await;
    world.sources.pinned_sum = |path| {
        path.starts_with("helm/")
            .then(|| &*of_bytes(b"helm").leak())
    };
    let address = format!("get.helm.sh/{}", base_name(&HELM.official().path));
    world.server.set(&address, Reply::Body(served.into()));
    world
}

async fn fill(world: &World, folder: &Path, upstream: Option<&Location>) -> Result<Download> {
    tools::fill(
        &world.sources,
        folder,
        HELM,
        upstream,
        Builds::Auto,
        &silent(),
    )
    .await
}

#[tokio::test]
async fn helm_is_fetched_once_and_outlasts_the_adding_of_a_release() {
    let mut world = world("helm").await;
    let file = fill(&world, &world.folder, None).await.unwrap();
    assert_eq!(file.origin, Origin::Official);
    world.fill(Builds::Packages).await.unwrap();
    world.cut_off();
    assert_eq!(fill(&world, &world.folder, None).await.unwrap(), file);
}

#[tokio::test]
async fn a_helm_with_another_sum_is_refused() {
    let world = world("something else").await;
    let error = fill(&world, &world.folder, None).await.unwrap_err();
    assert!(matches!(error, Error::Mismatch { .. }), "{error}");
    assert!(!world.folder.join(HELM.official().path).exists());
}

#[tokio::test]
async fn a_packaged_helm_stands_in_and_can_be_copied_from_its_mirror() {
    let mut world = world("helm").await;
    world.cut_off();
    let file = fill(&world, &world.folder, None).await.unwrap();
    assert_eq!(file.origin, Origin::CondaForge);
    let cache = tempfile::tempdir().unwrap();
    let copy = fill(&world, cache.path(), Some(&world.location())).await;
    assert_eq!(copy.unwrap(), file);
}

#[tokio::test]
async fn an_index_without_helm_is_read_and_its_mirror_is_said_to_lack_it() {
    let world = world("helm").await;
    world.fill(Builds::Packages).await.unwrap();
    let index = fs::read_to_string(world.folder.join(INDEX_FILE)).unwrap();
    assert!(!index.contains("helm"));
    let cache = tempfile::tempdir().unwrap();
    let outcome = fill(&world, cache.path(), Some(&world.location())).await;
    assert!(matches!(outcome, Err(Error::NoTool { .. })), "{outcome:?}");
}

async fn fill_age(
    world: &World,
    folder: &Path,
    arch: Arch,
    upstream: Option<&Location>,
) -> Result<Download> {
    tools::fill(
        &world.sources,
        folder,
        Tool::Age(arch),
        upstream,
        Builds::Auto,
        &silent(),
    )
    .await
}

#[tokio::test]
async fn age_is_kept_for_each_architecture_and_refused_with_another_sum() {
    let mut world = World::new().await;
    world.sources.pinned_sum = |path| {
        path.contains("/age/")
            .then(|| &*of_bytes(path.as_bytes()).leak())
    };
    let mut files = Vec::new();
    for arch in Arch::ALL {
        let path = Tool::Age(arch).official().path;
        let address = format!("github.com/{path}");
        world.server.set(&address, Reply::Body("other".into()));
        let outcome = fill_age(&world, &world.folder, arch, None).await;
        assert!(
            matches!(outcome, Err(Error::Mismatch { .. })),
            "{outcome:?}"
        );
        world.server.set(&address, Reply::Body(path.into()));
        files.push(fill_age(&world, &world.folder, arch, None).await.unwrap());
    }
    world.fill(Builds::Packages).await.unwrap();
    world.cut_off();
    for (arch, file) in Arch::ALL.into_iter().zip(files) {
        assert_eq!(
            fill_age(&world, &world.folder, arch, None).await.unwrap(),
            file
        );
    }
}

#[tokio::test]
async fn a_mirror_without_age_says_to_fill_it_again_and_then_supplies_it() {
    let (mut world, cache) = (World::new().await, tempfile::tempdir().unwrap());
    world.fill(Builds::Packages).await.unwrap();
    world.cut_off();
    let mirror = world.location();
    let copy = || fill_age(&world, cache.path(), Arch::Amd64, Some(&mirror));
    let error = copy().await.unwrap_err();
    assert!(error.to_string().contains("has no age"), "{error}");
    assert!(error.help().unwrap().contains("--arch amd64` again"));

    let file = fill_age(&world, &world.folder, Arch::Amd64, None)
        .await
        .unwrap();
    assert_eq!(file.path, "debian/age/1.2.1-1_b5/amd64/age");
    assert_eq!(copy().await.unwrap(), file);
}

#[tokio::test]
async fn a_stored_chart_comes_back_unless_it_has_changed() {
    let (world, scratch) = (World::new().await, tempfile::tempdir().unwrap());
    let (archive, copy) = (scratch.path().join("a"), scratch.path().join("b"));
    let mirror = world.location();
    let fetch = || charts::fetch(&world.sources, &mirror, CHART, &copy);
    assert!(matches!(fetch().await, Err(Error::NoChart { .. })));

    fs::write(&archive, "chart").unwrap();
    let stored = charts::store(&world.sources, &world.folder, CHART, &archive, &silent()).await;
    stored.unwrap();
    fetch().await.unwrap();
    assert_eq!(fs::read(&copy).unwrap(), b"chart");

    fs::write(world.folder.join("charts/cilium-1.2.3.tgz"), "other").unwrap();
    assert!(matches!(fetch().await, Err(Error::Mismatch { .. })));
}
