//! Where a cluster's machines get Kubernetes from, and which builds of it.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kedger_cloud::Downloads;
use kedger_engine::{AfterFailure, Failure, Graph, Name, Progress, Work};
use kedger_mirror::{Builds, Location, Program, Report};
use kedger_plan::state::Releases;
use kedger_release::{Arch, Component, Download, NamedVersions, Origin, Release};
use kedger_spec::Spec;
use semver::Version;
use tokio::time::Instant;

use crate::cluster::Cluster;
use crate::error::from_mirror;
use crate::{Error, Kedger};

/// How downloads reach machines.
pub(crate) enum DownloadSource {
    /// Machines fetch them, from a mirror or else from the official hosts.
    Direct(Option<Location>),
    /// The cloud serves a mirror that the operator keeps on this computer.
    Folder(PathBuf),
    /// The cloud serves the cache, which is filled from a mirror or else from the official hosts.
    Cache(PathBuf, Option<Location>),
}

/// The releases that are wanted.
pub(crate) struct Order {
    pub version: Version,
    pub named: NamedVersions,
    /// Whether today's pins replace the builds that the state records for this same version.
    pub takes_pins: bool,
}

impl Order {
    pub fn of(spec: &Spec) -> Self {
        let programs = &spec.program_versions;
        let named = [
            (Component::Containerd, &programs.containerd),
            (Component::Runc, &programs.runc),
            (Component::Etcd, &programs.etcd),
        ];
        let named = named.into_iter();
        let named = named.filter_map(|(component, version)| Some((component, version.clone()?)));
        Self {
            version: spec.kubernetes_version.clone(),
            named: NamedVersions(named.collect()),
            takes_pins: false,
        }
    }
}

/// How much work a lookup of a release may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LookupDepth {
    /// Nothing is asked over the network, so the result may be an outline.
    Offline,
    /// Versions and sums are looked up.
    Resolve,
    /// Machines can download it afterwards.
    Download,
}

impl DownloadSource {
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
            .filter(|(component, _)| **component != Component::Rke2Images)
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

    /// Whether machines can get the file this way.
    pub fn has(&self, download: &Download) -> bool {
        let is_there = match self {
            Self::Direct(mirror) => mirror.is_some() || download.official_url.is_some(),
            Self::Folder(folder) | Self::Cache(folder, _) => folder.join(&download.path).is_file(),
        };
        is_there && !download.sha256.is_empty()
    }

    /// Refuses a mirror whose archives are not the release's images.
    async fn check_images(&self, release: &Release) -> Result<(), kedger_mirror::Error> {
        let is_own = matches!(self, Self::Cache(_, None));
        let Some(mirror) = &self.source().filter(|_| !is_own) else {
            return Ok(());
        };
        let checks = release.images.values().map(|image| async move {
            let Some(archive) = &image.archive else {
                return Ok(());
            };
            kedger_mirror::check_image(mirror, &image.reference.parse()?, release.arch, archive)
                .await
        });
        futures::future::try_join_all(checks).await.map(drop)
    }

