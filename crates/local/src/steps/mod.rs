//! The steps from what a site holds to a blueprint, or to nothing.

mod balancer;
mod machines;
mod network;
mod removal;
mod supplies;
mod volumes;

use std::collections::BTreeMap;

use kedger_cloud::{Blueprint, Infrastructure, UserData};
use kedger_engine::{Failure, Graph, Handle};
use kedger_machines::Site;

pub(crate) use self::balancer::{BALANCER, targets};
pub(crate) use self::removal::{clear, kept};
use crate::addresses;
use crate::resources::LocalInventory;

const START: &str = "start it";

struct Steps<'a, 'g> {
    inventory: &'a LocalInventory,
    site: &'a Site,
    blueprint: &'a Blueprint,
    graph: &'g mut Graph<'a>,
}

pub(crate) fn converge<'a>(
    inventory: &'a LocalInventory,
    graph: &mut Graph<'a>,
    blueprint: &'a Blueprint,
    user_data: &'a dyn UserData,
) -> Result<Infrastructure, Failure> {
    let mut paths = removal::surplus(inventory, graph, blueprint);
    let mut steps = Steps {
        inventory,
        site: &inventory.cloud.site,
        blueprint,
        graph,
    };
    let network = steps.network();
    let image = steps.image();
    let mirror = blueprint
        .downloads
        .as_ref()
        .map(|downloads| steps.mirror((network, image), &downloads.folder));
    let programs = blueprint
        .downloads
        .as_ref()
        .and_then(|downloads| steps.programs(downloads));
    let api = steps.balancer((network, image));
    paths.push(steps.targets(api.done())?);

    let mut machines = BTreeMap::new();
    for plan in &blueprint.machines {
        let address = addresses::of_machine(blueprint.spec.network_cidr, plan)?;
        let inputs = [Some(network), image, mirror, programs]
            .into_iter()
            .flatten()
            .collect();
        machines.insert(
            plan.name.clone(),
            steps.machine(inputs, plan, address, user_data),
        );
        paths.push(steps.route(network, plan, address));
    }
    let mut volumes = BTreeMap::new();
    for plan in blueprint.volumes.iter().chain(&blueprint.data_volumes) {
        let inputs = [
            Some(steps.volume(network, plan)),
            machines.get(&plan.machine).map(Handle::done),
        ];
        volumes.insert(
            plan.name.clone(),
            steps.attachment(inputs.into_iter().flatten().collect(), plan),
        );
    }
    Ok(Infrastructure {
        new_volumes: blueprint
            .missing_volumes(|name| inventory.found.volumes.iter().any(|it| it.name == name)),
        api_address: api.known().map(|api| api.external),
        api,
        machines,
        volumes,
        paths,
    })
}
