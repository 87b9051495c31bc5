//! Rebooting a machine, which is the same for every distribution.

use kedger_engine::Failure;

use crate::Shell;

/// The kernel's boot ID, which changes with every boot.
pub async fn boot_id(shell: &Shell) -> Result<String, Failure> {
    let id = shell.run(&["cat", "/proc/sys/kernel/random/boot_id"]);
    Ok(id.await?.trim().to_owned())
}

/// Whether an update of its operating system has asked for a reboot.
pub async fn wants_reboot(shell: &Shell) -> Result<bool, Failure> {
    let asking = shell.attempt(&["test", "-e", "/run/reboot-required"], tokio::io::empty());
    Ok(asking.await?.success())
}

/// Returns once the reboot is under way.
pub async fn reboot(shell: &Shell) -> Result<(), Failure> {
    match shell.run(&["systemctl", "--no-block", "reboot"]).await {
        Err(_) if shell.is_broken() => Ok(()),
        outcome => outcome.map(drop),
    }
}
