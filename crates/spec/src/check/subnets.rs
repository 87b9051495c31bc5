//! Subnets, and the allocation of CIDRs to those that have none.

use ipnet::Ipv4Net;

use super::Context;
use super::field::Field;
use super::groups::Draft;
use super::network::{Ranges, ipv4, overlap, usable};
use crate::problem::quoted;
use crate::{Egress, Subnet, SubnetKind, names};

const MAX_SUBNETS: usize = 256;

/// A separate subnet's first and last address, its router's and its DHCP server's.
const SPARE_ADDRESSES: u64 = 4;

/// Utility subnets share a block, which has at least this many parts.
const UTILITY_PARTS: usize = 8;

/// The subnets, or `None` if one that groups may refer to is invalid.
pub(super) fn read(spec: &Field, ranges: &Ranges, cx: &Context) -> Option<Vec<Subnet>> {
    let list = spec.get("subnets");
    let items = list.required_items();
    if items.len() > MAX_SUBNETS {
        list.refuse(format!(
            "has {} subnets; the limit is {MAX_SUBNETS}",
            items.len()
        ));
        return None;
    }
    let mut subnets: Vec<Subnet> = Vec::new();
    for item in &items {
        let Some(subnet) = subnet(item, ranges, cx) else {
            continue;
        };
        if subnets.iter().any(|other| other.name == subnet.name) {
            item.get("name")
                .refuse(format!("another subnet is named {}", quoted(&subnet.name)));
        }
        check_fit(&item.get("cidr"), &subnet, ranges, &subnets);
        subnets.push(subnet);
    }
    if subnets.is_empty() || subnets.len() < items.len() {
        return None;
    }
    if cx.rules.separate_subnets {
        fill_ranges(&items, &mut subnets, ranges);
    }
    Some(subnets)
}

fn subnet(item: &Field, ranges: &Ranges, cx: &Context) -> Option<Subnet> {
    use SubnetKind::{Private, Public, Utility};
    let kinds = [
        ("Public", Public),
        ("Private", Private),
        ("Utility", Utility),
    ];
    let name = item.get("name").required().text_that(names::cloud_name);
    // A subnet that spans all zones needs no zone, and kOps then uses its name as the zone.
    let implied = name
        .as_deref()
        .map(|name| name.strip_prefix("utility-").unwrap_or(name))
        .filter(|zone| cx.rules.separate_subnets && names::zone(zone).is_ok());
    let zone = item
        .get("zone")
        .or(implied.map(str::to_owned), |f| f.text_that(names::zone));
    let kind = item.get("type").required().choice(&kinds);
    let cidr = item
        .get("cidr")
        .parse(if ranges.only_subnets { usable } else { ipv4 });
    let id = item.get("id").text_that(names::cloud_name);
    Some(Subnet {
        name: name?,
        zone: zone?,
        kind: kind?,
        cidr,
        id,
    })
}

/// The subnets' `egress`, on a cloud whose networks have one default route.
pub(super) fn egress(spec: &Field, cx: &Context) -> Option<Egress> {
    let subnets = spec.get("subnets").items().into_iter();
    let mut chosen = None;
    for subnet in subnets.filter(|_| cx.rules.needs_gateway) {
        let field = subnet.get("egress");
        let Some(text) = field.text() else { continue };
        let egress = match text.parse() {
            Ok(address) => Egress::Gateway(address),
            Err(_) if text.eq_ignore_ascii_case("External") => Egress::External,
            Err(_) if text.starts_with(|c: char| c.is_ascii_digit()) => {
                field.refuse(format!("{} is not an IPv4 address", quoted(&text)));
                continue;
            }
            Err(_) => {
                let help = "the ID of a gateway is for AWS; give External, or a gateway's address";
                field.warn("has no meaning here", help);
                continue;
            }
        };
        if spec.get("networkID").is_absent() {
            let help = "name the network that has your gateway in spec.networkID, or remove this";
            field.warn("has no meaning on a network that kedger creates", help);
        } else if *chosen.get_or_insert(egress) != egress {
            let help = "a network has one default route, so give all subnets the same";
            field.refuse_with("differs from an earlier subnet's", help);
        }
    }
    chosen
}

fn check_fit(field: &Field, subnet: &Subnet, ranges: &Ranges, earlier: &[Subnet]) {
    let Some(cidr) = subnet.cidr else { return };
    if let Some(pods) = ranges.routed_pods().filter(|pods| overlap(*pods, cidr)) {
        field.refuse_with(
            format!("{cidr} overlaps the pod range {pods}"),
            "set spec.podCIDR to a part of the network that no subnet has",
        );
    }
    if let Some(network) = ranges
        .network
        .cidr
        .filter(|network| !network.contains(&cidr))
    {
        field.refuse(format!("{cidr} is not inside the network {network}"));
    }
    // Unless the network is only its subnets, it has already been checked against these ranges.
    for range in [&ranges.pods, &ranges.services] {
        if let Some(taken) = range
            .cidr
            .filter(|c| ranges.only_subnets && overlap(*c, cidr))
        {
            field.refuse_with(
                format!("{cidr} overlaps the {} {taken}", range.what),
                format!("choose another range in {}", range.field.path()),
            );
        }
    }
    // One existing subnet may be listed for several zones.
    let is_same =
        |other: &Subnet| other.id.is_some() && (&other.id, other.cidr) == (&subnet.id, subnet.cidr);
    if let Some(other) = earlier
        .iter()
        .find(|s| !is_same(s) && s.cidr.is_some_and(|c| overlap(c, cidr)))
    {
        field.refuse(format!(
            "{cidr} overlaps the subnet {}",
            quoted(&other.name)
        ));
    }
}

