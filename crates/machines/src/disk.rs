//! A machine's root disk: an overlay of the machine's writes (`upper`), over the container
//! adjustments and user data (`layer`), over the image.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::error::Context;
use crate::folder::Folder;
use crate::{Hypervisor, Result, files};

/// The machine's first program, within its root.
pub(crate) const INIT: &str = "usr/lib/machine/init";
/// Container runtimes keep overlays in these folders of /var/lib, and overlays do not nest.
pub(crate) const PLAIN_FOLDERS: [&str; 3] = ["containerd", "kubelet", "rancher"];

const INIT_SCRIPT: &str = include_str!("../assets/init.sh");
const CLOUD_INIT: &str = include_str!("../assets/cloud-init.yaml");
const ROOT_LOGIN: &str = include_str!("../assets/root-login.yaml");
const NETPLAN: &str = include_str!("../assets/netplan.yaml");
const JOURNALD: &str = include_str!("../assets/journald.conf");
const MASKED_UNITS: &str = include_str!("../assets/masked-units.txt");

/// The cloud-init data that distinguishes one machine from another at first boot.
pub(crate) struct Seed<'a> {
    pub(crate) name: &'a str,
    pub(crate) instance_id: &'a str,
    pub(crate) name_servers: Vec<Ipv4Addr>,
    pub(crate) user_data: &'a str,
    /// Keys for the meta-data.
    pub(crate) keys: Option<&'a [String]>,
    /// Whether root is the only user, and so gets the keys.
    pub(crate) root_only: bool,
    /// What runs it, if it is a guest.
    pub(crate) guest: Option<Hypervisor>,
}

/// Prepares the disk of a machine that is off, keeping what the machine wrote.
pub(crate) async fn prepare(machine: &Folder, seed: &Seed<'_>) -> Result<PathBuf> {
    let disk = machine.join("disk");
    for part in ["upper", "work"] {
        files::make_public(&disk, &disk.join(part))?;
    }
    for name in PLAIN_FOLDERS {
        files::make_public(&disk, &disk.join("plain").join(name))?;
    }
    let layer = disk.join("layer");
    files::remove_tree(&layer).await?;
    write_layer(&layer, seed)?;
    Ok(disk)
}

fn write_layer(layer: &Path, seed: &Seed) -> Result<()> {
    let place = |path: &str| {
        let path = layer.join(path);
        files::make_public(layer, path.parent().unwrap_or(layer)).map(|()| path)
    };
    let mut meta_data = json!({"instance-id": seed.instance_id, "local-hostname": seed.name});
    if let Some(keys) = seed.keys {
        meta_data["public-keys"] = json!(keys);
    }
    if seed.root_only {
        files::write(
            &place("etc/cloud/cloud.cfg.d/99_root.cfg")?,
            ROOT_LOGIN,
            0o644,
        )?;
    }
    let meta_data = meta_data.to_string();
    for (path, contents, mode) in [
        (INIT, INIT_SCRIPT, 0o755),
        ("etc/cloud/cloud.cfg.d/99_machine.cfg", CLOUD_INIT, 0o644),
        ("etc/systemd/journald.conf.d/machine.conf", JOURNALD, 0o644),
        ("etc/fstab", "", 0o644),
        ("etc/machine-id", "", 0o644),
        ("etc/hostname", &format!("{}\n", seed.name), 0o644),
        ("var/lib/cloud/seed/nocloud/meta-data", &meta_data, 0o644),
        (
            "var/lib/cloud/seed/nocloud/user-data",
            seed.user_data,
            0o600,
        ),
    ] {
        files::write(&place(path)?, contents, mode)?;
    }
    // systemd would otherwise give every machine the ID that D-Bus got when the image was built.
    files::link(&place("var/lib/dbus/machine-id")?, "/etc/machine-id")?;
    if seed.guest.is_some() {
        files::write(&place("etc/netplan/50-cloud-init.yaml")?, NETPLAN, 0o600)?;
    }
    let resolv_conf = place("etc/resolv.conf")?;
    if seed.guest == Some(Hypervisor::Qemu) {
        return files::link(&resolv_conf, "../run/systemd/resolve/stub-resolv.conf");
    }
    let resolvers = seed.name_servers.iter();
    let resolvers: String = resolvers
        .map(|address| format!("nameserver {address}\n"))
        .collect();
    files::write(&resolv_conf, resolvers, 0o644)?;
    for unit in MASKED_UNITS
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .filter(|unit| seed.guest.is_none() || !unit.starts_with("systemd-networkd"))
    {
        files::link(&place(&format!("etc/systemd/system/{unit}"))?, "/dev/null")?;
    }
    Ok(())
}

/// Deletes the disk of a machine that is off. It is renamed first, so that half of one never boots.
pub(crate) async fn discard(machine: &Folder) -> Result<()> {
    let (disk, trash) = (machine.join("disk"), machine.join("trash"));
    files::remove_tree(&trash).await?;
    fs::rename(&disk, &trash).if_exists("discard", &disk)?;
    files::blocking(&trash, "discard", |trash| {
        empty_large_files(trash);
        Ok(())
    })
    .await?;
    files::remove_tree(&trash).await
}

/// A mounted overlay keeps deleted files alive, and their unwritten pages with them. This only
/// saves time, so failures do not matter.
fn empty_large_files(folder: &Path) {
    const LARGE: u64 = 1 << 20;
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.metadata() {
            Ok(found) if found.is_dir() => empty_large_files(&entry.path()),
            Ok(found) if found.is_file() && found.len() > LARGE => drop(File::create(entry.path())),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    const SEED: Seed = Seed {
        name: "m",
        instance_id: "m",
        name_servers: Vec::new(),
        keys: None,
        root_only: false,
        guest: None,
        user_data: "secret",
    };

    #[tokio::test]
    async fn user_data_is_private_and_the_folders_above_it_are_not() {
        let scratch = tempfile::tempdir().unwrap();
        let disk = prepare(&Folder(scratch.path().into()), &SEED)
            .await
            .unwrap();
        let mode = |path| fs::metadata(disk.join(path)).unwrap().permissions().mode() & 0o777;
        assert_eq!(mode("layer/var/lib/cloud/seed/nocloud/user-data"), 0o600);
        assert_eq!(
            [mode("upper"), mode("layer/var"), mode("layer/etc")],
            [0o755; 3]
        );
    }

    #[tokio::test]
    async fn discarding_a_disk_follows_none_of_its_links() {
        let scratch = tempfile::tempdir().unwrap();
        let (machine, outside) = (
            Folder(scratch.path().join("m")),
            scratch.path().join("outside"),
        );
        File::create(&outside).unwrap().set_len(2 << 20).unwrap();
        let disk = prepare(&machine, &SEED).await.unwrap();
        files::link(&disk.join("upper/file"), &outside).unwrap();
        files::link(&disk.join("upper/folder"), scratch.path()).unwrap();
        discard(&machine).await.unwrap();
        assert!(files::children(&machine.0).unwrap().is_empty());
        assert_eq!(fs::metadata(outside).unwrap().len(), 2 << 20);
    }
}
