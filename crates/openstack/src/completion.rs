//! What the flags of `create cluster` leave to the cloud: flavors, and a network's ID.

use kedger_cloud::Environment;
use kedger_engine::Failure;
use kedger_spec::{Options, Role};

use crate::api::Client;
use crate::catalogue::{self, exactly, is_uuid, offer};
use crate::credentials::Credentials;
use crate::flags::{self, is_given};
use crate::layout::NODE_DISK_GB;
use crate::listing::list;
use crate::model::{Flavor, Image, Network, Resource, Subnet};

pub(crate) async fn complete(
    options: &mut Options,
    environment: &Environment,
) -> Result<(), Failure> {
    let network = options
        .cloud_flag(flags::NETWORK)
        .filter(|name| !is_uuid(name))
        .map(str::to_owned);
    let has_network = is_given(&options.network_id) || options.cloud_flag(flags::NETWORK).is_some();
    let subnet = options.subnets.first().filter(|_| !has_network).cloned();
    let sized = is_given(&options.control_plane_size) && is_given(&options.node_size);
    let client = Credentials::from_environment(environment).and_then(Client::new);
    if sized && network.is_none() && subnet.is_none() {
        // A bastion can take the workers' flavor, and preflight reports a cloud that fails.
        if let (true, Ok(client)) = (options.bastion, client) {
            _ = choose_flavors(&client, options).await;
        }
        return Ok(());
    }
    let client = client?;
    if let Some(name) = network {
        let networks: Vec<Network> = list(&client, &[]).await?;
        options.network_id = Some(exactly(&networks, Network::KIND, &name)?.id.clone());
    } else if let Some(id) = subnet {
        let subnets: Vec<Subnet> = list(&client, &[]).await?;
        options.network_id = Some(exactly(&subnets, Subnet::KIND, &id)?.network_id.clone());
    }
    choose_flavors(&client, options).await
}

/// A role's minimum requirements, for choosing a default flavor.
#[derive(Clone, Copy)]
struct Minimum {
    vcpus: u64,
    ram: u64,
    disk: u64,
}

const NODE: Minimum = Minimum {
    vcpus: 2,
    ram: 4096,
    disk: NODE_DISK_GB,
};
const BASTION: Minimum = Minimum {
    vcpus: 1,
    ram: 1024,
    disk: 1,
};
/// How many flavors a group gets to fall back on.
const ALTERNATIVES: usize = 2;

async fn choose_flavors(client: &Client, options: &mut Options) -> Result<(), Failure> {
    let flavors: Vec<Flavor> = list(client, &[]).await?;
    let nodes = [
        (
            Role::ControlPlane,
            &options.control_plane_size,
            &mut options.control_plane_volume_size,
            &options.control_plane_image,
            "--control-plane-size",
        ),
        (
            Role::Node,
            &options.node_size,
            &mut options.node_volume_size,
            &options.node_image,
            "--node-size",
        ),
    ];
    for (role, size, volume_gb, own_image, flag) in nodes {
        if is_given(size) {
            continue;
        }
        let image = image(client, [own_image, &options.image]).await?;
        let on_volume = volume_gb.is_some_and(|size| size > 0);
        let mut chosen = choose(&flavors, NODE, image.as_ref(), on_volume);
        if chosen.is_empty() && !on_volume {
            // Every disk is too small, so the servers need a volume in its place.
            chosen = choose(&flavors, NODE, image.as_ref(), true);
            let least = image.as_ref().map_or(0, Image::least_disk_gb);
            *volume_gb = u32::try_from(least.max(NODE.disk)).ok();
        }
        if chosen.is_empty() {
            let Minimum { vcpus, ram, .. } = NODE;
            let lack = format!("no flavor has {vcpus} vCPUs and {ram} MB of memory");
            return Err(Failure::permanent(lack)
                .with("it has", offer("", flavors.iter().map(Resource::name)))
                .help(format!("choose one with {flag}")));
        }
        let names = names(&flavors, &chosen);
        options.default_machine_types.insert(role, names);
    }
    if options.bastion && !is_given(&options.bastion_size) {
        let image = image(client, [&options.bastion_image, &options.image]).await?;
        let names = names(&flavors, &choose(&flavors, BASTION, image.as_ref(), false));
        options.default_machine_types.insert(Role::Bastion, names);
    }
    Ok(())
}

