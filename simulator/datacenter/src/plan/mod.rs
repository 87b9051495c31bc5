//! A world turned into the parts that make it real. No I/O.

mod fabric;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::Ipv4Net;

use crate::fabric::{Fabric, Owner};
use crate::parts::{
    Disk, Gateway, Lease, Machine, Number, Parts, Plug, Port, Proxy, Router, Switch,
};
use crate::{
    Balancer, Firewall, Id, METADATA, MIRROR, Network, OPERATOR, PUBLIC_GATEWAY, STRANGER, Server,
    Volume, World,
};

/// The owner of the outside's plug.
pub(crate) const OUTSIDE: Number = 0;
const EVERYWHERE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::UNSPECIFIED, 0);
const PUBLIC_MTU: u16 = 1500;
const FIRST_SLOT: u32 = 7;

/// What a part cannot change without becoming another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Identity {
    Internet,
    Network {
        id: Id,
        gateway: Ipv4Addr,
        mtu: u16,
    },
    Server(Id),
    Volume(Id),
    Balancer(Id),
    Service {
        balancer: Number,
        port: u16,
    },
    Plug {
        owner: Number,
        router: Number,
        port: Port,
    },
    Lan {
        id: Id,
        mtu: u16,
    },
    Router(Id),
    LanPlug {
        owner: Number,
        switch: Number,
        mac: String,
        addresses: Vec<Ipv4Net>,
    },
}

#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub(crate) routers: Parts<Router>,
    pub(crate) switches: Parts<Switch>,
    pub(crate) gateways: Parts<Gateway>,
    pub(crate) plugs: Parts<Plug>,
    pub(crate) machines: Parts<Machine>,
    pub(crate) disks: Parts<Disk>,
    /// The namespaces of balancers, with their plugs.
    pub(crate) balancers: Parts<Parts<Plug>>,
    pub(crate) proxies: Parts<Proxy>,
    numbers: BTreeMap<Identity, Number>,
    last_number: Number,
}

impl Plan {
    /// The plan that follows this one, for a world that has been checked.
    pub(crate) fn next(&self, world: &World) -> Self {
        let mut draft = Draft {
            previous: self,
            plan: Self {
                last_number: self.last_number,
                ..Self::default()
            },
            networks: BTreeMap::new(),
            fabric: &world.fabric,
        };
        draft.add_internet();
        world
            .networks
            .iter()
            .for_each(|network| draft.add_network(network));
        world
            .servers
            .iter()
            .for_each(|server| draft.add_server(server));
        world
            .volumes
            .iter()
            .for_each(|volume| draft.add_volume(volume));
        world
            .balancers
            .iter()
            .for_each(|balancer| draft.add_balancer(balancer));
        draft.add_fabric();
        draft.plan
    }

    pub(crate) fn machine_of(&self, server: &str) -> Option<Number> {
        self.numbers.get(&Identity::Server(server.into())).copied()
    }

    /// The server that has this address on a router's network, or on a LAN of a gateway's.
    pub(crate) fn server_behind(&self, router: Number, address: IpAddr) -> Option<&Server> {
        let gateway = self.gateways.get(&router);
        let is_behind = |plug: &Plug| match gateway {
            Some(gateway) => gateway.plugs.values().any(|own| own.router == plug.router),
            None => plug.router == router,
        };
        let is_it = |plug: &Plug| plug.port.address == address && is_behind(plug);
        let mut machines = self.machines.values();
        let machine = machines.find(|machine| machine.plugs.values().any(is_it))?;
        Some(&machine.server)
    }

    fn plugs_of(&self, owner: Number) -> Parts<Plug> {
        let owned = self.plugs.iter().filter(|(_, plug)| plug.owner == owner);
        owned
            .map(|(number, plug)| (*number, plug.clone()))
            .collect()
    }
}

struct Draft<'a> {
    previous: &'a Plan,
    plan: Plan,
    networks: BTreeMap<Id, Number>,
    fabric: &'a Fabric,
}

