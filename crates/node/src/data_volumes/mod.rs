//! The mounts of a worker's data volumes.

use kedger_spec::VolumeMount;

use crate::setup::{script, unit};
use crate::{Error, File, quote};

/// Brings the [`files`] into effect, and prints the folders that grow only at the next boot.
pub const APPLY_SCRIPT: &str = concat!(include_str!("../install.sh"), include_str!("apply.sh"));

/// A volume that is attached to the machine.
pub struct Attached<'a> {
    /// Its path, which may hold `*`.
    pub device: &'a str,
    pub size_gb: u32,
    pub mount: &'a VolumeMount,
}

/// The list of the volumes, and the unit that mounts them at every boot, before the kubelet starts.
pub fn files(volumes: &[Attached]) -> Result<Vec<File>, Error> {
    let line = |volume: &Attached| {
        let (mount, size) = (volume.mount, volume.size_gb.to_string());
        let options = mount.mount_options.join(",");
        let words = [
            "volume",
            volume.device,
            &size,
            &mount.path,
            &mount.filesystem,
            &options,
        ];
        quote::shell_line(
            words
                .into_iter()
                .chain(mount.format_options.iter().map(String::as_str)),
        )
    };
    let list: Result<String, _> = volumes.iter().map(line).collect();
    Ok(vec![
        File::plain("/etc/kedger/volumes.next", list?),
        script("mount-volumes", include_str!("mount.sh")),
        unit("kedger-volumes", include_str!("kedger-volumes.service")),
    ])
}
