//! The network, its subnets and its routes.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use kedger_cloud::{Blueprint, Machine, MachinePlan};
use kedger_engine::{Done, Failure, FailureKind, Found, Handle, Name, Work};
use kedger_spec::{Egress, Role};
use serde_json::{Value, json};

use super::Steps;
use crate::api::{Error, Id, Network, Resource, Route, address_on};
use crate::layout::{self, EVERYWHERE};
use crate::notes::Part;
use crate::project::Project;
use crate::resources::HetznerInventory;

impl Part {
    /// On a pre-existing network it is noted first, so that delete finds it whatever happens next.
    async fn add(
        self,
        project: &Project,
        network: Id,
        borrowed: bool,
        body: Value,
    ) -> Result<(), Failure> {
        let action = match self {
            Self::Subnet(_) => "add_subnet",
            Self::Route(_) => "add_route",
        };
        project.note_token().await?;
        let mut turn = project.network_turn.lock().await;
        // The attempt of a killed run may have taken effect since the inventory, or be about to.
        let at_rest = match turn.take() {
            Some(at_rest) => at_rest,
            None => {
                project.client.await_actions::<Network>(network).await;
                project.read(network).await?
            }
        };
        if self.is_in(&at_rest) {
            *turn = Some(at_rest);
            return Ok(());
        }
        if borrowed {
            project.notes.write(&self.note(network)).await?;
            let noted = project.note_on_key(&self.note(network), true).await;
            // There may be more routes than a key can have labels, and the servers prove most of them anyway.
            if matches!(self, Self::Subnet(_)) {
                noted?;
            }
        }
        let added = project
            .client
            .achieve(network, action, Some(body), |now| self.is_in(now));
        let added = added.await;
        *turn = added.is_ok().then_some(at_rest);
        // With an error code, the cloud has refused it and it is confirmed to be absent.
        let refused =
            |error: &Error| !error.code.is_empty() && error.failure.kind == FailureKind::Permanent;
        if borrowed && added.as_ref().is_err_and(refused) {
            self.remove_note(project, network).await?;
        }
        Ok(added?)
    }

    pub async fn remove(self, project: &Project, network: Id) -> Result<(), Failure> {
        let (action, body) = match self {
            Self::Subnet(range) => ("delete_subnet", json!({ "ip_range": range })),
            Self::Route(route) => ("delete_route", json!(route)),
        };
        project.note_token().await?;
        let mut turn = project.network_turn.lock().await;
        *turn = None;
        project
            .client
            .achieve(network, action, Some(body), |now| !self.is_in(now))
            .await?;
        self.remove_note(project, network).await
    }

    async fn remove_note(self, project: &Project, network: Id) -> Result<(), Failure> {
        project.note_on_key(&self.note(network), false).await?;
        project.notes.remove_note(&self.note(network)).await
    }
}

/// Where a route leads.
#[derive(Clone, Copy)]
pub(super) enum Via<'a> {
    Machine(&'a MachinePlan),
    /// A gateway that is not the cluster's.
    Address(Ipv4Addr),
}

/// The routes that a blueprint needs. A default route that the network has from elsewhere stays.
pub(super) fn wanted_routes<'a>(
    inventory: &HetznerInventory,
    blueprint: &'a Blueprint,
) -> Vec<(Ipv4Net, Via<'a>)> {
    let spec = &blueprint.spec;
    let mut machines = blueprint.machines.iter();
    let gateway = match spec.egress {
        _ if !layout::needs_gateway(spec) || inventory.foreign_gateway(spec).is_some() => None,
        Some(Egress::External) => None,
        Some(Egress::Gateway(address)) => Some(Via::Address(address)),
        None => machines
            .find(|plan| plan.role == Role::Bastion)
            .map(Via::Machine),
    };
    let pods = blueprint
        .routed()
        .map(|plan| (plan.pod_range, Via::Machine(plan)));
    gateway
        .map(|via| (EVERYWHERE, via))
        .into_iter()
        .chain(pods)
        .collect()
}

