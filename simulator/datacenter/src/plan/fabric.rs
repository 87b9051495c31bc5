//! The fabric's share of a plan.

use ipnet::Ipv4Net;

use super::{Draft, Identity};
use crate::Route;
use crate::fabric::{self, Balancer, Owner, Router, Uplink};
use crate::parts::{Gateway, Lease, Number, Plug, Port, Proxy, Switch};

const FIRST_SLOT: u32 = 3;

impl Draft<'_> {
    pub(super) fn add_fabric(&mut self) {
        let fabric = self.fabric;
        fabric
            .routers
            .iter()
            .for_each(|router| self.add_router(router));
        fabric
            .balancers
            .iter()
            .for_each(|balancer| self.add_lan_balancer(balancer));
    }

    fn add_router(&mut self, router: &Router) {
        let number = self.number(Identity::Router(router.id.clone()));
        let owner = Owner::Router(router.id.clone());
        self.plug_lans(number, &owner);
        if let Some(uplink) = &router.uplink {
            self.plug_uplink(number, uplink);
        }
        let addresses = self
            .fabric
            .ports_of(&owner)
            .flat_map(|port| &port.addresses);
        let subnets: Vec<_> = addresses.map(Ipv4Net::trunc).collect();
        let routes = usable(&router.routes, &subnets).map(|route| (route.destination, route.via));
        let gateway = Gateway {
            plugs: self.plan.plugs_of(number),
            routes: routes.collect(),
            subnets,
            uplink: router.uplink.clone(),
        };
        self.plan.gateways.insert(number, gateway);
    }

    fn plug_uplink(&mut self, router: Number, uplink: &Uplink) {
        self.plug_public(router, uplink.address, None);
        let internet = self.number(Identity::Internet);
        if let Some(internet) = self.plan.routers.get_mut(&internet) {
            let floating = uplink.floating.iter();
            internet
                .routes
                .extend(floating.map(|floating| (floating.public.into(), uplink.address)));
        }
    }

    fn add_lan_balancer(&mut self, balancer: &Balancer) {
        let number = self.number(Identity::Balancer(balancer.id.clone()));
        self.plug_lans(number, &Owner::Balancer(balancer.id.clone()));
        self.plan
            .balancers
            .insert(number, self.plan.plugs_of(number));
        for listener in &balancer.listeners {
            let service = self.number(Identity::Service {
                balancer: number,
                port: listener.port,
            });
            let proxy = Proxy::of_listener(&balancer.id, number, listener);
            self.plan.proxies.insert(service, proxy);
        }
    }

    /// A port keeps its slot, and a new one takes the first that is free.
    pub(super) fn plug_lans(&mut self, number: Number, owner: &Owner) {
        let ports = self.fabric.ports_of(owner);
        let mut plugs: Vec<_> = ports
            .filter_map(|port| self.lan_plug(number, port))
            .collect();
        let kept: Vec<_> = plugs.iter().map(|(_, plug)| plug.name.clone()).collect();
        let free = (FIRST_SLOT..).map(|slot| format!("ens{slot}"));
        let free = free.filter(|name| !kept.contains(name));
        let new = plugs.iter_mut().filter(|(_, plug)| plug.name.is_empty());
        new.zip(free).for_each(|((_, plug), name)| plug.name = name);
        self.plan.plugs.extend(plugs);
    }

    /// Adds a port to its switch, which exists only while it has any. A new plug has no name yet.
    fn lan_plug(&mut self, owner: Number, port: &fabric::Port) -> Option<(Number, Plug)> {
        let lan = self.fabric.lans.iter().find(|lan| lan.id == port.lan)?;
        let (address, mtu) = (port.addresses.first()?.addr(), lan.mtu);
        let switch = self.number(Identity::Lan {
            id: lan.id.clone(),
            mtu,
        });
        let number = self.number(Identity::LanPlug {
            owner,
            switch,
            mac: port.mac.clone(),
            addresses: port.addresses.clone(),
        });
        let empty = || Switch {
            mtu,
            ports: Default::default(),
        };
        let ports = &mut self.plan.switches.entry(switch).or_insert_with(empty).ports;
        ports.insert(number, port.clone());
        let routes = usable(&port.routes, &port.addresses);
        let earlier = self.previous.plugs.get(&number);
        let plug = Plug {
            owner,
            name: earlier.map(|plug| plug.name.clone()).unwrap_or_default(),
            port: Port {
                address,
                mac: port.mac.clone(),
            },
            router: switch,
            mtu,
            lease: Lease {
                addresses: port.addresses.clone(),
                routes: routes
                    .map(|route| (route.destination, Some(route.via)))
                    .collect(),
            },
        };
        Some((number, plug))
    }
}

/// The routes that lead out of these subnets, through a next hop in them.
fn usable(routes: &[Route], subnets: &[Ipv4Net]) -> impl Iterator<Item = Route> {
    let routes = routes.iter().map(|route| Route {
        destination: route.destination.trunc(),
        ..*route
    });
    routes.filter(|route| {
        subnets.iter().any(|subnet| subnet.contains(&route.via))
            && subnets
                .iter()
                .all(|subnet| subnet.trunc() != route.destination)
    })
}