/// Gives a range to each subnet that has to be made and states none.
fn fill_ranges(items: &[Field], subnets: &mut [Subnet], ranges: &Ranges) {
    let unknown = subnets.iter().find(|s| s.id.is_some() && s.cidr.is_none());
    let (message, help) = match (ranges.network.cidr, unknown) {
        (None, _) if !ranges.only_subnets => return,
        (None, _) => {
            if subnets
                .iter()
                .zip(items)
                .any(|(s, item)| lacks_range(s, item))
            {
                ranges.network.field.refuse_with(
                    "is required, since subnets are to be made in the existing network",
                    "give a range that is free there, or use existing subnets by their IDs",
                );
            }
            return;
        }
        (Some(_), Some(borrowed)) => (
            format!(
                "is required, since the range of {} is not stated",
                quoted(&borrowed.name)
            ),
            "give one of the two its cidr",
        ),
        (Some(network), None) => {
            divide(network, subnets);
            (
                format!("the network {network} has no block left for this subnet"),
                "give it a cidr that no other subnet has, or choose a larger network",
            )
        }
    };
    for (subnet, item) in subnets.iter().zip(items) {
        if lacks_range(subnet, item) {
            item.get("cidr").refuse_with(&message, help);
        }
    }
}

/// A range that is stated but wrong has been reported already.
fn lacks_range(subnet: &Subnet, item: &Field) -> bool {
    subnet.id.is_none() && subnet.cidr.is_none() && item.get("cidr").is_absent()
}

/// As kOps does it: one equal block for each subnet, after a first that utility subnets share.
/// Blocks that a stated range touches are left out, and the others go out in the order of zones.
fn divide(network: Ipv4Net, subnets: &mut [Subnet]) {
    let stated: Vec<Ipv4Net> = subnets.iter().filter_map(|subnet| subnet.cidr).collect();
    let mut sorted: Vec<&mut Subnet> = subnets.iter_mut().collect();
    sorted.sort_by(|a, b| a.zone.cmp(&b.zone));
    let (utility, others): (Vec<_>, Vec<_>) = sorted
        .into_iter()
        .partition(|subnet| subnet.kind == SubnetKind::Utility);
    let mut blocks = split(network, others.len() + utility.len().min(1))
        .filter(|block| !stated.iter().any(|range| overlap(*range, *block)));
    if utility.iter().any(|subnet| subnet.cidr.is_none()) {
        let count = utility.len().max(UTILITY_PARTS);
        let shared = blocks.next().into_iter();
        hand_out(shared.flat_map(|block| split(block, count)), utility);
    }
    hand_out(blocks, others);
}

fn hand_out(blocks: impl Iterator<Item = Ipv4Net>, subnets: Vec<&mut Subnet>) {
    let waiting = subnets.into_iter().filter(|subnet| subnet.cidr.is_none());
    for (subnet, block) in waiting.zip(blocks) {
        subnet.cidr = Some(block);
    }
}

/// The fewest equal parts that are at least `count`, or none if the range is too small.
fn split(range: Ipv4Net, count: usize) -> impl Iterator<Item = Ipv4Net> {
    let bits = u8::try_from(count.next_power_of_two().ilog2()).unwrap_or(u8::MAX);
    let parts = range.subnets(range.prefix_len().saturating_add(bits));
    parts.into_iter().flatten()
}

/// The smallest range that holds the subnets, or every address if one's range is not known.
pub(super) fn span(subnets: &[Subnet]) -> Ipv4Net {
    let ranges: Option<Vec<Ipv4Net>> = subnets.iter().map(|subnet| subnet.cidr).collect();
    let ranges = ranges.unwrap_or_default();
    std::iter::successors(ranges.first().copied(), Ipv4Net::supernet)
        .find(|wider| ranges.iter().all(|range| wider.contains(range)))
        .unwrap_or_default()
}

/// A separate subnet needs enough addresses for the machines that can use no other subnet.
pub(super) fn check_room(spec: &Field, subnets: Option<&[Subnet]>, drafts: &[Draft], cx: &Context) {
    let Some(subnets) = subnets.filter(|_| cx.rules.separate_subnets) else {
        return;
    };
    for (subnet, item) in subnets.iter().zip(spec.get("subnets").items()) {
        let Some(cidr) = subnet.cidr else { continue };
        let groups = drafts.iter().filter_map(|draft| draft.group.as_ref());
        let machines: u64 = groups
            .filter(|group| group.subnets == [subnet.name.as_str()])
            .map(|group| u64::from(group.min_size))
            .sum();
        let needed = machines + SPARE_ADDRESSES;
        if 1 << (32 - cidr.prefix_len()) < needed {
            item.get("cidr").refuse_with(
                format!(
                    "{cidr} is too small for the subnet {}, which needs {needed} addresses",
                    quoted(&subnet.name)
                ),
                "choose a larger range",
            );
        }
    }
}
