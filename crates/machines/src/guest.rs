//! Guests: machines that are not on the site's network, and whose owner connects them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::PathBuf;

use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use crate::command::{command, run};
use crate::daemon::Daemon;
use crate::disk::Seed;
use crate::machine::Record;
use crate::{Error, Image, MachineSpec, Result, Site};

const JOIN: &str = include_str!("../assets/join-as-guest.sh");
const QEMU: &str = include_str!("../assets/qemu.sh");
const BOOT_PID: &str = "boot.pid";

/// What runs a guest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hypervisor {
    /// It is a container, on the host's kernel.
    #[default]
    None,
    /// It is an amd64 virtual machine with its own kernel. It has only the interfaces that it was
    /// powered on with, sees no volume, and runs no command for [`Site::exec`].
    Qemu,
}

/// What sets a guest apart from other machines. It starts with forwarding off, and configures its
/// interfaces by DHCP, with netplan and systemd-networkd.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guest {
    /// Up to 63 bytes. Several guests may have the same.
    pub hostname: String,
    /// What its cloud calls it, passed in cloud-init's meta-data.
    #[serde(default)]
    pub instance_id: String,
    /// Public keys, passed in cloud-init's meta-data.
    pub ssh_keys: Vec<String>,
    /// Whether the keys are those of the image's default user. If not, root is the only user.
    #[serde(default)]
    pub default_user: bool,
    /// What /etc/resolv.conf names.
    #[serde(default)]
    pub name_servers: Vec<Ipv4Addr>,
    /// A shell script of the host's, run in the empty network namespace of each boot.
    pub wiring: PathBuf,
    /// The script's only argument.
    pub wiring_argument: String,
    /// Shell commands that run before each boot, in its root and on its network. They still share
    /// the host's processes and host name.
    #[serde(default)]
    pub before_boot: String,
    /// How much it can write to its root disk. That is then kept in memory, for one boot.
    #[serde(default)]
    pub free_disk_mib: Option<u32>,
    /// Its image must be the [`guest_image`](crate::Host::guest_image) for this.
    #[serde(default)]
    pub hypervisor: Hypervisor,
}

impl Guest {
    pub(crate) fn seed<'a>(&'a self, user_data: &'a str) -> Seed<'a> {
        Seed {
            name: &self.hostname,
            instance_id: &self.instance_id,
            name_servers: self.name_servers.clone(),
            user_data,
            keys: Some(&self.ssh_keys),
            root_only: !self.default_user,
            guest: Some(self.hypervisor),
        }
    }

    /// Gives a daemon the script that joins the network, and returns the variables for it.
    pub(crate) fn wire(&self, daemon: &Daemon) -> Result<Vec<(&'static str, OsString)>> {
        daemon.write("join-network.sh", JOIN)?;
        if self.hypervisor == Hypervisor::Qemu {
            daemon.write("qemu.sh", QEMU)?;
        }
        let free_disk = self.free_disk_mib.map(|size| format!("{size}m"));
        Ok(vec![
            ("WIRING", self.wiring.clone().into()),
            ("WIRING_ARGUMENT", self.wiring_argument.clone().into()),
            ("BEFORE_BOOT", self.before_boot.clone().into()),
            ("FREE_DISK", free_disk.unwrap_or_default().into()),
        ])
    }
}

impl Site {
    /// Creates a guest, powered off, unless a machine of that name exists. From then on it is
    /// handled like any machine, and needs no network of the site's.
    pub async fn define_guest(
        &self,
        name: &str,
        image: &Image,
        guest: &Guest,
        user_data: &str,
    ) -> Result<()> {
        let hostname = &guest.hostname;
        if !(1..=63).contains(&hostname.len()) || hostname.contains(char::is_control) {
            let rule = "use 1 to 63 printable characters";
            return Err(Error::invalid("host name", hostname, rule));
        }
        let machine = self.machine(name)?;
        let lock = machine.folder.create_and_lock().await?;
        if machine.folder.exists() {
            return Ok(());
        }
        let spec = MachineSpec {
            name: name.into(),
            address: Ipv4Addr::UNSPECIFIED,
            image: image.clone(),
            shared: BTreeMap::new(),
            labels: BTreeMap::new(),
        };
        lock.write(&Record {
            spec,
            user_data: user_data.into(),
            guest: Some(guest.clone()),
        })
        .await
    }

    /// Runs a guest's wiring script again, if it is running. A boot may be running the script too.
    pub async fn rewire_guest(&self, name: &str) -> Result<()> {
        let machine = self.machine(name)?;
        let _lock = machine.lock().await?;
        let (Some(guest), Some(namespace)) = (machine.record()?.guest, network_of(&machine.daemon))
        else {
            return Ok(());
        };
        let mut script = command("nsenter");
        script
            .args(["--net=/proc/self/fd/0", "sh"])
            .stdin(namespace);
        script.arg(guest.wiring).arg(guest.wiring_argument);
        run(&mut script, &format!("wire {}", machine.daemon.what))
            .await
            .map(drop)
    }
}

/// The network namespace of the present boot.
fn network_of(daemon: &Daemon) -> Option<File> {
    let pid = fs::read_to_string(daemon.join(BOOT_PID)).ok()?;
    let pid: i32 = pid.trim().parse().ok()?;
    let namespace = File::open(format!("/proc/{pid}/ns/net")).ok()?;
    // Checked after opening, since the ID of a boot that has ended may be anyone's.
    let is_ours = daemon.cgroups().ok()??.holds(Pid::from_raw(pid)?);
    is_ours.then_some(namespace)
}
