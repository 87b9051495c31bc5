//! File operations with exact modes, whose errors name the file.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::error::Context;

/// Runs work that may wait for the disk without holding up other operations.
pub(crate) async fn blocking<T: Send + 'static>(
    path: &Path,
    action: &'static str,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let owned = path.to_owned();
    let outcome = tokio::task::spawn_blocking(move || work(&owned)).await;
    outcome
        .unwrap_or_else(|error| Err(io::Error::other(error)))
        .context(action, path)
}

/// Creates a folder and its parents, for root alone.
pub(crate) fn make_private(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .context("make", path)
}

/// Creates a folder and its parents up to `base`, for everyone, whatever the umask.
pub(crate) fn make_public(base: &Path, path: &Path) -> Result<()> {
    make_private(path)?;
    for folder in path
        .ancestors()
        .take_while(|folder| folder.starts_with(base))
    {
        fs::set_permissions(folder, Permissions::from_mode(0o755)).context("open up", folder)?;
    }
    Ok(())
}

fn create(path: &Path, contents: &[u8], mode: u32) -> io::Result<File> {
    let mut file = File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(mode)
        .open(path)?;
    file.set_permissions(Permissions::from_mode(mode))?;
    file.write_all(contents)?;
    Ok(file)
}

pub(crate) fn write(path: &Path, contents: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    create(path, contents.as_ref(), mode)
        .map(drop)
        .context("write", path)
}

pub(crate) fn link(path: &Path, target: impl AsRef<Path>) -> Result<()> {
    std::os::unix::fs::symlink(target, path).context("make the link", path)
}

/// Replaces a JSON file in one step that survives a crash.
pub(crate) async fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec_pretty(value)
        .map_err(io::Error::from)
        .context("write", path)?;
    blocking(path, "write", move |path| {
        let draft = path.with_extension("new");
        create(&draft, &json, 0o600)?.sync_all()?;
        fs::rename(draft, path)
    })
    .await
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let parse = |json: Vec<u8>| serde_json::from_slice(&json).map_err(io::Error::from);
    fs::read(path).and_then(parse).if_exists("read", path)
}

/// What a folder holds, in order; nothing if it is absent.
pub(crate) fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = listing.if_exists("list", folder)?.unwrap_or_default();
    paths.sort();
    Ok(paths)
}

/// The names of the folders in `folder`.
pub(crate) fn folder_names(folder: &Path) -> Result<Vec<String>> {
    let folders = children(folder)?.into_iter().filter(|path| path.is_dir());
    Ok(folders
        .filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()))
        .collect())
}

pub(crate) fn remove_file(path: &Path) -> Result<()> {
    fs::remove_file(path).if_exists("remove", path).map(drop)
}

pub(crate) async fn remove_tree(path: &Path) -> Result<()> {
    blocking(path, "remove", |path| match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    })
    .await
}

/// The last lines of a log; nothing if it is absent.
pub(crate) fn tail(path: &Path, count: usize) -> Result<String> {
    const WINDOW: u64 = 64 * 1024;
    let read = |mut file: File| {
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(
            file.metadata()?.len().saturating_sub(WINDOW),
        ))?;
        file.read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = File::open(path)
        .and_then(read)
        .if_exists("read", path)?
        .unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().map(str::trim_end).collect();
    Ok(lines[lines.len().saturating_sub(count)..].join("\n"))
}
