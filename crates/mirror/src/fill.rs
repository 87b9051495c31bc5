//! Choosing where a release comes from, and fetching what the folder lacks.

use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};
use kedger_release::{Arch, Download, Origin, Pins, Product, Release};
use semver::Version;

use crate::folder::Folder;
use crate::images::Wanted;
use crate::index::Index;
use crate::resolve::{resolve, with_image_archive};
use crate::sources::Sources;
use crate::{Builds, Error, Event, Location, Report, Result, fetch, packages};

const PARALLEL_DOWNLOADS: usize = 4;

/// The release that the caller requests.
#[derive(Clone, Copy)]
pub(crate) struct Order<'a> {
    pub(crate) version: &'a Version,
    pub(crate) arch: Arch,
    pub(crate) upstream: Option<&'a Location>,
    pub(crate) builds: Builds,
}

impl Order<'_> {
    /// The release, if `root` has all of it in acceptable builds.
    fn met_by(&self, index: &Index, root: &Path) -> Option<Release> {
        let release = index.find(self.version, self.arch)?;
        let builds_do = self.builds != Builds::Official || release.is_official();
        // An upstream without an index has no images to give.
        let images_do = self.upstream.is_some() || has_images(release);
        let whole = release.downloads().all(|file| index.holds(root, file));
        (builds_do && images_do && whole).then(|| release.clone())
    }

    /// Packaged builds are never outdated, since pins do not apply to them.
    fn is_content_with(&self, release: &Release) -> bool {
        self.builds == Builds::Packages || !release.is_behind_pins()
    }
}

/// A fill under way.
pub(crate) struct Filling<'a> {
    pub(crate) sources: &'a Sources,
    pub(crate) folder: Folder,
    pub(crate) order: Order<'a>,
    pub(crate) report: &'a Report,
}

pub(crate) async fn fill(
    sources: &Sources,
    root: &Path,
    order: Order<'_>,
    report: &Report,
) -> Result<Release> {
    Pins::of(order.version)?;
    let root = std::path::absolute(root).map_err(Error::io("find", root))?;
    // Without the lock, so that neither a read-only folder nor another fill stands in the way.
    let index = Index::read(sources, &Location::Folder(root.clone())).await?;
    let release = match index.and_then(|index| order.met_by(&index, &root)) {
        Some(release) if order.is_content_with(&release) => return Ok(release),
        behind => behind,
    };
    match (fill_locked(sources, &root, order, report).await, release) {
        (Err(error), Some(release)) if order.builds == Builds::Auto => {
            report(Event::Warning(format!(
                "{error}; Kubernetes {} keeps older programs than kedger pins",
                release.kubernetes
            )));
            Ok(release)
        }
        (outcome, _) => outcome,
    }
}

async fn fill_locked(
    sources: &Sources,
    root: &Path,
    order: Order<'_>,
    report: &Report,
) -> Result<Release> {
    let folder = Folder::open(sources, root, report).await?;
    let index = folder.index().await;
    let whole = order.met_by(&index, root);
    if let Some(release) = whole.filter(|release| order.is_content_with(release)) {
        return Ok(release);
    }
    let recorded = index.find(order.version, order.arch).cloned();
    drop(index);

    let filling = Filling {
        sources,
        folder,
        order,
        report,
    };
    let release = filling.fetch(recorded.as_ref()).await?;
    filling.folder.record(&release).await?;
    Ok(release)
}

