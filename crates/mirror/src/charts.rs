//! Charts in a mirror: archives with their sums beside them, which the index does not list.

use std::path::Path;

use kedger_release::chart_path;

use crate::folder::{Folder, blocking};
use crate::sources::Sources;
use crate::{Error, Location, Report, Result, checksum, fetch, validate};

pub(crate) async fn fetch(
    sources: &Sources,
    mirror: &Location,
    (name, version): (&str, &str),
    to: &Path,
) -> Result<()> {
    let path = chart_path(name, version);
    let copying = async {
        let address = mirror.join(&format!("{path}.sha256"));
        let listing = fetch::document(&sources.http, &address).await?;
        let sum = checksum::find(&String::from_utf8_lossy(&listing), &path)
            .ok_or_else(|| Error::unusable(&address, "it gives no SHA-256 sum"))?;
        fetch::file(&sources.http, &mirror.join(&path), to, &sum).await
    };
    match copying.await {
        Err(Error::NotFound { .. }) => Err(Error::NoChart {
            mirror: mirror.to_string(),
            path,
        }),
        outcome => outcome,
    }
}

pub(crate) async fn store(
    sources: &Sources,
    root: &Path,
    (name, version): (&str, &str),
    archive: &Path,
    report: &Report,
) -> Result<()> {
    let path = chart_path(name, version);
    if !validate::is_path(&path) {
        return Err(Error::unusable(path, "it is not a plain path"));
    }
    let folder = Folder::open(sources, root, report).await?;
    let scratch = folder.scratch_path();
    let (from, to) = (archive.to_owned(), scratch.clone());
    let sum = blocking(move || std::fs::copy(from, &to).and_then(|_| checksum::of_file(&to)))
        .await
        .map_err(Error::io("copy", archive))?;
    folder.publish(&scratch, &path, &sum).await?;
    let listing = checksum::listing(None, "", &path, &sum);
    folder
        .write(&format!("{path}.sha256"), listing.as_bytes())
        .await
}
