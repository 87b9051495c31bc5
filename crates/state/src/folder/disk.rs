//! Private, durable files and folders.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, lchown};
use std::path::{Path, PathBuf};

pub const TEMPORARY_PREFIX: &str = ".kedger-new-";

pub fn names(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
        .collect()
}

/// Replaces a file atomically, once the new content is on disk. The caller syncs the folder.
pub fn replace(path: &Path, mut bytes: &[u8]) -> io::Result<()> {
    replace_from(path, &mut bytes)
}

pub fn replace_from(path: &Path, content: &mut impl Read) -> io::Result<()> {
    let mut new = tempfile::Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .tempfile_in(parent(path))?;
    give_to_folder_owner(new.path())?;
    io::copy(content, new.as_file_mut())?;
    new.as_file().sync_all()?;
    new.persist(path)?;
    Ok(())
}

pub fn delete(path: &Path) -> io::Result<()> {
    unless_missing(fs::remove_file(path)).map(drop)
}

pub fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Creates a folder and those above it, and adds the ones that it made to `made`, outermost first.
pub fn create_folder(folder: &Path, made: &mut Vec<PathBuf>) -> io::Result<()> {
    if folder.try_exists()? {
        return Ok(());
    }
    create_folder(parent(folder), made)?;
    match DirBuilder::new().mode(0o700).create(folder) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Ok(()),
        other => other?,
    }
    made.push(folder.to_owned());
    give_to_folder_owner(folder)?;
    sync(parent(folder))
}

/// Otherwise a file that root creates in a user's folder, as under sudo, is inaccessible to that user.
pub fn give_to_folder_owner(new: &Path) -> io::Result<()> {
    let folder = fs::metadata(parent(new))?;
    // A file in a world-writable folder is not meant for the folder's owner.
    let is_shared = folder.mode() & 0o002 != 0;
    if rustix::process::geteuid().is_root() && folder.uid() != 0 && !is_shared {
        lchown(new, Some(folder.uid()), Some(folder.gid()))?;
    }
    Ok(())
}

pub fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
