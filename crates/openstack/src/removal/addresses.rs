//! The floating IPs that the cloud controller created for Services.
//!
//! A Service can ask for its address to outlive it, and only Kubernetes knows which do. A released
//! address cannot be recovered, so it is released only after checking that its Service does not ask.

use kedger_cloud::{Kept, Services};
use kedger_engine::Failure;
use serde_json::Value;

use super::controllers::{SERVICE, is_controllers_balancer};
use crate::model::{Balancer, FloatingIp, Resource};
use crate::notes::Topic;
use crate::project::Project;
use crate::resources::OpenStackInventory;

const KEEP_ANNOTATION: &str = "loadbalancer.openstack.org/keep-floatingip";
const BALANCER_ANNOTATION: &str = "loadbalancer.openstack.org/load-balancer-id";
/// The values of [`Topic::ServiceAddress`].
const KEEP: &str = "keep";
const RELEASE: &str = "release";

fn is_made_for(cluster_id: &str, address: &FloatingIp) -> bool {
    let description = &address.description;
    description.starts_with("Floating IP for Kubernetes external service ")
        && description.ends_with(&format!(" from cluster {cluster_id}"))
}

pub(crate) fn is_services_address(inventory: &OpenStackInventory, address: &FloatingIp) -> bool {
    is_made_for(&inventory.project.marks.0.id, address)
}

/// Notes which addresses to release with the cluster, while Kubernetes can still tell.
pub(crate) async fn review_services(
    project: &Project,
    services: Services<'_>,
) -> Result<(), Failure> {
    let cluster_id = &project.marks.0.id;
    let mut addresses: Vec<FloatingIp> = project.list().await?;
    addresses.retain(|one| is_made_for(cluster_id, one) && !one.port_id.is_empty());
    if addresses.is_empty() {
        return Ok(());
    }
    let Some(services) = services.await else {
        return Ok(());
    };
    for balancer in project.balancers().await? {
        let is_kept = services
            .iter()
            .any(|one| keeps_address(cluster_id, one, &balancer));
        let fate = if is_kept { KEEP } else { RELEASE };
        for address in addresses
            .iter()
            .filter(|one| one.port_id == balancer.vip_port_id)
        {
            project
                .notes
                .set(Topic::ServiceAddress(&address.id), fate)
                .await?;
        }
    }
    Ok(())
}

fn keeps_address(cluster_id: &str, service: &Value, balancer: &Balancer) -> bool {
    let metadata = &service["metadata"];
    let [namespace, name] =
        ["namespace", "name"].map(|key| metadata[key].as_str().unwrap_or_default());
    let annotations = &metadata["annotations"];
    annotations[KEEP_ANNOTATION] == "true"
        && (annotations[BALANCER_ANNOTATION] == balancer.id
            || balancer.name == format!("{SERVICE}{cluster_id}_{namespace}_{name}"))
}

/// Whether nothing will use it once the cluster is gone. It may have been moved to what stays.
fn is_left_over(inventory: &OpenStackInventory, address: &FloatingIp) -> bool {
    let mut going = inventory
        .balancers
        .iter()
        .filter(|one| is_controllers_balancer(inventory, one));
    is_services_address(inventory, address)
        && (address.port_id.is_empty() || going.any(|one| one.vip_port_id == address.port_id))
}

fn fate(inventory: &OpenStackInventory, address: &FloatingIp) -> Option<String> {
    inventory
        .project
        .notes
        .get(Topic::ServiceAddress(&address.id))
}

pub(super) fn is_released(inventory: &OpenStackInventory, address: &FloatingIp) -> bool {
    is_left_over(inventory, address) && fate(inventory, address).as_deref() == Some(RELEASE)
}

pub(super) fn kept(inventory: &OpenStackInventory) -> impl Iterator<Item = Kept> {
    let addresses = inventory.floating_ips.iter();
    let staying =
        addresses.filter(|one| is_left_over(inventory, one) && !is_released(inventory, one));
    staying.map(|address| Kept {
        kind: FloatingIp::KIND,
        name: address.label(),
        reason: match fate(inventory, address) {
            Some(_) => format!("its Service has the annotation {KEEP_ANNOTATION}"),
            None => "it was made for a Service, which may have asked to keep it".to_owned(),
        },
        monthly: None,
    })
}
