//! A group's `volumes` and `volumeMounts`, which refer to each other by `device`.

use super::field::Field;
use crate::problem::quoted;
use crate::{DataVolume, Role, VolumeMount, names};

const MAX_VOLUME_GB: u32 = 10_240;

/// A volume arrives after the set-up has put files in these, and keeps its data for the next machine.
const TAKEN: &str = "/bin /boot /dev /etc /home/kedger /lib /opt/cni /proc /run /sys /usr
    /var/lib/containerd /var/lib/kedger /var/lib/kubelet /var/lib/rancher/k3s/agent /var/lib/rancher/rke2";

pub(super) fn read(spec: &Field, role: Option<Role>) -> Vec<DataVolume> {
    let list = spec.get("volumes");
    let mut volumes: Vec<DataVolume> = Vec::new();
    for item in list.items() {
        let Some(volume) = volume(&item) else {
            continue;
        };
        if volumes.iter().any(|other| other.name == volume.name) {
            item.get("device").refuse("another volume has this device");
        }
        volumes.push(volume);
    }
    let mounts = spec.get("volumeMounts").items();
    if role.is_some_and(|role| role != Role::Node) && !volumes.is_empty() && mounts.is_empty() {
        list.warn("has no meaning here", "only workers get data volumes");
        return Vec::new();
    } else if role.is_some_and(|role| role != Role::Node) && !volumes.is_empty() {
        list.refuse_with(
            "only workers get data volumes",
            "remove them, and volumeMounts",
        );
    }
    for item in mounts {
        let device = item.get("device").required();
        let (name, Some(mount)) = (device.parse(device_name), mount(&item)) else {
            continue;
        };
        let mut others = volumes.iter().filter_map(|it| it.mount.as_ref());
        if others.any(|other| overlaps(&other.path, &mount.path)) {
            item.get("path")
                .refuse("another volume is mounted there, above it or below it");
        }
        match volumes
            .iter_mut()
            .find(|it| Some(&it.name) == name.as_ref())
        {
            Some(volume) if volume.mount.is_none() => volume.mount = Some(mount),
            Some(_) => device.refuse("is mounted twice"),
            None if name.is_some() => device.refuse_with(
                "is not among spec.volumes",
                "kedger formats only volumes that it has made; add one with this device",
            ),
            None => {}
        }
    }
    volumes
}

fn volume(item: &Field) -> Option<DataVolume> {
    let name = item.get("device").required().parse(device_name);
    let size_gb = item.get("size").required().number(1, MAX_VOLUME_GB);
    let volume_type = item.get("type").text_that(names::cloud_name);
    Some(DataVolume {
        name: name?,
        size_gb: size_gb?,
        volume_type,
        mount: None,
    })
}

/// The cloud chooses the real device, so this only names the volume.
fn device_name(device: &str) -> Result<String, String> {
    let name = device.strip_prefix("/dev/").unwrap_or(device);
    let is_plain = name.len() <= 16 && names::dns_label(name).is_ok();
    (is_plain.then(|| name.to_owned()))
        .ok_or_else(|| format!("{} is not a device such as /dev/xvdd", quoted(device)))
}

fn mount(item: &Field) -> Option<VolumeMount> {
    let path = item.get("path").required().parse(folder);
    let filesystems = [("ext4", "ext4"), ("xfs", "xfs")];
    let filesystem = (item.get("filesystem")).or(Some("ext4"), |it| it.choice(&filesystems));
    let words = |key| Vec::from_iter(item.get(key).items().iter().filter_map(Field::plain));
    let (format_options, mount_options) = (words("formatOptions"), words("mountOptions"));
    Some(VolumeMount {
        path: path?,
        filesystem: filesystem?.to_owned(),
        format_options,
        mount_options,
    })
}

fn folder(text: &str) -> Result<String, String> {
    let path = text.trim_end_matches('/');
    let is_plain =
        |part: &str| !["", ".", ".."].contains(&part) && !part.contains(char::is_control);
    if !path
        .strip_prefix('/')
        .is_some_and(|rest| rest.split('/').all(is_plain))
    {
        return Err(format!(
            "{} is not an absolute path such as /data",
            quoted(text)
        ));
    }
    match TAKEN.split_whitespace().find(|taken| overlaps(taken, path)) {
        Some(taken) => Err(format!(
            "{} overlaps {taken}, which belongs to one machine and must not pass to its replacement",
            quoted(text)
        )),
        None => Ok(path.to_owned()),
    }
}

/// Whether one folder is the other, or is inside it.
fn overlaps(one: &str, other: &str) -> bool {
    let (one, other) = (std::path::Path::new(one), std::path::Path::new(other));
    one.starts_with(other) || other.starts_with(one)
}
