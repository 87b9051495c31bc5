//! Helm in a mirror folder, one build for each platform.

use std::path::Path;

use kedger_release::{Download, HELM_VERSION, Origin, Platform};

use crate::fill::{Filling, Order};
use crate::folder::Folder;
use crate::index::Index;
use crate::sources::Sources;
use crate::{Builds, Error, Location, Report, Result, packages};

pub(crate) async fn fill(
    sources: &Sources,
    root: &Path,
    platform: Platform,
    upstream: Option<&Location>,
    builds: Builds,
    report: &Report,
) -> Result<Download> {
    let root = std::path::absolute(root).map_err(Error::io("find", root))?;
    let held = |index: &Index| {
        let file = index.helm(platform)?;
        let builds_do = builds != Builds::Official || file.origin == Origin::Official;
        (builds_do && index.holds(&root, file)).then(|| file.clone())
    };
    let index = Index::read(sources, &Location::Folder(root.clone())).await?;
    if let Some(file) = index.as_ref().and_then(held) {
        return Ok(file);
    }
    let folder = Folder::open(sources, &root, report).await?;
    if let Some(file) = held(&*folder.index().await) {
        return Ok(file);
    }
    let (Platform::Linux(arch) | Platform::MacOs(arch)) = platform;
    let version = HELM_VERSION;
    let order = Order {
        version: &version,
        arch,
        upstream,
        builds,
    };
    let filling = Filling {
        sources,
        folder,
        order,
        report,
    };
    let file = fetch(&filling, platform).await?;
    filling.folder.record_helm(platform, &file).await?;
    Ok(file)
}

async fn fetch(filling: &Filling<'_>, platform: Platform) -> Result<Download> {
    let is_packaged = matches!(platform, Platform::Linux(_));
    match (filling.order.upstream, filling.order.builds) {
        (Some(upstream), _) => copy(filling, platform, upstream).await,
        (None, Builds::Packages) if is_packaged => packages::helm(filling).await,
        (None, builds) => match official(filling, platform).await {
            Err(error @ Error::Unreachable { .. }) if builds == Builds::Auto && is_packaged => {
                filling.warn(format!("{error}; using conda-forge's Helm instead"));
                packages::helm(filling).await
            }
            outcome => outcome,
        },
    }
}

async fn official(filling: &Filling<'_>, platform: Platform) -> Result<Download> {
    let file = outline(filling.sources, platform);
    let address = file.official_url.as_deref().unwrap_or_default();
    let from = Location::Url(filling.sources.official(address)?);
    filling.download(name(platform), &file, from).await?;
    Ok(file)
}

/// A mirror that lists no Helm may still have the official file, whose sum is pinned.
async fn copy(filling: &Filling<'_>, platform: Platform, upstream: &Location) -> Result<Download> {
    let index = Index::read(filling.sources, upstream).await?;
    let listed = index.as_ref().and_then(|index| index.helm(platform));
    let file = match listed.filter(|_| filling.order.builds != Builds::Official) {
        Some(file) => file.clone(),
        None => outline(filling.sources, platform),
    };
    let from = upstream.join(&file.path);
    match filling.download(name(platform), &file, from).await {
        Err(Error::NotFound { .. }) => Err(Error::NoHelm {
            mirror: upstream.to_string(),
            platform,
        }),
        outcome => outcome.map(|()| file),
    }
}

fn outline(sources: &Sources, platform: Platform) -> Download {
    let file = platform.helm();
    let sum = (sources.pinned_sum)(&file.path).unwrap_or_default();
    Download {
        sha256: sum.to_owned(),
        ..file
    }
}

fn name(platform: Platform) -> String {
    format!("Helm {HELM_VERSION} for {platform}")
}
