//! How a spec maps onto Hetzner: who is public, where the API is reached, which ranges are used.
//! Nothing here does I/O.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};
use kedger_cloud::{Blueprint, MachinePlan, NatRoute, VolumePlan};
use kedger_spec::{Exposure, Group, Role, Spec, SubnetKind};

use crate::api::Network;
use crate::check::BALANCER_TYPE;

pub(crate) const EVERYWHERE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::UNSPECIFIED, 0);

const RESOLVERS: [Ipv4Addr; 2] = [Ipv4Addr::new(185, 12, 64, 1), Ipv4Addr::new(185, 12, 64, 2)];
const SMALLEST_VOLUME_GB: u32 = 10;
const SMALLEST_BALANCER: &str = "lb11";

pub(crate) fn is_public_in(spec: &Spec, group: &Group, zone: &str) -> bool {
    let subnets = || {
        spec.subnets
            .iter()
            .filter(|one| group.subnets.contains(&one.name))
    };
    let subnet = subnets()
        .find(|one| one.zone == zone)
        .or_else(|| subnets().next());
    group.role == Role::Bastion || subnet.is_none_or(|one| one.kind != SubnetKind::Private)
}

/// Whether a machine gets a public address.
pub(crate) fn is_public(spec: &Spec, machine: &MachinePlan) -> bool {
    spec.group(&machine.group)
        .is_none_or(|group| is_public_in(spec, group, &machine.zone))
}

/// The roles that have machines with a public address, or those that have some without.
pub(crate) fn roles(spec: &Spec, public: bool) -> BTreeSet<Role> {
    let groups = spec.groups.iter().filter(|group| {
        group
            .zones
            .iter()
            .any(|zone| is_public_in(spec, group, zone) == public)
    });
    groups.map(|group| group.role).collect()
}

pub(crate) fn needs_gateway(spec: &Spec) -> bool {
    !roles(spec, false).is_empty()
}

/// All traffic is routed through the network's first address, whatever its subnet.
pub(crate) fn nat_route(spec: &Spec) -> NatRoute {
    NatRoute {
        via: Ipv4Addr::from_bits(spec.network_cidr.network().to_bits() | 1),
        resolvers: RESOLVERS.to_vec(),
    }
}

/// A load balancer has no firewall, so it faces the internet only if everyone is allowed in, or if
/// the control planes filter its connections.
pub(crate) fn balancer_is_public(spec: &Spec) -> bool {
    may_be_public(spec) && (is_open_to_all(spec) || spec.api.proxy_protocol)
}

pub(crate) fn filters_api(spec: &Spec) -> bool {
    balancer_is_public(spec) && !is_open_to_all(spec)
}

fn may_be_public(spec: &Spec) -> bool {
    !spec.api.declines_balancer && spec.api.balancer != Some(Exposure::Internal)
}

fn is_open_to_all(spec: &Spec) -> bool {
    spec.api.access.contains(&EVERYWHERE.into())
}

/// The type that the manifest names.
pub(crate) fn balancer_type(spec: &Spec) -> Option<&str> {
    spec.settings.get(BALANCER_TYPE)?.as_str()
}

pub(crate) fn new_balancer_type(spec: &Spec) -> &str {
    balancer_type(spec).unwrap_or(SMALLEST_BALANCER)
}

/// The control plane that has the API's private address, in a cluster without a load balancer.
pub(crate) fn api_server(blueprint: &Blueprint) -> Option<&MachinePlan> {
    let first = blueprint.control_planes().min_by_key(|plan| plan.slot);
    first.filter(|_| blueprint.spec.api.declines_balancer)
}

/// Whether others rely on the machine's public address, so that its replacement must get the same.
pub(crate) fn keeps_address(spec: &Spec, machine: &MachinePlan) -> bool {
    let serves_api = machine.role == api_hosts(spec) && !balancer_is_public(spec);
    is_public(spec, machine) && (machine.role == Role::Bastion || serves_api)
}

/// The machines through which the API is reached while the load balancer is not public.
pub(crate) fn api_hosts(spec: &Spec) -> Role {
    if roles(spec, true).contains(&Role::ControlPlane) {
        Role::ControlPlane
    } else {
        Role::Bastion
    }
}

pub(crate) fn balancer_location(blueprint: &Blueprint) -> &str {
    blueprint
        .control_planes()
        .next()
        .map_or("", |plan| &plan.zone)
}

pub(crate) fn volume_size(plan: &VolumePlan) -> u32 {
    plan.size_gb.max(SMALLEST_VOLUME_GB)
}

