//! The addresses at which the API is reached.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr, SocketAddrV4};

use kedger_cloud::{Api, Machine, MachinePlan};
use kedger_engine::{Failure, Handle, Inputs, Name, Work};

use super::Steps;
use super::balancer::Ready;
use crate::api::{Membership, Resource, address_on};
use crate::layout;

impl<'a> Steps<'a, '_> {
    /// Where machines reach the API. Once a machine has been given the address, it never changes.
    pub(super) fn api_address(&self) -> Result<SocketAddrV4, Failure> {
        let (inventory, spec) = (self.inventory, &self.blueprint.spec);
        let network = inventory.network(spec);
        let address_of = |member: &[Membership]| address_on(member, network?.id());
        let server = layout::api_server(self.blueprint);
        let address = inventory
            .api_address()
            .or_else(|| address_of(&inventory.balancer()?.private_net))
            .or_else(|| address_of(&inventory.server(&server?.name)?.private_net))
            .or_else(|| {
                let balancers = inventory.balancers.iter();
                let taken = Vec::from_iter(balancers.filter_map(|it| address_of(&it.private_net)));
                let roomiest = inventory
                    .subnets(spec)
                    .into_iter()
                    .min_by_key(|one| one.prefix_len())?;
                layout::balancer_address(roomiest, &self.project.naming.0.id, &taken)
            });
        let address = address.ok_or_else(|| {
            Failure::permanent("the cluster's subnets have no address left for its API")
                .help("give spec.subnets a larger cidr")
        })?;
        Ok(SocketAddrV4::new(address, self.blueprint.api_port))
    }

    /// The machines at whose public addresses the API can be reached, the preferred one first.
    fn api_hosts(&self) -> Vec<&'a MachinePlan> {
        let mut hosts = Vec::from_iter(&self.blueprint.machines);
        hosts.retain(|plan| plan.role == layout::api_hosts(&self.blueprint.spec));
        hosts.sort_by_key(|plan| (plan.leaving, plan.slot));
        hosts
    }

    /// The external address that [`Self::api`] will give, if what has that address exists already.
    pub(super) fn existing_api_address(&self, internal: SocketAddrV4) -> Option<SocketAddr> {
        let (inventory, spec) = (self.inventory, &self.blueprint.spec);
        let address = match self.api_hosts().first() {
            _ if layout::balancer_is_public(spec) => inventory.balancer()?.public_net.address()?,
            None => *internal.ip(),
            Some(plan) => match inventory.server(&plan.name) {
                Some(server) => server.public_net.address()?,
                None => inventory.primary_ip(spec, plan)?.ip.parse().ok()?,
            },
        };
        Some((address, internal.port()).into())
    }

    pub(super) fn api(
        &mut self,
        balancer: Option<Handle<Ready>>,
        internal: SocketAddrV4,
        machines: &BTreeMap<String, Handle<Machine>>,
    ) -> Handle<Api> {
        let hosts = self.api_hosts().into_iter();
        let hosts = Vec::from_iter(hosts.filter_map(|plan| machines.get(&plan.name).cloned()));
        let public = layout::balancer_is_public(&self.blueprint.spec);
        let api = move |(balancer, hosts): (Option<Ready>, Vec<Machine>)| {
            let addresses = || hosts.iter().filter_map(|host| host.public);
            let of_balancer = balancer.and_then(|it| it.public);
            let external = match public {
                true => of_balancer,
                false if hosts.is_empty() => Some(*internal.ip()),
                false => addresses().next(),
            };
            let external = external.ok_or_else(|| {
                Failure::permanent("nothing that serves the API has a public address")
            })?;
            let mut alternatives = Vec::from_iter(addresses().chain(of_balancer).map(IpAddr::from));
            alternatives.sort();
            Ok(Api {
                internal: internal.into(),
                external: SocketAddr::from((external, internal.port())),
                alternatives,
            })
        };
        let inputs = (balancer, hosts);
        if let Some(Ok(known)) = inputs.values().map(api) {
            return self.graph.given(inputs, known);
        }
        let work = Work::new(move |values, _| std::future::ready(api(values)));
        let name = Name::new("addresses", self.project.naming.balancer());
        self.graph.wait(name, inputs, work)
    }
}
