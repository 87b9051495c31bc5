//! The mirror: kedger's download cache over HTTP, with other folders laid over it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use kedger_mirror::{Builds, Event, Location, Report, cache_folder};
use kedger_release::{Arch, Platform, Product, Tool};
use semver::Version;
use tower::ServiceExt;
use tower_http::services::ServeDir;

use super::{Tell, programs};

/// Large, so that nearly all the work of sending a program is the kernel's.
const CHUNK: usize = 1 << 20;

/// Makes the cache hold these releases, and Helm and age to go with them.
pub(super) async fn fill(versions: &[Version], tell: Tell) -> Result<()> {
    let upstream = std::env::var("KEDGER_MIRROR").ok();
    let upstream = upstream.filter(|text| !text.is_empty());
    let upstream = upstream.as_deref().map(Location::parse).transpose()?;
    let builds = match programs::on_path("micromamba") {
        Some(_) => Builds::Packages,
        None => Builds::Auto,
    };
    let report: Report = Arc::new(move |event| match event {
        Event::Fetching(what) => tell(&format!("fetching {what}")),
        Event::Warning(warning) => tell(&warning),
    });
    let (cache, upstream) = (cache_folder()?, upstream.as_ref());
    // k3s and rke2 are never fetched: the cache has them, or they get stand-ins.
    for version in versions.iter().filter(|it| Product::of(it).is_none()) {
        let arch = Arch::host().context("Kubernetes does not run on this processor")?;
        let filled = kedger_mirror::fill(&cache, version, arch, upstream, builds, report.clone());
        filled.await.with_context(|| {
            format!("cannot put {version} in the mirror (--kubernetes-version chooses others)")
        })?;
    }
    let tools = [
        Platform::host().map(Tool::Helm),
        Arch::host().map(Tool::Age),
    ];
    for tool in tools.into_iter().flatten().filter(|_| !versions.is_empty()) {
        let filled = kedger_mirror::fill_tool(&cache, tool, upstream, builds, report.clone());
        filled
            .await
            .with_context(|| format!("cannot put {tool} in the mirror"))?;
    }
    Ok(())
}

/// Serves each file from the first of `overlays` that has it, or else from the cache.
pub(super) fn router(overlays: &[PathBuf]) -> Result<Router> {
    for overlay in overlays {
        ensure!(
            overlay.is_dir(),
            "the overlay {} is no folder",
            overlay.display()
        );
    }
    let folders = overlays.iter().cloned().chain([cache_folder()?]);
    let layers = folders.map(|folder| ServeDir::new(folder).with_buf_chunk_size(CHUNK));
    Ok(Router::new().fallback(send).with_state(layers.collect()))
}

/// Paper machines download nothing, so their mirror can stand for every version and processor: it
/// hides its index, which would list the few that it has, and answers for any checksum file.
pub(super) fn for_any_release(mirror: Router) -> Router {
    mirror.layer(from_fn(|request: Request, next: Next| async move {
        let path = request.uri().path().to_ascii_lowercase();
        if path == "/kedger-index.json" {
            return StatusCode::NOT_FOUND.into_response();
        }
        let response = next.run(request).await;
        let is_checksum = ["sha256", "sha256sum", "sha256sums", "64.txt"]
            .iter()
            .any(|end| path.ends_with(end));
        if is_checksum && response.status() == StatusCode::NOT_FOUND {
            return "0".repeat(64).into_response();
        }
        response
    }))
}

async fn send(State(layers): State<Vec<ServeDir>>, request: Request) -> Response {
    let (head, _) = request.into_parts();
    for layer in layers {
        let Ok(response) = layer.oneshot(Request::from_parts(head.clone(), ())).await;
        if response.status() != StatusCode::NOT_FOUND {
            return response.into_response();
        }
    }
    StatusCode::NOT_FOUND.into_response()
}
