//! Keeping disks in memory. Container runtimes sync whole file systems, which a slow disk makes the
//! longest part of a boot, and nothing simulated outlives its run.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use kedger_machines::Namespace;

use crate::Result;

/// Enough for the disks and the processes of a few machines that run Kubernetes.
const LEAST: u64 = 12 << 30;
/// Where a container finds its own limit, with cgroups v2 and v1.
const LIMITS: [&str; 2] = [
    "/sys/fs/cgroup/memory.max",
    "/sys/fs/cgroup/memory/memory.limit_in_bytes",
];

/// Mounts a tmpfs on the folder, if there is memory to spare.
pub(crate) async fn mount_if_plentiful(folder: &Path) -> Result<()> {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let limit = LIMITS
        .iter()
        .filter_map(|path| read(path).trim().parse().ok())
        .min();
    let Some(size) = size(&read(&"/proc/meminfo"), limit) else {
        tracing::debug!("memory is short, so disks go to {}", folder.display());
        return Ok(());
    };
    let (options, folder) = (format!("size={size},mode=700"), folder.to_string_lossy());
    let mount = ["mount", "-t", "tmpfs", "-o", &options, "kedger", &folder];
    Namespace::own()
        .run(&mount, None, "mount a tmpfs for disks")
        .await?;
    Ok(())
}

/// Unmounts the tmpfs, if this mount namespace has it.
pub(crate) async fn unmount(folder: &Path) -> Result<()> {
    let device = |path: &Path| fs::metadata(path).ok().map(|found| found.dev());
    if device(folder).is_some() && device(folder) != device(&folder.join("..")) {
        let unmount = ["umount", "--lazy", &folder.to_string_lossy()];
        Namespace::own()
            .run(&unmount, None, "unmount the disks' tmpfs")
            .await?;
    }
    Ok(())
}

/// A third of the available memory is left for processes.
fn size(meminfo: &str, limit: Option<u64>) -> Option<u64> {
    let line = meminfo
        .lines()
        .find_map(|line| line.strip_prefix("MemAvailable:"))?;
    let kibibytes: u64 = line.split_whitespace().next()?.parse().ok()?;
    let available = (kibibytes << 10).min(limit.unwrap_or(u64::MAX));
    (available >= LEAST).then_some(available / 3 * 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_used_only_where_both_the_host_and_the_container_have_plenty() {
        let plenty = "MemFree: 1 kB\nMemAvailable:   18874368 kB\n";
        assert_eq!(size(plenty, None), Some(12 << 30));
        assert_eq!(size(plenty, Some(8 << 30)), None);
        assert_eq!(size("MemAvailable: 8388608 kB\n", None), None);
    }
}
