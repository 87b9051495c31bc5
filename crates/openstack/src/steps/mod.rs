//! The steps from what a project holds to a blueprint.
//!
//! A step that creates a resource looks for its mark after an ambiguous failure. Every other step is
//! safe to retry.

mod balancer;
mod data_volumes;
mod floating;
mod keys;
mod listener;
mod network;
mod order;
mod placement;
mod ports;
mod routes;
mod security;
mod servers;
mod settling;
mod spares;
mod surplus;
mod volumes;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

use kedger_cloud::{Api, Blueprint, Infrastructure, Machine, UserData};
use kedger_engine::{Done, Failure, Found, Graph, Handle, Inputs, Name, Work};
use kedger_spec::{Role, Spec};
use serde_json::Value;

pub(crate) use self::balancer::sync_targets;
use self::ports::{PortMap, Ports};
use self::servers::Prerequisites;
pub(crate) use self::spares::reserve;
use crate::layout::Layout;
use crate::marks::API;
use crate::model::{FloatingIp, Resource};
use crate::notes::{NAMED, Topic, ZONES_DIFFER, ZONES_MATCH};
use crate::project::Project;
use crate::resources::OpenStackInventory;

struct Steps<'a, 'g> {
    inventory: &'a OpenStackInventory,
    project: &'a Project,
    layout: &'a Layout,
    spec: &'a Spec,
    blueprint: &'a Blueprint,
    graph: &'g mut Graph<'a>,
    /// The removals of what the blueprint does not have, by ID.
    leaving: BTreeMap<String, Done>,
    /// Steps that traffic depends on, and nothing else waits for.
    paths: Vec<Done>,
}

pub(crate) fn converge<'a>(
    inventory: &'a OpenStackInventory,
    layout: &'a Layout,
    graph: &mut Graph<'a>,
    blueprint: &'a Blueprint,
    user_data: &'a dyn UserData,
) -> Result<Infrastructure, Failure> {
    let mut steps = Steps {
        inventory,
        project: &inventory.project,
        layout,
        spec: &blueprint.spec,
        blueprint,
        graph,
        leaving: BTreeMap::new(),
        paths: Vec::new(),
    };
    steps.remove_surplus();
    let network = steps.network();
    let subnets = steps.subnets(&network);
    let (router, links) = steps.router(&subnets);
    let (groups, rules) = steps.security_groups();
    let mut ports = steps.ports(&network, &subnets, &groups)?;
    steps.balancer(&mut ports, &subnets, &links)?;
    let floating = steps.floating_ips(&ports, &links);
    steps.routes(router, &ports, &links);
    steps.credential();
    steps.record_choices();

    let mut prerequisites = Prerequisites {
        network,
        keypair: steps.keypair(),
        placements: steps.placements(),
        volumes: steps.volumes()?,
        before: [links, rules].concat(),
        turns: BTreeMap::new(),
        ports: &ports,
        floating: &floating,
        user_data,
    };
    let (mut servers, mut machines) = (BTreeMap::new(), BTreeMap::new());
    for plan in &blueprint.machines {
        let (server, machine) = steps.server(&mut prerequisites, plan)?;
        servers.insert(plan.name.as_str(), server);
        machines.insert(plan.name.clone(), machine);
    }
    let api = steps.api(&ports, &floating)?;
    let mut volumes = steps.attachments(&prerequisites.volumes, &servers);
    volumes.extend(steps.data_volumes(&servers));
    Ok(Infrastructure {
        new_volumes: blueprint
            .missing_volumes(|name| inventory.find(&inventory.volumes, name).is_some()),
        api_address: api.known().map(|api| api.external),
        api,
        volumes,
        machines,
        paths: [steps.paths, prerequisites.before].concat(),
    })
}

