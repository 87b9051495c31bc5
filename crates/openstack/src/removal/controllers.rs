//! What the cloud controller and the CSI driver created. Both are told the cluster's ID in place of
//! a name, and write it on everything, so it proves ownership.

use std::collections::BTreeMap;

use kedger_cloud::{DeleteOptions, Kept};

use crate::marks::{DATA_OF_KEY, DATA_VOLUME_KEY};
use crate::model::{Backup, Balancer, Resource, SecurityGroup, Snapshot, Volume};
use crate::resources::OpenStackInventory;

pub(super) const SERVICE: &str = "kube_service_";

fn id(inventory: &OpenStackInventory) -> &str {
    &inventory.project.marks.0.id
}

pub(crate) fn is_controllers_group(inventory: &OpenStackInventory, group: &SecurityGroup) -> bool {
    group.name.starts_with("lb-sg-")
        && group
            .description
            .ends_with(&format!(" in cluster {}", id(inventory)))
}

/// A load balancer has the name of the Service that it was made for, and a tag for each that uses it.
pub(super) fn is_controllers_balancer(inventory: &OpenStackInventory, balancer: &Balancer) -> bool {
    let mut services = balancer.tags.iter().filter(|tag| tag.starts_with(SERVICE));
    is_our_service(inventory, &balancer.name) && services.all(|tag| is_our_service(inventory, tag))
}

fn is_our_service(inventory: &OpenStackInventory, name: &str) -> bool {
    name.starts_with(&format!("{SERVICE}{}_", id(inventory)))
}

/// Whether a volume or a snapshot holds the data of the cluster's users.
pub(super) fn is_claimed(
    inventory: &OpenStackInventory,
    metadata: &BTreeMap<String, String>,
) -> bool {
    metadata
        .get(DATA_OF_KEY)
        .is_some_and(|cluster| cluster == id(inventory))
}

pub(super) fn kept(inventory: &OpenStackInventory, delete_options: DeleteOptions) -> Vec<Kept> {
    let line = |kind, name: &str, reason| Kept {
        kind,
        name: name.to_owned(),
        reason,
        monthly: None,
    };
    let is_kept = |metadata| !delete_options.volumes && is_claimed(inventory, metadata);
    let volumes = inventory
        .volumes
        .iter()
        .filter(|volume| is_kept(&volume.metadata))
        .map(|volume| {
            let claim = |part: &str| {
                volume
                    .metadata
                    .get(&format!("csi.storage.k8s.io/pvc/{part}"))
            };
            let claim = claim("namespace").zip(claim("name"));
            let unnamed = match volume.metadata.contains_key(DATA_VOLUME_KEY) {
                true => "a worker's data",
                false => "a PersistentVolumeClaim",
            };
            let claim = claim.map_or(unnamed.to_owned(), |(namespace, name)| {
                format!("PersistentVolumeClaim {namespace}/{name}")
            });
            line(
                Volume::KIND,
                volume.name(),
                format!("it holds {claim}, in {} GB", volume.size),
            )
        });
    let snapshots = inventory
        .snapshots
        .iter()
        .filter(|snapshot| is_kept(&snapshot.metadata));
    let snapshots = snapshots.map(|one| {
        line(
            Snapshot::KIND,
            one.name(),
            format!("it holds PersistentVolume data, in {} GB", one.size),
        )
    });
    // Backups are meant to outlive their volumes, so no flag deletes them.
    let backups = inventory
        .backups
        .iter()
        .filter(|one| is_claimed(inventory, &one.metadata));
    let backups = backups.map(|one| {
        line(
            Backup::KIND,
            one.name(),
            format!("it is a backup of a PersistentVolume, of {} GB", one.size),
        )
    });
    let shared = inventory.balancers.iter().filter(|balancer| {
        let mut names = balancer.tags.iter().chain([&balancer.name]);
        names.any(|name| is_our_service(inventory, name))
            && !is_controllers_balancer(inventory, balancer)
    });
    let shared = shared.map(|one| {
        line(
            Balancer::KIND,
            one.name(),
            "the cluster shares it with someone else".to_owned(),
        )
    });
    volumes
        .chain(snapshots)
        .chain(backups)
        .chain(shared)
        .collect()
}