/// Notes for the operator on how the spec's topology works on Hetzner.
pub(crate) fn notes(spec: &Spec) -> Vec<String> {
    let mut notes = Vec::new();
    let host = match api_hosts(spec) {
        Role::Bastion => "bastion",
        _ => "control plane",
    };
    let control_planes = spec
        .groups
        .iter()
        .filter(|it| it.role == Role::ControlPlane);
    if !(spec.api.access.iter()).any(|range| matches!(range, IpNet::V4(_))) {
        notes.push("spec.kubernetesApiAccess allows no IPv4 address, so nothing outside the cluster's network can reach the API".to_owned());
    } else if may_be_public(spec) && !balancer_is_public(spec) {
        notes.push(format!("Hetzner's load balancers have no firewall, so this one stays private and the API is reached through one firewalled {host}; set spec.api.loadBalancer.proxyProtocol to true to make it highly available"));
    } else if !balancer_is_public(spec) && !roles(spec, true).contains(&api_hosts(spec)) {
        notes.push("no control plane has a public address, so kedger and kubectl must run where they can reach the cluster's network, or go through a proxy there".to_owned());
    } else if !balancer_is_public(spec) && control_planes.count() > 1 {
        notes.push(format!("without a public load balancer, the API is reached through one firewalled {host}, which is not highly available"));
    }
    notes
}

/// Whether a range is one of RFC 1918's, the only ones that Hetzner routes.
pub(crate) fn is_private(range: Ipv4Net) -> bool {
    range.network().is_private() && range.broadcast().is_private() && range.prefix_len() >= 8
}

/// The subnets that the cluster needs, existing or not; empty if there is no room for one.
///
/// A subnet spans a whole network zone, so those of the spec that have no range share one. If
/// that has to be created again, it still holds `api`, where the cluster's machines reach the API.
pub(crate) fn subnets(
    spec: &Spec,
    network: Option<&Network>,
    api: Option<Ipv4Addr>,
) -> Vec<Ipv4Net> {
    let mut ranges: Vec<_> = spec.subnets.iter().filter_map(|one| one.cidr).collect();
    if ranges.len() == spec.subnets.len() {
        return ranges;
    }
    let existing = || network.iter().flat_map(|network| &network.subnets);
    let usable = existing()
        .find(|one| one.kind != "vswitch")
        .map(|one| one.ip_range);
    let shared = usable.or_else(|| {
        let routes = network.iter().flat_map(|network| &network.routes);
        let routes = routes
            .map(|route| route.destination)
            .filter(|to| *to != EVERYWHERE);
        let taken = existing().map(|one| one.ip_range).chain(routes);
        let taken: Vec<_> = taken
            .chain(spec.routed_range())
            .chain(ranges.clone())
            .collect();
        let free = largest_free(spec.network_cidr, &taken)?;
        // A /24 holds all the servers that a network may have. The rest stays free for other subnets.
        let half = spec.network_cidr.prefix_len() + u8::from(spec.network_id.is_none());
        let small = Ipv4Net::new(free.network(), free.prefix_len().max(24).max(half)).ok()?;
        let needs_all = api.is_some_and(|api| free.contains(&api) && !small.contains(&api));
        Some(if needs_all { free } else { small })
    });
    ranges.extend(shared.filter(|shared| !ranges.contains(shared)));
    ranges
}

/// The first of the largest blocks of `within` that overlap nothing that is taken.
fn largest_free(within: Ipv4Net, taken: &[Ipv4Net]) -> Option<Ipv4Net> {
    const SMALLEST: u8 = 28;
    if within.prefix_len() > SMALLEST || taken.iter().any(|range| range.contains(&within)) {
        return None;
    }
    if !taken.iter().any(|range| within.contains(range)) {
        return Some(within);
    }
    let halves = within.subnets(within.prefix_len() + 1).ok()?;
    halves
        .filter_map(|half| largest_free(half, taken))
        .min_by_key(Ipv4Net::prefix_len)
}

/// An address for the API near the end of a subnet, since servers get theirs from its start.
/// Clusters that share the subnet begin their search at different places.
pub(crate) fn balancer_address(
    subnet: Ipv4Net,
    cluster_id: &str,
    taken: &[Ipv4Addr],
) -> Option<Ipv4Addr> {
    let spread = ((subnet.hostmask().to_bits() / 8) as usize).clamp(1, 32);
    let start = cluster_id.bytes().map(usize::from).sum::<usize>() % spread;
    subnet
        .hosts()
        .rev()
        .skip(start)
        .find(|address| !taken.contains(address))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(text: &str) -> Ipv4Net {
        text.parse().unwrap()
    }

    #[test]
    fn the_largest_free_block_avoids_all_that_is_taken() {
        let free = |taken: &[&str]| {
            let taken: Vec<_> = taken.iter().map(|text| range(text)).collect();
            largest_free(range("10.0.0.0/16"), &taken)
        };
        assert_eq!(free(&["100.96.0.0/11"]), Some(range("10.0.0.0/16")));
        assert_eq!(free(&["10.0.128.0/17"]), Some(range("10.0.0.0/17")));
        assert_eq!(
            free(&["10.0.128.0/17", "10.0.1.0/24"]),
            Some(range("10.0.64.0/18"))
        );
        assert_eq!(free(&["10.0.0.0/8"]), None);
    }

    #[test]
    fn the_balancer_is_beyond_the_hundred_addresses_that_servers_can_take() {
        let subnet = range("10.0.0.0/24");
        for id in 'a'..='z' {
            let first = balancer_address(subnet, &id.to_string(), &[]).unwrap();
            let second = balancer_address(subnet, &id.to_string(), &[first]).unwrap();
            assert!(second < first && second.octets()[3] > 200 && first < subnet.broadcast());
        }
    }
}
