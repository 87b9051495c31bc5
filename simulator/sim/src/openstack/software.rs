//! The installed services, which all runs share.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use ring::digest::{SHA256, digest};
use tokio::process::Command;

use crate::runner::{Tell, programs};

const INSTALLER: &str = include_str!("install.sh");
const SWIFT_INSTALLER: &str = include_str!("install-swift.sh");

pub(super) fn folder() -> Result<PathBuf> {
    folder_of("openstack", INSTALLER)
}

pub(super) fn swift_folder() -> Result<PathBuf> {
    folder_of("swift", &[INSTALLER, SWIFT_INSTALLER].concat())
}

/// Beside the download cache. Another installer makes another folder.
fn folder_of(name: &str, installer: &str) -> Result<PathBuf> {
    let edition = hex::encode(&digest(&SHA256, installer.as_bytes()).as_ref()[..8]);
    Ok(kedger_mirror::cache_folder()?.with_file_name(format!("tools/{name}-{edition}")))
}

/// Installs them unless that is done. Runs that come at once take turns.
pub(super) async fn install(tell: Tell) -> Result<()> {
    let (folder, swift) = (folder()?, swift_folder()?);
    if !folder.join("installed").exists() {
        require_package_managers()?;
        run("OpenStack", INSTALLER, &[&folder], tell).await?;
    }
    if !swift.join("installed").exists() {
        run("Swift", SWIFT_INSTALLER, &[&swift, &folder], tell).await?;
    }
    Ok(())
}

fn require_package_managers() -> Result<()> {
    for (program, gives) in [
        ("micromamba", "Python and RabbitMQ"),
        ("apt-get", "MariaDB, so this must be Debian or Ubuntu"),
    ] {
        ensure!(
            programs::on_path(program).is_some(),
            "installing OpenStack needs {program} on PATH, to fetch {gives}"
        );
    }
    Ok(())
}

/// The first of `folders` is the one to install in.
async fn run(name: &str, installer: &str, folders: &[&Path], tell: Tell) -> Result<()> {
    tell(&format!("installing {name} in {}", folders[0].display()));
    let output = Command::new("bash")
        .args(["-c", installer, "install.sh"])
        .args(folders)
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await
        .context("cannot run bash")?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "cannot install {name}: {}",
        errors.trim()
    );
    Ok(())
}
