//! Whether this computer can host a cluster.

use std::collections::BTreeSet;

use kedger_engine::Failure;
use kedger_machines::{Host, Needs};
use kedger_release::Arch;
use kedger_spec::Spec;

use crate::error::failure;
use crate::settings::{IMAGE, MACHINE_TYPE, has_egress, own_image};

pub(crate) fn errors(host: &Host, spec: &Spec) -> Vec<Failure> {
    let lacks = host.check(Needs {
        egress: has_egress(spec),
    });
    let mut errors: Vec<_> = lacks
        .into_iter()
        .chain(
            host.check_room(
                spec.groups
                    .iter()
                    .map(|group| u64::from(group.min_size))
                    .sum(),
            ),
        )
        .map(|lack| Failure::permanent(lack.what).help(lack.help))
        .collect();
    if Arch::host().is_none() {
        errors.push(Failure::permanent(format!(
            "the local cloud needs amd64 or arm64, not {}",
            std::env::consts::ARCH
        )));
    }
    if spec.network_id.is_some() || spec.subnets.iter().any(|subnet| subnet.id.is_some()) {
        errors.push(
            Failure::permanent("the local cloud has no networks to borrow")
                .help("remove spec.networkID and the subnets' IDs"),
        );
    }
    let folders: BTreeSet<_> = spec
        .groups
        .iter()
        .filter_map(|group| own_image(&group.image))
        .collect();
    errors.extend(
        folders
            .into_iter()
            .filter_map(|folder| host.image_at(folder).err().map(failure)),
    );
    errors
}

/// Manifests written for another cloud work here. These notes tell the operator what differs.
pub(crate) fn notes(spec: &Spec) -> Vec<String> {
    let images = spec
        .groups
        .iter()
        .map(|group| group.image.as_str())
        .filter(|&image| image != IMAGE && own_image(image).is_none());
    let types = spec
        .groups
        .iter()
        .map(|group| group.machine_type.as_str())
        .filter(|&name| name != MACHINE_TYPE);
    let images = images
        .map(|image| format!("the local cloud has no image {image}; its machines run {IMAGE}"));
    let types = types.map(|name| format!("the local cloud has no machine type {name}; its machines share this computer's processors and memory"));
    images
        .chain(types)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}
