//! The kernel modules that machines cannot load for themselves.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use crate::command::{self, command, run};

/// The needed modules that are neither built in nor loaded.
pub(crate) fn absent_modules() -> impl Iterator<Item = &'static str> {
    let file_systems = fs::read_to_string("/proc/filesystems").unwrap_or_default();
    let modules = [
        (
            "overlay",
            file_systems
                .split_whitespace()
                .any(|name| name == "overlay"),
        ),
        ("loop", Path::new("/dev/loop-control").exists()),
        ("br_netfilter", Path::new("/proc/sys/net/bridge").exists()),
    ];
    modules
        .into_iter()
        .filter(|(_, present)| !present)
        .map(|(name, _)| name)
}

/// Whether modprobe knows the module. Loads nothing.
pub(crate) fn can_load(module: &str) -> bool {
    command::find("modprobe").is_some_and(|modprobe| {
        let mut dry_run = std::process::Command::new(modprobe);
        dry_run
            .args(["--dry-run", module])
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        dry_run.status().is_ok_and(|status| status.success())
    })
}

pub(crate) async fn load_modules() -> crate::Result<()> {
    for module in absent_modules() {
        run(
            command("modprobe").arg(module),
            &format!("load the kernel module {module}"),
        )
        .await?;
    }
    Ok(())
}
