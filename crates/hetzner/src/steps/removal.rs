//! The steps that remove what a blueprint does not have.

use std::collections::{BTreeMap, BTreeSet};

use kedger_cloud::Blueprint;
use kedger_engine::{Done, Graph, Name, Removal, Work};

use super::clearing::remove_volume;
use super::network::wanted_routes;
use super::primary_ips;
use crate::api::{Id, Network, Resource, Route, Server, Volume, address_on};
use crate::labels::{given_name, shorten};
use crate::layout::EVERYWHERE;
use crate::notes::Part;
use crate::project::Project;
use crate::resources::HetznerInventory;

/// The removals of what a blueprint does not have.
pub(super) struct Surplus {
    pub servers: BTreeMap<Id, Done>,
    pub all: Vec<Done>,
}

pub(super) fn surplus<'a>(
    inventory: &'a HetznerInventory,
    graph: &mut Graph<'a>,
    blueprint: &Blueprint,
) -> Surplus {
    let project = &*inventory.project;
    let kept = blueprint
        .machines
        .iter()
        .filter_map(|plan| inventory.server(&plan.name));
    let kept: BTreeSet<_> = kept.map(Resource::id).collect();
    let mut all = Vec::new();
    // An empty placement group is free, but a project may have only fifty. While machines are
    // being added, one of them may be about to join it.
    let mut groups = Vec::new();
    if kept.len() == blueprint.machines.len() {
        for group in inventory.ours(&inventory.placement_groups) {
            if group
                .servers
                .iter()
                .all(|&id| inventory.has_server(id) && !kept.contains(&id))
            {
                groups.push((group, plain(project, graph, group, "", None)));
            }
        }
    }
    all.extend(groups.iter().map(|(_, removal)| removal.done()));
    let wanted: BTreeSet<_> = blueprint
        .volumes
        .iter()
        .map(|plan| shorten(&plan.name))
        .collect();
    let is_surplus =
        |volume: &&Volume| !wanted.contains(volume.name()) && !wanted.contains(given_name(*volume));
    let mut volumes = Vec::new();
    for volume in inventory.ours(&inventory.volumes).filter(is_surplus) {
        let work = Work::new(move |(), _| remove_volume(project, volume.id()));
        volumes.push(graph.remove(name(volume), format!("{} GB", volume.size), None, work));
    }
    all.extend(volumes.iter().map(|removal| removal.done()));
    let plans = blueprint.machines.iter();
    let needed = plans.filter_map(|plan| inventory.primary_ip(&blueprint.spec, plan));
    let needed = BTreeSet::from_iter(needed.map(Resource::id));
    let is_released = |server| inventory.has_server(server) && !kept.contains(&server);
    let mut addresses = Vec::new();
    for ip in &inventory.primary_ips {
        if !needed.contains(&ip.id()) && ip.assignee_id.is_none_or(is_released) {
            let work = Work::new(move |(), _| primary_ips::remove(inventory, ip.id()));
            addresses.push(graph.remove(name(ip), &ip.ip, None, work));
        }
    }
    all.extend(addresses.iter().map(|removal| removal.done()));
    let mut servers = BTreeMap::new();
    for server in inventory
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
            own.map(|one| one.1)
                .chain(volumes.iter().chain(&addresses).copied()),
        );
        servers.insert(server.id(), removal.done());
    }
    all.extend(servers.values());
    if let Some(network) = inventory.network(&blueprint.spec) {
        for route in surplus_routes(inventory, network, blueprint) {
            all.push(self::route(project, graph, network, route, None).done());
        }
    }
    Surplus { servers, all }
}

/// On the cluster's own network, an operator's routes to other places are left alone.
fn surplus_routes(
    inventory: &HetznerInventory,
    network: &Network,
    blueprint: &Blueprint,
) -> Vec<Route> {
    let wanted = wanted_routes(inventory, blueprint);
    let pods = blueprint.spec.routed_range();
    let leads_through = |route: &Route, servers: &[Server]| {
        let mut servers = servers.iter();
        servers.any(|one| address_on(&one.private_net, network.id()) == Some(route.gateway))
    };
    let mut routes = network.routes.clone();
    routes.retain(|route| !leads_through(route, &inventory.autoscaled));
    routes.retain(|route| {
        let to = route.destination;
        let of_our_kind = pods.is_some_and(|pods| pods.contains(&to))
            || (to == EVERYWHERE
                && (leads_through(route, &inventory.servers) || !inventory.owns(network)));
        of_our_kind && inventory.owns_route(network, *route) && wanted.iter().all(|one| one.0 != to)
    });
    routes
}

pub(super) fn name<T: Resource>(thing: &T) -> Name {
    Name::new(T::KIND, thing.name())
}

pub(super) fn describe(server: &Server) -> String {
    format!(
        "{} in {}",
        server.server_type.name(),
        server.location.name()
    )
}

pub(super) fn plain<'a, T: Resource>(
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

pub(super) fn route<'a>(
    project: &'a Project,
    graph: &mut Graph<'a>,
    network: &Network,
    route: Route,
    rests_on: impl IntoIterator<Item = Removal>,
) -> Removal {
    let id = network.id();
    let work = Work::new(move |(), _| Part::Route(route).remove(project, id));
    graph.remove(
        Name::new("route", route.destination),
        format!("via {}", route.gateway),
        rests_on,
        work,
    )
}
