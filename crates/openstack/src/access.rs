//! Who may reach what: the rules of the security groups and the load balancer's allow-list. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use kedger_cloud::{Forward, Listeners};
use kedger_spec::{Direction, FirewallRule, Group, Role, Spec};

use crate::layout::{Layout, ipv4};
use crate::model::Rule;

const SSH: Traffic = tcp(22);
const ANYTHING: Traffic = None;
const EVERYWHERE: &str = "0.0.0.0/0";
const METADATA: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(169, 254, 169, 254), 32);

/// A protocol with its first and last port.
type Traffic = Option<(&'static str, Option<(u16, u16)>)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Peer {
    Anyone,
    Range(Ipv4Net),
    Role(Role),
}

/// The rules of one security group.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rules(BTreeSet<(Direction, Traffic, Peer)>);

/// Whether some machine of the role has outbound rules, so that its role's security group must not
/// let everything out.
fn restricts_egress(spec: &Spec, role: Role) -> bool {
    let mut groups = spec.groups.iter().filter(|group| group.role == role);
    groups.any(|group| spec.firewall_rules_of(group).any(FirewallRule::is_outbound))
}

impl Rules {
    /// The rules of a role's machines: kedger's own and the cluster's.
    pub fn of_role(role: Role, spec: &Spec, layout: &Layout, listeners: Listeners) -> Self {
        let mut rules = Self::inbound(role, spec, layout, listeners);
        rules.add(&spec.firewall_rules, role, listeners);
        if !restricts_egress(spec, role) {
            rules.0.insert((Direction::Out, ANYTHING, Peer::Anyone));
            return rules;
        }
        let subnets = layout.subnets.values().map(|subnet| subnet.range);
        let own = subnets.chain(spec.routed_range()).chain([METADATA]);
        (rules.0).extend(own.map(|range| (Direction::Out, ANYTHING, Peer::Range(range))));
        rules
    }

    /// The rules that an instance group's machines have besides their role's.
    pub fn of_group(group: &Group, spec: &Spec, listeners: Listeners) -> Self {
        let mut rules = Self::default();
        rules.add(&group.firewall_rules, group.role, listeners);
        let is_restricted = spec.firewall_rules_of(group).any(FirewallRule::is_outbound);
        if restricts_egress(spec, group.role) && !is_restricted {
            rules.0.insert((Direction::Out, ANYTHING, Peer::Anyone));
        }
        rules
    }

    /// Control planes serve the API, and bastions forward its port, so no rule opens it there.
    fn add(&mut self, rules: &[FirewallRule], role: Role, listeners: Listeners) {
        let closed = match role {
            Role::Node => Vec::new(),
            Role::ControlPlane | Role::Bastion => listeners.forwards().map(|it| it.port).collect(),
        };
        for rule in FirewallRule::effective(rules, &closed) {
            // Neutron takes a rule for all ports to be the same as one without any.
            let ports = rule.ports.filter(|ports| *ports != (1, u16::MAX));
            let traffic = Some((rule.protocol.name(), ports));
            (self.0).extend(ipv4(&rule.cidrs).map(|it| (rule.direction, traffic, Peer::Range(it))));
        }
    }

    fn inbound(role: Role, spec: &Spec, layout: &Layout, listeners: Listeners) -> Self {
        let api = tcp(listeners.api_port);
        let mut inbound = Self::default();
        let has_door = layout.exposure(spec, Role::Bastion).1 > 0;
        if role == Role::Bastion || !has_door || layout.exposure(spec, role).0 > 0 {
            inbound.ranges(SSH, ipv4(&spec.ssh_access));
        }
        if role == Role::Bastion {
            if layout.api_through_bastion(spec) {
                inbound.ranges(api, ipv4(&spec.api.access));
            }
            return inbound;
        }
        if has_door {
            inbound.role(SSH, Role::Bastion);
        }
        // Every CNI has protocols and ports of its own, and so do the hosts' services.
        inbound.role(ANYTHING, Role::ControlPlane);
        inbound.role(ANYTHING, Role::Node);
        inbound.ranges(ANYTHING, spec.routed_range());
        if role == Role::ControlPlane {
            inbound.api(api, spec, layout);
            inbound.joining(listeners.join_port, spec, layout);
        }
        if spec.serves_node_ports(role) {
            inbound.node_ports(spec, layout);
        }
        inbound
    }

    fn api(&mut self, api: Traffic, spec: &Spec, layout: &Layout) {
        if layout.api_through_bastion(spec) {
            return self.role(api, Role::Bastion);
        }
        let balancer = layout.balancer.as_ref();
        // Amphorae and health checks come from addresses that Octavia chooses on its subnet.
        self.ranges(api, balancer.and(layout.front_range(spec)));
        if balancer.is_none_or(|balancer| balancer.is_ovn()) {
            self.ranges(api, ipv4(&spec.api.access));
        }
    }

