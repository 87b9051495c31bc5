//! Changing a mirror folder: under a lock, and one whole file at a time.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use kedger_release::{Arch, Component, Download, Release, Tool};
use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};

use crate::index::{INDEX_FILE, Index};
use crate::sources::Sources;
use crate::{Error, Event, Location, Report, Result, checksum, validate};

const LOCK_FILE: &str = ".kedger-lock";
const SCRATCH_PREFIX: &str = ".kedger-partial-";
const LOCK_POLL: Duration = Duration::from_millis(100);

/// A mirror folder that nobody else is changing.
pub(crate) struct Folder {
    root: PathBuf,
    index: Mutex<Index>,
    /// Inside the folder, so that a rename publishes a file. Dropped before the lock.
    scratch: TempDir,
    scratch_count: AtomicU32,
    _lock: File,
}

impl Folder {
    /// Creates the folder if need be, and waits for its lock.
    pub(crate) async fn open(sources: &Sources, root: &Path, report: &Report) -> Result<Self> {
        create_folder(root).map_err(Error::io("create", root))?;
        let waiting = || {
            let warning = format!(
                "waiting for another kedger that is filling {}",
                root.display()
            );
            report(Event::Warning(warning));
        };
        let lock = lock(root, waiting).await?;
        remove_leftovers(root);
        let index = Index::read(sources, &Location::Folder(root.to_owned())).await?;
        let scratch = tempfile::Builder::new()
            .prefix(SCRATCH_PREFIX)
            .tempdir_in(root);
        Ok(Self {
            root: root.to_owned(),
            index: Mutex::new(index.unwrap_or_default()),
            scratch: scratch.map_err(Error::io("write to", root))?,
            scratch_count: AtomicU32::new(0),
            _lock: lock,
        })
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) async fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock().await
    }

    /// An unused path, which is removed in the end with whatever is there.
    pub(crate) fn scratch_path(&self) -> PathBuf {
        let number = self.scratch_count.fetch_add(1, Ordering::Relaxed);
        self.scratch.path().join(number.to_string())
    }

    /// Whether the file is there. One that an interrupted fill left unrecorded is hashed.
    pub(crate) async fn has(&self, file: &Download) -> bool {
        if self.index().await.holds(&self.root, file) {
            return true;
        }
        let path = self.root.join(&file.path);
        blocking(move || checksum::of_file(&path))
            .await
            .is_ok_and(|sum| sum == file.sha256)
    }

    /// Moves a finished file from its scratch path to `path`.
    pub(crate) async fn publish(&self, scratch: &Path, path: &str, sha256: &str) -> Result<()> {
        let mut index = self.index().await;
        // The index must never promise a sum that the file does not have.
        if index.forget_others_at(path, sha256) {
            self.save(&index).await?;
        }
        self.rename(scratch, path).await
    }

    /// Writes the checksum files of a release whose files are all there, then enters it in the index.
    pub(crate) async fn record(&self, release: &Release) -> Result<()> {
        let files = release
            .files
            .iter()
            .map(|(component, file)| (Some(*component), file));
        let images = release
            .images
            .values()
            .filter_map(|image| image.archive.as_ref());
        let all: Vec<_> = files.chain(images.map(|archive| (None, archive))).collect();
        let mut sizes = Vec::new();
        for (component, file) in all {
            let publisher = component.map(|component| (component, release.arch));
            self.write_checksum(publisher, file).await?;
            let path = self.root.join(&file.path);
            let size = fs::metadata(&path).map_err(Error::io("read", &path))?.len();
            sizes.push((file.path.clone(), size));
        }
        let mut index = self.index().await;
        index.insert(release.clone(), sizes);
        self.save(&index).await
    }

    /// The same for a build of Helm or age.
    pub(crate) async fn record_tool(&self, tool: Tool, file: &Download) -> Result<()> {
        self.write_checksum(None, file).await?;
        let path = self.root.join(&file.path);
        let size = fs::metadata(&path).map_err(Error::io("read", &path))?.len();
        let mut index = self.index().await;
        index.insert_tool(tool, file.clone(), size);
        self.save(&index).await
    }

    pub(crate) async fn write_checksum(
        &self,
        publisher: Option<(Component, Arch)>,
        file: &Download,
    ) -> Result<()> {
        let path = match publisher {
            Some((component, arch)) => component.checksum_file(&file.path, arch),
            None => format!("{}.sha256", file.path),
        };
        let old = fs::read_to_string(self.root.join(&path)).unwrap_or_default();
        if checksum::find(&old, &file.path).as_ref() == Some(&file.sha256) {
            return Ok(());
        }
        let component = publisher.map(|(component, _)| component);
        let listing = checksum::listing(component, &old, &file.path, &file.sha256);
        self.write(&path, listing.as_bytes()).await
    }

    async fn save(&self, index: &Index) -> Result<()> {
        let json = serde_json::to_vec_pretty(index).map_err(|e| Error::unusable(INDEX_FILE, e))?;
        self.write(INDEX_FILE, &json).await
    }

    pub(crate) async fn write(&self, path: &str, bytes: &[u8]) -> Result<()> {
        let scratch = self.scratch_path();
        fs::write(&scratch, bytes).map_err(Error::io("write", &scratch))?;
        self.rename(&scratch, path).await
    }

    async fn rename(&self, scratch: &Path, path: &str) -> Result<()> {
        let target = self.root.join(path);
        let finish = async {
            let file = tokio::fs::File::open(scratch).await?;
            file.set_permissions(Permissions::from_mode(0o644)).await?;
            // Later runs trust a file by its size, which a crash can leave without its content.
            file.sync_all().await?;
            target.parent().map_or(Ok(()), create_folder)?;
            // Not on another thread, where it could happen after a cancelled fill has unlocked.
            fs::rename(scratch, &target)
        };
        finish.await.map_err(Error::io("write", &target))
    }
}

