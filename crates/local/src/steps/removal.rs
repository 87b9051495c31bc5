//! The steps that remove what exists and should not.

use kedger_cloud::{Blueprint, DeleteOptions, Kept, VolumePlan};
use kedger_engine::{Done, Graph, Name, Removal, Work};
use kedger_machines::{MachineState, Route, VolumeState};

use crate::error::failure;
use crate::resources::LocalInventory;

/// The machines, volumes and routes that the blueprint does not have.
pub(super) fn surplus<'a>(
    inventory: &'a LocalInventory,
    graph: &mut Graph<'a>,
    blueprint: &Blueprint,
) -> Vec<Done> {
    let volumes = inventory.found.volumes.iter();
    let volumes = volumes.filter(|state| !VolumePlan::is_data_name(&state.name));
    let volumes =
        volumes.filter(|state| blueprint.volumes.iter().all(|plan| plan.name != state.name));
    let volumes: Vec<_> = volumes
        .map(|state| volume(inventory, graph, state, None))
        .collect();
    let mut removals: Vec<_> = volumes.iter().map(|removal| removal.done()).collect();
    for state in inventory.found.machines.iter().filter(|state| {
        blueprint
            .machines
            .iter()
            .all(|plan| plan.name != state.spec.name)
    }) {
        removals.push(machine(inventory, graph, state, volumes.clone()).done());
    }
    for found in inventory.found.routes.iter().filter(|route| {
        blueprint
            .machines
            .iter()
            .all(|plan| plan.pod_range != route.destination)
    }) {
        removals.push(route(inventory, graph, found, None).done());
    }
    removals
}

pub(crate) fn clear<'a>(
    inventory: &'a LocalInventory,
    graph: &mut Graph<'a>,
    options: DeleteOptions,
) {
    let (site, found, name) = (
        &inventory.cloud.site,
        &inventory.found,
        &inventory.cloud.name,
    );
    // The network is a site's first resource and its last, so the site's folders are deleted with it.
    let network = found.network.as_ref().map(|state| {
        let work = Work::new(move |(), _| async move { site.remove_site().await.map_err(failure) });
        graph.remove(
            Name::new("network", name),
            state.spec.cidr.to_string(),
            None,
            work,
        )
    });
    if let Some(state) = &found
        .network
        .as_ref()
        .filter(|_| found.file_server.is_some())
    {
        let work =
            Work::new(move |(), _| async move { site.remove_file_server().await.map_err(failure) });
        graph.remove(
            Name::new("mirror", name),
            kedger_machines::file_server_address(state.spec.cidr).to_string(),
            network,
            work,
        );
    }
    for state in &found.balancers {
        let work = Work::new(move |(), _| async move {
            site.remove_balancer(&state.spec.name)
                .await
                .map_err(failure)
        });
        graph.remove(
            Name::new("balancer", &state.spec.name),
            state.spec.address.to_string(),
            network,
            work,
        );
    }
    for found in &found.routes {
        route(inventory, graph, found, network);
    }
    let mut volumes = Vec::new();
    for state in &found.volumes {
        let removal = match is_kept(state, options) {
            false => volume(inventory, graph, state, network),
            true => {
                let work = Work::new(move |(), _| async move {
                    site.keep_volume(&state.name).await.map_err(failure)
                });
                graph.remove(
                    Name::new("attachment", &state.name),
                    "its data is kept",
                    network,
                    work,
                )
            }
        };
        volumes.push((state, removal));
    }
    for state in &found.machines {
        let own = volumes
            .iter()
            .filter(|(volume, _)| volume.attached_to.as_ref() == Some(&state.spec.name));
        machine(
            inventory,
            graph,
            state,
            own.map(|(_, removal)| *removal).chain(network).collect(),
        );
    }
}

fn is_kept(volume: &VolumeState, options: DeleteOptions) -> bool {
    VolumePlan::is_data_name(&volume.name) && !options.volumes
}

pub(crate) fn kept(inventory: &LocalInventory, options: DeleteOptions) -> Vec<Kept> {
    let volumes = inventory
        .found
        .volumes
        .iter()
        .filter(|it| is_kept(it, options));
    let kept = volumes.map(|state| Kept {
        kind: "volume",
        name: state.name.clone(),
        reason: format!(
            "it holds the data of a worker, in the disk image {}",
            inventory.cloud.host.kept_volume(&state.name).display()
        ),
        monthly: None,
    });
    kept.collect()
}

fn volume<'a>(
    inventory: &'a LocalInventory,
    graph: &mut Graph<'a>,
    state: &'a VolumeState,
    network: Option<Removal>,
) -> Removal {
    let site = &inventory.cloud.site;
    let work =
        Work::new(
            move |(), _| async move { site.remove_volume(&state.name).await.map_err(failure) },
        );
    graph.remove(
        Name::new("volume", &state.name),
        format!("{} GB", state.size_gb),
        network,
        work,
    )
}

fn machine<'a>(
    inventory: &'a LocalInventory,
    graph: &mut Graph<'a>,
    state: &'a MachineState,
    rests_on: Vec<Removal>,
) -> Removal {
    let work = Work::new(move |(), _| async move {
        inventory
            .cloud
            .site
            .remove_machine(&state.spec.name)
            .await
            .map_err(failure)
    });
    graph.remove(
        Name::new("machine", &state.spec.name),
        state.spec.address.to_string(),
        rests_on,
        work,
    )
}

fn route<'a>(
    inventory: &'a LocalInventory,
    graph: &mut Graph<'a>,
    route: &'a Route,
    network: Option<Removal>,
) -> Removal {
    let work = Work::new(move |(), _| async move {
        inventory
            .cloud
            .site
            .remove_route(route.destination)
            .await
            .map_err(failure)
    });
    graph.remove(
        Name::new("route", route.destination),
        format!("via {}", route.via),
        network,
        work,
    )
}
