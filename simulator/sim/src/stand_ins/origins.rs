//! Which add-ons and distributions the mirror serves for real, and which as stand-ins.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use kedger_release::{Arch, PRODUCT_MINORS, Product, UpstreamChart, chart_path};
use semver::Version;

use super::cache::Cache;
use crate::arguments::Options;
use crate::report::Programs;

pub(crate) struct Origins {
    /// The user's own folders, which come before the stand-ins.
    overlays: Vec<PathBuf>,
    stand_ins: PathBuf,
    cache: Cache,
    /// The newest Kubernetes that was asked for.
    kubernetes: Version,
    /// The paths that the mirror has served.
    served: Mutex<BTreeSet<String>>,
}

impl Origins {
    pub(super) fn new(stand_ins: &Path, options: &Options, cache: Cache) -> Self {
        let newest = options.kubernetes_version.0.iter().max().cloned();
        Self {
            overlays: options.overlay.clone(),
            stand_ins: stand_ins.to_owned(),
            cache,
            kubernetes: newest.unwrap_or(Version::new(1, *PRODUCT_MINORS.end(), 0)),
            served: Mutex::default(),
        }
    }

    /// The folders that the mirror lays over the cache; the first wins.
    pub fn overlays(&self) -> Vec<PathBuf> {
        let all = self.overlays.iter().chain([&self.stand_ins]);
        all.cloned().collect()
    }

    /// Has each file noted that the mirror serves.
    pub fn around(self: &Arc<Self>, mirror: Router) -> Router {
        mirror.layer(from_fn_with_state(self.clone(), note))
    }

    /// Each program is judged by the versions that were fetched, so it may be in both lists. If
    /// none was, it is judged by what a cluster would have got.
    pub fn programs(&self) -> Programs {
        let mut programs = Programs::default();
        let mut add = |name, paths: Vec<String>, otherwise: bool| {
            let kinds = paths.iter().map(|path| self.is_real(path));
            for is_real in kinds.chain(paths.is_empty().then_some(otherwise)) {
                match is_real {
                    true => programs.real.insert(name),
                    false => programs.stand_ins.insert(name),
                };
            }
        };
        for chart in UpstreamChart::ALL {
            let pinned = chart_path(chart.name, chart.pin(&self.kubernetes));
            let served = self.served_as(&chart_path(chart.name, "*"));
            add(add_on(chart), served, self.is_real(&pinned));
        }
        for product in Product::ALL {
            let program = |arch| product.program().official_path("*", arch);
            let served = Arch::host().map(|arch| self.served_as(&program(arch)));
            let is_cached = self.cache.has_any_real(product);
            add(product.name(), served.unwrap_or_default(), is_cached);
        }
        programs
    }

    /// The paths that were served and fit a pattern with one `*`.
    fn served_as(&self, pattern: &str) -> Vec<String> {
        let (start, end) = pattern.split_once('*').unwrap_or((pattern, ""));
        let fits = |path: &&String| path.starts_with(start) && path.ends_with(end);
        self.served().iter().filter(fits).cloned().collect()
    }

    fn is_real(&self, path: &str) -> bool {
        let has = |folder: &PathBuf| folder.join(path).is_file();
        self.overlays.iter().any(has) || (!has(&self.stand_ins) && self.cache.has_file(path))
    }

    fn served(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.served.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The name that a manifest has for a chart.
fn add_on(chart: UpstreamChart) -> &'static str {
    match chart == UpstreamChart::CALICO {
        true => "calico",
        false => chart.name,
    }
}

async fn note(State(origins): State<Arc<Origins>>, request: Request, next: Next) -> Response {
    let path = request.uri().path().trim_start_matches('/');
    let path = path.replace("%2B", "+");
    let response = next.run(request).await;
    if response.status().is_success() {
        origins.served().insert(path);
    }
    response
}
