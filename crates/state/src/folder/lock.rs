//! The operating system's lock on a file in the cluster's folder, which ends with its process.
//!
//! The file is closed on `exec`, so the machines and load balancers that outlive a command do not
//! keep the lock.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::OFlags;

use super::disk;
use crate::Holder;

pub const FILE: &str = ".kedger-lock";

/// Each retry follows a release by another process, so a few are enough.
const TRIES: usize = 100;
/// A holder writes its name just after it gets the lock.
const NAMING_DELAY: Duration = Duration::from_millis(50);

pub enum Attempt {
    Taken(Lock),
    Held(Option<Holder>),
}

pub struct Lock {
    file: File,
    folder: PathBuf,
    /// The folders that were created for this lock, outermost first.
    made: Vec<PathBuf>,
}

impl Lock {
    pub fn take(folder: &Path, holder: &Holder) -> io::Result<Attempt> {
        let path = folder.join(FILE);
        let mut made = Vec::new();
        for _ in 0..TRIES {
            let opened = disk::create_folder(folder, &mut made).and_then(|()| open(&path));
            let Some(file) = disk::unless_missing(opened)? else {
                continue;
            };
            let is_taken = match file.try_lock() {
                Ok(()) => true,
                Err(TryLockError::WouldBlock) => false,
                Err(TryLockError::Error(cause)) => return Err(cause),
            };
            // A holder unlinks the file on release, and a lock on an unlinked file excludes nobody.
            if !is_at(&file, &path)? {
                continue;
            }
            if !is_taken {
                return Ok(Attempt::Held(holder_in(&path)));
            }
            let lock = Self {
                file,
                folder: folder.to_owned(),
                made,
            };
            lock.record_holder(holder)?;
            return Ok(Attempt::Taken(lock));
        }
        Err(ErrorKind::NotFound.into())
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Records the holder, and removes the temporary files of a killed one.
    fn record_holder(&self, holder: &Holder) -> io::Result<()> {
        disk::give_to_folder_owner(&self.folder.join(FILE))?;
        self.file.set_len(0)?;
        // Recording the holder is best effort: a full disk must not keep a cluster from being deleted.
        let _ = (&self.file).write_all(&serde_json::to_vec(holder)?);
        disk::names(&self.folder)?
            .iter()
            .filter(|name| name.starts_with(disk::TEMPORARY_PREFIX))
            .try_for_each(|name| disk::delete(&self.folder.join(name)))
    }
}

impl Drop for Lock {
    /// Nothing here has to succeed: a folder with anything in it stays, and so may a file that
    /// nobody has locked.
    fn drop(&mut self) {
        let _ = fs::remove_file(self.folder.join(FILE));
        let _ = fs::remove_dir(&self.folder);
        for folder in self.made.iter().rev() {
            let _ = fs::remove_dir(folder);
        }
        // A child between `fork` and `exec` shares the file, so closing it is not enough.
        let _ = self.file.unlock();
    }
}

fn open(path: &Path) -> io::Result<File> {
    File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .custom_flags(OFlags::NOFOLLOW.bits().cast_signed())
        .open(path)
}

fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let open = file.metadata()?;
    let named = disk::unless_missing(fs::metadata(path))?;
    Ok(named.is_some_and(|named| (named.dev(), named.ino()) == (open.dev(), open.ino())))
}

fn holder_in(path: &Path) -> Option<Holder> {
    let read = || serde_json::from_slice(&fs::read(path).ok()?).ok();
    read().or_else(|| {
        std::thread::sleep(NAMING_DELAY);
        read()
    })
}