impl Filling<'_> {
    /// A release that is `recorded` but damaged keeps its builds, as clusters hold their sums.
    async fn fetch(&self, recorded: Option<&Release>) -> Result<Release> {
        if let Some(upstream) = self.order.upstream {
            return self.copy(upstream).await;
        }
        let official = recorded.filter(|release| release.is_official());
        match self.order.builds {
            // Its former files stay, for the clusters that use them.
            Builds::Official | Builds::Auto if official.is_some_and(Release::is_behind_pins) => {
                self.official(None).await
            }
            Builds::Official => self.official(official).await,
            Builds::Packages => packages::fill(self).await,
            Builds::Auto if Product::of(self.order.version).is_some() => {
                self.official(official).await
            }
            Builds::Auto if recorded.is_some() && official.is_none() => packages::fill(self).await,
            Builds::Auto => match self.official(official).await {
                Err(error @ Error::Unreachable { .. }) => {
                    self.warn(format!(
                        "{error}; using Debian's and conda-forge's builds instead"
                    ));
                    packages::fill(self).await
                }
                outcome => outcome,
            },
        }
    }

    async fn copy(&self, upstream: &Location) -> Result<Release> {
        let Order {
            version,
            arch,
            builds,
            ..
        } = self.order;
        let release = resolve(self.sources, Some(upstream), version, arch).await?;
        if builds == Builds::Official && !release.is_official() {
            let (mirror, version) = (upstream.to_string(), version.clone());
            return Err(Error::NotOfficial {
                mirror,
                version,
                arch,
            });
        }
        if !has_images(&release) {
            self.warn(format!(
                "the mirror {upstream} has no images, so nodes must pull them"
            ));
        }
        let mut wanted = Vec::new();
        for (component, file) in &release.files {
            wanted.push((
                format!("{component} {}", file.version),
                file,
                upstream.join(&file.path),
            ));
        }
        for image in release.images.values() {
            if let Some(file) = &image.archive {
                wanted.push((image.reference.clone(), file, upstream.join(&file.path)));
            }
        }
        self.download_all(wanted).await?;
        Ok(release)
    }

    async fn official(&self, recorded: Option<&Release>) -> Result<Release> {
        let mut release = match recorded {
            Some(release) => release.clone(),
            None => resolve(self.sources, None, self.order.version, self.order.arch).await?,
        };
        release = with_image_archive(self.sources, None, release).await?;
        // Images first: they are small, and tell early whether the registry can be reached.
        for image in release.images.values_mut() {
            image.archive = Some(match self.held_image(&image.reference).await {
                Some(archive) => archive,
                None => self.pull(&image.reference).await?,
            });
        }
        let mut wanted = Vec::new();
        for (component, file) in &release.files {
            let url = self
                .sources
                .official(&component.official_url(&file.version, release.arch))?;
            wanted.push((
                format!("{component} {}", file.version),
                file,
                Location::Url(url),
            ));
        }
        self.download_all(wanted).await?;
        Ok(release)
    }

    async fn pull(&self, reference: &str) -> Result<Download> {
        self.announce(reference.to_owned());
        let wanted = Wanted {
            sources: self.sources,
            name: &reference.parse()?,
            arch: self.order.arch,
        };
        wanted.pull(&self.folder).await
    }

    /// The archive of an official image, if any release in the folder has it.
    async fn held_image(&self, reference: &str) -> Option<Download> {
        let index = self.folder.index().await;
        let releases = index
            .releases()
            .iter()
            .filter(|release| release.arch == self.order.arch);
        releases
            .flat_map(|release| release.images.values())
            .filter(|image| image.reference == reference)
            .filter_map(|image| image.archive.clone())
            .find(|file| file.origin == Origin::Official && index.holds(self.folder.root(), file))
    }

    /// Takes each file with its name for the user and its address.
    async fn download_all(&self, wanted: Vec<(String, &Download, Location)>) -> Result<()> {
        let mut downloads = Vec::new();
        for (name, file, from) in wanted {
            downloads.push(self.download(name, file, from));
        }
        stream::iter(downloads)
            .buffer_unordered(PARALLEL_DOWNLOADS)
            .try_collect()
            .await
    }

    pub(crate) async fn download(
        &self,
        name: String,
        file: &Download,
        from: Location,
    ) -> Result<()> {
        if self.folder.has(file).await {
            return Ok(());
        }
        self.announce(name);
        let scratch = self.folder.scratch_path();
        fetch::file(&self.sources.http, &from, &scratch, &file.sha256).await?;
        self.folder
            .publish(&scratch, &file.path, &file.sha256)
            .await
    }

    pub(crate) fn announce(&self, what: String) {
        (self.report)(Event::Fetching(what));
    }

    pub(crate) fn warn(&self, warning: String) {
        (self.report)(Event::Warning(warning));
    }
}

fn has_images(release: &Release) -> bool {
    release.images.values().all(|image| image.archive.is_some())
}
