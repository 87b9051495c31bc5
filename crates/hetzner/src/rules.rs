//! The rules of the cluster's firewalls. Nothing here does I/O.
//!
//! Nodes need no rule to reach each other, since firewalls do not see the private network.

use std::collections::BTreeSet;

use ipnet::IpNet;
use kedger_cloud::Listeners;
use kedger_spec::{Direction, FirewallRule, Group, IpProtocol, Role, Spec};

use crate::api::Rule;
use crate::layout;

const RANGES_PER_RULE: usize = 100;

/// The firewall of a role's machines: kedger's own rules and the cluster's.
pub(crate) fn of_role(spec: &Spec, role: Role, listeners: Listeners) -> Vec<Rule> {
    let inbound = |protocol, ports, cidrs: &[IpNet]| FirewallRule {
        direction: Direction::In,
        protocol,
        ports: Some(ports),
        cidrs: cidrs.to_vec(),
    };
    let mut rules = effective(&spec.firewall_rules, role, listeners);
    rules.push(inbound(IpProtocol::Tcp, (22, 22), &spec.ssh_access));
    if role == layout::api_hosts(spec) && !layout::balancer_is_public(spec) {
        let port = listeners.api_port;
        rules.push(inbound(IpProtocol::Tcp, (port, port), &spec.api.access));
    }
    if spec.serves_node_ports(role) {
        let (ports, access) = (spec.components.node_ports, &spec.node_port_access);
        rules.extend([IpProtocol::Tcp, IpProtocol::Udp].map(|it| inbound(it, ports, access)));
    }
    sorted(&rules)
}

/// The second firewall of a group's machines. Without rules there is none.
pub(crate) fn of_group(group: &Group, listeners: Listeners) -> Vec<Rule> {
    sorted(&effective(&group.firewall_rules, group.role, listeners))
}

/// Control planes serve the API, and bastions forward its port.
fn effective(rules: &[FirewallRule], role: Role, listeners: Listeners) -> Vec<FirewallRule> {
    match role {
        Role::Node => FirewallRule::effective(rules, &[]),
        Role::ControlPlane | Role::Bastion => FirewallRule::effective(rules, &listeners.ports()),
    }
}

fn sorted(rules: &[FirewallRule]) -> Vec<Rule> {
    Vec::from_iter(BTreeSet::from_iter(rules.iter().flat_map(convert)))
}

/// Servers have no IPv6, so those ranges are left out.
fn convert(rule: &FirewallRule) -> Vec<Rule> {
    let mut cidrs = rule.cidrs.clone();
    cidrs.retain(|range| matches!(range, IpNet::V4(_)));
    let parts = cidrs.chunks(RANGES_PER_RULE).map(|cidrs| {
        let cidrs = BTreeSet::from_iter(cidrs.iter().copied());
        let (direction, source_ips, destination_ips) = match rule.direction {
            Direction::In => ("in", cidrs, BTreeSet::new()),
            Direction::Out => ("out", BTreeSet::new(), cidrs),
        };
        Rule {
            direction: direction.to_owned(),
            protocol: rule.protocol.to_string(),
            port: rule.ports.map(|(first, last)| match first == last {
                true => first.to_string(),
                false => format!("{first}-{last}"),
            }),
            source_ips,
            destination_ips,
        }
    });
    parts.collect()
}

impl Rule {
    /// The other side of the traffic.
    pub fn peers(&self) -> impl Iterator<Item = &IpNet> {
        self.source_ips.iter().chain(&self.destination_ips)
    }

    /// Such as `tcp 22 from`.
    pub fn traffic(&self) -> String {
        let port = String::from_iter(self.port.iter().map(|port| format!(" {port}")));
        let way = if self.direction == "in" { "from" } else { "to" };
        format!("{}{port} {way}", self.protocol)
    }
}
