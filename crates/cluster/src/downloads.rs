//! Where a cluster's machines get Kubernetes from, and which builds of it.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kedger_cloud::Downloads;
use kedger_engine::{AfterFailure, Failure, Graph, Name, Progress, Work};
use kedger_mirror::{Builds, Location};
use kedger_release::{Arch, Component, Release};
use kedger_spec::Spec;
use semver::Version;
use tokio::time::Instant;

use crate::cluster::Cluster;
use crate::error::from_mirror;
use crate::record::Releases;
use crate::{Error, Kedger};

/// The way by which downloads reach machines.
pub(crate) enum Supply {
    /// Machines fetch them, from a mirror or else from the official hosts.
    Direct(Option<Location>),
    /// The cloud serves a mirror that the operator keeps on this computer.
    Folder(PathBuf),
    /// The cloud serves the cache, which is filled from a mirror or else from the official hosts.
    Cache(PathBuf, Option<Location>),
}

impl Supply {
    /// The folder that the cloud serves.
    pub fn folder(&self) -> Option<&Path> {
        match self {
            Self::Direct(_) => None,
            Self::Folder(folder) | Self::Cache(folder, _) => Some(folder),
        }
    }

    /// What the cloud is to serve.
    pub fn served<'r>(&self, releases: impl Iterator<Item = &'r Release>) -> Option<Downloads> {
        let files = releases.flat_map(|release| &release.files);
        let programs = files
            .filter(|(component, _)| {
                ![Component::Kubectl, Component::Rke2Images].contains(component)
            })
            .map(|(_, file)| file.clone());
        Some(Downloads {
            folder: self.folder()?.to_owned(),
            programs: programs.collect(),
            cache: kedger_node::setup::CACHE,
        })
    }

    /// The mirror that machines ask themselves.
    pub fn url(&self) -> Option<String> {
        match self {
            Self::Direct(Some(Location::Url(url))) => Some(url.to_string()),
            _ => None,
        }
    }

    /// Where this computer finds what machines download; `None` for the official hosts.
    pub fn source(&self) -> Option<Location> {
        match self {
            Self::Direct(mirror) => mirror.clone(),
            Self::Folder(folder) | Self::Cache(folder, _) => Some(Location::Folder(folder.clone())),
        }
    }

    /// Whether machines can get every file of the release this way.
    fn has(&self, release: &Release) -> bool {
        release.downloads().all(|download| match self {
            Self::Direct(mirror) => mirror.is_some() || download.official_url.is_some(),
            Self::Folder(folder) | Self::Cache(folder, _) => folder.join(&download.path).is_file(),
        })
    }

    async fn obtain(
        &self,
        version: &Version,
        arch: Arch,
        report: kedger_mirror::Report,
    ) -> Result<Release, kedger_mirror::Error> {
        match self {
            Self::Direct(mirror) => kedger_mirror::resolve(mirror.as_ref(), version, arch).await,
            Self::Folder(folder) => {
                kedger_mirror::resolve(Some(&Location::Folder(folder.clone())), version, arch).await
            }
            Self::Cache(folder, mirror) => {
                kedger_mirror::fill(folder, version, arch, mirror.as_ref(), Builds::Auto, report)
                    .await
            }
        }
    }

    /// The releases as far as they are known without downloading anything.
    pub async fn foresee(
        &self,
        version: &Version,
        architectures: &BTreeSet<Arch>,
        frozen: &Releases,
    ) -> Result<Releases, Failure> {
        let mut releases = Releases::new();
        for &arch in architectures {
            let mut release = frozen
                .get(&arch)
                .filter(|release| release.kubernetes == *version)
                .cloned();
            if let (None, Some(folder)) = (&release, self.folder()) {
                release = kedger_mirror::resolve(
                    Some(&Location::Folder(folder.to_owned())),
                    version,
                    arch,
                )
                .await
                .ok();
            }
            releases.insert(
                arch,
                release
                    .map_or_else(|| Release::outline(version, arch), Ok)
                    .map_err(Failure::permanent)?,
            );
        }
        Ok(releases)
    }
}