impl<'a> Steps<'a, '_> {
    /// The purpose of the port at which machines reach the API.
    fn front(&self) -> Result<&'a str, Failure> {
        if self.layout.balancer.is_some() {
            return Ok(API);
        }
        let first = self.blueprint.control_planes().min_by_key(|plan| plan.slot);
        Ok(&first
            .ok_or_else(|| Failure::permanent("the cluster has no control plane"))?
            .name)
    }

    /// Notes what preflight has chosen, so that later runs choose the same.
    fn record_choices(&mut self) {
        let (notes, layout) = (&self.project.notes, self.layout);
        let zones = if layout.zones_differ {
            ZONES_DIFFER
        } else {
            ZONES_MATCH
        };
        let choices = [
            (
                "the add-ons' login",
                Topic::Login,
                layout.named_login.as_ref().map(|_| NAMED),
            ),
            ("the storage zones", Topic::Zones, Some(zones)),
            (
                "the load balancer provider",
                Topic::Provider,
                layout.service_provider.as_deref(),
            ),
        ];
        for (name, topic, value) in choices {
            if let Some(value) = value.filter(|value| notes.get(topic).as_deref() != Some(value)) {
                let work = Work::new(move |(), _| notes.set(topic, value));
                let step = self
                    .graph
                    .wait(Name::new("record", format!("of {name}")), (), work);
                self.paths.push(step.done());
            }
        }
    }

    fn api(
        &mut self,
        ports: &Ports,
        floating: &BTreeMap<&str, Handle<FloatingIp>>,
    ) -> Result<Handle<Api>, Failure> {
        let (front, port) = (self.front()?, self.blueprint.api_port);
        let mut bastions = self
            .blueprint
            .machines
            .iter()
            .filter(|plan| plan.role == Role::Bastion);
        let bastion_ip = bastions.find_map(|plan| floating.get(plan.name.as_str()));
        let bastion_ip = bastion_ip.filter(|_| self.layout.api_through_bastion(self.spec));
        let inputs = (ports.of(front), bastion_ip.or(floating.get(front)).cloned());
        let name = Name::new("port", "of the API");
        Ok(self.derive(
            name,
            inputs,
            move |(ports, floating): (PortMap, Option<FloatingIp>)| {
                let at = |address: Ipv4Addr| SocketAddr::from((address, port));
                let internal = at(ports.get(front)?.address()?);
                let public = floating.and_then(|floating| floating.floating_ip_address);
                Ok(Api {
                    internal,
                    external: public.map_or(internal, at),
                    alternatives: Vec::new(),
                })
            },
        ))
    }

    /// Declares a resource that is never updated once it is created.
    fn simple<T: Resource, I: Inputs<Values: 'a> + 'a>(
        &mut self,
        (name, purpose): (String, String),
        found: Found<T>,
        inputs: I,
        fields: impl Fn(I::Values) -> Value + Send + Sync + 'a,
    ) -> Handle<T> {
        let project = self.project;
        let work =
            Work::new(move |values, _| project.create::<T>(fields(values))).or_look(move |_| {
                let purpose = purpose.clone();
                async move { project.look::<T>(&purpose).await }
            });
        self.graph
            .ensure(Name::new(T::KIND, name), inputs, found, work)
    }

    /// Declares a change to something that exists.
    fn repair<T: Resource, I: Inputs<Values: 'a> + 'a>(
        &mut self,
        (name, thing): (&str, &'a T),
        how: &str,
        inputs: I,
        fields: impl Fn(I::Values) -> Value + Send + Sync + 'a,
    ) -> Handle<T> {
        let project = self.project;
        let work = Work::new(move |values, _| project.update::<T>(thing.id(), fields(values)));
        self.graph.ensure(
            Name::new(T::KIND, name),
            inputs,
            Found::Differs(how.to_owned()),
            work,
        )
    }

    /// Declares a value that follows from others, and is known as soon as they are.
    fn derive<T: Send + Sync + 'a, I: Inputs + 'a>(
        &mut self,
        name: Name,
        inputs: I,
        value: impl Fn(I::Values) -> Result<T, Failure> + Send + Sync + 'a,
    ) -> Handle<T> {
        if let Some(Ok(known)) = inputs.values().map(&value) {
            return self.graph.given(inputs, known);
        }
        let work = Work::new(move |values, _| std::future::ready(value(values)));
        self.graph.wait(name, inputs, work)
    }

    /// The removals of the cluster's resources of a purpose, which a replacement must wait for.
    fn predecessors<T: Resource>(&self, things: &[T], purpose: &str) -> Vec<Done> {
        let old = things
            .iter()
            .filter(|thing| self.project.marks.purpose(*thing) == Some(purpose));
        old.filter_map(|thing| self.leaving.get(thing.id()).copied())
            .collect()
    }
}

/// A resource as it is, or else what will be created.
fn found<T: Clone>(thing: Option<&T>, detail: impl ToString) -> Found<T> {
    thing
        .cloned()
        .map_or_else(|| Found::Missing(detail.to_string()), Found::Matches)
}

/// A server's ID, and its machine.
type Running = (Handle<String>, Handle<Machine>);
