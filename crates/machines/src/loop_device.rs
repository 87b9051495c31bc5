//! Loop devices. Their numbers are reused by the whole host, so none is remembered: each is found
//! through the file behind it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::command::{Backoff, command, run};
use crate::error::Context;
use crate::folder::Lock;
use crate::{Error, Result, files};

pub(crate) struct LoopDevice {
    path: PathBuf,
    /// Detached while in use: it vanishes when its last user closes it, and may then be reused.
    leaving: bool,
}

impl LoopDevice {
    pub(crate) fn number(&self) -> Result<u64> {
        Ok(fs::metadata(&self.path)
            .context("examine", &self.path)?
            .rdev())
    }
}

/// The devices whose files, even deleted ones, are under `folder`.
fn under(folder: &Path) -> Result<Vec<LoopDevice>> {
    let Some(folder) = fs::canonicalize(folder).if_exists("find", folder)? else {
        return Ok(Vec::new());
    };
    serving(|file| Path::new(file).starts_with(&folder))
}

fn serving(is_wanted: impl Fn(&str) -> bool) -> Result<Vec<LoopDevice>> {
    let examine = |device: PathBuf| {
        let read = |file| fs::read_to_string(device.join("loop").join(file)).ok();
        is_wanted(&read("backing_file")?).then_some(())?;
        let leaving = read("autoclear")?.trim() == "1";
        Some(LoopDevice {
            path: Path::new("/dev").join(device.file_name()?),
            leaving,
        })
    };
    Ok(files::children(Path::new("/sys/block"))?
        .into_iter()
        .filter_map(examine)
        .collect())
}

/// The device that serves a file in `folder`, and will go on doing so.
pub(crate) fn find(folder: &Path) -> Result<Option<LoopDevice>> {
    Ok(under(folder)?.into_iter().find(|device| !device.leaving))
}

/// Creates a loop device for a file that has none. losetup shares the lock, since it could
/// otherwise outlive a killed caller and create the device without the next caller knowing.
pub(crate) async fn attach(file: &Path, lock: &Lock) -> Result<LoopDevice> {
    let mut losetup = command("losetup");
    losetup
        .args(["--find", "--show", "--nooverlap"])
        .arg(file)
        .stdin(lock.share()?);
    let path = run(
        &mut losetup,
        &format!("make a loop device for {}", file.display()),
    )
    .await?;
    Ok(LoopDevice {
        path: path.trim().into(),
        leaving: false,
    })
}

/// Makes a device take notice of its file's new size.
pub(crate) async fn resize(device: &LoopDevice) -> Result<()> {
    let action = format!("resize {}", device.path.display());
    run(
        command("losetup").arg("--set-capacity").arg(&device.path),
        &action,
    )
    .await
    .map(drop)
}

/// Detaches the device of a volume's folder. One that is mounted goes when it is unmounted.
pub(crate) async fn detach(folder: &Path, lock: &Lock) -> Result<()> {
    for device in under(folder)?.into_iter().filter(|device| !device.leaving) {
        let action = format!("detach {}", device.path.display());
        run(
            command("losetup")
                .arg("--detach")
                .arg(&device.path)
                .stdin(lock.share()?),
            &action,
        )
        .await?;
    }
    Ok(())
}

/// Frees the devices whose files' paths contain `part`. Their file system may have been mounted in a
/// namespace that has ended, and then only the end of each path is known.
pub(crate) async fn release_strays(part: &str) -> Result<()> {
    let backoff = Backoff::seconds(60);
    while let Some(device) = serving(|file| file.contains(part))?.pop() {
        let what = format!("loop device {}", device.path.display());
        if !device.leaving {
            let action = format!("detach {what}");
            run(
                command("losetup").arg("--detach").arg(&device.path),
                &action,
            )
            .await?;
        }
        if !backoff.wait().await {
            return Err(Error::Stuck { what });
        }
    }
    Ok(())
}

/// Waits until no device serves a file under `folder`.
pub(crate) async fn wait_until_gone(folder: &Path, backoff: Backoff) -> Result<()> {
    while let Some(device) = under(folder)?.pop() {
        if !backoff.wait().await {
            return Err(Error::Stuck {
                what: format!("loop device {}", device.path.display()),
            });
        }
    }
    Ok(())
}