impl Kedger {
    pub(crate) fn mirror_of(&self, spec: &Spec) -> Result<Option<Location>, Error> {
        let named = self.mirror.as_ref().or(spec.file_repository.as_ref());
        Ok(named.map(|text| Location::parse(text)).transpose()?)
    }

    pub(crate) fn supply(&self, cluster: &Cluster) -> Result<Supply, Error> {
        Ok(match self.mirror_of(&cluster.spec)? {
            mirror if !cluster.provider.serves_downloads() => {
                Supply::Direct(mirror.map(for_machines).transpose()?)
            }
            Some(Location::Folder(folder)) => Supply::Folder(folder),
            mirror => Supply::Cache(kedger_mirror::cache_folder()?, mirror),
        })
    }

    /// Makes sure that machines can download a release: the frozen one, while it can be had.
    pub(crate) async fn provide(
        &self,
        supply: &Supply,
        version: &Version,
        architectures: &BTreeSet<Arch>,
        frozen: &Releases,
        deadline: Instant,
    ) -> Result<Releases, Error> {
        let mut graph = Graph::new();
        let mut handles = Vec::new();
        for &arch in architectures {
            let frozen = frozen
                .get(&arch)
                .filter(|release| release.kubernetes == *version);
            let work = Work::new(move |(), progress| async move {
                let release = supply
                    .obtain(version, arch, self.relay(progress))
                    .await
                    .map_err(|error| from_mirror(&error))?;
                if frozen.is_some_and(|frozen| *frozen != release) {
                    self.note(format!("the {arch} builds that this cluster began with are no longer to be had; new machines get others"));
                }
                Ok(release)
            });
            handles.push(match frozen.filter(|release| supply.has(release)) {
                Some(release) => graph.given((), release.clone()),
                None => graph.wait(
                    Name::new("downloads", format!("Kubernetes {version} {arch}")),
                    (),
                    work,
                ),
            });
        }
        self.run(graph, deadline, AfterFailure::Stop).await?;
        Ok(handles
            .iter()
            .filter_map(|handle| handle.known())
            .map(|release| (release.arch, release.clone()))
            .collect())
    }

    fn relay(&self, progress: Progress) -> kedger_mirror::Report {
        let kedger = self.clone();
        Arc::new(move |event| match event {
            kedger_mirror::Event::Fetching(what) => progress.status(what),
            kedger_mirror::Event::Warning(text) => kedger.note(text),
        })
    }
}

/// Refuses a mirror that machines in a cloud cannot, or must not, be told to use.
fn for_machines(mirror: Location) -> Result<Location, Failure> {
    let is_loopback = |host: &str| {
        host == "localhost"
            || host
                .trim_matches(['[', ']'])
                .parse()
                .is_ok_and(|address: IpAddr| address.is_loopback())
    };
    let (cause, help) = match &mirror {
        Location::Url(url) if url.password().is_some() || !url.username().is_empty() => (
            "needs a login, which user data must not hold",
            "let the mirror admit machines by their addresses",
        ),
        Location::Url(url) if !url.host_str().is_some_and(is_loopback) => return Ok(mirror),
        _ => (
            "is on this computer, where a cloud's machines cannot reach it",
            "serve it over HTTPS, and give that address",
        ),
    };
    Err(Failure::permanent(format!("the mirror {mirror} {cause}")).help(help))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn machines_are_sent_only_to_a_mirror_that_they_can_reach_without_a_secret() {
        let verdict = |text| {
            for_machines(Location::parse(text).unwrap())
                .map(drop)
                .map_err(|failure| failure.message)
        };
        assert_eq!(verdict("https://mirror.example.org/kedger"), Ok(()));
        for near in [
            "/srv/mirror",
            "http://localhost:8080",
            "http://127.0.0.1",
            "http://[::1]",
        ] {
            assert!(
                verdict(near).unwrap_err().contains("on this computer"),
                "{near}"
            );
        }
        let refusal = verdict("https://me:hunter2@mirror.example.org").unwrap_err();
        assert!(
            refusal.contains("login") && !refusal.contains("hunter2"),
            "{refusal}"
        );
    }
}
