//! Who may reach what: the rules of the security groups and the load balancer's allow-list. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::Ipv4Net;
use kedger_cloud::{Forward, Listeners};
use kedger_spec::{Role, Spec};

use crate::layout::{Layout, ipv4};
use crate::model::Rule;

const SSH: Traffic = Some(("tcp", 22, 22));
const ANYTHING: Traffic = None;
const EVERYWHERE: &str = "0.0.0.0/0";

/// A protocol with its first and last port.
type Traffic = Option<(&'static str, u16, u16)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Range(Ipv4Net),
    Role(Role),
}

/// The ingress rules of one role's machines.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inbound(BTreeSet<(Traffic, Source)>);

impl Inbound {
    pub fn of(role: Role, spec: &Spec, layout: &Layout, listeners: Listeners) -> Self {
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
        for traffic in ["tcp", "udp"].map(|protocol| Some((protocol, first, last))) {
            self.ranges(traffic, ipv4(&spec.node_port_access));
            self.ranges(traffic, amphorae.then_some(spec.network_cidr));
        }
    }

    fn ranges(&mut self, traffic: Traffic, ranges: impl IntoIterator<Item = Ipv4Net>) {
        self.0.extend(
            ranges
                .into_iter()
                .map(|range| (traffic, Source::Range(range))),
        );
    }

    fn role(&mut self, traffic: Traffic, role: Role) {
        self.0.insert((traffic, Source::Role(role)));
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The rules that a group lacks, and the IDs of those that it should not have. `groups` holds
    /// each role's ID; a role without one matches no rule.
    pub fn compare(
        &self,
        id: &str,
        present: &[Rule],
        groups: &BTreeMap<Role, String>,
    ) -> (Vec<Rule>, Vec<String>) {
        let rule = |direction: &str| Rule {
            security_group_id: id.to_owned(),
            direction: direction.to_owned(),
            ethertype: "IPv4".to_owned(),
            ..Rule::default()
        };
        let inbound = self.0.iter().map(|(traffic, source)| {
            let mut rule = rule("ingress");
            if let Some((protocol, first, last)) = *traffic {
                rule.protocol = Some(protocol.to_owned());
                (rule.port_range_min, rule.port_range_max) = (Some(first), Some(last));
            }
            match source {
                Source::Range(range) => rule.remote_ip_prefix = Some(range.to_string()),
                Source::Role(role) => {
                    rule.remote_group_id = Some(groups.get(role).cloned().unwrap_or_default())
                }
            }
            rule
        });
        let wanted: Vec<_> = inbound.chain([rule("egress")]).collect();
        let is_in =
            |rules: &[Rule], rule: &Rule| rules.iter().any(|other| plain(other) == plain(rule));
        let surplus = present
            .iter()
            .filter(|rule| rule.direction == "ingress" && !is_in(&wanted, rule));
        let missing = wanted.iter().filter(|rule| !is_in(present, rule));
        (
            missing.cloned().collect(),
            surplus.map(|rule| rule.id.clone()).collect(),
        )
    }
}

fn tcp(port: u16) -> Traffic {
    Some(("tcp", port, port))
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
