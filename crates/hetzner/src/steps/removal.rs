//! The steps that remove what exists and should not. Nothing is taken from under someone else.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::Ipv4Net;
use kedger_cloud::Blueprint;
use kedger_engine::{Done, Failure, Graph, Name, Removal, Work};

use super::network::{Part, wanted_routes};
use super::volumes::release;
use crate::api::{
    Balancer, Firewall, Id, Membership, Network, PlacementGroup, Resource, Route, Server, Volume,
    address_on,
};
use crate::cloud::Project;
use crate::layout::{self, EVERYWHERE};
use crate::stock::Stock;

/// The removals of what a blueprint does not have.
pub(super) struct Surplus {
    pub servers: BTreeMap<Id, Done>,
    pub all: Vec<Done>,
}

pub(super) fn surplus<'a>(
    stock: &'a Stock,
    graph: &mut Graph<'a>,
    blueprint: &Blueprint,
) -> Surplus {
    let project = &*stock.project;
    let kept = blueprint
        .machines
        .iter()
        .filter_map(|plan| stock.server(&plan.name));
    let kept: BTreeSet<_> = kept.map(Resource::id).collect();
    let mut all = Vec::new();
    // An empty placement group is free, but a project may have only fifty. While machines are
    // being added, one of them may be about to join it.
    let mut groups = Vec::new();
    if kept.len() == blueprint.machines.len() {
        for group in stock.ours(&stock.placement_groups) {
            if group
                .servers
                .iter()
                .all(|&id| stock.has_server(id) && !kept.contains(&id))
            {
                groups.push((group, plain(project, graph, group, "", None)));
            }
        }
    }
    all.extend(groups.iter().map(|(_, removal)| removal.done()));
    let mut servers = BTreeMap::new();
    for server in stock
        .servers
        .iter()
        .filter(|server| !kept.contains(&server.id()))
    {
        let own = groups
            .iter()
            .filter(|(group, _)| group.servers.contains(&server.id()));
        let removal = plain(
            project,
            graph,
            server,
            &describe(server),
            own.map(|one| one.1),
        );
        servers.insert(server.id(), removal.done());
    }
    all.extend(servers.values());
    if let Some(network) = stock.network(&blueprint.spec) {
        for route in surplus_routes(stock, network, blueprint) {
            all.push(self::route(project, graph, network, route).done());
        }
    }
    Surplus { servers, all }
}

/// On the cluster's own network, an operator's routes to other places are left alone.
fn surplus_routes(stock: &Stock, network: &Network, blueprint: &Blueprint) -> Vec<Route> {
    let wanted = wanted_routes(blueprint);
    let pods = layout::routed_range(&blueprint.spec);
    let leads_to_us = |route: &Route| {
        let mut servers = stock.servers.iter();
        servers.any(|one| address_on(&one.private_net, network.id()) == Some(route.gateway))
    };
    let mut routes = network.routes.clone();
    routes.retain(|route| {
        let to = route.destination;
        let of_our_kind = pods.is_some_and(|pods| pods.contains(&to))
            || (to == EVERYWHERE && (leads_to_us(route) || !stock.owns(network)));
        of_our_kind && stock.owns_route(network, *route) && wanted.iter().all(|one| one.0 != to)
    });
    routes
}

pub(crate) fn clear<'a>(stock: &'a Stock, graph: &mut Graph<'a>) {
    let project = &*stock.project;
    let ground = networks(stock, graph);
    for key in stock.ours(&stock.ssh_keys) {
        plain(project, graph, key, "", None);
    }
    // What each server holds on to.
    let mut held: Vec<(Id, Removal)> = Vec::new();
    for group in stock.ours(&stock.placement_groups) {
        let work = Work::new(move |(), _| async move {
            let mut others = group.servers.clone();
            others.retain(|&id| !stock.has_server(id));
            refuse_strangers(project, "it holds", &others).await?;
            project.delete::<PlacementGroup>(group.id()).await
        });
        let removal = graph.remove(name(group), "", None, work);
        held.extend(group.servers.iter().map(|&server| (server, removal)));
    }
    for firewall in stock.ours(&stock.firewalls) {
        let work = Work::new(move |(), _| remove_firewall(project, firewall.id()));
        let removal = graph.remove(name(firewall), "", None, work);
        held.extend(
            firewall
                .applied_to
                .iter()
                .filter_map(|to| Some((to.server()?, removal))),
        );
    }
    for volume in &stock.volumes {
        let work = Work::new(move |(), _| remove_volume(project, volume.id()));
        let removal = graph.remove(name(volume), format!("{} GB", volume.size), None, work);
        held.extend(volume.holder().map(|server| (server, removal)));
    }
    for balancer in stock.ours(&stock.balancers) {
        plain(
            project,
            graph,
            balancer,
            balancer.type_name(),
            ground.clone(),
        );
    }
    for server in &stock.servers {
        let own = held
            .iter()
            .filter(|one| one.0 == server.id())
            .map(|one| one.1);
        plain(
            project,
            graph,
            server,
            &describe(server),
            own.chain(ground.clone()),
        );
    }
}

