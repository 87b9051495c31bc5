//! Neutron's port security and security groups.

use ipnet::Ipv4Net;
use kedger_datacenter::fabric::{Guard, Permit, Traffic};

use super::snapshot::{Direction, Port, Range, Rule, Snapshot, ipv4_range};

const ICMP: u8 = 1;
/// The names that Neutron takes in a rule for IPv4. Zero stands for any protocol.
const PROTOCOLS: [(&str, u8); 18] = [
    ("ah", 51),
    ("dccp", 33),
    ("egp", 8),
    ("esp", 50),
    ("gre", 47),
    ("hopopt", 0),
    ("icmp", ICMP),
    ("igmp", 2),
    ("ip", 0),
    ("ipip", 4),
    ("ospf", 89),
    ("pgm", 113),
    ("rsvp", 46),
    ("sctp", 132),
    ("tcp", 6),
    ("udp", 17),
    ("udplite", 136),
    ("vrrp", 112),
];

impl Snapshot {
    /// Neutron trusts the ports of its own devices.
    pub(super) fn guard(&self, port: &Port) -> Option<Guard> {
        let is_guarded = port.secured != Some(false) && !port.device_owner.starts_with("network:");
        is_guarded.then(|| Guard {
            sources: self.sources_of(&port.id),
            inbound: self.permits(port, Direction::Ingress),
            outbound: self.permits(port, Direction::Egress),
        })
    }

    /// A port's addresses, and its allowed address pairs.
    fn sources_of(&self, port: &str) -> Vec<Ipv4Net> {
        let own = self.addresses_of(port).map(|(address, _)| address.into());
        own.chain(ranges(&self.address_pairs, port)).collect()
    }

    fn permits(&self, port: &Port, direction: Direction) -> Vec<Permit> {
        let groups = self.memberships.iter().filter(|it| it.port == port.id);
        let rules = groups.flat_map(|it| self.rules.iter().filter(|rule| rule.group == it.group));
        let rules = rules.filter(|rule| rule.direction == direction);
        rules
            .filter_map(|rule| {
                Some(Permit {
                    traffic: traffic(rule)?,
                    peers: self.peers(rule),
                })
            })
            .collect()
    }

    fn peers(&self, rule: &Rule) -> Vec<Ipv4Net> {
        if let Some(group) = &rule.remote_group {
            let members = self.memberships.iter().filter(|it| it.group == *group);
            members.flat_map(|it| self.sources_of(&it.port)).collect()
        } else if let Some(group) = &rule.remote_addresses {
            ranges(&self.address_groups, group).collect()
        } else if let Some(range) = &rule.remote_range {
            ipv4_range(range).into_iter().collect()
        } else {
            vec![Ipv4Net::default()]
        }
    }
}

fn ranges(all: &[Range], owner: &str) -> impl Iterator<Item = Ipv4Net> {
    let own = all.iter().filter(move |it| it.owner == owner);
    own.filter_map(|it| ipv4_range(&it.range))
}

/// A rule that cannot be understood allows nothing.
fn traffic(rule: &Rule) -> Option<Traffic> {
    let Some(name) = &rule.protocol else {
        return Some(Traffic::Any);
    };
    let known = PROTOCOLS
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name));
    let protocol = known.map(|(_, number)| *number).or(name.parse().ok())?;
    Some(match (protocol, rule.min) {
        (0, _) => Traffic::Any,
        (_, None) => Traffic::Protocol(protocol),
        (ICMP, Some(kind)) => {
            let code = rule.max.map(u8::try_from).transpose().ok()?;
            Traffic::Icmp(kind.try_into().ok()?, code)
        }
        (_, Some(first)) => Traffic::Ports(protocol, first..=rule.max.unwrap_or(first)),
    })
}
