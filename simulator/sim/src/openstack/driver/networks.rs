//! Neutron's networks, ports and routers.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use kedger_datacenter::fabric::{self, Fabric, FloatingIp, Lan, Owner, Uplink};
use kedger_datacenter::{Route, SERVER_RANGE};

use super::snapshot::{Port, Router, Snapshot, Subnet, ipv4_range};

impl Snapshot {
    pub(super) fn fabric(&self) -> Fabric {
        let lans = self.networks.iter().map(|network| Lan {
            id: network.id.clone(),
            mtu: network.mtu.try_into().unwrap_or(u16::MAX),
        });
        let ports = self.ports.iter();
        let ports = ports.filter_map(|port| self.real_port(port, self.owner(port)?));
        let amphorae = self.balancers.iter().flat_map(|it| self.amphora_ports(it));
        Fabric {
            lans: lans.collect(),
            ports: ports.chain(amphorae).collect(),
            routers: self.routers.iter().map(|it| self.real_router(it)).collect(),
            balancers: self
                .balancers
                .iter()
                .map(|it| self.real_balancer(it))
                .collect(),
        }
    }

    fn owner(&self, port: &Port) -> Option<Owner> {
        let device = &port.device;
        if port.device_owner.starts_with("network:router_interface") {
            let exists = self.routers.iter().any(|router| router.id == *device);
            exists.then(|| Owner::Router(device.clone()))
        } else {
            let exists = self.machines().any(|server| server.id == *device);
            exists.then(|| Owner::Server(device.clone()))
        }
    }

    /// A port as its owner sets it up, if it has an address. DHCP gives a server only one.
    pub(super) fn real_port(&self, port: &Port, owner: Owner) -> Option<fabric::Port> {
        let mut addresses: Vec<_> = self.addresses_of(&port.id).collect();
        let (_, first) = *addresses.first()?;
        let (mut routes, mut resolvers) = (Vec::new(), Vec::new());
        if let Owner::Server(_) = owner {
            addresses.truncate(1);
            (routes, resolvers) = (self.leased_routes(first), self.resolvers_of(first));
        }
        let addresses = addresses.iter();
        Some(fabric::Port {
            id: port.id.clone(),
            lan: port.network.clone(),
            owner,
            mac: port.mac.clone(),
            addresses: addresses
                .filter_map(|(address, subnet)| subnet.with_prefix(*address))
                .collect(),
            routes,
            resolvers,
            guard: self.guard(port),
        })
    }

    pub(super) fn addresses_of(&self, port: &str) -> impl Iterator<Item = (Ipv4Addr, &Subnet)> {
        let own = self.addresses.iter().filter(move |it| it.port == port);
        own.filter_map(|it| Some((it.address, self.subnet(&it.subnet)?)))
    }

    pub(super) fn subnet(&self, id: &str) -> Option<&Subnet> {
        self.subnets.iter().find(|subnet| subnet.id == id)
    }

    /// The subnet's host routes, and the default one unless that is among them.
    pub(super) fn leased_routes(&self, subnet: &Subnet) -> Vec<Route> {
        let (mut routes, destination) = (self.routes_of(&subnet.id), Ipv4Net::default());
        if routes.iter().all(|route| route.destination != destination) {
            routes.extend(subnet.gateway.map(|via| Route { destination, via }));
        }
        routes
    }

    /// A DHCP agent would name itself where the subnet names nobody. The gateway stands in for it,
    /// and refuses every query.
    fn resolvers_of(&self, subnet: &Subnet) -> Vec<Ipv4Addr> {
        let own = self.resolvers.iter().filter(|it| it.subnet == subnet.id);
        let named: Vec<_> = own.map(|it| it.address).collect();
        match named.is_empty() {
            true => subnet.gateway.into_iter().collect(),
            false => named,
        }
    }

    fn routes_of(&self, owner: &str) -> Vec<Route> {
        let own = self.routes.iter().filter(|route| route.owner == owner);
        own.filter_map(|route| {
            let (destination, via) = (ipv4_range(&route.destination)?, route.nexthop);
            Some(Route { destination, via })
        })
        .collect()
    }

    fn real_router(&self, router: &Router) -> fabric::Router {
        fabric::Router {
            id: router.id.clone(),
            routes: self.routes_of(&router.id),
            uplink: self.uplink(router),
        }
    }

    /// Only the external addresses that the simulated internet has lead anywhere.
    fn uplink(&self, router: &Router) -> Option<Uplink> {
        let mut addresses = self.addresses_of(router.gateway_port.as_ref()?);
        let (address, _) = addresses.find(|(address, _)| SERVER_RANGE.contains(address))?;
        let floating = self.floating_ips.iter();
        let floating =
            floating.filter(|it| it.router == router.id && SERVER_RANGE.contains(&it.public));
        Some(Uplink {
            address,
            source_nat: router.source_nat,
            floating: floating
                .map(|it| FloatingIp {
                    public: it.public,
                    private: it.private,
                })
                .collect(),
        })
    }
}

impl Subnet {
    pub(super) fn with_prefix(&self, address: Ipv4Addr) -> Option<Ipv4Net> {
        Ipv4Net::new(address, self.cidr.prefix_len()).ok()
    }
}
