//! The installed services, which all runs share.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use ring::digest::{SHA256, digest};
use tokio::process::Command;

use crate::runner::{Tell, programs};

const INSTALLER: &str = include_str!("install.sh");

/// Beside the download cache. Another installer makes another folder.
pub(super) fn folder() -> Result<PathBuf> {
    let edition = hex::encode(&digest(&SHA256, INSTALLER.as_bytes()).as_ref()[..8]);
    Ok(kedger_mirror::cache_folder()?.with_file_name(format!("tools/openstack-{edition}")))
}

/// Installs them unless that is done. Runs that come at once take turns.
pub(super) async fn install(tell: Tell) -> Result<()> {
    let folder = folder()?;
    if folder.join("installed").exists() {
        return Ok(());
    }
    for (program, gives) in [
        ("micromamba", "Python and RabbitMQ"),
        ("apt-get", "MariaDB, so this must be Debian or Ubuntu"),
    ] {
        ensure!(
            programs::on_path(program).is_some(),
            "installing OpenStack needs {program} on PATH, to fetch {gives}"
        );
    }
    tell(&format!("installing OpenStack in {}", folder.display()));
    let output = Command::new("bash")
        .args(["-c", INSTALLER, "install.sh"])
        .arg(&folder)
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await
        .context("cannot run bash")?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "cannot install OpenStack: {}",
        errors.trim()
    );
    Ok(())
}