impl<'a> Steps<'a, '_> {
    /// The network's ID, once it has its subnets. They wait for `key` if it is to carry their notes.
    pub(super) fn network(&mut self, key: Option<Done>) -> Result<Handle<Id>, Failure> {
        let (inventory, project, spec) = (self.inventory, self.project, &self.blueprint.spec);
        let zone = inventory.network_zone(spec)?;
        let subnet =
            |range: &Ipv4Net| json!({ "type": "cloud", "ip_range": range, "network_zone": zone });
        let existing = inventory.network(spec);
        let ranges = inventory.subnets(spec);
        let Some(network) = existing else {
            let subnets: Vec<_> = ranges.iter().map(subnet).collect();
            let fields = json!({ "ip_range": spec.network_cidr, "subnets": subnets });
            let found = Found::Missing(format!("{} in {zone}", spec.network_cidr));
            return Ok(self.simple::<Network>(project.naming.network(), found, fields));
        };
        let (id, borrowed) = (network.id(), !inventory.owns(network));
        let mut subnets = Vec::new();
        for range in ranges {
            let (part, body) = (Part::Subnet(range), subnet(&range));
            let found = match part.is_in(network) {
                true => Found::Matches(()),
                false => Found::Missing(format!("in network {}", network.name())),
            };
            let work = Work::new(move |_, _| part.add(project, id, borrowed, body.clone()));
            subnets.push(
                self.graph
                    .ensure(Name::new("subnet", range), key, found, work),
            );
        }
        Ok(self.graph.given(subnets, id))
    }

    pub(super) fn routes(
        &mut self,
        network: &Handle<Id>,
        machines: &BTreeMap<String, Handle<Machine>>,
    ) -> Vec<Done> {
        let routes = wanted_routes(self.inventory, self.blueprint).into_iter();
        let routes = routes.map(|(destination, via)| {
            let machine = match via {
                Via::Machine(plan) => machines.get(&plan.name).cloned(),
                Via::Address(_) => None,
            };
            self.route((network.clone(), machine), destination, via)
        });
        routes.collect()
    }

    fn route(
        &mut self,
        inputs: (Handle<Id>, Option<Handle<Machine>>),
        destination: Ipv4Net,
        via: Via,
    ) -> Done {
        let (inventory, project) = (self.inventory, self.project);
        let network = inventory.network(&self.blueprint.spec);
        let borrowed = network.is_some_and(|network| !inventory.owns(network));
        let old = network.and_then(|network| {
            let mut routes = network.routes.iter().copied();
            routes.find(|old| old.destination == destination && inventory.owns_route(network, *old))
        });
        let (address, what) = match via {
            Via::Address(address) => (Some(address), format!("via {address}")),
            Via::Machine(plan) => {
                let server = inventory.server(&plan.name).zip(network);
                let address = server
                    .and_then(|(server, network)| address_on(&server.private_net, network.id()));
                (address, format!("via {}", plan.name))
            }
        };
        let found = match old {
            None => Found::Missing(what),
            Some(old) if Some(old.gateway) == address => Found::Matches(()),
            Some(_) => Found::Differs(what),
        };
        let work = Work::new(
            move |(network, machine): (Id, Option<Machine>), _| async move {
                let gateway = machine.map(|it| it.address).or(address);
                let gateway =
                    gateway.ok_or_else(|| Failure::permanent("its gateway has no address"))?;
                let route = Route {
                    destination,
                    gateway,
                };
                match old {
                    Some(old) if old == route => return Ok(()),
                    Some(old) => Part::Route(old).remove(project, network).await?,
                    None => {}
                }
                Part::Route(route)
                    .add(project, network, borrowed, json!(route))
                    .await
            },
        );
        self.graph
            .ensure(Name::new("route", destination), inputs, found, work)
            .done()
    }
}
