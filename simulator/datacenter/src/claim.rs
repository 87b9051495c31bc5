//! One simulator's folder on the host. It is locked for as long as the simulator lives, so a folder
//! that can be locked marks what a killed one left.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use kedger_machines::{Host, Site};

use crate::error::failed;
use crate::{Result, memory};

const PREFIX: &str = "sim";

#[derive(Debug)]
pub(crate) struct Claim {
    id: String,
    folder: PathBuf,
    _lock: File,
}

impl Claim {
    pub(crate) async fn new(host: &Host) -> Result<Self> {
        let (parent, _turn) = take_turn(host).await?;
        // Processes of two containers can have one ID.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let id = format!("{PREFIX}{}x{:x}", std::process::id(), now.as_micros());
        let folder = parent.join(&id);
        fs::create_dir(&folder).map_err(failed("make", &folder))?;
        let lock = File::open(&folder).and_then(|file| file.lock().map(|()| file));
        Ok(Self {
            id,
            _lock: lock.map_err(failed("lock", &folder))?,
            folder,
        })
    }

    /// Makes the folder for everything that the datacenter writes, and returns it.
    pub(crate) async fn furnish(&self) -> Result<PathBuf> {
        let data = self.data();
        fs::create_dir(&data).map_err(failed("make", &data))?;
        memory::mount_if_plentiful(&data).await?;
        Ok(data)
    }

    pub(crate) fn site(&self) -> Site {
        Host::new(self.data()).site(&self.id)
    }

    /// Removes all that runs or is stored under this claim, and the claim last.
    pub(crate) async fn release(self) -> Result<()> {
        self.site().remove_site().await?;
        memory::unmount(&self.data()).await?;
        tokio::fs::remove_dir_all(&self.folder)
            .await
            .map_err(failed("remove", &self.folder))
    }

    fn data(&self) -> PathBuf {
        self.folder.join("data")
    }

    fn abandoned(folder: PathBuf) -> io::Result<Option<Self>> {
        let name = folder.file_name().and_then(|name| name.to_str());
        let Some(id) = name
            .filter(|name| name.starts_with(PREFIX))
            .map(String::from)
        else {
            return Ok(None);
        };
        // Its owner may be just releasing it.
        let lock = match File::open(&folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        match lock.try_lock() {
            Ok(()) => Ok(folder.exists().then_some(Self {
                id,
                folder,
                _lock: lock,
            })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

/// Clears away what killed simulators left.
pub(crate) async fn sweep(host: &Host) -> Result<()> {
    for claim in abandoned_claims(host).await? {
        tracing::debug!("clearing away {}", claim.folder.display());
        claim.release().await?;
    }
    Ok(())
}

async fn abandoned_claims(host: &Host) -> Result<Vec<Claim>> {
    let (parent, _turn) = take_turn(host).await?;
    let list = |parent: &Path| {
        fs::read_dir(parent)?
            .filter_map(|entry| {
                entry
                    .and_then(|entry| Claim::abandoned(entry.path()))
                    .transpose()
            })
            .collect::<io::Result<_>>()
    };
    list(&parent).map_err(failed("examine", &parent))
}

/// Locks the folder of all claims, so that no sweep finds one that is made but not yet locked.
async fn take_turn(host: &Host) -> Result<(PathBuf, File)> {
    let parent = host.data_dir().join("simulators");
    let made = DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&parent);
    let file = made
        .and_then(|()| File::open(&parent))
        .map_err(failed("make", &parent))?;
    let turn = tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await?;
    let turn = turn.map_err(failed("lock", &parent))?;
    Ok((parent, turn))
}
