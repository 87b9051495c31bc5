//! Creating, starting, stopping, inspecting and removing machines.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::cgroup;
use crate::command::{Backoff, output};
use crate::daemon::{Daemon, Launch};
use crate::disk::{self, Seed};
use crate::error::Context;
use crate::folder::{Folder, Lock};
use crate::lend;
use crate::runc::{self, CONTAINER, HostFacts, runc};
use crate::{Error, Guest, Image, Result, Site, files, gateway, names, volume};

const SUPERVISE: &str = include_str!("../assets/supervise.sh");
const BOOT: &str = include_str!("../assets/boot.sh");
const CONSOLE: &str = "console.log";
const INIT_PID: &str = "init.pid";
/// SIGRTMIN+4, on which systemd powers off.
const POWER_BUTTON: &str = "38";
const GRACE: Duration = Duration::from_secs(120);

/// The desired state of a machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MachineSpec {
    /// Also its host name: up to 63 of `a-z0-9.-`.
    pub name: String,
    /// Its address in the site's network; unspecified for a [`Guest`].
    pub address: Ipv4Addr,
    /// What its disk starts as.
    pub image: Image,
    /// The host's folders that it can read, by their paths in the machine.
    pub shared: BTreeMap<String, PathBuf>,
    /// Kept for the owner, and otherwise unused.
    pub labels: BTreeMap<String, String>,
}

/// The observed state of a machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MachineState {
    /// What it was made from.
    pub spec: MachineSpec,
    /// Whether it is powered on. It stays so during a reboot.
    pub running: bool,
}

/// How to power a machine off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Asks systemd to shut down, and cuts the power if that takes more than two minutes.
    Graceful,
    /// Kills every process at once.
    Cut,
}

/// All that is needed to make the machine, so that any machine that is listed can be started.
#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) spec: MachineSpec,
    pub(crate) user_data: String,
    pub(crate) guest: Option<Guest>,
}

/// Where one machine's parts are, whether or not it exists.
pub(crate) struct Machine {
    pub(crate) folder: Folder,
    pub(crate) daemon: Daemon,
}

impl Machine {
    fn not_found(&self) -> Error {
        Error::NotFound {
            what: self.daemon.what.clone(),
        }
    }

    pub(crate) fn record(&self) -> Result<Record> {
        self.folder.read()?.ok_or_else(|| self.not_found())
    }

    /// Locks a machine that must exist.
    pub(crate) async fn lock(&self) -> Result<Lock> {
        self.folder
            .lock()
            .await?
            .filter(|_| self.folder.exists())
            .ok_or_else(|| self.not_found())
    }

    async fn shut_down(&self) -> Result<()> {
        let start = Instant::now();
        while self.daemon.is_alive()? && start.elapsed() < GRACE {
            // The signal is repeated, since a machine that is still booting does not handle it yet.
            output(
                runc(&self.daemon).args(["kill", CONTAINER, POWER_BUTTON]),
                None,
            )
            .await?;
            let backoff = Backoff::seconds(1);
            while self.daemon.is_alive()? && backoff.wait().await {}
        }
        Ok(())
    }

    /// A handle that keeps the machine's file systems mounted after its processes have died.
    pub(crate) fn hold_mounts(&self) -> Option<File> {
        let pid: u32 = fs::read_to_string(self.daemon.join(INIT_PID))
            .ok()?
            .trim()
            .parse()
            .ok()?;
        self.daemon
            .is_alive()
            .ok()?
            .then(|| File::open(format!("/proc/{pid}/ns/mnt")).ok())?
    }
}

impl Site {
    /// Creates a machine and powers it on, without waiting for it to boot. A machine of that name
    /// that exists already keeps its spec and user data, and is only powered on.
    pub async fn create_machine(&self, spec: &MachineSpec, user_data: &str) -> Result<()> {
        let machine = self.machine(&spec.name)?;
        if !machine.folder.exists() {
            self.check_address(spec.address, &machine.daemon.what)?;
            self.host.image_at(spec.image.root())?;
        }
        let lock = machine.folder.create_and_lock().await?;
        if !machine.folder.exists() {
            lock.write(&Record {
                spec: spec.clone(),
                user_data: user_data.into(),
                guest: None,
            })
            .await?;
        }
        self.power_on(&machine, &lock).await
    }

    /// Powers a machine on with its volumes, unless it is running. The network must be up.
    pub async fn start_machine(&self, name: &str) -> Result<()> {
        let machine = self.machine(name)?;
        self.power_on(&machine, &machine.lock().await?).await
    }

    /// Powers a machine off. It keeps its disk and its volumes.
    pub async fn stop_machine(&self, name: &str, how: Stop) -> Result<()> {
        let machine = self.machine(name)?;
        let _lock = machine.lock().await?;
        if how == Stop::Graceful {
            machine.shut_down().await?;
        }
        machine.daemon.stop().await
    }

    /// Removes a machine and its disk, if it exists. Its volumes are detached and kept.
    pub async fn remove_machine(&self, name: &str) -> Result<()> {
        let machine = self.machine(name)?;
        let Some(lock) = machine.folder.lock().await? else {
            return Ok(());
        };
        self.destroy_machine(&machine).await?;
        self.detach_volumes_of(name).await?;
        lock.remove().await
    }

