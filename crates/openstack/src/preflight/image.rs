//! Whether an image can make a working machine, as far as Glance tells.

use kedger_engine::Failure;
use kedger_release::Arch;
use kedger_spec::Role;

use crate::model::{Image, Resource};

const SUPPORTED: [&str; 2] = ["debian", "ubuntu"];
/// Systems without apt, as `os_distro` and images' names have them.
const UNSUPPORTED: [&str; 25] = [
    "alma",
    "almalinux",
    "alpine",
    "arch",
    "archlinux",
    "centos",
    "cirros",
    "coreos",
    "fcos",
    "fedora",
    "flatcar",
    "freebsd",
    "gentoo",
    "netbsd",
    "nixos",
    "openbsd",
    "opensuse",
    "rhcos",
    "rhel",
    "rocky",
    "rockylinux",
    "sles",
    "suse",
    "talos",
    "windows",
];
/// An installer ISO, a kernel and a ramdisk.
const NOT_A_DISK: [&str; 3] = ["iso", "aki", "ari"];

/// An image that does not say is taken to be for x86, as Nova takes it on such hosts.
pub(super) fn architecture(image: &Image) -> Result<Arch, Failure> {
    let stated = [&image.hw_architecture, &image.architecture]
        .into_iter()
        .find(|one| !one.is_empty());
    match stated.map_or("x86_64", String::as_str) {
        "x86_64" | "amd64" => Ok(Arch::Amd64),
        "aarch64" | "arm64" => Ok(Arch::Arm64),
        other => Err(
            Failure::permanent(format!("image {} is for {other}", image.name()))
                .help("choose one for x86_64 or aarch64"),
        ),
    }
}

/// Why a machine of that role cannot be made from the image.
pub(super) fn fault(image: &Image, role: Role) -> Option<Failure> {
    let name = image.name();
    let choose =
        "choose a cloud image of Debian 12, Ubuntu 22.04 or later from `openstack image list`";
    let refuse = |cause: String| Failure::permanent(format!("image {name} {cause}"));
    if image.status != "active" {
        return Some(refuse(format!("is {}, not active", image.status)));
    }
    if NOT_A_DISK.contains(&image.disk_format.as_str()) {
        let cause = format!(
            "has the format {}, which is no installed system",
            image.disk_format
        );
        return Some(refuse(cause).help(choose));
    }
    // Many images have no properties, so the name is the last resort.
    let clues = [
        ("os_type", &image.os_type),
        ("os_distro", &image.os_distro),
        ("name", &image.name),
    ];
    let (clue, system) = clues
        .into_iter()
        .find_map(|(clue, text)| Some((clue, system_in(text)?)))?;
    // A bastion installs nothing, so any Unix will do.
    if SUPPORTED.contains(&system) || (role == Role::Bastion && system != "windows") {
        return None;
    }
    let failure = refuse(format!(
        "is neither Debian nor Ubuntu: its {clue} says {system}"
    ));
    Some(failure.help(match clue {
        "name" => format!("{choose}; if the name misleads, set the image's property os_distro"),
        _ => choose.to_owned(),
    }))
}

fn system_in(text: &str) -> Option<&'static str> {
    let text = text.to_lowercase();
    let words = || text.split(|letter: char| !letter.is_ascii_alphabetic());
    let supported = SUPPORTED.into_iter().find(|system| text.contains(system));
    supported.or(UNSUPPORTED
        .into_iter()
        .find(|system| words().any(|word| word == *system)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_refused_only_on_evidence_and_properties_go_before_its_name() {
        for (name, os_distro, disk_format, role, cause) in [
            (
                "Rocky-9",
                "",
                "qcow2",
                Role::Node,
                Some("its name says rocky"),
            ),
            (
                "base",
                "centos",
                "raw",
                Role::Node,
                Some("its os_distro says centos"),
            ),
            (
                "Windows2022",
                "",
                "raw",
                Role::Bastion,
                Some("says windows"),
            ),
            ("ubuntu-24.04", "", "iso", Role::Node, Some("format iso")),
            ("Rocky-9", "", "qcow2", Role::Bastion, None),
            ("rocky-team", "Ubuntu", "qcow2", Role::Node, None),
            ("research-base", "linux", "qcow2", Role::Node, None),
            (
                "debian-10-260520-devops",
                "",
                "raw",
                Role::ControlPlane,
                None,
            ),
        ] {
            let image = Image {
                name: name.to_owned(),
                status: "active".to_owned(),
                os_distro: os_distro.to_owned(),
                disk_format: disk_format.to_owned(),
                ..Image::default()
            };
            match (fault(&image, role), cause) {
                (Some(failure), Some(cause)) => {
                    assert!(failure.message.contains(cause), "{failure}")
                }
                (None, None) => {}
                other => panic!("{name}: {other:?}"),
            }
        }
    }
}
