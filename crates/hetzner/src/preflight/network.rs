//! Whether the cluster fits its network, beside whatever else is on it.

use kedger_engine::Failure;
use kedger_spec::overlap;

use super::Review;
use crate::api::{Network, Resource};
use crate::layout::EVERYWHERE;

/// Servers and load balancers together.
const MOST_MEMBERS: u64 = 100;

pub(crate) fn no_network(wanted: &str) -> Failure {
    Failure::permanent(format!("the project has no network {wanted}"))
        .help("set spec.networkID to an ID or a name from `hcloud network list`")
}

impl Review<'_> {
    pub(super) fn network(&mut self) {
        let (spec, inventory) = (self.spec, self.inventory);
        let network = inventory.network(spec);
        if let (Some(wanted), None) = (&spec.network_id, network) {
            return self.object(no_network(wanted));
        }
        self.stays_on(network);
        self.members(network);
        if let Some(network) =
            network.filter(|one| !inventory.owns(*one) && one.ip_range != spec.network_cidr)
        {
            let (name, range) = (network.name(), network.ip_range);
            return self.object(
                Failure::permanent(format!(
                    "network {name} is {range}, not {}",
                    spec.network_cidr
                ))
                .help(format!("set spec.networkCIDR to {range}")),
            );
        }
        if inventory.subnets(spec).is_empty() {
            self.object(
                Failure::permanent(format!(
                    "{} has no room left for a subnet",
                    spec.network_cidr
                ))
                .help("choose a smaller spec.podCIDR, or another network"),
            );
        }
        if let Some(network) = network {
            self.subnets(network);
            self.routes(network);
        }
    }

    fn stays_on(&mut self, network: Option<&Network>) {
        let inventory = self.inventory;
        let balancer = inventory
            .balancer()
            .and_then(|one| one.private_net.first()?.network);
        let built_on = inventory
            .ours(&inventory.networks)
            .next()
            .map(Resource::id)
            .or(balancer);
        if let Some(built_on) = built_on.filter(|&id| Some(id) != network.map(Resource::id)) {
            self.object(
                Failure::permanent(format!(
                    "the cluster is built on network {built_on} and cannot move"
                ))
                .help("put spec.networkID back as it was, or make a new cluster"),
            );
        }
    }

    fn members(&mut self, network: Option<&Network>) {
        let inventory = self.inventory;
        let others = network.map_or(0, |network| {
            let balancer = inventory.balancer().map(Resource::id);
            let scaled = inventory.autoscaled.iter();
            let scaled: Vec<_> = scaled
                .filter(|one| inventory.project.naming.pool_of(*one).is_some())
                .map(Resource::id)
                .collect();
            let servers = network.servers.iter();
            let servers = servers.filter(|&id| !inventory.has_server(*id) && !scaled.contains(id));
            let balancers = network
                .load_balancers
                .iter()
                .filter(|&&id| Some(id) != balancer);
            (servers.count() + balancers.count()) as u64
        });
        let sizes = self
            .spec
            .groups
            .iter()
            .map(|group| group.max_size.max(group.min_size));
        let machines: u64 = sizes.map(u64::from).sum();
        let all = machines + u64::from(!self.spec.api.declines_balancer) + others;
        if all > MOST_MEMBERS {
            self.object(
                Failure::permanent(format!(
                    "a Hetzner network holds at most {MOST_MEMBERS} servers and load balancers, and this one would have {all}"
                ))
                .with("counted", format!("{machines} machines at the groups' maxSize, the API's load balancer, and {others} that are not the cluster's"))
                .help("lower maxSize, or split the work between clusters on networks of their own"),
            );
        }
    }

    fn subnets(&mut self, network: &Network) {
        let (spec, name) = (self.spec, network.name());
        let wanted = self.inventory.subnets(spec);
        let zone = self.inventory.network_zone(spec).ok();
        for subnet in &network.subnets {
            let theirs = subnet.ip_range;
            if let Some(zone) = zone.filter(|&zone| zone != subnet.network_zone) {
                let other = &subnet.network_zone;
                self.object(
                    Failure::permanent(format!(
                        "network {name} is in the network zone {other}, and the cluster in {zone}"
                    ))
                    .help(format!("choose locations in {other}, or another network")),
                );
            }
            let usable = |ours| ours == theirs && subnet.kind != "vswitch";
            for ours in wanted
                .iter()
                .filter(|&&ours| overlap(ours, theirs) && !usable(ours))
            {
                self.collision(
                    format!(
                        "the subnet {ours} collides with the subnet {theirs} of network {name}"
                    ),
                    "its cidr",
                );
            }
            if let Some(pods) = spec.routed_range().filter(|&pods| overlap(pods, theirs)) {
                self.collision(format!("routes to the pod range {pods} would collide with the subnet {theirs} of network {name}"), "spec.podCIDR");
            }
        }
    }

    fn routes(&mut self, network: &Network) {
        let (spec, inventory) = (self.spec, self.inventory);
        let wanted = self.inventory.subnets(spec);
        for route in network
            .routes
            .iter()
            .filter(|route| !inventory.owns_route(network, **route))
        {
            let to = route.destination;
            let theirs = format!(
                "the route to {to} via {} on network {}",
                route.gateway,
                network.name()
            );
            if to == EVERYWHERE {
                continue;
            }
            if let Some(pods) = spec.routed_range().filter(|&pods| overlap(pods, to)) {
                self.collision(
                    format!("routes to the pod range {pods} would collide with {theirs}"),
                    "spec.podCIDR",
                );
            }
            for ours in wanted.iter().filter(|&&ours| overlap(ours, to)) {
                self.collision(
                    format!("the subnet {ours} collides with {theirs}"),
                    "its cidr",
                );
            }
        }
    }

    fn collision(&mut self, message: String, field: &str) {
        let help = format!("set {field} to a part of the network that nothing uses");
        self.object(Failure::permanent(message).help(help));
    }
}
