//! What runc is told about a machine.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tokio::process::Command;

use crate::command::command;
use crate::daemon::Daemon;
use crate::error::Context;
use crate::{Result, disk, sys, volume};

/// Each machine has a runc state folder of its own, so one container name serves for all.
pub(crate) const CONTAINER: &str = "machine";

/// Linux's capabilities, in the order of their bits.
const CAPABILITIES: &str = "CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP \
    LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE \
    SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME \
    SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG \
    WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE";
/// With these, a machine's ordinary services would change the host.
const WITHHELD: [&str; 7] = [
    "SYS_MODULE",
    "SYS_RAWIO",
    "SYS_TIME",
    "SYSLOG",
    "AUDIT_CONTROL",
    "AUDIT_READ",
    "MAC_ADMIN",
];
const LOOP_MAJOR: u32 = 7;

/// What a machine's configuration depends on.
pub(crate) struct HostFacts {
    /// The capabilities that can be passed on.
    bounding_set: u64,
    /// The major number of the disk under the data folder, or under the image if that is in memory.
    disk_major: u32,
    modules: Option<PathBuf>,
}

impl HostFacts {
    pub(crate) fn gather(data_dir: &Path, image: &Path) -> Result<Self> {
        let path = Path::new("/proc/self/status");
        let status = fs::read_to_string(path).context("read", path)?;
        let mask = status.lines().find_map(|line| line.strip_prefix("CapBnd:"));
        let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
        let major = |path| sys::device_major(path).context("examine", path);
        Ok(Self {
            bounding_set: mask.unwrap_or(u64::MAX),
            disk_major: match major(data_dir)? {
                0 => major(image)?,
                disk => disk,
            },
            modules: fs::canonicalize("/lib/modules").ok(),
        })
    }

    fn capabilities(&self) -> Vec<String> {
        let all = CAPABILITIES.split_whitespace().enumerate();
        all.filter(|(bit, name)| self.bounding_set >> bit & 1 == 1 && !WITHHELD.contains(name))
            .map(|(_, name)| format!("CAP_{name}"))
            .collect()
    }

    /// Allows all but the host's disk: on cgroup v1, a privileged container cannot start below an allow list.
    fn devices(&self) -> Vec<Value> {
        let mut rules = vec![json!({"allow": true, "access": "rwm"})];
        if ![0, LOOP_MAJOR].contains(&self.disk_major) {
            rules.push(
                json!({"allow": false, "type": "b", "major": self.disk_major, "access": "rw"}),
            );
        }
        rules
    }
}

/// runc, set to act on a machine.
pub(crate) fn runc(daemon: &Daemon) -> Command {
    let mut runc = command("runc");
    runc.arg("--root").arg(daemon.join("runc"));
    runc
}

/// The OCI configuration. Relative paths start at the machine's runtime folder. The network
/// namespace is the one that runc is started in.
pub(crate) fn config(
    hostname: &str,
    shared: &BTreeMap<String, PathBuf>,
    cgroup: &str,
    host: &HostFacts,
) -> Value {
    let capabilities = host.capabilities();
    let fresh = ["pid", "mount", "uts", "ipc", "cgroup"].map(|kind| json!({"type": kind}));
    // It would be inherited anyway, but `runc exec` enters only the namespaces that are listed.
    let network = json!({"type": "network", "path": "/proc/self/ns/net"});
    let namespaces = [&fresh[..], &[network]].concat();
    json!({
        "ociVersion": "1.0.2",
        "hostname": hostname,
        "root": {"path": "root"},
        "process": {
            "terminal": true,
            "args": [format!("/{}", disk::INIT)],
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "env": [
                "container=other",
                "TERM=dumb",
                "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            ],
            "capabilities": {"bounding": capabilities, "effective": capabilities, "permitted": capabilities},
        },
        "mounts": mounts(shared, host),
        "linux": {
            "cgroupsPath": cgroup,
            "namespaces": namespaces,
            "resources": {"devices": host.devices()},
            "readonlyPaths": ["/proc/sys", "/proc/sysrq-trigger"],
        },
    })
}

fn mounts(shared: &BTreeMap<String, PathBuf>, host: &HostFacts) -> Vec<Value> {
    let fresh = |at: &str, kind: &str, options: &[&str]| json!({"destination": at, "type": kind, "source": kind, "options": options});
    let bind = |at: &str, source: &str, options: &[&str]| json!({"destination": at, "type": "bind", "source": source, "options": options});
    let mut mounts = vec![
        fresh("/proc", "proc", &[]),
        fresh("/sys", "sysfs", &["ro"]),
        fresh("/sys/fs/cgroup", "cgroup", &["rw"]),
        fresh("/run", "tmpfs", &["mode=755"]),
        fresh("/dev", "tmpfs", &["mode=755"]),
        fresh(
            "/dev/pts",
            "devpts",
            &["newinstance", "ptmxmode=0666", "mode=0620", "gid=5"],
        ),
        fresh("/dev/shm", "tmpfs", &["mode=1777"]),
        // The kernel's log is the host's, but some programs must be able to open it.
        bind("/dev/kmsg", "/dev/null", &["bind"]),
        bind(volume::BY_ID, volume::DEVICES, &["bind"]),
    ];
    for name in disk::PLAIN_FOLDERS {
        mounts.push(bind(
            &format!("/var/lib/{name}"),
            &format!("disk/plain/{name}"),
            &["bind"],
        ));
    }
    for (inside, outside) in shared {
        mounts.push(bind(inside, &outside.to_string_lossy(), &["bind", "ro"]));
    }
    // With these, modprobe succeeds for a module that the host has loaded.
    if let Some(modules) = &host.modules {
        mounts.push(bind(
            "/lib/modules",
            &modules.to_string_lossy(),
            &["bind", "ro"],
        ));
    }
    mounts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(bounding_set: u64, disk_major: u32) -> HostFacts {
        HostFacts {
            bounding_set,
            disk_major,
            modules: None,
        }
    }

    #[test]
    fn a_machine_gets_only_capabilities_that_the_host_has_and_can_spare() {
        let (sys_module, sys_boot, checkpoint_restore) = (1 << 16, 1 << 22, 1 << 40);
        let config = config(
            "m",
            &BTreeMap::new(),
            "c",
            &host(sys_module | sys_boot | checkpoint_restore, 8),
        );
        let expected = json!(["CAP_SYS_BOOT", "CAP_CHECKPOINT_RESTORE"]);
        assert_eq!(config["process"]["capabilities"]["bounding"], expected);
    }

    #[test]
    fn the_hosts_disk_is_denied_unless_that_would_deny_volumes() {
        let denial = json!({"allow": false, "type": "b", "major": 259, "access": "rw"});
        assert_eq!(host(0, 259).devices()[1], denial);
        assert_eq!(host(0, LOOP_MAJOR).devices().len(), 1);
    }
}
