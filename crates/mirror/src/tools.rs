//! Helm and age in a mirror folder, one build for each platform.

use std::path::Path;

use kedger_release::{Download, Origin, Platform, Tool};

use crate::fill::{Filling, Order};
use crate::folder::Folder;
use crate::index::Index;
use crate::sources::Sources;
use crate::{Builds, Error, Location, Report, Result, packages};

pub(crate) async fn fill(
    sources: &Sources,
    root: &Path,
    tool: Tool,
    upstream: Option<&Location>,
    builds: Builds,
    report: &Report,
) -> Result<Download> {
    let root = std::path::absolute(root).map_err(Error::io("find", root))?;
    let held = |index: &Index| {
        let file = index.tool(tool)?;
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
    let (Platform::Linux(arch) | Platform::MacOs(arch)) = tool.platform();
    let version = tool.version();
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
    let file = fetch(&filling, tool).await?;
    filling.folder.record_tool(tool, &file).await?;
    Ok(file)
}

async fn fetch(filling: &Filling<'_>, tool: Tool) -> Result<Download> {
    let is_packaged = matches!(tool.platform(), Platform::Linux(_));
    match (filling.order.upstream, filling.order.builds) {
        (Some(upstream), _) => copy(filling, tool, upstream).await,
        (None, Builds::Packages) if is_packaged => packages::tool(filling, tool).await,
        (None, builds) => match official(filling, tool).await {
            Err(error @ Error::Unreachable { .. }) if builds == Builds::Auto && is_packaged => {
                filling.warn(format!(
                    "{error}; using a packaged {} instead",
                    tool.program()
                ));
                packages::tool(filling, tool).await
            }
            outcome => outcome,
        },
    }
}

async fn official(filling: &Filling<'_>, tool: Tool) -> Result<Download> {
    let file = outline(filling.sources, tool);
    let address = file.official_url.as_deref().unwrap_or_default();
    let from = Location::Url(filling.sources.official(address)?);
    filling.download(tool.to_string(), &file, from).await?;
    Ok(file)
}

/// A mirror whose index does not list the tool may still have the official file, whose sum is pinned.
async fn copy(filling: &Filling<'_>, tool: Tool, upstream: &Location) -> Result<Download> {
    let index = Index::read(filling.sources, upstream).await?;
    let listed = index.as_ref().and_then(|index| index.tool(tool));
    let file = match listed.filter(|_| filling.order.builds != Builds::Official) {
        Some(file) => file.clone(),
        None => outline(filling.sources, tool),
    };
    let from = upstream.join(&file.path);
    match filling.download(tool.to_string(), &file, from).await {
        // An S3 bucket that cannot be listed answers 403 for what it does not have.
        Err(Error::NotFound { .. } | Error::Status { status: 403, .. }) => Err(Error::NoTool {
            mirror: upstream.to_string(),
            tool,
        }),
        outcome => outcome.map(|()| file),
    }
}

fn outline(sources: &Sources, tool: Tool) -> Download {
    let file = tool.official();
    let sum = (sources.pinned_sum)(&file.path).unwrap_or_default();
    Download {
        sha256: sum.to_owned(),
        ..file
    }
}