    /// Nodes may reach any port already, so this is only for the load balancer. OVN preserves the client's
    /// address, so these rules also block outside clients.
    fn joining(&mut self, port: Option<u16>, spec: &Spec, layout: &Layout) {
        if let Some(port) = port.filter(|_| layout.balancer.is_some()) {
            self.ranges(tcp(port), layout.front_range(spec));
        }
    }

    fn node_ports(&mut self, spec: &Spec, layout: &Layout) {
        // Services' amphorae are on the cluster's network. On a pre-existing one, so are others' servers.
        let amphorae = layout.has_service_balancers && layout.borrowed_network.is_none();
        let (first, last) = spec.components.node_ports;
        for traffic in ["tcp", "udp"].map(|protocol| Some((protocol, Some((first, last))))) {
            self.ranges(traffic, ipv4(&spec.node_port_access));
            self.ranges(traffic, amphorae.then_some(spec.network_cidr));
        }
    }

    fn ranges(&mut self, traffic: Traffic, ranges: impl IntoIterator<Item = Ipv4Net>) {
        self.0.extend(
            ranges
                .into_iter()
                .map(|range| (Direction::In, traffic, Peer::Range(range))),
        );
    }

    fn role(&mut self, traffic: Traffic, role: Role) {
        self.0.insert((Direction::In, traffic, Peer::Role(role)));
    }

    pub fn count(&self, direction: Direction) -> usize {
        self.0.iter().filter(|rule| rule.0 == direction).count()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The rules that a group lacks, and the IDs of those that it should not have. `groups` holds
    /// each role's ID; a role without one matches no rule.
    pub fn compare(
        &self,
        id: &str,
        present: &[Rule],
        groups: &BTreeMap<Role, String>,
    ) -> (Vec<Rule>, Vec<String>) {
        let wanted = self.0.iter().map(|(direction, traffic, peer)| {
            let ports = traffic.and_then(|(_, ports)| ports);
            let direction = match direction {
                Direction::In => "ingress",
                Direction::Out => "egress",
            };
            let mut rule = Rule {
                security_group_id: id.to_owned(),
                direction: direction.to_owned(),
                ethertype: "IPv4".to_owned(),
                protocol: traffic.map(|(protocol, _)| protocol.to_owned()),
                port_range_min: ports.map(|(first, _)| first),
                port_range_max: ports.map(|(_, last)| last),
                ..Rule::default()
            };
            match peer {
                Peer::Anyone => {}
                Peer::Range(range) => rule.remote_ip_prefix = Some(range.to_string()),
                Peer::Role(role) => {
                    rule.remote_group_id = Some(groups.get(role).cloned().unwrap_or_default())
                }
            }
            rule
        });
        let wanted = Vec::from_iter(wanted);
        // Other egress rules make no difference to a group that lets everything out.
        let is_open = self.0.contains(&(Direction::Out, ANYTHING, Peer::Anyone));
        let is_in =
            |rules: &[Rule], rule: &Rule| rules.iter().any(|other| plain(other) == plain(rule));
        let surplus = present
            .iter()
            .filter(|rule| (rule.direction == "ingress" || !is_open) && !is_in(&wanted, rule));
        let missing = wanted.iter().filter(|rule| !is_in(present, rule));
        (
            missing.cloned().collect(),
            surplus.map(|rule| rule.id.clone()).collect(),
        )
    }
}

const fn tcp(port: u16) -> Traffic {
    Some(("tcp", Some((port, port))))
}

/// A rule without what Neutron ignores when it looks for duplicates.
fn plain(rule: &Rule) -> Rule {
    Rule {
        id: String::new(),
        remote_ip_prefix: rule
            .remote_ip_prefix
            .clone()
            .filter(|range| range != EVERYWHERE),
        ..rule.clone()
    }
}

/// The sorted CIDRs that may use an amphora's listener; empty allows all. OVN has no such list.
pub(crate) fn allowed_at_balancer(forward: Forward, spec: &Spec, layout: &Layout) -> Vec<String> {
    // A subnet that no group names any more may still have machines.
    let machines = layout.subnets.values().map(|subnet| subnet.range);
    let pods = spec.routed_range();
    let clients = ipv4(&spec.api.access).filter(|_| !forward.is_for_joining);
    let ranges = clients.chain(machines).chain(pods);
    let ranges: BTreeSet<_> = ranges.map(|range| range.to_string()).collect();
    let is_ovn = layout
        .balancer
        .as_ref()
        .is_some_and(|balancer| balancer.is_ovn());
    if is_ovn || ranges.contains(EVERYWHERE) {
        return Vec::new();
    }
    ranges.into_iter().collect()
}
