//! Checks whether this host can run machines. No rule changes anything.

use std::fs;
use std::path::Path;

use crate::{Host, cgroup, command, kernel, sys};

/// The optional features that the host must support.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    /// Some network will have egress.
    pub egress: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MissingRequirement {
    /// What is wrong.
    pub what: String,
    /// What to do about it.
    pub help: String,
}

/// A program, and its package for apt, dnf and pacman.
type Program = (&'static str, [&'static str; 3]);

const INSTALLERS: [(&str, &str); 3] =
    [("apt-get", "install"), ("dnf", "install"), ("pacman", "-S")];
const BASICS: [Program; 10] = [
    ("runc", ["runc"; 3]),
    ("ip", ["iproute2", "iproute", "iproute2"]),
    ("nft", ["nftables"; 3]),
    ("bash", ["bash"; 3]),
    ("losetup", ["mount", "util-linux", "util-linux"]),
    ("mount", ["mount", "util-linux", "util-linux"]),
    ("nsenter", ["util-linux"; 3]),
    ("setsid", ["util-linux"; 3]),
    ("unshare", ["util-linux"; 3]),
    ("script", ["bsdutils", "/usr/bin/script", "util-linux"]),
];
const WAY_OUT: Program = ("slirp4netns", ["slirp4netns"; 3]);
const BUILDER: Program = ("mmdebstrap", ["mmdebstrap"; 3]);
const QEMU: Program = (
    "qemu-system-x86_64",
    ["qemu-system-x86", "qemu-system-x86-core", "qemu-system-x86"],
);
const MKFS: Program = ("mkfs.ext4", ["e2fsprogs"; 3]);
const KEYRING: [&str; 3] = [
    "debian-archive-keyring",
    "debian-keyring",
    "debian-archive-keyring",
];

impl Host {
    /// The missing requirements for running machines here. Changes nothing.
    pub fn check(&self, needs: Needs) -> Vec<MissingRequirement> {
        if !cfg!(target_os = "linux") {
            let what = format!(
                "local machines need Linux, and this is {}",
                std::env::consts::OS
            );
            return vec![lack(what, "run this in a Linux virtual machine")];
        }
        let must_build = !self.image_is_built();
        let programs = BASICS.into_iter().chain(needs.egress.then_some(WAY_OUT));
        let mut lacks = Vec::from_iter(root());
        lacks.extend(
            programs
                .chain(must_build.then_some(BUILDER))
                .filter_map(program),
        );
        lacks.extend(keyring().filter(|_| must_build));
        lacks.extend(tun("outbound traffic").filter(|_| needs.egress));
        lacks.extend(kernel::absent_modules().filter_map(module));
        lacks.extend(cgroups(Path::new(cgroup::ROOT)));
        lacks.extend(file_system(self.data_dir()));
        lacks.extend(inotify("max_user_watches", 8192, 524_288));
        lacks
    }

    /// The further missing requirements for running virtual machines.
    pub fn check_qemu(&self) -> Vec<MissingRequirement> {
        if !cfg!(target_arch = "x86_64") {
            let what = "virtual machines need an amd64 host";
            return vec![lack(what, "use containers instead")];
        }
        let programs = [QEMU, MKFS].into_iter().filter_map(program);
        programs.chain(tun("a virtual machine")).collect()
    }

    /// The missing requirement, if any, for running this many busy machines at once.
    pub fn check_room(&self, machines: u64) -> Option<MissingRequirement> {
        // A machine with a container runtime and a few containers uses about twenty.
        let least = machines * 24;
        inotify("max_user_instances", least, (least * 4).max(1024))
    }
}

fn lack(what: impl Into<String>, help: impl Into<String>) -> MissingRequirement {
    MissingRequirement {
        what: what.into(),
        help: help.into(),
    }
}

fn install(packages: [&str; 3]) -> String {
    let mut choices = INSTALLERS.into_iter().zip(packages);
    match choices.find(|((installer, _), _)| command::find(installer).is_some()) {
        Some(((installer, verb), package)) => format!("run: sudo {installer} {verb} {package}"),
        None => format!("install the package that Debian calls {}", packages[0]),
    }
}

