//! The rules that a world must keep before anything of it is made.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use crate::fabric::{Fabric, Owner, Uplink};
use crate::{BALANCER_RANGE, Error, Id, Result, SERVER_RANGE, World};

pub(crate) fn check(world: &World) -> Result<()> {
    unique("network", world.networks.iter().map(|network| &network.id))?;
    unique("server", world.servers.iter().map(|server| &server.id))?;
    unique("volume", world.volumes.iter().map(|volume| &volume.id))?;
    let balancers = world.balancers.iter().map(|balancer| &balancer.id);
    unique(
        "balancer",
        balancers.chain(world.fabric.balancers.iter().map(|balancer| &balancer.id)),
    )?;
    let publics = world
        .servers
        .iter()
        .filter_map(|server| server.public.as_ref());
    let uplinks = world
        .fabric
        .routers
        .iter()
        .flat_map(|router| &router.uplink);
    // A balancer can be given an address that a server could have.
    let (given, own): (Vec<_>, Vec<_>) = (world.balancers.iter())
        .filter_map(|balancer| balancer.public)
        .partition(|address| SERVER_RANGE.contains(address));
    let publics = publics
        .map(|public| public.address)
        .chain(uplinks.flat_map(Uplink::addresses))
        .chain(given);
    public_addresses(publics.collect(), SERVER_RANGE)?;
    public_addresses(own, BALANCER_RANGE)?;
    private_addresses(world)?;
    interfaces(world)?;
    attachments(world)?;
    fabric(world)?;
    world.balancers.iter().try_for_each(|balancer| {
        let ports = balancer.services.iter().map(|service| service.listen_port);
        unique(&format!("balancer {}'s port", balancer.id), ports)
    })
}

fn invalid(what: String, problem: impl Into<String>) -> Result<()> {
    Err(Error::Invalid {
        what,
        problem: problem.into(),
    })
}

fn unique<T: Ord + Copy + Display>(kind: &str, items: impl IntoIterator<Item = T>) -> Result<()> {
    let mut seen = BTreeSet::new();
    match items.into_iter().find(|item| !seen.insert(*item)) {
        Some(item) => invalid(format!("{kind} {item}"), "it is listed twice"),
        None => Ok(()),
    }
}

fn public_addresses(addresses: Vec<Ipv4Addr>, range: Ipv4Net) -> Result<()> {
    match addresses.iter().find(|address| !range.contains(*address)) {
        Some(address) => invalid(
            format!("public address {address}"),
            format!("it must be in {range}"),
        ),
        None => unique("public address", addresses),
    }
}

fn private_addresses(world: &World) -> Result<()> {
    let interfaces = world.servers.iter().flat_map(|server| &server.interfaces);
    let balancers = world
        .balancers
        .iter()
        .flat_map(|balancer| &balancer.private);
    let members: Vec<(&Id, Ipv4Addr)> = interfaces
        .map(|interface| (&interface.network, interface.address))
        .chain(balancers.map(|(network, address)| (network, *address)))
        .collect();
    for (id, address) in &members {
        if !world.networks.iter().any(|network| network.id == **id) {
            return invalid(
                format!("address {address}"),
                format!("there is no network {id}"),
            );
        }
    }
    world.networks.iter().try_for_each(|network| {
        let own = members.iter().filter(|(id, _)| **id == network.id);
        let addresses = own.map(|(_, address)| *address).chain([network.gateway]);
        unique(&format!("network {}'s address", network.id), addresses)
    })
}

fn interfaces(world: &World) -> Result<()> {
    for server in &world.servers {
        let networks = server.interfaces.iter().map(|interface| &interface.network);
        unique(&format!("server {}'s network", server.id), networks)?;
        for interface in &server.interfaces {
            hardware_address(&interface.mac)?;
        }
    }
    Ok(())
}

fn hardware_address(mac: &str) -> Result<()> {
    let is_byte = |part: &str| part.len() == 2 && part.chars().all(|c| c.is_ascii_hexdigit());
    if mac.len() == 17 && mac.split(':').all(is_byte) {
        return Ok(());
    }
    invalid(
        format!("hardware address {mac:?}"),
        "write it like 86:00:00:00:00:01",
    )
}

fn fabric(world: &World) -> Result<()> {
    let Fabric {
        lans,
        ports,
        routers,
        balancers,
    } = &world.fabric;
    unique("LAN", lans.iter().map(|lan| &lan.id))?;
    unique("port", ports.iter().map(|port| &port.id))?;
    unique("router", routers.iter().map(|router| &router.id))?;
    for port in ports {
        hardware_address(&port.mac)?;
        let is_owned = match &port.owner {
            Owner::Server(id) => world.servers.iter().any(|server| server.id == *id),
            Owner::Router(id) => routers.iter().any(|router| router.id == *id),
            Owner::Balancer(id) => balancers.iter().any(|balancer| balancer.id == *id),
        };
        let problem = if !is_owned {
            "its owner is not listed"
        } else if !lans.iter().any(|lan| lan.id == port.lan) {
            "its LAN is not listed"
        } else if port.addresses.is_empty() {
            "it has no address"
        } else {
            continue;
        };
        return invalid(format!("port {}", port.id), problem);
    }
    balancers.iter().try_for_each(|balancer| {
        let ports = balancer.listeners.iter().map(|listener| listener.port);
        unique(&format!("balancer {}'s port", balancer.id), ports)
    })
}

fn attachments(world: &World) -> Result<()> {
    for volume in &world.volumes {
        if let Some(id) = &volume.server
            && !world.servers.iter().any(|server| server.id == *id)
        {
            return invalid(
                format!("volume {}", volume.id),
                format!("there is no server {id}"),
            );
        }
    }
    Ok(())
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::{Interface, Login, Network, Public, Server};

    /// One server on two networks that overlap.
    pub(crate) fn world() -> World {
        let network = |id: &str| Network {
            id: id.into(),
            range: "10.0.0.0/16".parse().unwrap(),
            gateway: Ipv4Addr::new(10, 0, 0, 1),
            mtu: 1450,
            routes: vec![],
        };
        let interface = |network: &str, host| Interface {
            network: network.into(),
            address: Ipv4Addr::new(10, 0, 0, host),
            mac: format!("86:00:00:00:00:{host:02x}"),
        };
        let server = Server {
            id: "s".into(),
            name: "s".into(),
            user_data: String::new(),
            ssh_keys: vec![],
            login: Login::Root,
            powered: true,
            boots: 0,
            public: None,
            interfaces: vec![interface("a", 2), interface("b", 3)],
            metadata: Default::default(),
        };
        World {
            networks: vec![network("a"), network("b")],
            servers: vec![server],
            ..World::default()
        }
    }

    fn complaint(change: impl FnOnce(&mut Server)) -> String {
        let mut world = world();
        check(&world).unwrap();
        change(&mut world.servers[0]);
        check(&world).unwrap_err().to_string()
    }

    #[test]
    fn a_world_that_cannot_be_wired_is_refused_with_the_reason() {
        assert_eq!(
            complaint(|server| server.interfaces[0].network = "c".into()),
            "address 10.0.0.2 is not valid: there is no network c"
        );
        assert_eq!(
            complaint(|server| server.interfaces[0].address = Ipv4Addr::new(10, 0, 0, 1)),
            "network a's address 10.0.0.1 is not valid: it is listed twice"
        );
        assert!(complaint(|server| server.interfaces[0].mac += " up").starts_with("hardware"));
        let public = Public {
            address: crate::MIRROR,
            firewall: None,
        };
        assert!(complaint(|server| server.public = Some(public)).ends_with("203.0.113.0/24"));
    }
}