    /// The pinned release, if it matches the request and is still available.
    fn pinned<'r>(
        &self,
        order: &Order,
        effort: LookupDepth,
        pinned: Option<&'r Release>,
    ) -> Option<&'r Release> {
        pinned.filter(|release| {
            release.kubernetes == order.version
                && !order.takes_pins
                && !order.named.would_change(release)
                && (effort != LookupDepth::Download
                    || release.downloads().all(|file| self.has(file)))
        })
    }

    /// The requested release, keeping those of the cluster's current programs that must not change.
    async fn select(
        &self,
        (order, arch, effort): (&Order, Arch, LookupDepth),
        pinned: Option<&Release>,
        report: &Report,
    ) -> Result<Release, kedger_mirror::Error> {
        if let Some(release) = self.pinned(order, effort, pinned) {
            return Ok(release.clone());
        }
        let can_keep = |file: &Download| effort != LookupDepth::Download || self.has(file);
        let offered = self.release(&order.version, arch, effort, report).await?;
        // An upgrade that is rolled back keeps nothing of the later release.
        let pinned = pinned.filter(|release| release.kubernetes <= order.version);
        let same = pinned.filter(|release| release.kubernetes == order.version);
        let kept = same.filter(|_| !order.takes_pins);
        let whole = kept.filter(|release| release.downloads().all(can_keep));
        let mut release = whole.unwrap_or(&offered).clone();
        release.named.clear();
        for component in NamedVersions::COMPONENTS {
            let Some(default) = offered.files.get(&component) else {
                continue;
            };
            let had = pinned.filter(|release| !order.named.has_dropped(component, release));
            let had = had.and_then(|release| release.files.get(&component));
            // A program stays while nobody asks for another, and an upgrade never downgrades it.
            let stays = had.filter(|had| {
                (kept.is_some() || had.is_newer_than(&default.version))
                    && (can_keep(had) || had.origin == Origin::Official)
            });
            let version = match order.named.applied(component, &order.version) {
                Some(named) => named.to_string(),
                None => stays.unwrap_or(default).version.clone(),
            };
            let at_hand = had.filter(|had| can_keep(had)).into_iter().chain([default]);
            let file = match at_hand.into_iter().find(|file| file.version == version) {
                Some(file) => file.clone(),
                None => {
                    let program = Program {
                        component,
                        version: &version,
                        arch,
                    };
                    self.program(program, effort, report).await?
                }
            };
            release.files.insert(component, file);
            let is_named = order.named.applied(component, &order.version).is_some()
                || stays
                    .and(pinned)
                    .is_some_and(|it| it.named.contains(&component));
            release.named.extend(is_named.then_some(component));
        }
        // Other builds of the same versions are no upgrade.
        let is_as_good = |same: &&Release| {
            order.takes_pins && same.changes(&release).is_empty() && same.downloads().all(can_keep)
        };
        Ok(same.filter(is_as_good).cloned().unwrap_or(release))
    }

    /// The release of the pins, or the one that the mirror has.
    async fn release(
        &self,
        version: &Version,
        arch: Arch,
        effort: LookupDepth,
        report: &Report,
    ) -> Result<Release, kedger_mirror::Error> {
        let source = self.source();
        let resolving = kedger_mirror::resolve(source.as_ref(), version, arch);
        let outline = || Ok(Release::outline(version, arch)?);
        match (self, effort) {
            (Self::Direct(_), LookupDepth::Offline) => outline(),
            (Self::Folder(_), LookupDepth::Offline) => resolving.await.or_else(|_| outline()),
            (Self::Direct(_) | Self::Folder(_), _) => resolving.await,
            (Self::Cache(folder, mirror), LookupDepth::Download) => {
                let (mirror, report) = (mirror.as_ref(), report.clone());
                kedger_mirror::fill(folder, version, arch, mirror, Builds::Auto, report).await
            }
            (Self::Cache(_, mirror), _) => match resolving.await {
                Ok(release) if !release.is_behind_pins() => Ok(release),
                _ if mirror.is_some() && effort == LookupDepth::Resolve => {
                    kedger_mirror::resolve(mirror.as_ref(), version, arch).await
                }
                _ => outline(),
            },
        }
    }

    async fn program(
        &self,
        program: Program<'_>,
        effort: LookupDepth,
        report: &Report,
    ) -> Result<Download, kedger_mirror::Error> {
        match (self, effort) {
            (Self::Cache(folder, mirror), LookupDepth::Download) => {
                program.fill(folder, mirror.as_ref(), report.clone()).await
            }
            (Self::Cache(..), _) | (_, LookupDepth::Offline) => {
                Ok(program.component.official(program.version, program.arch))
            }
            _ => program.resolve(self.source().as_ref()).await,
        }
    }

    /// The releases as far as they are known without downloading anything.
    pub async fn plan(
        &self,
        order: &Order,
        effort: LookupDepth,
        architectures: &BTreeSet<Arch>,
        pinned: &Releases,
    ) -> Result<Releases, Failure> {
        let (mut releases, silent): (_, Report) = (Releases::new(), Arc::new(drop));
        for &arch in architectures {
            let release = self.select((order, arch, effort), pinned.get(&arch), &silent);
            releases.insert(arch, release.await.map_err(|error| from_mirror(&error))?);
        }
        Ok(releases)
    }
}

impl Kedger {
    pub(crate) fn mirror_of(&self, spec: &Spec) -> Result<Option<Location>, Error> {
        let named = self.mirror.as_ref().or(spec.file_repository.as_ref());
        Ok(named.map(|text| Location::parse(text)).transpose()?)
    }

    pub(crate) fn download_source(&self, cluster: &Cluster) -> Result<DownloadSource, Error> {
        Ok(match self.mirror_of(&cluster.spec)? {
            mirror if !cluster.provider.serves_downloads() => {
                DownloadSource::Direct(mirror.map(for_machines).transpose()?)
            }
            Some(Location::Folder(folder)) => DownloadSource::Folder(folder),
            mirror => DownloadSource::Cache(kedger_mirror::cache_folder()?, mirror),
        })
    }

