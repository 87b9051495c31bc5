//! What Hetzner knows about a cluster's health, in as few requests as possible.

use std::net::Ipv4Addr;
use std::sync::Arc;

use kedger_cloud::{CloudInstance, Listeners, TargetHealth};
use kedger_engine::Failure;

use crate::api::{Balancer, Resource, Server, Target, address_on};
use crate::labels::{Naming, given_name, is_autoscaled, is_spare};
use crate::project::Project;
use crate::resources::{HetznerInventory, machine};

/// The instance for a server with `address` on the cluster's network. `None` for a server that the
/// operator's own autoscaler created, for one that an autoscaler is deleting, and for a spare.
fn instance(naming: &Naming, server: &Server, address: Option<Ipv4Addr>) -> Option<CloudInstance> {
    let pool = naming.pool_of(server).map(str::to_owned);
    if is_spare(server) || is_autoscaled(server) && (pool.is_none() || server.status == "deleting")
    {
        return None;
    }
    Some(CloudInstance {
        name: given_name(server).to_owned(),
        id: server.id().to_string(),
        machine_type: Some(server.server_type.name().to_owned()),
        machine: address.map(|address| machine(server, address)),
        running: server.is_running(),
        fault: (server.public_net.is_blocked())
            .then(|| "Hetzner has blocked its public address".to_owned()),
        pool,
    })
}

/// The machines and autoscaled servers in an inventory.
pub(crate) fn instances_in(inventory: &HetznerInventory) -> Vec<CloudInstance> {
    let (servers, naming) = (inventory.servers.iter(), &inventory.project.naming);
    let of_server = |server| instance(naming, server, inventory.likely_address(server));
    servers
        .chain(&inventory.autoscaled)
        .filter_map(of_server)
        .collect()
}

/// Listing the servers is enough, unless there are none, as with another project's token, or one of
/// them is on several networks.
pub(crate) async fn instances(project: &Arc<Project>) -> Result<Vec<CloudInstance>, Failure> {
    let servers = project.all_servers().await?;
    if servers.is_empty() || servers.iter().any(|server| server.private_net.len() > 1) {
        return Ok(instances_in(&HetznerInventory::take(project).await?));
    }
    let address = |server: &Server| server.private_net.first()?.ip;
    Ok(servers
        .iter()
        .filter_map(|server| instance(&project.naming, server, address(server)))
        .collect())
}

pub(crate) async fn balancer_health(
    project: &Project,
    listeners: Listeners,
) -> Result<Vec<TargetHealth>, Failure> {
    let (balancers, servers): (Vec<Balancer>, Vec<Server>) =
        tokio::try_join!(project.owned(), project.owned())?;
    let Some(balancer) = balancers.first() else {
        return Ok(Vec::new());
    };
    let health = |target: &Target| {
        let id = target.server()?;
        let server = servers.iter().find(|server| server.id() == id)?;
        let address = address_on(&server.private_net, balancer.private_net.first()?.network?)?;
        let on_each_port = listeners.forwards().map(|forward| TargetHealth {
            address,
            healthy: verdict(target, forward.port),
        });
        Some(on_each_port.collect::<Vec<_>>())
    };
    // A selector lists the servers that it matches as targets of its own.
    let targets = balancer.targets.iter();
    let matched = targets.clone().flat_map(|target| &target.targets);
    let verdicts = targets.chain(matched).filter_map(health).flatten();
    Ok(TargetHealth::combine(verdicts))
}

fn verdict(target: &Target, port: u16) -> Option<bool> {
    let mut statuses = target.health_status.iter();
    match statuses
        .find(|one| one.listen_port == port)?
        .status
        .as_str()
    {
        "healthy" => Some(true),
        "unhealthy" => Some(false),
        _ => None,
    }
}
