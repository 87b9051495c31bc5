//! Fetches Helm and charts.

use std::path::{Path, PathBuf};

use kedger_addons::Reference;
use kedger_cloud::Chart;
use kedger_engine::{Failure, FailureKind};
use kedger_mirror::{Location, Report};
use kedger_release::{Platform, UpstreamChart, chart_path};
use kedger_remote::helm::{Helm, HelmError};
use kedger_remote::kubernetes::Address;
use semver::Version;
use tokio::sync::OnceCell;

use crate::error::from_mirror;

/// Helm, which is fetched when it is first needed, and the charts that it fetches.
pub struct Charts {
    /// The clouds whose add-ons' values the charts are rendered with.
    pub(crate) providers: crate::Providers,
    mirror: Option<Location>,
    report: Report,
    helm: OnceCell<Helm>,
}

impl crate::Kedger {
    pub(crate) fn charts(&self, spec: &kedger_spec::Spec) -> Result<Charts, crate::Error> {
        let kedger = self.clone();
        let report = std::sync::Arc::new(move |event| match event {
            kedger_mirror::Event::Fetching(what) => kedger.note(format!("fetching {what}")),
            kedger_mirror::Event::Warning(text) => kedger.note(text),
        });
        Ok(Charts::new(
            self.dependencies.providers,
            self.mirror_of(spec)?,
            report,
        ))
    }
}

impl Charts {
    /// With a mirror, Helm and the upstream charts come only from there.
    pub fn new(providers: crate::Providers, mirror: Option<Location>, report: Report) -> Self {
        Self {
            providers,
            mirror,
            report,
            helm: OnceCell::new(),
        }
    }

    /// Adds to a mirror the missing charts that are pinned for a Kubernetes version, and returns each
    /// chart's name, version and outcome. Without `may_fetch`, it returns only those already there.
    pub async fn store(
        &self,
        folder: &Path,
        kubernetes: &Version,
        may_fetch: bool,
    ) -> Vec<(&'static str, &'static str, Result<(), Failure>)> {
        let mut outcomes = Vec::new();
        for chart in UpstreamChart::ALL {
            if !chart.serves(kubernetes) {
                continue;
            }
            let version = chart.pin(kubernetes);
            let is_there = |name: &&str| folder.join(chart_path(name, version)).is_file();
            for name in chart.parts(version).filter(|it| may_fetch || is_there(it)) {
                let outcome = self
                    .store_one(folder, chart.repository, name, version)
                    .await;
                outcomes.push((name, version, outcome));
            }
        }
        outcomes
    }

    async fn store_one(
        &self,
        folder: &Path,
        repository: &str,
        name: &str,
        version: &str,
    ) -> Result<(), Failure> {
        let own = Location::Folder(folder.to_owned());
        if self.copy(&own, name, version).await.is_ok() {
            return Ok(());
        }
        let archive = self.of_upstream(repository, name, version).await?;
        let storing =
            kedger_mirror::store_chart(folder, name, version, &archive, self.report.clone());
        storing.await.map_err(|error| from_mirror(&error))
    }

    pub(crate) async fn helm(&self) -> Result<&Helm, Failure> {
        let fetching = || async {
            let unknown = || Failure::permanent("kedger has no Helm build for this platform");
            let platform = Platform::host().ok_or_else(unknown)?;
            let program = self
                .program(platform)
                .await
                .map_err(|error| from_mirror(&error))?;
            Helm::new(program).map_err(Failure::permanent)
        };
        self.helm.get_or_try_init(fetching).await
    }

    /// The archive of a built-in chart, from the mirror if there is one.
    pub(crate) async fn of_upstream(
        &self,
        repository: &str,
        name: &str,
        version: &str,
    ) -> Result<PathBuf, Failure> {
        match &self.mirror {
            Some(mirror) => self.copy(mirror, name, version).await,
            None => self.pull(repository, name, version).await,
        }
    }

    /// The archive of a chart that the operator has listed, which no mirror has.
    pub(crate) async fn of_user(&self, chart: &Chart) -> Result<PathBuf, Failure> {
        self.pull(&chart.repository, &chart.name, &chart.version)
            .await
    }

    async fn pull(&self, repository: &str, name: &str, version: &str) -> Result<PathBuf, Failure> {
        let pulling = self.helm().await?.pull(repository, name, version);
        pulling.await.map_err(|error| {
            Failure::permanent(format!(
                "cannot fetch the chart {name} {version} from {repository}"
            ))
            .with("evidence", error)
            .help("check the name, the version, the network and HTTPS_PROXY")
        })
    }

    /// Charts are not cached: two mirrors may hold different ones under one name.
    pub(crate) async fn copy(
        &self,
        mirror: &Location,
        name: &str,
        version: &str,
    ) -> Result<PathBuf, Failure> {
        let scratch = self.helm().await?.scratch().map_err(Failure::permanent)?;
        let archive = scratch.join("chart.tgz");
        let fetching = kedger_mirror::fetch_chart(mirror, name, version, &archive);
        fetching.await.map_err(|error| from_mirror(&error))?;
        Ok(archive)
    }

    async fn program(&self, platform: Platform) -> Result<PathBuf, kedger_mirror::Error> {
        let helm = kedger_release::Tool::Helm(platform);
        kedger_mirror::cached_tool(helm, self.mirror.as_ref(), self.report.clone()).await
    }
}

/// `doing` completes "Helm cannot ...".
pub(crate) fn from_helm(doing: &str, error: HelmError) -> Failure {
    let kind = match error.is_transient() {
        true => FailureKind::Transient,
        false => FailureKind::Permanent,
    };
    Failure::new(kind, format!("Helm cannot {doing}")).with("evidence", error)
}

/// An object's address in the Kubernetes API.
pub(crate) fn address(object: &Reference) -> Address<'_> {
    Address {
        api_version: &object.api_version,
        kind: &object.kind,
        namespace: &object.namespace,
        name: &object.name,
    }
}
