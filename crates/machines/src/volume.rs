//! Volumes: sparse files that machines see as block devices.
//!
//! A machine's /dev/disk/by-id is a folder of the host's, so a device node made there is plugged in at
//! once, and is still there after the machine reboots. Whoever needs both locks takes the machine's first.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::command::Backoff;
use crate::error::Context;
use crate::folder::{Folder, Lock};
use crate::site::for_each;
use crate::{Error, Host, Result, Site, files, loop_device, names, sys};

/// The folder of device nodes, as the machine sees it.
pub(crate) const BY_ID: &str = "/dev/disk/by-id";
/// The same, within the machine's runtime folder.
pub(crate) const DEVICES: &str = "devices";
const DATA: &str = "data";
const KEPT: &str = "kept-volumes";

/// The observed state of a volume.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VolumeState {
    /// Up to 128 of `a-z0-9.-`.
    pub name: String,
    /// In units of 2^30 bytes.
    pub size_gb: u32,
    /// The machine that has it now, or will have it when it is next started.
    pub attached_to: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    size_gb: u32,
    machine: Option<String>,
    /// Its name in [`BY_ID`], where the owner chose one.
    device: Option<String>,
}

/// Where a machine finds the volume, once attached.
pub fn device_path(name: &str) -> String {
    format!("{BY_ID}/{}", node_name(name))
}

fn node_name(volume: &str) -> String {
    format!("kedger-{volume}")
}

impl Host {
    /// The disk image of a volume that has outlived its site.
    pub fn kept_volume(&self, name: &str) -> PathBuf {
        self.data_dir().join(KEPT).join(format!("{name}.img"))
    }
}

impl Site {
    /// Creates a blank volume, or grows one. It takes up only the space that is written to.
    pub async fn ensure_volume(&self, name: &str, size_gb: u32) -> Result<()> {
        self.record_volume(name, size_gb, None).await
    }

    /// Like [`Site::ensure_volume`], but a new volume will appear as `device` in /dev/disk/by-id.
    pub async fn ensure_volume_as(&self, name: &str, size_gb: u32, device: &str) -> Result<()> {
        names::check_device(device)?;
        self.record_volume(name, size_gb, Some(device)).await
    }

    async fn record_volume(&self, name: &str, size_gb: u32, device: Option<&str>) -> Result<()> {
        let folder = self.volume_folder(name)?;
        if size_gb == 0 {
            return Err(Error::invalid("volume size", size_gb, "the least is 1 GB"));
        }
        let lock = folder.create_and_lock().await?;
        let old = folder.read::<Record>()?;
        if let Some(old) = old.as_ref().filter(|old| old.size_gb > size_gb) {
            return Err(Error::Conflict {
                problem: format!(
                    "volume {name} cannot shrink from {} GB to {size_gb}",
                    old.size_gb
                ),
                help: format!("ask for {} GB or more", old.size_gb),
            });
        }
        let record = match old {
            Some(old) => Record { size_gb, ..old },
            None => Record {
                size_gb,
                machine: None,
                device: device.map(Into::into),
            },
        };
        lock.write(&record).await?;
        allocate(&folder, &record)?;
        match loop_device::find(&folder.0)? {
            Some(device) => loop_device::resize(&device).await,
            None => Ok(()),
        }
    }

    /// Attaches a volume to a machine, running or not, and returns its path there.
    pub async fn attach_volume(&self, name: &str, machine: &str) -> Result<String> {
        let target = self.machine(machine)?;
        let _machine_lock = target.lock().await?;
        let Some((lock, mut record)) = self.lock_volume(name).await? else {
            return Err(Error::NotFound {
                what: format!("volume {name}"),
            });
        };
        match &record.machine {
            Some(holder) if holder == machine => {}
            Some(holder) => {
                return Err(Error::Conflict {
                    problem: format!("volume {name} is attached to machine {holder}"),
                    help: "detach it first".into(),
                });
            }
            None => {
                self.wait_for_last_holder(name).await?;
                record.machine = Some(machine.into());
                lock.write(&record).await?;
            }
        }
        if target.daemon.is_alive()? {
            self.plug(name, &lock, &record, machine).await?;
        }
        Ok(format!("{BY_ID}/{}", self.device_name(name)?))
    }

    /// Takes a volume from its machine, if it has one. A machine that has it mounted keeps the mount,
    /// and until that ends the volume cannot be attached again.
    pub async fn detach_volume(&self, name: &str) -> Result<()> {
        match self.lock_volume(name).await? {
            Some((lock, record)) => self.detach(name, &lock, record).await,
            None => Ok(()),
        }
    }

    /// Removes a volume and its data, if it exists, detaching it first.
    pub async fn remove_volume(&self, name: &str) -> Result<()> {
        let folder = self.volume_folder(name)?;
        let Some(lock) = folder.lock().await? else {
            return Ok(());
        };
        if let Some(record) = folder.read()? {
            self.unplug(name, &lock, &record).await?;
        }
        files::remove_file(&folder.join(DATA))?;
        lock.remove().await
    }

    /// Takes a volume out of the site, and leaves its data at [`Host::kept_volume`].
    pub async fn keep_volume(&self, name: &str) -> Result<()> {
        let (data, kept) = (
            self.volume_folder(name)?.join(DATA),
            self.host.kept_volume(name),
        );
        if data.exists() && !kept.exists() {
            files::make_private(&self.host.data_dir().join(KEPT))?;
            fs::hard_link(&data, &kept).context("keep", &data)?;
        }
        self.remove_volume(name).await
    }