impl Draft<'_> {
    fn number(&mut self, identity: Identity) -> Number {
        let earlier = self.previous.numbers.get(&identity).copied();
        let last = &mut self.plan.last_number;
        *self.plan.numbers.entry(identity).or_insert_with(|| {
            earlier.unwrap_or_else(|| {
                *last += 1;
                *last
            })
        })
    }

    fn add_internet(&mut self) {
        let router = Router {
            gateway: PUBLIC_GATEWAY,
            mtu: PUBLIC_MTU,
            range: EVERYWHERE,
            ports: Parts::new(),
            routes: [MIRROR, STRANGER]
                .map(|address| (address.into(), OPERATOR))
                .into(),
            firewalls: Some(Parts::new()),
        };
        let number = self.number(Identity::Internet);
        self.plan.routers.insert(number, router);
        self.plug_public(OUTSIDE, OPERATOR, None);
    }

    fn add_network(&mut self, network: &Network) {
        let (id, gateway, mtu) = (network.id.clone(), network.gateway, network.mtu);
        let routes = network.routes.iter();
        let router = Router {
            gateway,
            mtu,
            range: network.range.trunc(),
            ports: Parts::new(),
            routes: routes
                .map(|route| (route.destination.trunc(), route.via))
                .collect(),
            firewalls: None,
        };
        let number = self.number(Identity::Network { id, gateway, mtu });
        self.plan.routers.insert(number, router);
        self.networks.insert(network.id.clone(), number);
    }

    fn add_server(&mut self, server: &Server) {
        let number = self.number(Identity::Server(server.id.clone()));
        if let Some(public) = &server.public {
            self.plug_public(number, public.address, public.firewall.as_ref());
        }
        let interfaces = server.interfaces.iter().map(|interface| {
            let port = Port {
                address: interface.address,
                mac: interface.mac.clone(),
            };
            (&interface.network, port)
        });
        self.plug_private(number, interfaces);
        if server.public.is_none() {
            self.route_metadata(number);
        }
        let owner = Owner::Server(server.id.clone());
        self.plug_lans(number, &owner);
        // The public gateway refuses every query.
        let public = server.public.iter().map(|_| PUBLIC_GATEWAY);
        let leased = self
            .fabric
            .ports_of(&owner)
            .flat_map(|port| &port.resolvers);
        let machine = Machine {
            server: server.clone(),
            resolvers: public.chain(leased.copied()).collect(),
            plugs: self.plan.plugs_of(number),
        };
        self.plan.machines.insert(number, machine);
    }

    /// A server without a default route reaches the metadata service through its first network.
    fn route_metadata(&mut self, owner: Number) {
        let mut plugs = self.plan.plugs.values_mut();
        if let Some(plug) = plugs.find(|plug| plug.owner == owner)
            && let Some(network) = self.plan.routers.get(&plug.router)
        {
            let route = (METADATA.into(), Some(network.gateway));
            plug.lease.routes.push(route);
        }
    }

    fn add_volume(&mut self, volume: &Volume) {
        let number = self.number(Identity::Volume(volume.id.clone()));
        let machine = volume
            .server
            .as_ref()
            .and_then(|id| self.plan.machine_of(id));
        self.plan.disks.insert(
            number,
            Disk {
                volume: volume.clone(),
                machine,
            },
        );
    }

    fn add_balancer(&mut self, balancer: &Balancer) {
        let number = self.number(Identity::Balancer(balancer.id.clone()));
        if let Some(address) = balancer.public {
            self.plug_public(number, address, None);
        }
        let private = balancer.private.iter();
        self.plug_private(
            number,
            private.map(|(network, address)| (network, Port::at(*address))),
        );
        self.plan
            .balancers
            .insert(number, self.plan.plugs_of(number));
        for service in &balancer.services {
            let port = service.listen_port;
            let service_number = self.number(Identity::Service {
                balancer: number,
                port,
            });
            self.plan
                .proxies
                .insert(service_number, Proxy::new(balancer, number, service));
        }
    }

    fn plug_public(&mut self, owner: Number, address: Ipv4Addr, firewall: Option<&Firewall>) {
        let internet = self.number(Identity::Internet);
        let number = self.plug(owner, internet, Port::at(address), "eth0".into());
        let router = self.plan.routers.get_mut(&internet);
        if let Some(firewalls) = router.and_then(|router| router.firewalls.as_mut()) {
            firewalls.extend(firewall.map(|firewall| (number, firewall.clone())));
        }
    }

    /// An interface keeps its slot, and a new one takes the first that is free.
    fn plug_private<'a>(
        &mut self,
        owner: Number,
        interfaces: impl Iterator<Item = (&'a Id, Port)>,
    ) {
        let wanted: Vec<_> = interfaces
            .filter_map(|(network, port)| Some((*self.networks.get(network)?, port)))
            .collect();
        let mut kept = self.previous.plugs_of(owner);
        kept.retain(|_, plug| wanted.contains(&(plug.router, plug.port.clone())));
        let mut free = (FIRST_SLOT..)
            .map(|slot| format!("enp{slot}s0"))
            .filter(|name| kept.values().all(|plug| plug.name != *name));
        for (router, port) in wanted {
            let earlier = kept.values().find(|plug| plug.router == router);
            let name = earlier
                .map(|plug| plug.name.clone())
                .or_else(|| free.next());
            self.plug(owner, router, port, name.unwrap_or_default());
        }
    }

    fn plug(&mut self, owner: Number, router: Number, port: Port, name: String) -> Number {
        let number = self.number(Identity::Plug {
            owner,
            router,
            port: port.clone(),
        });
        if let Some(network) = self.plan.routers.get_mut(&router) {
            network.ports.insert(number, port.clone());
            let (gateway, mtu) = (network.gateway, network.mtu);
            let lease = Lease {
                addresses: vec![port.address.into()],
                routes: vec![(gateway.into(), None), (network.range, Some(gateway))],
            };
            self.plan.plugs.insert(
                number,
                Plug {
                    owner,
                    name,
                    port,
                    router,
                    mtu,
                    lease,
                },
            );
        }
        number
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::tests::world;

    fn names(plan: &Plan) -> Vec<(String, &str)> {
        let plugs = plan
            .machines
            .values()
            .flat_map(|machine| machine.plugs.values());
        plugs
            .map(|plug| (plug.port.address.to_string(), &*plug.name))
            .collect()
    }

    #[test]
    fn an_interface_keeps_its_name_and_a_new_one_takes_the_freed_slot() {
        let mut world = world();
        let first = Plan::default().next(&world);
        world.servers[0].interfaces[0].address = Ipv4Addr::new(10, 0, 0, 9);
        world.servers[0].interfaces.reverse();
        assert_eq!(
            names(&first.next(&world)),
            [("10.0.0.3".into(), "enp8s0"), ("10.0.0.9".into(), "enp7s0")]
        );
    }

    #[test]
    fn a_server_that_comes_back_is_another_machine() {
        let first = Plan::default().next(&world());
        assert_eq!(first.next(&world()).machines, first.machines);
        let again = first.next(&World::default()).next(&world());
        assert_ne!(again.machine_of("s"), first.machine_of("s"));
    }
}