/// The cluster's own network, or what it added to another. It gives what members rest on.
fn networks<'a>(stock: &'a Stock, graph: &mut Graph<'a>) -> Vec<Removal> {
    let project = &*stock.project;
    let mut ground = Vec::new();
    for network in &stock.networks {
        let id = network.id();
        if stock.owns(network) {
            // Hetzner would detach whatever is on it.
            let work = Work::new(move |(), _| async move {
                refuse_members(project, id, network.ip_range).await?;
                project.delete::<Network>(id).await
            });
            ground.push(graph.remove(name(network), network.ip_range.to_string(), None, work));
            continue;
        }
        for range in network.subnets.iter().map(|subnet| subnet.ip_range) {
            if stock.notes.contains(&Part::Subnet(range).note(id)) {
                let work = Work::new(move |(), _| async move {
                    refuse_members(project, id, range).await?;
                    Part::Subnet(range).remove(project, id).await
                });
                let detail = format!("from network {}", network.name());
                ground.push(graph.remove(Name::new("subnet", range), detail, None, work));
            }
        }
        for &found in network
            .routes
            .iter()
            .filter(|one| stock.owns_route(network, **one))
        {
            route(project, graph, network, found);
        }
    }
    ground
}

fn name<T: Resource>(thing: &T) -> Name {
    Name::new(T::KIND, thing.name())
}

fn describe(server: &Server) -> String {
    format!(
        "{} in {}",
        server.server_type.name(),
        server.location.name()
    )
}

fn plain<'a, T: Resource>(
    project: &'a Project,
    graph: &mut Graph<'a>,
    thing: &T,
    detail: &str,
    rests_on: impl IntoIterator<Item = Removal>,
) -> Removal {
    let id = thing.id();
    graph.remove(
        name(thing),
        detail,
        rests_on,
        Work::new(move |(), _| project.delete::<T>(id)),
    )
}

fn route<'a>(
    project: &'a Project,
    graph: &mut Graph<'a>,
    network: &Network,
    route: Route,
) -> Removal {
    let id = network.id();
    let work = Work::new(move |(), _| Part::Route(route).remove(project, id));
    graph.remove(
        Name::new("route", route.destination),
        format!("via {}", route.gateway),
        None,
        work,
    )
}

async fn remove_volume(project: &Project, id: Id) -> Result<(), Failure> {
    if let Some(volume) = project.client.get::<Volume>(id).await? {
        release(project, &volume).await?;
        project.delete::<Volume>(id).await?;
    }
    Ok(())
}

async fn remove_firewall(project: &Project, id: Id) -> Result<(), Failure> {
    let Some(firewall) = project.client.get::<Firewall>(id).await? else {
        return Ok(());
    };
    let targets = || firewall.applied_to.iter();
    let selectors =
        targets().filter_map(|to| Some(format!("the label selector {}", to.selector()?)));
    blocked("it is applied to", selectors.collect())?;
    let servers: Vec<_> = targets().filter_map(|to| to.server()).collect();
    refuse_strangers(project, "it is applied to", &servers).await?;
    project.delete::<Firewall>(id).await
}

/// Fails if any of these servers exists and is not the cluster's.
async fn refuse_strangers(project: &Project, how: &str, servers: &[Id]) -> Result<(), Failure> {
    let mut strangers = Vec::new();
    for &id in servers {
        let server = project.client.get::<Server>(id).await?;
        let stranger = server.filter(|server| !project.naming.owns(server));
        strangers.extend(stranger.map(|server| format!("server {}", server.name())));
    }
    blocked(how, strangers)
}

/// Fails if anything that is not the cluster's has an address in this range of a network.
async fn refuse_members(project: &Project, network: Id, range: Ipv4Net) -> Result<(), Failure> {
    let (client, naming) = (&project.client, &project.naming);
    let (servers, balancers) =
        tokio::try_join!(client.list::<Server>(&[]), client.list::<Balancer>(&[]))?;
    let inside =
        |all: &[Membership]| address_on(all, network).is_some_and(|ip| range.contains(&ip));
    let servers = servers
        .iter()
        .filter(|one| !naming.owns(*one) && inside(&one.private_net));
    let balancers = balancers
        .iter()
        .filter(|one| !naming.owns(*one) && inside(&one.private_net));
    let servers = servers.map(|one| format!("server {}", one.name()));
    let balancers = balancers.map(|one| format!("balancer {}", one.name()));
    blocked("it is used by", servers.chain(balancers).collect())
}

fn blocked(how: &str, strangers: Vec<String>) -> Result<(), Failure> {
    if strangers.is_empty() {
        return Ok(());
    }
    let strangers = strangers.join(", ");
    Err(Failure::permanent(format!(
        "{how} {strangers}, which kedger did not make for this cluster"
    ))
    .help("detach or delete that, and run this again"))
}
