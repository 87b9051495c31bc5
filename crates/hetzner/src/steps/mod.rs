//! The steps from what a project holds to a blueprint, or to nothing.
//!
//! A step that creates a resource looks for it by name after an ambiguous failure. Every other step is
//! safe to retry.

mod api_address;
mod attachment;
mod balancer;
mod blockers;
mod clearing;
mod data_volumes;
mod firewalls;
mod labelling;
mod network;
mod order;
mod placement;
mod primary_ips;
mod removal;
mod servers;
mod services;
mod spares;
mod ssh_keys;
mod volumes;

use kedger_cloud::{Blueprint, Infrastructure, UserData};
use kedger_engine::{Done, Failure, Found, Graph, Handle, Name, Work};
use serde_json::Value;

pub(crate) use self::clearing::clear;
pub(crate) use self::placement::SPREAD;
use self::servers::Prerequisites;
pub(crate) use self::spares::reserve;
use crate::api::{Id, Resource};
use crate::project::Project;
use crate::resources::HetznerInventory;

struct Steps<'a, 'g> {
    inventory: &'a HetznerInventory,
    project: &'a Project,
    blueprint: &'a Blueprint,
    graph: &'g mut Graph<'a>,
}

pub(crate) fn converge<'a>(
    inventory: &'a HetznerInventory,
    graph: &mut Graph<'a>,
    blueprint: &'a Blueprint,
    user_data: &'a dyn UserData,
    filters: &[Done],
) -> Result<Infrastructure, Failure> {
    let missing = blueprint.machines.iter();
    let missing = missing.filter(|plan| inventory.server(&plan.name).is_none());
    let (spares, unused) = spares::assign(inventory, &blueprint.spec, missing);
    let mut surplus = removal::surplus(inventory, graph, blueprint);
    for spare in unused {
        let detail = format!("a spare {}", removal::describe(spare));
        let removal = removal::plain(&inventory.project, graph, spare, &detail, None);
        surplus.all.push(removal.done());
    }
    let mut steps = Steps {
        inventory,
        project: &inventory.project,
        blueprint,
        graph,
    };
    let keys = (inventory.project.notes.are_provisional()).then(|| steps.ssh_keys());
    let network = steps.network(keys.as_ref().map(|keys| keys.own.done()))?;
    let api = steps.api_address()?;
    let has_balancer = !blueprint.spec.api.declines_balancer;
    let balancer = has_balancer.then(|| steps.balancer(&network, api, filters));
    let mut paths = surplus.all;
    paths.extend(balancer.as_ref().map(|balancer| steps.targets(balancer)));
    paths.extend(steps.group_firewalls());
    paths.extend(steps.labels());

    let mut prerequisites = Prerequisites {
        network,
        api,
        ssh_keys: keys.unwrap_or_else(|| steps.ssh_keys()),
        firewalls: steps.firewalls(),
        placements: steps.placements(&spares),
        spares,
        volumes: steps.volumes(),
        leaving: surplus.servers,
        reserved: Vec::new(),
        user_data,
    };
    let machines = steps.servers(&mut prerequisites);
    paths.push(prerequisites.ssh_keys.own.done());
    paths.extend(prerequisites.firewalls.values().map(Handle::done));
    paths.extend(steps.primary_ips(&machines));
    paths.extend(steps.routes(&prerequisites.network, &machines));
    let mut volumes = steps.attachments(&prerequisites.volumes, &machines);
    volumes.extend(steps.data_volumes(&machines));
    Ok(Infrastructure {
        new_volumes: blueprint
            .missing_volumes(|name| inventory.named(&inventory.volumes, name).is_some()),
        api_address: steps.existing_api_address(api),
        api: steps.api(balancer, api, &machines),
        volumes,
        machines,
        paths,
    })
}

impl<'a> Steps<'a, '_> {
    /// Declares a resource that depends on no other step and is never updated.
    fn simple<T: Resource>(&mut self, name: String, found: Found<Id>, fields: Value) -> Handle<Id> {
        let project = self.project;
        let step = Name::new(T::KIND, &name);
        let sought = name.clone();
        let work = Work::new(move |(), _| {
            let (name, fields) = (name.clone(), fields.clone());
            async move { Ok(project.create::<T>(&name, fields).await?.id()) }
        })
        .or_look(move |()| {
            let name = sought.clone();
            async move { Ok(project.find::<T>(&name).await?.map(|thing| thing.id())) }
        });
        self.graph.ensure(step, (), found, work)
    }
}
