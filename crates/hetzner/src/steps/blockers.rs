//! What blocks a resource's deletion: whatever uses it and is not being deleted itself.
//!
//! Each check fails immediately and permanently, where the cloud would only say "in use", or would
//! delete the resource while it is in use.

use ipnet::Ipv4Net;
use kedger_engine::Failure;

use crate::api::{Balancer, Firewall, Id, Membership, Network, Resource, Server, address_on};
use crate::resources::HetznerInventory;

/// `selectors` are those of its label selectors that are not the cluster's.
pub(super) async fn of_firewall(
    inventory: &HetznerInventory,
    firewall: &Firewall,
    selectors: &[&str],
) -> Result<(), Failure> {
    let selectors = selectors
        .iter()
        .map(|it| format!("the label selector {it}"));
    blocked("it is applied to", selectors.collect())?;
    let servers = Vec::from_iter(firewall.applied_to.iter().filter_map(|to| to.server()));
    of_servers(inventory, "it is applied to", &servers).await
}

pub(super) async fn of_servers(
    inventory: &HetznerInventory,
    how: &str,
    servers: &[Id],
) -> Result<(), Failure> {
    let mut foreign = Vec::new();
    for &id in servers.iter().filter(|&&id| !inventory.has_server(id)) {
        let server = inventory.project.client.get::<Server>(id).await?;
        foreign.extend(server.map(|server| format!("server {}", server.name())));
    }
    blocked(how, foreign)
}

pub(super) async fn of_network(
    inventory: &HetznerInventory,
    network: &Network,
) -> Result<(), Failure> {
    of_range(inventory, network.id(), network.ip_range).await?;
    let coupled = network.subnets.iter().filter(|one| one.kind == "vswitch");
    let coupled = coupled.map(|one| format!("the vSwitch of subnet {}", one.ip_range));
    blocked("it is used by", coupled.collect())
}

/// Looks for servers and load balancers with an address in this range of a network.
pub(super) async fn of_range(
    inventory: &HetznerInventory,
    network: Id,
    range: Ipv4Net,
) -> Result<(), Failure> {
    let client = &inventory.project.client;
    let (servers, balancers) =
        tokio::try_join!(client.list::<Server>(&[]), client.list::<Balancer>(&[]))?;
    let inside =
        |all: &[Membership]| address_on(all, network).is_some_and(|ip| range.contains(&ip));
    let servers = servers
        .iter()
        .filter(|one| !inventory.has_server(one.id()) && inside(&one.private_net));
    let balancers = balancers
        .iter()
        .filter(|one| {
            !inventory.owns(*one) && !inventory.controller_resources.has_balancer(one.id())
        })
        .filter(|one| inside(&one.private_net));
    let servers = servers.map(|one| format!("server {}", one.name()));
    let balancers = balancers.map(|one| format!("load balancer {}", one.name()));
    blocked("it is used by", servers.chain(balancers).collect())
}

fn blocked(how: &str, foreign: Vec<String>) -> Result<(), Failure> {
    let reason = "which nothing proves to be this cluster's";
    kedger_cloud::blocked(how, &foreign, reason)
}