    pub(crate) fn volume_states(&self) -> Result<Vec<VolumeState>> {
        let mut states = Vec::new();
        for (
            name,
            Record {
                size_gb, machine, ..
            },
        ) in self.volume_records()?
        {
            let attached_to = match machine {
                Some(machine) if self.is_attached(&name, &machine)? => Some(machine),
                _ => None,
            };
            states.push(VolumeState {
                name,
                size_gb,
                attached_to,
            });
        }
        Ok(states)
    }

    pub(crate) async fn plug_volumes_of(&self, machine: &str) -> Result<()> {
        for name in self.volumes_of(machine)? {
            if let Some((lock, record)) = self.lock_volume_of(&name, machine).await? {
                self.plug(&name, &lock, &record, machine).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn detach_volumes_of(&self, machine: &str) -> Result<()> {
        for name in self.volumes_of(machine)? {
            if let Some((lock, record)) = self.lock_volume_of(&name, machine).await? {
                self.detach(&name, &lock, record).await?;
            }
        }
        Ok(())
    }

    /// Frees every loop device of a site whose machines are off.
    pub(crate) async fn release_loop_devices(&self) -> Result<()> {
        let site = self.data_dir()?;
        for_each(&self.volume_names()?, |name| async move {
            let folder = self.volume_folder(name)?;
            match folder.lock().await? {
                Some(lock) => loop_device::detach(&folder.0, &lock).await,
                None => Ok(()),
            }
        })
        .await?;
        loop_device::wait_until_gone(&site, Backoff::seconds(60)).await?;
        loop_device::release_strays(&format!("/sites/{}/volumes/", self.id)).await
    }

    fn volume_folder(&self, name: &str) -> Result<Folder> {
        names::check("volume name", name, 128)?;
        self.folder(&format!("volumes/{name}"))
    }

    fn volume_names(&self) -> Result<Vec<String>> {
        files::folder_names(&self.data_dir()?.join("volumes"))
    }

    fn volume_records(&self) -> Result<Vec<(String, Record)>> {
        let mut records = Vec::new();
        for name in self.volume_names()? {
            records.extend(
                self.volume_folder(&name)?
                    .read()?
                    .map(|record| (name, record)),
            );
        }
        Ok(records)
    }

    fn volumes_of(&self, machine: &str) -> Result<Vec<String>> {
        let mut records = self.volume_records()?;
        records.retain(|(_, record)| record.machine.as_deref() == Some(machine));
        Ok(records.into_iter().map(|(name, _)| name).collect())
    }

    async fn lock_volume(&self, name: &str) -> Result<Option<(Lock, Record)>> {
        let folder = self.volume_folder(name)?;
        let lock = folder.lock().await?;
        Ok(lock.zip(folder.read()?))
    }

    async fn lock_volume_of(&self, name: &str, machine: &str) -> Result<Option<(Lock, Record)>> {
        let locked = self.lock_volume(name).await?;
        Ok(locked.filter(|(_, record)| record.machine.as_deref() == Some(machine)))
    }

    fn node(&self, name: &str, machine: &str) -> Result<PathBuf> {
        Ok(self
            .machine(machine)?
            .daemon
            .join(DEVICES)
            .join(self.device_name(name)?))
    }

    fn device_name(&self, name: &str) -> Result<String> {
        let record = self.volume_folder(name)?.read::<Record>()?;
        Ok(record
            .and_then(|record| record.device)
            .unwrap_or_else(|| node_name(name)))
    }

    fn is_attached(&self, name: &str, machine: &str) -> Result<bool> {
        Ok(!self.machine(machine)?.daemon.is_alive()? || self.is_plugged(name, machine)?)
    }

    fn is_plugged(&self, name: &str, machine: &str) -> Result<bool> {
        let device = loop_device::find(&self.volume_folder(name)?.0)?;
        match (device, fs::metadata(self.node(name, machine)?)) {
            (Some(device), Ok(node)) => Ok(node.rdev() == device.number()?),
            _ => Ok(false),
        }
    }

    /// Two devices on one file would corrupt it.
    async fn wait_for_last_holder(&self, name: &str) -> Result<()> {
        match loop_device::wait_until_gone(&self.volume_folder(name)?.0, Backoff::seconds(10)).await
        {
            Err(Error::Stuck { .. }) => Err(Error::Conflict {
                problem: format!("volume {name} is still in use by the machine that last had it"),
                help: "unmount it there, or stop that machine".into(),
            }),
            other => other,
        }
    }

    async fn plug(&self, name: &str, lock: &Lock, record: &Record, machine: &str) -> Result<()> {
        if self.is_plugged(name, machine)? {
            return Ok(());
        }
        let folder = self.volume_folder(name)?;
        let device = match loop_device::find(&folder.0)? {
            Some(device) => device,
            None => {
                self.wait_for_last_holder(name).await?;
                loop_device::attach(&allocate(&folder, record)?, lock).await?
            }
        };
        let node = self.node(name, machine)?;
        files::remove_file(&node)?;
        sys::make_block_device(&node, device.number()?).context("make the device", &node)
    }

    /// The device node is removed first, so that it never points to a device that has been reused.
    async fn unplug(&self, name: &str, lock: &Lock, record: &Record) -> Result<()> {
        if let Some(machine) = &record.machine {
            files::remove_file(&self.node(name, machine)?)?;
        }
        loop_device::detach(&self.volume_folder(name)?.0, lock).await
    }

    async fn detach(&self, name: &str, lock: &Lock, record: Record) -> Result<()> {
        self.unplug(name, lock, &record).await?;
        lock.write(&Record {
            machine: None,
            ..record
        })
        .await
    }
}

/// Gives the volume's file its recorded size, and returns its path.
fn allocate(folder: &Folder, record: &Record) -> Result<PathBuf> {
    let path = folder.join(DATA);
    let file = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(&path);
    file.and_then(|file| file.set_len(u64::from(record.size_gb) << 30))
        .context("allocate", &path)?;
    Ok(path)
}
