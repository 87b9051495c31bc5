//! Address ranges and subnets.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::{IpNet, Ipv4Net};

use super::Context;
use super::field::Field;
use super::groups::Draft;
use crate::Networking;
use crate::problem::quoted;

/// Addresses reserved for the gateway, load balancers and the cloud itself.
const SPARE_ADDRESSES: u64 = 10;

/// This host, loopback, link-local, and multicast with all above it.
const RESERVED: [Ipv4Net; 4] = [
    Ipv4Net::new_assert(Ipv4Addr::UNSPECIFIED, 8),
    Ipv4Net::new_assert(Ipv4Addr::new(127, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(169, 254, 0, 0), 16),
    Ipv4Net::new_assert(Ipv4Addr::new(224, 0, 0, 0), 3),
];

/// A range, and the field that decides it.
pub(super) struct Range<'r, 'a> {
    pub cidr: Option<Ipv4Net>,
    pub what: &'static str,
    pub field: Field<'r, 'a>,
}

impl<'r, 'a> Range<'r, 'a> {
    fn read(what: &'static str, field: Field<'r, 'a>, default: Option<Ipv4Net>) -> Self {
        Self {
            cidr: field.or(default, |field| field.parse(usable)),
            what,
            field,
        }
    }

    /// Reports an overlap at a field that the operator wrote, not at a default.
    fn keep_apart_from(&self, other: &Self) {
        let (a, b) = if self.field.is_absent() {
            (other, self)
        } else {
            (self, other)
        };
        if let (Some(ours), Some(theirs)) = (a.cidr, b.cidr)
            && overlap(ours, theirs)
        {
            a.field.refuse_with(
                format!("the {} {ours} overlaps the {} {theirs}", a.what, b.what),
                format!("choose another range here or in {}", b.field.path()),
            );
        }
    }
}

/// The three ranges of a cluster.
pub(super) struct Ranges<'r, 'a> {
    pub network: Range<'r, 'a>,
    pub pods: Range<'r, 'a>,
    pub services: Range<'r, 'a>,
    /// Whether the pod range is a part of the network.
    pods_in_network: bool,
    /// Whether the network already exists and has no range other than those of its subnets.
    pub only_subnets: bool,
}

impl<'r, 'a> Ranges<'r, 'a> {
    pub fn read(spec: &Field<'r, 'a>, networking: Option<Networking>, cx: &Context) -> Self {
        let field = spec.get("networkCIDR");
        let only_subnets =
            cx.rules.separate_subnets && field.is_absent() && !spec.get("networkID").is_absent();
        let network = match only_subnets {
            true => Range {
                cidr: None,
                what: "network",
                field,
            },
            false => Range::read("network", field, cx.defaults.network_cidr),
        };
        let pods_in_network =
            cx.defaults.pods_in_network && networking == Some(Networking::Kubenet);
        let pods = match pods_in_network {
            true => routed_pod_range(spec, &network, cx),
            false => pod_range(spec, cx),
        };
        let services = spec.get("serviceClusterIPRange");
        let services = Range::read("service range", services, Some(cx.defaults.service_cidr));
        network.keep_apart_from(&services);
        if !pods_in_network {
            network.keep_apart_from(&pods);
            services.keep_apart_from(&pods);
        }
        // Older API servers take no more than a /12, and DNS needs the tenth address.
        if let Some(cidr) = services
            .cidr
            .filter(|cidr| !(12..=28).contains(&cidr.prefix_len()))
        {
            services
                .field
                .refuse(format!("the service range {cidr} must be a /12 to a /28"));
        }
        Self {
            network,
            pods,
            services,
            pods_in_network,
            only_subnets,
        }
    }

    /// Too few addresses for the minimum sizes is an error, and for the maximum sizes a warning.
    pub fn check_room(&self, groups: &[Draft]) {
        let sizes = || groups.iter().filter_map(|draft| draft.size);
        let least = sizes().map(|size| u64::from(size.min)).sum::<u64>().max(1);
        let most = sizes().map(|size| u64::from(size.max)).sum();
        let check = |range: &Range, room: &dyn Fn(u64) -> u64, rule: &str| {
            let Some(cidr) = range.cidr else { return };
            let room = room(1 << (32 - cidr.prefix_len()));
            let message = format!("the {} {cidr} has room for {room} machines", range.what);
            let help = format!("{rule}; choose a larger range");
            if room < least {
                range
                    .field
                    .refuse_with(format!("{message}, not {least}"), help);
            } else if room < most {
                range.field.warn(
                    format!("{message}, but the groups may grow to {most}"),
                    help,
                );
            }
        };
        check(
            &self.pods,
            &|addresses| addresses / 256,
            "each machine takes a /24",
        );
        let for_pods = self
            .routed_pods()
            .map_or(0, |pods| 1 << (32 - pods.prefix_len()));
        let spare = format!("{SPARE_ADDRESSES} addresses are kept spare");
        check(
            &self.network,
            &|addresses| addresses.saturating_sub(SPARE_ADDRESSES + for_pods),
            &spare,
        );
    }

    /// The part of the network that pods take, if any.
    pub fn routed_pods(&self) -> Option<Ipv4Net> {
        self.pods.cidr.filter(|_| self.pods_in_network)
    }
}

/// `podCIDR`, or else the upper half of `nonMasqueradeCIDR`.
fn pod_range<'r, 'a>(spec: &Field<'r, 'a>, cx: &Context) -> Range<'r, 'a> {
    let (own, whole) = (spec.get("podCIDR"), spec.get("nonMasqueradeCIDR"));
    if !own.is_absent() {
        whole.parse(ipv4);
        return Range::read("pod range", own, None);
    }
    let default = cx.defaults.non_masquerade_cidr;
    let cidr = whole.or(Some(default), |field| field.parse(usable));
    let field = if cidr == Some(default) { own } else { whole };
    Range {
        cidr: cidr.map(upper_half),
        what: "pod range",
        field,
    }
}

/// `podCIDR`, which must be a part of the network, or else the network's upper half.
fn routed_pod_range<'r, 'a>(
    spec: &Field<'r, 'a>,
    network: &Range<'r, 'a>,
    cx: &Context,
) -> Range<'r, 'a> {
    spec.get("nonMasqueradeCIDR").parse(ipv4);
    let own = spec.get("podCIDR");
    if own.is_absent() {
        return Range {
            cidr: network.cidr.map(upper_half),
            what: "pod range",
            field: network.field.clone(),
        };
    }
    let mut pods = Range::read("pod range", own, None);
    if let (Some(cidr), Some(network)) = (pods.cidr, network.cidr)
        && (cidr == network || !network.contains(&cidr))
    {
        pods.field.refuse_with(
            format!(
                "{cidr} must be a part of the network {network} for the {} cloud to route it",
                cx.rules.name
            ),
            format!("leave it out to get {}", upper_half(network)),
        );
        pods.cidr = None;
    }
    pods
}

fn upper_half(all: Ipv4Net) -> Ipv4Net {
    Ipv4Net::new(all.broadcast(), all.prefix_len() + 1).map_or(all, |half| half.trunc())
}

/// A list of source ranges, of either family.
pub(super) fn access(list: &Field) -> Vec<IpNet> {
    list.items()
        .into_iter()
        .filter_map(|item| item.required().parse(cidr))
        .collect()
}

fn cidr(text: &str) -> Result<IpNet, String> {
    let cidr: IpNet = text.parse().map_err(|_| match text.parse::<IpAddr>() {
        Ok(address) => format!(
            "{address} has no prefix length, as in {}",
            IpNet::from(address)
        ),
        Err(_) => format!(
            "{} is not an address range such as 10.0.0.0/16",
            quoted(text)
        ),
    })?;
    if cidr != cidr.trunc() {
        return Err(format!(
            "{cidr} has host bits set; the range that holds it is {}",
            cidr.trunc()
        ));
    }
    Ok(cidr)
}

pub(super) fn ipv4(text: &str) -> Result<Ipv4Net, String> {
    match cidr(text)? {
        IpNet::V4(cidr) => Ok(cidr),
        IpNet::V6(cidr) => Err(format!(
            "{cidr} is IPv6, which is not supported here; use IPv4"
        )),
    }
}

pub(super) fn usable(text: &str) -> Result<Ipv4Net, String> {
    let cidr = ipv4(text)?;
    match RESERVED
        .into_iter()
        .find(|reserved| overlap(*reserved, cidr))
    {
        Some(reserved) => Err(format!(
            "{cidr} overlaps the reserved {reserved}; use a private range"
        )),
        None => Ok(cidr),
    }
}

/// Whether two ranges have an address in common.
pub fn overlap(a: Ipv4Net, b: Ipv4Net) -> bool {
    a.contains(&b) || b.contains(&a)
}