fn root() -> Option<MissingRequirement> {
    let is_root = rustix::process::geteuid().is_root();
    (!is_root).then(|| {
        lack(
            "local machines need root",
            "run the same command with `sudo -E`, which keeps your state store and kubeconfig",
        )
    })
}

fn program((name, packages): Program) -> Option<MissingRequirement> {
    let absent = command::find(name).is_none();
    absent.then(|| lack(format!("{name} is not installed"), install(packages)))
}

fn keyring() -> Option<MissingRequirement> {
    let keyring = Path::new("/usr/share/keyrings/debian-archive-keyring.gpg");
    let present = keyring.exists() || keyring.with_extension("pgp").exists();
    (!present).then(|| lack("Debian's archive keys are not installed", install(KEYRING)))
}

fn tun(user: &str) -> Option<MissingRequirement> {
    let present = Path::new("/dev/net/tun").exists();
    (!present).then(|| {
        lack(
            format!("{user} needs /dev/net/tun"),
            "run: sudo modprobe tun",
        )
    })
}

fn module(name: &str) -> Option<MissingRequirement> {
    let help = format!("install your kernel's modules, then run: sudo modprobe {name}");
    (!kernel::can_load(name)).then(|| lack(format!("the kernel lacks the module {name}"), help))
}

fn cgroups(root: &Path) -> Option<MissingRequirement> {
    let read = |file| fs::read_to_string(root.join(file)).ok();
    if read("cgroup.controllers").is_none() && !root.join("memory").exists() {
        let what = format!("no cgroups are mounted at {}", root.display());
        return Some(lack(
            what,
            "mount them; `ip netns exec` hides them, `nsenter --net` does not",
        ));
    }
    // Only the real root cgroup, which has no type, may both hold processes and delegate controllers.
    let crowded =
        read("cgroup.type").is_some() && read("cgroup.procs").is_some_and(|p| !p.is_empty());
    crowded.then(|| {
        lack(
            "this container's top cgroup holds processes, so machines would get no controllers",
            "move them to a cgroup below it, or start the container with the host's cgroup namespace",
        )
    })
}

fn file_system(data_dir: &Path) -> Option<MissingRequirement> {
    let name = match data_dir
        .ancestors()
        .find_map(|path| sys::file_system(path).ok())?
    {
        0x794c_7630 => "overlayfs",
        0x6969 => "NFS",
        0x6573_5546 => "FUSE",
        0x0102_1997 => "9p",
        0xff53_4d42 | 0xfe53_4d42 => "SMB",
        0xf15f => "eCryptfs",
        0x4d44 | 0x2011_bab0 => "FAT",
        _ => return None,
    };
    Some(lack(
        format!(
            "{} is on {name}, which cannot hold machines' disks",
            data_dir.display()
        ),
        "use a folder on ext4, XFS or Btrfs",
    ))
}

/// All machines share root's inotify limits.
fn inotify(setting: &str, least: u64, advised: u64) -> Option<MissingRequirement> {
    let text = fs::read_to_string(Path::new("/proc/sys/fs/inotify").join(setting)).ok()?;
    let value: u64 = text.trim().parse().ok()?;
    (value < least).then(|| {
        lack(
            format!("fs.inotify.{setting} is {value}, too low for these machines"),
            format!("run: sudo sysctl fs.inotify.{setting}={advised}"),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_program_comes_with_its_package() {
        let lack = program(("no-such-program", ["its-package"; 3])).unwrap();
        assert_eq!(lack.what, "no-such-program is not installed");
        assert!(lack.help.ends_with(" its-package"), "{}", lack.help);
    }

    #[test]
    fn only_the_true_top_cgroup_may_hold_processes() {
        let root = tempfile::tempdir().unwrap();
        let write = |file, text| fs::write(root.path().join(file), text).unwrap();
        assert!(cgroups(root.path()).unwrap().what.starts_with("no cgroups"));
        write("cgroup.controllers", "cpu memory\n");
        write("cgroup.procs", "1\n");
        assert_eq!(cgroups(root.path()), None);
        write("cgroup.type", "domain\n");
        assert!(
            cgroups(root.path())
                .unwrap()
                .what
                .contains("holds processes")
        );
    }
}
