//! A version of containerd, runc or etcd apart from any release. A mirror keeps it at its official
//! path with its checksum file, and the index does not list it.

use std::path::Path;

use kedger_release::{Arch, Component, Download};

use crate::folder::Folder;
use crate::index::Index;
use crate::sources::Sources;
use crate::{Error, Event, Location, Report, Result, fetch, resolve};

/// One build of one program.
#[derive(Clone, Copy, Debug)]
pub struct Program<'a> {
    pub component: Component,
    /// Without a leading `v`.
    pub version: &'a str,
    pub arch: Arch,
}

impl Program<'_> {
    /// Finds its address and sum, in `mirror` or else at the official host, without downloading it.
    pub async fn resolve(self, mirror: Option<&Location>) -> Result<Download> {
        self.resolve_at(&Sources::default(), mirror).await
    }

    /// Makes `folder` hold it, from `upstream` if there is one and else from the official host.
    pub async fn fill(
        self,
        folder: &Path,
        upstream: Option<&Location>,
        report: Report,
    ) -> Result<Download> {
        self.fill_from(&Sources::default(), folder, upstream, &report)
            .await
    }

    pub(crate) async fn resolve_at(
        self,
        sources: &Sources,
        mirror: Option<&Location>,
    ) -> Result<Download> {
        let mut file = self.listed(sources, mirror).await?.unwrap_or_else(|| {
            let mut file = self.component.official(self.version, self.arch);
            file.sha256 = (sources.pinned_sum)(&file.path).unwrap_or_default().into();
            file
        });
        if let Some(mirror) = mirror
            && !fetch::exists(&sources.http, &mirror.join(&file.path)).await?
        {
            return Err(self.missing(Some(mirror)));
        }
        if file.sha256.is_empty() {
            match resolve::look_up(sources, mirror, self.component, self.arch, &mut file).await {
                Err(Error::NotFound { .. }) => return Err(self.missing(mirror)),
                outcome => outcome?,
            }
        }
        Ok(file)
    }

    pub(crate) async fn fill_from(
        self,
        sources: &Sources,
        root: &Path,
        upstream: Option<&Location>,
        report: &Report,
    ) -> Result<Download> {
        let root = std::path::absolute(root).map_err(Error::io("find", root))?;
        let own = Location::Folder(root.clone());
        let folder = Folder::open(sources, &root, report).await?;
        let file = match self.resolve_at(sources, Some(&own)).await {
            Ok(file) if folder.has(&file).await => file,
            _ => self.resolve_at(sources, upstream).await?,
        };
        if !folder.has(&file).await {
            report(Event::Fetching(format!(
                "{} {}",
                self.component, self.version
            )));
            let official = self.component.official_url(self.version, self.arch);
            let from = match upstream {
                Some(upstream) => upstream.join(&file.path),
                None => Location::Url(sources.official(&official)?),
            };
            let scratch = folder.scratch_path();
            fetch::file(&sources.http, &from, &scratch, &file.sha256).await?;
            folder.publish(&scratch, &file.path, &file.sha256).await?;
        }
        let publisher = Some((self.component, self.arch));
        folder.write_checksum(publisher, &file).await?;
        Ok(file)
    }

    /// Its build in one of the mirror's releases.
    async fn listed(
        self,
        sources: &Sources,
        mirror: Option<&Location>,
    ) -> Result<Option<Download>> {
        let Some(mirror) = mirror else {
            return Ok(None);
        };
        let index = Index::read(sources, mirror).await?.unwrap_or_default();
        let releases = index.releases().iter().filter(|it| it.arch == self.arch);
        let mut files = releases.filter_map(|release| release.files.get(&self.component));
        Ok(files.find(|file| file.version == self.version).cloned())
    }

    fn missing(self, mirror: Option<&Location>) -> Error {
        Error::NoVersion {
            mirror: mirror.map(Location::to_string),
            component: self.component,
            version: self.version.to_owned(),
            arch: self.arch,
        }
    }
}
