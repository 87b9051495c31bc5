//! The DNS resolvers of new subnets. Neutron's own default often resolves nothing.

use std::net::IpAddr;

use super::Review;
use crate::model::{Resource, Subnet};

impl Review<'_> {
    pub(super) fn resolvers(&mut self) {
        let (inventory, layout) = (self.inventory, &self.layout);
        let stated = &layout.settings.router.dns_servers;
        let is_new = |name: &String| inventory.find(&inventory.subnets, name).is_none();
        if !stated.is_empty() || !layout.makes_subnets() || !layout.subnets.keys().any(is_new) {
            self.layout.resolvers = stated.clone();
            return;
        }
        if let Some(own) = inventory.ours(&inventory.subnets).next() {
            self.layout.resolvers = own.dns_nameservers.clone();
            return;
        }
        let Some((source, resolvers)) = self.resolvers_nearby() else {
            return self.offer.note("the subnets get no resolvers of their own; if the cloud has no default ones, name some with --os-dns-servers");
        };
        let listed: Vec<_> = resolvers.iter().map(IpAddr::to_string).collect();
        self.offer.note(format!(
            "the subnets get the resolvers of subnet {source}, {}; --os-dns-servers names others",
            listed.join(", ")
        ));
        self.layout.resolvers = resolvers;
    }

    /// The name of the most closely related subnet that has usable resolvers, and those. Any
    /// project can share a network with this one, so other projects' subnets count only on the
    /// networks that the cluster uses.
    fn resolvers_nearby(&self) -> Option<(String, Vec<IpAddr>)> {
        let (inventory, layout) = (self.inventory, &self.layout);
        let borrowed = layout.borrowed_network.as_ref().map(Resource::id);
        let external = layout.external.as_ref().map(|one| one.network.as_str());
        let rank = |subnet: &Subnet| {
            let network = Some(subnet.network_id.as_str());
            let is_own = subnet.project_id == inventory.session.project_id;
            [network == borrowed, network == external, is_own]
                .iter()
                .position(|holds| *holds)
        };
        // The cluster's router leads to the external network, and to no other subnet.
        let others = inventory
            .subnets
            .iter()
            .filter(|subnet| Some(subnet.network_id.as_str()) != external);
        let spec = self.spec;
        let unreachable: Vec<_> = others
            .filter_map(Subnet::range)
            .chain([spec.network_cidr, spec.pod_cidr, spec.service_cidr])
            .collect();
        let is_usable = |address: &IpAddr| match address {
            IpAddr::V4(address) => unreachable.iter().all(|range| !range.contains(address)),
            IpAddr::V6(_) => false,
        };
        let candidates = inventory.subnets.iter().filter_map(|subnet| {
            let usable: Vec<_> = subnet
                .dns_nameservers
                .iter()
                .copied()
                .filter(is_usable)
                .collect();
            usable.first()?;
            Some((rank(subnet)?, subnet.name(), usable))
        });
        let (_, name, resolvers) = candidates.min()?;
        Some((name.to_owned(), resolvers))
    }
}