/// Hashes those of `files` that are in `folder`, removes the corrupt ones and returns their
/// paths below the folder. The next [`fill`](crate::fill()) fetches them again.
pub async fn verify<'a>(
    folder: &Path,
    files: impl IntoIterator<Item = &'a Download>,
) -> Result<Vec<String>> {
    let _lock = lock(folder, || ()).await?;
    let mut corrupt = Vec::new();
    for file in files {
        // Against an outline's empty sum, every file would seem corrupt.
        if !validate::is_path(&file.path) || !checksum::is_sum(&file.sha256) {
            return Err(Error::unusable(
                &file.path,
                "it needs a plain path and a SHA-256 sum",
            ));
        }
        let path = folder.join(&file.path);
        let hashed = path.clone();
        match blocking(move || checksum::of_file(&hashed)).await {
            Ok(sum) if sum == file.sha256 => {}
            Ok(_) => {
                fs::remove_file(&path).map_err(Error::io("remove", &path))?;
                corrupt.push(file.path.clone());
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(Error::io("read", &path)(error)),
        }
    }
    Ok(corrupt)
}

/// Polls rather than blocks, so that the wait can be cancelled.
async fn lock(root: &Path, on_wait: impl FnOnce()) -> Result<File> {
    let file = File::create(root.join(LOCK_FILE)).map_err(Error::io("write to", root))?;
    let mut on_wait = Some(on_wait);
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(Error::io("lock", root)(error)),
            Err(TryLockError::WouldBlock) => on_wait.take().map_or((), |tell| tell()),
        }
        tokio::time::sleep(LOCK_POLL).await;
    }
}

/// Removes the scratch folders of fills that were killed. One that cannot be removed only takes up space.
fn remove_leftovers(root: &Path) {
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        if entry
            .file_name()
            .to_string_lossy()
            .starts_with(SCRATCH_PREFIX)
            && let Err(error) = fs::remove_dir_all(entry.path())
        {
            tracing::debug!(%error, path = ?entry.path(), "cannot remove a leftover");
        }
    }
}

/// Creates folders that a web server's user can enter, whatever the umask.
fn create_folder(path: &Path) -> io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_folder)?;
    match fs::create_dir(path) {
        Ok(()) => fs::set_permissions(path, Permissions::from_mode(0o755)),
        Err(_) if path.is_dir() => Ok(()),
        Err(error) => Err(error),
    }
}

/// Runs file work that takes long on a thread of its own. It outlives a cancelled fill, so it may
/// write only to scratch paths.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
