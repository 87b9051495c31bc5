//! Zones, flavors, images and volume types.

use std::collections::BTreeSet;

use kedger_engine::Failure;
use kedger_release::Arch;
use kedger_spec::{Distro, Group, Role};

use super::Review;
use crate::catalogue::{exactly, offer, unknown};
use crate::layout::{GroupLayout, machines};
use crate::model::{Flavor, Image, Resource, VolumeType};

/// With less, the API server and etcd are killed for want of memory.
const CONTROL_PLANE_RAM_MB: u64 = 1700;

impl Review<'_> {
    pub(super) fn zones(&mut self) {
        let offered = &self.catalogue.zones;
        for group in &self.spec.groups {
            for zone in group.zones.iter().filter(|zone| !offered.contains(zone)) {
                self.object_if_lacking(
                    group,
                    unknown("zone", zone, offered.iter().map(String::as_str)),
                );
            }
        }
    }

    pub(super) fn flavors_and_images(&mut self) {
        let catalogue = self.catalogue;
        for group in &self.spec.groups {
            let flavor = exactly(&catalogue.flavors, Flavor::KIND, &group.machine_type).cloned();
            let image = catalogue.images.get(&group.image).cloned();
            let mut failures: Vec<_> = flavor
                .clone()
                .err()
                .into_iter()
                .chain(image.clone().and_then(Result::err))
                .collect();
            let Some(chosen) = self.layout.groups.get_mut(&group.name) else {
                continue;
            };
            (chosen.flavor, chosen.image) = (flavor.ok(), image.and_then(Result::ok));
            failures.extend(misfit(
                self.spec.distribution,
                group,
                chosen,
                &catalogue.flavors,
            ));
            match chosen.image.as_ref().map(architecture) {
                Some(Ok(arch)) => _ = self.offer.architectures.insert(group.name.clone(), arch),
                Some(Err(failure)) => failures.push(failure),
                None => {}
            }
            failures
                .into_iter()
                .for_each(|failure| self.object_if_lacking(group, failure));
        }
    }

    /// What the cloud has withdrawn does not keep a group that has all its machines from updates.
    fn object_if_lacking(&mut self, group: &Group, failure: Failure) {
        if self.lacking(group).0 > 0 {
            return self.object(failure);
        }
        self.offer.note(format!(
            "{} could get no new machine: {}",
            group.name, failure.message
        ));
        self.offer.obstacles.push((group.name.clone(), failure));
    }

    pub(super) fn storage(&mut self) {
        let (spec, catalogue) = (self.spec, self.catalogue);
        if catalogue.storage_zones.is_empty() {
            let failure =
                Failure::permanent("the cloud has no block storage (Cinder), or none that is up");
            return self.object(failure.help("each etcd member keeps its data on a volume"));
        }
        let is_stored = |zone: &str| catalogue.storage_zones.iter().any(|known| known == zone);
        self.layout.zones_differ = !machines(spec).all(|(_, zone)| is_stored(zone));
        let boot = |group: &Group| {
            self.layout
                .groups
                .get(&group.name)?
                .settings
                .boot_volume
                .clone()
        };
        let stored = machines(spec)
            .filter(|(group, _)| group.role == Role::ControlPlane || boot(group).is_some());
        let zones: BTreeSet<_> = stored.map(|(_, zone)| zone).collect();
        let members = spec.etcd.iter().flat_map(|etcd| &etcd.members);
        let of_groups = spec
            .groups
            .iter()
            .filter_map(|group| boot(group)?.volume_type);
        let types: BTreeSet<_> = members
            .filter_map(|member| member.volume_type.clone())
            .chain(of_groups)
            .collect();
        for zone in zones
            .into_iter()
            .filter(|zone| catalogue.zones.iter().any(|known| known == zone))
        {
            if let Some(Some(chosen)) = self.take(self.storage_zone(zone)) {
                self.layout.storage_zones.insert(zone.to_owned(), chosen);
            }
        }
        for name in types {
            match exactly(&catalogue.volume_types, VolumeType::KIND, &name) {
                Ok(found) => _ = self.layout.volume_types.insert(name, found.id.clone()),
                // Manifests say this for whichever is the cloud's default.
                Err(_) if name == "default" => {}
                Err(failure) => self.object(failure),
            }
        }
    }

    /// Where the volumes of machines in a zone go. `None` leaves that to Cinder.
    fn storage_zone(&self, zone: &str) -> Result<Option<String>, Failure> {
        let (offered, settings) = (
            &self.catalogue.storage_zones,
            &self.layout.settings.block_storage,
        );
        let wanted = settings.override_volume_az.as_deref().unwrap_or(zone);
        let refusal = || unknown("storage zone", wanted, offered.iter().map(String::as_str));
        match &offered[..] {
            _ if offered.iter().any(|known| known == wanted) => Ok(Some(wanted.to_owned())),
            _ if settings.override_volume_az.is_some() => Err(refusal()),
            [only] => Ok(Some(only.clone())),
            _ if settings.ignore_volume_az == Some(true) => Ok(None),
            _ => Err(refusal().help(
                "name one in spec.cloudConfig.openstack.blockStorage.override-volume-az, or let Cinder choose with --os-kubelet-ignore-az",
            )),
        }
    }
}