    /// Makes sure that machines can download a release: the pinned one, while it is available.
    pub(crate) async fn provide(
        &self,
        download_source: &DownloadSource,
        order: &Order,
        architectures: &BTreeSet<Arch>,
        pinned: &Releases,
        deadline: Instant,
    ) -> Result<Releases, Error> {
        let mut graph = Graph::new();
        let mut handles = Vec::new();
        for &arch in architectures {
            let pinned = pinned.get(&arch);
            let work = Work::new(move |(), progress| async move {
                let report = self.relay(progress);
                let release =
                    download_source.select((order, arch, LookupDepth::Download), pinned, &report);
                let release = release.await.map_err(|error| from_mirror(&error))?;
                (download_source.check_images(&release).await)
                    .map_err(|error| from_mirror(&error))?;
                let wanted = download_source.pinned(order, LookupDepth::Offline, pinned);
                if wanted.is_some_and(|wanted| wanted.has_sums() && *wanted != release) {
                    self.note(format!("the {arch} builds that this cluster began with are no longer available; new machines get other builds"));
                }
                Ok(release)
            });
            handles.push(
                match download_source.pinned(order, LookupDepth::Download, pinned) {
                    Some(release) => graph.given((), release.clone()),
                    None => graph.wait(
                        Name::new("downloads", format!("Kubernetes {} {arch}", order.version)),
                        (),
                        work,
                    ),
                },
            );
        }
        self.run(graph, deadline, AfterFailure::Stop).await?;
        Ok(handles
            .iter()
            .filter_map(|handle| handle.known())
            .map(|release| (release.arch, release.clone()))
            .collect())
    }

    pub(crate) fn relay(&self, progress: Progress) -> Report {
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

    /// What a cluster that has `pinned` gets, from the official hosts.
    async fn next(pinned: &Release, version: &str, containerd: &str, takes_pins: bool) -> Release {
        let named = containerd.parse().map(|it| (Component::Containerd, it));
        let order = Order {
            version: version.parse().unwrap(),
            named: NamedVersions(named.into_iter().collect()),
            takes_pins,
        };
        let (download_source, silent): (_, Report) = (DownloadSource::Direct(None), Arc::new(drop));
        let wanted = (&order, Arch::Amd64, LookupDepth::Offline);
        download_source
            .select(wanted, Some(pinned), &silent)
            .await
            .unwrap()
    }

    #[tokio::test]
    async fn programs_change_only_when_a_manifest_or_an_upgrade_asks() {
        let pins = Release::outline(&Version::new(1, 34, 3), Arch::Amd64).unwrap();
        let mut old = pins.clone();
        for (component, version) in [(Component::Containerd, "2.0.9"), (Component::Runc, "1.3.5")] {
            (old.files).insert(component, component.official(version, Arch::Amd64));
        }
        let changes = |from: &Release, to: &Release| -> Vec<_> {
            let changes = from.changes(to).into_iter();
            changes
                .map(|(name, _, new)| format!("{name} {new}"))
                .collect()
        };
        assert_eq!(next(&old, "1.34.3", "", false).await, old);
        assert_eq!(next(&old, "1.34.3", "1.7.0", false).await, old);
        assert_eq!(next(&old, "1.34.3", "", true).await, pins);

        let named = next(&old, "1.34.3", "2.0.99", false).await;
        assert_eq!(changes(&old, &named), ["containerd 2.0.99"]);
        let upgraded = next(&named, "1.34.10", "2.0.99", true).await;
        assert_eq!(changes(&pins, &upgraded), ["containerd 2.0.99"]);
        let dropped = next(&upgraded, "1.34.10", "", false).await;
        assert_eq!((changes(&pins, &dropped), dropped.named.len()), (vec![], 0));
        let overtaken = next(&named, "1.35.7", "2.0.99", false).await;
        assert!(overtaken.files[&Component::Containerd].is_newer_than("2.0.99"));

        // What a newer kedger gave the cluster stays, as does a name that its pin has overtaken.
        let mut ahead = named.clone();
        ahead.named.clear();
        assert_eq!(
            next(&ahead, "1.34.3", "", true).await.files[&Component::Containerd].version,
            "2.0.99"
        );
        old.named.insert(Component::Containerd);
        assert_eq!(next(&old, "1.34.3", "2.0.9", false).await, old);
    }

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
