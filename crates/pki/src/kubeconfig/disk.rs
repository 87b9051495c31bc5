//! Locking and replacing a file that belongs to the user.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown, lchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::{Error, Result};

const LOCK_WAIT: Duration = Duration::from_secs(3);
const LOCK_POLL: Duration = Duration::from_millis(20);

/// kubectl's lock: `<file>.lock` exists while `<file>` is being changed.
pub(super) struct Lock(PathBuf);

impl Lock {
    pub fn take(file: &Path) -> Result<Self> {
        // Neither the lock nor the replacement may be put beside something like `/dev/null`.
        if file.exists() && !file.is_file() {
            return Err(Error::BadKubeconfig {
                path: file.to_owned(),
                line: None,
                reason: "it is not a regular file",
            });
        }
        create_parent(file).map_err(|cause| Error::io("make the folder for", file, cause))?;
        let lock = file.with_added_extension("lock");
        let deadline = Instant::now() + LOCK_WAIT;
        loop {
            match File::create_new(&lock) {
                Ok(_) => return Ok(Self(lock)),
                Err(cause) if cause.kind() != ErrorKind::AlreadyExists => {
                    return Err(Error::io("lock", file, cause));
                }
                Err(_) if Instant::now() >= deadline => {
                    return Err(Error::KubeconfigLocked { lock });
                }
                Err(_) => std::thread::sleep(LOCK_POLL),
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // If this fails, the next attempt to lock names the file to remove.
        let _ = fs::remove_file(&self.0);
    }
}

/// The file's content. A missing file is an empty one.
pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    match fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        other => other.map_err(|cause| Error::io("read", path, cause)),
    }
}

/// Where `path` leads once links are followed, even if nothing is there yet.
pub(super) fn resolve(path: &Path) -> Result<PathBuf> {
    follow(path).map_err(|cause| Error::io("read", path, cause))
}

fn follow(path: &Path) -> io::Result<PathBuf> {
    match fs::canonicalize(path) {
        // A loop of links gives another error, so this ends.
        Err(cause) if cause.kind() == ErrorKind::NotFound => match fs::read_link(path) {
            Ok(target) => follow(&parent(path).join(target)),
            Err(_) => std::path::absolute(path),
        },
        other => other,
    }
}

/// Replaces the file atomically. `private` removes all access except the owner's.
pub(super) fn write(path: &Path, text: &str, private: bool) -> Result<()> {
    replace(&resolve(path)?, text, private).map_err(|cause| Error::io("write", path, cause))
}

fn replace(path: &Path, text: &str, private: bool) -> io::Result<()> {
    create_parent(path)?;
    let mut new = tempfile::Builder::new()
        .prefix(".kubeconfig")
        .tempfile_in(parent(path))?;
    match fs::metadata(path) {
        Ok(old) => {
            let mode = old.mode() & if private { 0o700 } else { 0o777 };
            fchown(new.as_file(), Some(old.uid()), None)?;
            // A group that we are not in cannot be kept, and ours must not get its access.
            let kept = fchown(new.as_file(), None, Some(old.gid())).is_ok();
            let mode = if kept { mode } else { mode & !0o070 };
            new.as_file()
                .set_permissions(Permissions::from_mode(mode))?;
        }
        Err(cause) if cause.kind() == ErrorKind::NotFound => give_to_folder_owner(new.path())?,
        Err(cause) => return Err(cause),
    }
    new.write_all(text.as_bytes())?;
    new.as_file().sync_all()?;
    new.persist(path)?;
    File::open(parent(path))?.sync_all()
}

fn create_parent(path: &Path) -> io::Result<()> {
    let folder = parent(path);
    if folder.try_exists()? {
        return Ok(());
    }
    create_parent(folder)?;
    match DirBuilder::new().mode(0o700).create(folder) {
        Ok(()) => give_to_folder_owner(folder),
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(()),
        Err(cause) => Err(cause),
    }
}

/// Otherwise a file that root creates in a user's folder, as under sudo, is inaccessible to that user.
fn give_to_folder_owner(new: &Path) -> io::Result<()> {
    let folder = fs::metadata(parent(new))?;
    // A file in a world-writable folder is not meant for the folder's owner.
    let is_shared = folder.mode() & 0o002 != 0;
    if fs::symlink_metadata(new)?.uid() == 0 && folder.uid() != 0 && !is_shared {
        lchown(new, Some(folder.uid()), Some(folder.gid()))?;
    }
    Ok(())
}

fn parent(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}