/// Why a group's flavor and image would not make a working machine.
fn misfit(
    distro: Distro,
    group: &Group,
    chosen: &GroupLayout,
    flavors: &[Flavor],
) -> Option<Failure> {
    let (flavor, image) = (chosen.flavor.as_ref()?, chosen.image.as_ref());
    let (name, boot_gb) = (flavor.name(), chosen.boot_gb());
    let (least_gb, images_ram) =
        image.map_or((0, 0), |image| (image.least_disk_gb(), image.min_ram));
    let least_ram = images_ram.max(if group.role == Role::ControlPlane {
        (distro.control_plane_memory()).map_or(CONTROL_PLANE_RAM_MB, u64::from)
    } else {
        0
    });
    let with_volume = "choose another, or boot from a volume, with the annotation openstack.kops.io/osVolumeBoot: \"true\"";
    let (cause, help) = match boot_gb {
        _ if flavor.ram < least_ram => (
            format!(
                "flavor {name} has {} MB of memory, and {} needs {least_ram}",
                flavor.ram, group.name
            ),
            "choose another",
        ),
        None if flavor.disk == 0 => (format!("flavor {name} has no disk"), with_volume),
        None if flavor.disk < least_gb => (
            format!(
                "flavor {name} has {} GB of disk, and {} needs {least_gb}",
                flavor.disk, group.image
            ),
            with_volume,
        ),
        Some(size) if size < least_gb => {
            let cause = format!(
                "the boot volumes of {} have {size} GB, and {} needs {least_gb}",
                group.name, group.image
            );
            return Some(
                Failure::permanent(cause)
                    .help("raise the annotation openstack.kops.io/osVolumeSize"),
            );
        }
        _ => return None,
    };
    let fitting = flavors
        .iter()
        .filter(|other| other.ram >= least_ram && (boot_gb.is_some() || other.holds(image)));
    Some(
        Failure::permanent(cause)
            .with("fitting", offer(name, fitting.map(Resource::name)))
            .help(help),
    )
}

/// An image that does not say is taken to be for x86, as Nova takes it on such hosts.
fn architecture(image: &Image) -> Result<Arch, Failure> {
    let name = image.name();
    if image.status != "active" {
        return Err(Failure::permanent(format!(
            "image {name} is {}, not active",
            image.status
        )));
    }
    let stated = [&image.hw_architecture, &image.architecture]
        .into_iter()
        .find(|one| !one.is_empty());
    match stated.map_or("x86_64", String::as_str) {
        "x86_64" | "amd64" => Ok(Arch::Amd64),
        "aarch64" | "arm64" => Ok(Arch::Arm64),
        other => Err(Failure::permanent(format!("image {name} is for {other}"))
            .help("choose one for x86_64 or aarch64")),
    }
}
