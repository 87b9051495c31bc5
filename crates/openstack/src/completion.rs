//! What the flags of `create cluster` leave to the cloud: flavors, and a network's ID.

use kedger_engine::Failure;
use kedger_spec::Options;

use crate::api::Client;
use crate::catalogue::{self, exactly, is_uuid, offer};
use crate::credentials::Credentials;
use crate::flags::{self, is_given};
use crate::listing::list;
use crate::model::{Flavor, Network, Resource, Subnet};

pub(crate) async fn complete(options: &mut Options) -> Result<(), Failure> {
    let network = options
        .cloud_flag(flags::NETWORK)
        .filter(|name| !is_uuid(name))
        .map(str::to_owned);
    let has_network = is_given(&options.network_id) || options.cloud_flag(flags::NETWORK).is_some();
    let subnet = options.subnets.first().filter(|_| !has_network).cloned();
    let sized = is_given(&options.control_plane_size) && is_given(&options.node_size);
    let client = Credentials::from_environment().and_then(Client::new);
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

/// The smallest that kOps would take, among those that can boot the image.
async fn choose_flavors(client: &Client, options: &mut Options) -> Result<(), Failure> {
    let flavors: Vec<Flavor> = list(client, &[]).await?;
    let roles = [
        (
            &mut options.control_plane_size,
            &options.control_plane_image,
            "--control-plane-size",
            1,
            4096,
        ),
        (
            &mut options.node_size,
            &options.node_image,
            "--node-size",
            2,
            4096,
        ),
        (
            &mut options.bastion_size,
            &options.bastion_image,
            "",
            1,
            1024,
        ),
    ];
    for (size, own_image, flag, vcpus, ram) in roles {
        if is_given(size) || (flag.is_empty() && !options.bastion) {
            continue;
        }
        let image = match [own_image, &options.image]
            .into_iter()
            .find(|name| is_given(name))
        {
            Some(Some(name)) => catalogue::image(client, name).await?.ok(),
            _ => None,
        };
        let fits = |flavor: &&Flavor| {
            flavor.vcpus >= vcpus && flavor.ram >= ram && flavor.holds(image.as_ref())
        };
        let smallest = flavors
            .iter()
            .filter(fits)
            .min_by_key(|one| (one.vcpus, one.ram, one.disk, &one.name));
        *size = smallest.map(|flavor| flavor.name().to_owned());
        if size.is_none() && !flag.is_empty() {
            let lack =
                format!("no flavor has {vcpus} vCPUs, {ram} MB of memory and a disk for the image");
            let failure = Failure::permanent(lack)
                .with("it has", offer("", flavors.iter().map(Resource::name)));
            return Err(failure.help(format!("choose one with {flag}")));
        }
    }
    Ok(())
}
