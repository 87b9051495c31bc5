//! Zones, flavors, images and volume types.

use std::collections::BTreeSet;

use kedger_engine::Failure;
use kedger_spec::{Distro, Group, Role};

use super::{Review, image};
use crate::addons::driver_needs_volumev3;
use crate::catalogue::{exactly, offer, unknown};
use crate::layout::{GroupLayout, machines};
use crate::model::{Flavor, Resource, VolumeType};
use crate::notes::{Topic, ZONES_DIFFER};

/// With less, the API server and etcd are OOM-killed.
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
        for group in &self.spec.groups {
            let Some(mut chosen) = self.layout.groups.remove(&group.name) else {
                continue;
            };
            let mut failures = self.image(group, &mut chosen);
            failures.extend(self.flavors(group, &mut chosen).err());
            if chosen.settings.boot_volume.volume_type.is_some() && chosen.boot_volume().is_none() {
                self.offer.note(format!(
                    "{} boots from its flavor's disk, so its rootVolumeType has no effect without rootVolumeSize",
                    group.name
                ));
            }
            self.layout.groups.insert(group.name.clone(), chosen);
            for failure in failures {
                self.object_if_lacking(group, failure);
            }
        }
    }

    fn image(&mut self, group: &Group, chosen: &mut GroupLayout) -> Vec<Failure> {
        let image = match self.catalogue.images.get(&group.image) {
            Some(Ok(image)) => chosen.image.insert(image.clone()),
            Some(Err(failure)) => return vec![failure.clone()],
            None => return Vec::new(),
        };
        let mut failures = Vec::from_iter(image::fault(image, group.role));
        match image::architecture(image) {
            Ok(arch) => _ = self.offer.architectures.insert(group.name.clone(), arch),
            Err(failure) => failures.push(failure),
        }
        failures
    }

    /// An alternative that the cloud lacks, or that does not fit, is skipped.
    fn flavors(&mut self, group: &Group, chosen: &mut GroupLayout) -> Result<(), Failure> {
        let (offered, distro) = (&self.catalogue.flavors, self.spec.distribution);
        let first = exactly(offered, Flavor::KIND, &group.machine_type)?;
        chosen.flavor = Some(first.clone());
        for name in &group.alternative_types {
            let fitting = exactly(offered, Flavor::KIND, name).and_then(|other| {
                mismatch(distro, group, chosen, other, offered).map_or(Ok(other), Err)
            });
            match fitting {
                Ok(other) => chosen.alternatives.push(other.clone()),
                Err(failure) => self.offer.note(format!(
                    "{} cannot fall back on {name}: {}",
                    group.name, failure.message
                )),
            }
        }
        mismatch(distro, group, chosen, first, offered).map_or(Ok(()), Err)
    }

    /// The driver would crash as it starts.
    pub(super) fn driver(&mut self) {
        let catalogue = self.catalogue;
        if !catalogue.has_volumev3
            && !catalogue.storage_zones.is_empty()
            && driver_needs_volumev3(self.spec, &self.layout.settings)
        {
            let failure = Failure::permanent(
                "the Cinder CSI driver before 1.34 finds Cinder only under the type volumev3, which the cloud's catalogue lacks",
            );
            self.object(failure.help(
                "use Kubernetes 1.34 or later, or set a later version of openstack-cinder-csi in spec.addonOverrides",
            ));
        }
    }

    pub(super) fn storage(&mut self) {
        let (spec, catalogue) = (self.spec, self.catalogue);
        if catalogue.storage_zones.is_empty() {
            let failure =
                Failure::permanent("the cloud has no block storage (Cinder), or none that is up");
            return self.object(failure.help("each etcd member keeps its data on a volume"));
        }
        self.topology();
        for group in &spec.groups {
            let chosen = self.layout.groups.get(&group.name);
            let boot = chosen.and_then(GroupLayout::boot_volume).cloned();
            if boot.is_none() && group.volumes.is_empty() && group.role != Role::ControlPlane {
                continue;
            }
            let zones = group.zones.iter().take(group.min_size as usize);
            for zone in zones.filter(|zone| catalogue.zones.contains(zone)) {
                match self.storage_zone(zone) {
                    Ok(Some(chosen)) => _ = self.layout.storage_zones.insert(zone.clone(), chosen),
                    Ok(None) => {}
                    Err(failure) if group.role == Role::ControlPlane => self.object(failure),
                    Err(failure) => self.object_if_lacking(group, failure),
                }
            }
            if let Some(name) = boot.and_then(|boot| boot.volume_type)
                && let Err(failure) = self.volume_type(&name)
            {
                self.object_if_lacking(group, failure);
            }
        }
        let members = spec.etcd.iter().flat_map(|etcd| &etcd.members);
        let data = spec.groups.iter().flat_map(|group| &group.volumes);
        let types = members
            .map(|it| &it.volume_type)
            .chain(data.map(|it| &it.volume_type));
        for name in types.flatten() {
            let outcome = self.volume_type(name);
            self.take(outcome);
        }
    }

    fn volume_type(&mut self, name: &str) -> Result<(), Failure> {
        match exactly(&self.catalogue.volume_types, VolumeType::KIND, name) {
            Ok(found) => {
                _ = self
                    .layout
                    .volume_types
                    .insert(name.to_owned(), found.id.clone())
            }
            // Manifests say this for whichever is the cloud's default.
            Err(_) if name == "default" => {}
            Err(failure) => return Err(failure),
        }
        Ok(())
    }

    /// Decides once whether the driver ties volumes to their nodes' zones. A change would put new
    /// volumes where the existing nodes may not be able to attach them.
    fn topology(&mut self) {
        let nodes = machines(self.spec).filter(|(group, _)| group.role != Role::Bastion);
        let zones = nodes.map(|(_, zone)| zone);
        let offered = &self.catalogue.storage_zones;
        let without: BTreeSet<_> = zones
            .filter(|zone| offered.iter().all(|known| known != zone))
            .collect();
        let noted = self.noted(Topic::Zones);
        self.layout.zones_differ = noted.map_or(!without.is_empty(), |zones| zones == ZONES_DIFFER);
        let is_stated = self
            .layout
            .settings
            .block_storage
            .csi_topology_support
            .is_some();
        if !self.layout.zones_differ && !is_stated {
            for zone in without {
                self.offer.note(format!(
                    "Cinder has no zone {zone}, so pods there get no volumes; if the cloud attaches volumes across zones, set spec.cloudConfig.openstack.blockStorage.csiTopologySupport to false"
                ));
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
fn mismatch(
    distro: Distro,
    group: &Group,
    chosen: &GroupLayout,
    flavor: &Flavor,
    flavors: &[Flavor],
) -> Option<Failure> {
    let image = chosen.image.as_ref();
    let (name, boot_gb) = (flavor.name(), chosen.boot_gb());
    let (least_gb, images_ram) =
        image.map_or((0, 0), |image| (image.least_disk_gb(), image.min_ram));
    let least_ram = images_ram.max(if group.role == Role::ControlPlane {
        (distro.control_plane_memory()).map_or(CONTROL_PLANE_RAM_MB, u64::from)
    } else {
        0
    });
    let least_vcpus = distro
        .control_plane_cpus()
        .filter(|_| group.role == Role::ControlPlane);
    let least_vcpus = least_vcpus.map_or(0, u64::from);
    let with_volume = match chosen.settings.volume_boot {
        Some(_) => "choose another, or remove the annotation openstack.kops.io/osVolumeBoot",
        None => {
            "choose another, or boot from a volume: give --node-volume-size, --control-plane-volume-size or the group's rootVolumeSize"
        }
    };
    let (cause, help) = match boot_gb {
        _ if flavor.ram < least_ram => (
            format!(
                "flavor {name} has {} MB of memory, and {} needs {least_ram}",
                flavor.ram, group.name
            ),
            "choose another",
        ),
        _ if flavor.vcpus < least_vcpus => (
            format!(
                "flavor {name} has {} vCPU, and {} needs {least_vcpus}",
                flavor.vcpus, group.name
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
            return Some(Failure::permanent(cause).help(
                "raise its rootVolumeSize, or the annotation openstack.kops.io/osVolumeSize",
            ));
        }
        _ => return None,
    };
    let fitting = flavors
        .iter()
        .filter(|other| other.ram >= least_ram && other.vcpus >= least_vcpus)
        .filter(|other| boot_gb.is_some() || other.holds(image));
    Some(
        Failure::permanent(cause)
            .with("fitting", offer(name, fitting.map(Resource::name)))
            .help(help),
    )
}