/// The image that the first given flag names. Preflight reports one that the cloud lacks.
async fn image(client: &Client, flags: [&Option<String>; 2]) -> Result<Option<Image>, Failure> {
    match flags.into_iter().find(|name| is_given(name)) {
        Some(Some(name)) => Ok(catalogue::image(client, name).await?.ok()),
        _ => Ok(None),
    }
}

/// The smallest suitable flavor, and then the fallbacks. These boot in the same way,
/// and are at most twice as large.
fn choose<'a>(
    flavors: &'a [Flavor],
    least: Minimum,
    image: Option<&Image>,
    on_volume: bool,
) -> Vec<&'a Flavor> {
    let ram = least.ram.max(image.map_or(0, |image| image.min_ram));
    let has_room = |one: &Flavor| one.disk >= least.disk && one.holds(image);
    let mut fitting: Vec<_> = flavors
        .iter()
        .filter(|one| one.vcpus >= least.vcpus && one.ram >= ram && !has_devices(one))
        .filter(|one| on_volume || one.disk == 0 || has_room(one))
        .collect();
    // A flavor's own disk does not count against the volume quota.
    let needs_volume = |one: &Flavor| !on_volume && one.disk == 0;
    fitting.sort_by_key(|&one| (one.vcpus, one.ram, needs_volume(one), one.disk, &one.name));
    if let Some(&first) = fitting.first() {
        fitting.retain(|one| {
            needs_volume(one) == needs_volume(first)
                && one.vcpus <= 2 * first.vcpus
                && one.ram <= 2 * first.ram
        });
    }
    fitting.truncate(1 + ALTERNATIVES);
    fitting
}

/// Whether it comes with a GPU or the like, or is a whole host: these cost many times as much.
fn has_devices(flavor: &Flavor) -> bool {
    let starts = [
        "pci_passthrough:",
        "resources:VGPU",
        "resources:CUSTOM_",
        "accel:",
    ];
    let mut keys = flavor.extra_specs.keys();
    keys.any(|key| starts.iter().any(|start| key.starts_with(start)))
}

/// An ID stands for a name that is ambiguous, or that a list with commas cannot hold.
fn names(all: &[Flavor], chosen: &[&Flavor]) -> Vec<String> {
    let names = chosen.iter().map(|flavor| {
        let name = flavor.name();
        match exactly(all, Flavor::KIND, name) {
            Ok(found) if found.id == flavor.id && !name.contains(',') => name,
            _ => flavor.id(),
        }
    });
    names.map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Flavors named as in the Sovereign Cloud Stack: vCPUs, GB of memory, and GB of disk if any.
    fn chosen(offered: &str, least: Minimum, on_volume: bool) -> Option<String> {
        let flavors = offered.split(' ').map(|name| {
            let mut numbers = name.split('-').map(|part| part.parse().unwrap_or(0));
            let gpu = name
                .ends_with("gpu")
                .then(|| ("pci_passthrough:alias".to_owned(), "a:1".into()));
            Flavor {
                id: format!("id-{name}"),
                name: name.to_owned(),
                vcpus: numbers.next().unwrap(),
                ram: numbers.next().unwrap() * 1024,
                disk: numbers.next().unwrap_or(0),
                extra_specs: gpu.into_iter().collect(),
            }
        });
        let flavors: Vec<_> = flavors.collect();
        let names = names(&flavors, &choose(&flavors, least, None, on_volume));
        (!names.is_empty()).then(|| names.join(","))
    }

    #[test]
    fn a_default_flavor_has_room_for_kubernetes_and_alternatives_of_its_kind() {
        let scs = "1-1 1-2 1-4 1-4-10 2-4-10 2-4 2-8 2-8-20 4-8 4-16";
        for (offered, least, on_volume, expected) in [
            (scs, NODE, false, Some("2-4,2-8,4-8")),
            (scs, NODE, true, Some("2-4,2-4-10,2-8")),
            (scs, BASTION, false, Some("1-1,1-2")),
            ("2-4 2-4-40 4-8-40-gpu 8-16-80", NODE, false, Some("2-4-40")),
            ("2-4-10", NODE, false, None),
            ("2-4-10", BASTION, false, Some("2-4-10")),
        ] {
            assert_eq!(
                chosen(offered, least, on_volume).as_deref(),
                expected,
                "{offered}"
            );
        }
    }
}