    /// The user data that the machine was made with.
    pub async fn user_data(&self, name: &str) -> Result<String> {
        Ok(self.machine(name)?.record()?.user_data)
    }

    /// The last 200 lines on the machine's console, across boots.
    pub async fn console(&self, name: &str) -> Result<String> {
        let machine = self.machine(name)?;
        machine.record()?;
        files::tail(&machine.folder.join(CONSOLE), 200)
    }

    /// Runs a command as root in a running machine. Its failure is in the output, and is no error.
    pub async fn exec(&self, name: &str, command: &[&str]) -> Result<Output> {
        let machine = self.machine(name)?;
        machine.record()?;
        if !machine.daemon.is_alive()? {
            return Err(Error::NotRunning {
                what: machine.daemon.what,
            });
        }
        output(
            runc(&machine.daemon)
                .args(["exec", CONTAINER])
                .args(command),
            None,
        )
        .await
    }

    pub(crate) fn machine(&self, name: &str) -> Result<Machine> {
        names::check("machine name", name, 63)?;
        Ok(Machine {
            folder: self.folder(&format!("machines/{name}"))?,
            daemon: self.daemon(&format!("machine-{name}"), &format!("machine {name}"))?,
        })
    }

    pub(crate) fn machine_names(&self) -> Result<Vec<String>> {
        files::folder_names(&self.data_dir()?.join("machines"))
    }

    pub(crate) fn machine_states(&self) -> Result<Vec<MachineState>> {
        let mut states = Vec::new();
        for name in self.machine_names()? {
            let machine = self.machine(&name)?;
            if let Some(Record { spec, .. }) = machine.folder.read()? {
                states.push(MachineState {
                    spec,
                    running: machine.daemon.is_alive()?,
                });
            }
        }
        Ok(states)
    }

    pub(crate) async fn cut_machine(&self, name: &str) -> Result<()> {
        let machine = self.machine(name)?;
        let _lock = machine.folder.lock().await?;
        machine.daemon.stop().await
    }

    /// Cuts the power and deletes the disk.
    ///
    /// Unmounting an overlay of the machine's own containers syncs the host's whole file system. That is
    /// deferred until this disk and all others being deleted are gone, so they are never written out.
    async fn destroy_machine(&self, machine: &Machine) -> Result<()> {
        let machines = self.folder("machines")?;
        let (scrapping, mounts) = (machines.try_lock_shared(), machine.hold_mounts());
        machine.daemon.stop().await?;
        disk::discard(&machine.folder).await?;
        drop(scrapping);
        drop(machines.lock().await?);
        files::blocking(&machine.folder.0, "unmount", move |_| {
            drop(mounts);
            Ok(())
        })
        .await
    }

    async fn power_on(&self, machine: &Machine, lock: &Lock) -> Result<()> {
        let record = machine.record()?;
        let (daemon, log) = (&machine.daemon, machine.folder.join(CONSOLE));
        if daemon.is_alive()? {
            self.plug_volumes_of(&record.spec.name).await?;
        } else {
            daemon.reset().await?;
            let variables = match &record.guest {
                Some(guest) => guest.wire(daemon)?,
                None => self.wire(daemon, record.spec.address)?,
            };
            self.assemble(machine, &record).await?;
            self.plug_volumes_of(&record.spec.name).await?;
            let command = &["sh", "supervise.sh", &daemon.cgroup].map(OsStr::new);
            daemon
                .launch(
                    lock,
                    Launch {
                        command,
                        variables,
                        input: Stdio::null(),
                        log: &log,
                    },
                )
                .await?;
        }
        daemon
            .wait_until(&log, || async { daemon.join(INIT_PID).exists() })
            .await
    }

    /// Fills the runtime folder with what the supervisor needs.
    async fn assemble(&self, machine: &Machine, record: &Record) -> Result<()> {
        let Record {
            spec,
            user_data,
            guest,
        } = record;
        let (daemon, image) = (&machine.daemon, spec.image.root());
        fs::metadata(image).context("find the image", image)?;
        let seed = match guest {
            Some(guest) => guest.seed(user_data),
            None => Seed {
                name: &spec.name,
                instance_id: &spec.name,
                name_servers: vec![gateway(self.cidr()?)],
                user_data,
                keys: None,
                root_only: false,
                guest: None,
            },
        };
        // Mount options cannot hold every path, but they can hold these links' names.
        files::link(
            &daemon.join("disk"),
            disk::prepare(&machine.folder, &seed).await?,
        )?;
        files::link(&daemon.join("image"), image)?;
        files::link(&daemon.join(lend::LINK), machine.folder.join(lend::LINK))?;
        let devices = daemon.join(volume::DEVICES);
        files::make_public(&devices, &devices)?;
        let config = runc::config(
            seed.name,
            &spec.shared,
            &cgroup::of_container(&machine.daemon.cgroup),
            &HostFacts::gather(&machine.folder.0, image)?,
        );
        daemon.write("config.json", config.to_string())?;
        daemon.write("boot.sh", BOOT)?;
        daemon.write("supervise.sh", SUPERVISE)
    }
}
