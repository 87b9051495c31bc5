//! Images in a mirror: archives with their sums beside them. The index lists only a release's.

use std::path::Path;

use kedger_release::{Arch, Download, Origin};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use url::Url;

use crate::folder::{Folder, blocking};
use crate::image_check::Contents;
use crate::sources::Sources;
use crate::{Error, Event, ImageName, Location, Report, Result, checksum, fetch, http, registry};

/// One image for one architecture.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'a> {
    pub(crate) sources: &'a Sources,
    pub(crate) name: &'a ImageName,
    pub(crate) arch: Arch,
}

impl<'a> Wanted<'a> {
    /// An image from the registry that its name says.
    pub fn official(name: &'a ImageName, arch: Arch) -> Self {
        static SOURCES: std::sync::LazyLock<Sources> = std::sync::LazyLock::new(Sources::default);
        Self {
            sources: &SOURCES,
            name,
            arch,
        }
    }
}

impl Wanted<'_> {
    /// Its archive in `mirror`. One that is `checked` is not read again.
    pub(crate) async fn find(self, mirror: &Location, checked: &[Download]) -> Result<Download> {
        let archive = self.listed(mirror).await?;
        if !checked.contains(&archive) {
            self.check(mirror, &archive).await?;
        } else if !fetch::exists(&self.sources.http, &mirror.join(&archive.path)).await? {
            return Err(self.absent(mirror));
        }
        Ok(archive)
    }

    /// Reads the whole of an archive in `mirror`, and keeps none of it.
    pub(crate) async fn check(self, mirror: &Location, archive: &Download) -> Result<()> {
        let contents = self.read(&mirror.join(&archive.path)).await;
        let contents = contents.map_err(|error| self.if_absent(error, mirror))?;
        self.judge(mirror, archive, &contents)
    }

    /// Makes `root` hold it. What is there stays, unless it is not the image.
    pub(crate) async fn store(
        self,
        root: &Path,
        upstream: Option<&Location>,
        report: &Report,
    ) -> Result<Download> {
        match self.find(&Location::Folder(root.to_owned()), &[]).await {
            Err(Error::NoImage { .. }) => {}
            Err(error @ Error::WrongImage { .. }) => {
                report(Event::Warning(format!("{error}; fetching it again")));
            }
            outcome => return outcome,
        }
        if let Some(upstream) = upstream {
            return self.copy(upstream, root, report).await;
        }
        let folder = Folder::open(self.sources, root, report).await?;
        report(Event::Fetching(self.name.to_string()));
        let archive = self.pull(&folder).await?;
        folder.write_checksum(None, &archive).await?;
        Ok(archive)
    }

    /// Makes `root` hold the very archive that `mirror` has.
    pub(crate) async fn copy(
        self,
        mirror: &Location,
        root: &Path,
        report: &Report,
    ) -> Result<Download> {
        let archive = self.listed(mirror).await?;
        let own = Location::Folder(root.to_owned());
        if self.check(&own, &archive).await.is_ok() {
            return Ok(archive);
        }
        let folder = Folder::open(self.sources, root, report).await?;
        report(Event::Fetching(self.name.to_string()));
        let (from, scratch) = (mirror.join(&archive.path), folder.scratch_path());
        match fetch::file(&self.sources.http, &from, &scratch, &archive.sha256).await {
            // The check below names the image along with the wrong sum.
            Ok(()) | Err(Error::Mismatch { .. }) => {}
            Err(error) => return Err(self.if_absent(error, mirror)),
        }
        let contents = self.read(&Location::Folder(scratch.clone())).await?;
        self.judge(mirror, &archive, &contents)?;
        (folder.publish(&scratch, &archive.path, &archive.sha256)).await?;
        folder.write_checksum(None, &archive).await?;
        Ok(archive)
    }

    /// Puts it into the folder, from its registry.
    pub(crate) async fn pull(self, folder: &Folder) -> Result<Download> {
        let scratch = folder.scratch_path();
        let archive = self.archive(registry::pull(self, &scratch).await?);
        (folder.publish(&scratch, &archive.path, &archive.sha256)).await?;
        Ok(archive)
    }

    /// Its archive, as the checksum file in `mirror` has it.
    async fn listed(self, mirror: &Location) -> Result<Download> {
        let path = self.name.path(self.arch);
        let address = mirror.join(&format!("{path}.sha256"));
        let listing = fetch::document(&self.sources.http, &address).await;
        let listing = listing.map_err(|error| self.if_absent(error, mirror))?;
        let sum = checksum::find(&String::from_utf8_lossy(&listing), &path);
        let unlisted = || self.wrong(mirror, format!("{path}.sha256 gives no SHA-256 sum"));
        Ok(self.archive(sum.ok_or_else(unlisted)?))
    }

    fn archive(self, sha256: String) -> Download {
        Download {
            version: self.name.version().trim_start_matches('v').to_owned(),
            path: self.name.path(self.arch),
            official_url: None,
            sha256,
            origin: Origin::Official,
            members: Vec::new(),
        }
    }

    async fn read(self, at: &Location) -> Result<Contents> {
        match at {
            Location::Url(url) => self.sources.http.retry(|| self.stream(url)).await,
            Location::Folder(path) => {
                let file = fetch::open(path).await?.into_std().await;
                let reading = blocking(move || Contents::read(file));
                reading.await.map_err(Error::io("read", path))
            }
        }
    }

    async fn stream(self, url: &Url) -> Result<Contents> {
        let broken = |error| Error::unusable(Location::Url(url.clone()), error);
        let mut response = self.sources.http.open(url).await?;
        let (mut sender, receiver) = pipe::pipe().map_err(broken)?;
        let receiver = std::fs::File::from(receiver.into_blocking_fd().map_err(broken)?);
        let sending = async move {
            while let Some(chunk) = response.chunk().await.map_err(|e| http::failure(e, url))? {
                sender.write_all(&chunk).await.map_err(broken)?;
            }
            Ok::<_, Error>(())
        };
        let (sent, contents) = tokio::join!(sending, blocking(move || Contents::read(receiver)));
        sent?;
        contents.map_err(broken)
    }

    fn judge(self, mirror: &Location, archive: &Download, contents: &Contents) -> Result<()> {
        let (actual, expected) = (&contents.sha256, &archive.sha256);
        let verdict = match actual == expected {
            true => contents.check(self.name, self.arch),
            false => Err(format!(
                "it has the SHA-256 sum {actual} instead of {expected}"
            )),
        };
        verdict.map_err(|cause| self.wrong(mirror, cause))
    }

    fn wrong(self, mirror: &Location, cause: String) -> Error {
        Error::WrongImage {
            mirror: mirror.to_string(),
            image: self.name.to_string(),
            arch: self.arch,
            cause,
        }
    }

    fn absent(self, mirror: &Location) -> Error {
        Error::NoImage {
            mirror: mirror.to_string(),
            image: self.name.to_string(),
            arch: self.arch,
        }
    }

    fn if_absent(self, error: Error, mirror: &Location) -> Error {
        match error {
            // An S3 bucket that cannot be listed answers 403 for what it does not have.
            Error::NotFound { .. } | Error::Status { status: 403, .. } => self.absent(mirror),
            error => error,
        }
    }
}
