//! The operator's own firewall rules.

use std::fmt;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::{Group, Spec};

/// Traffic that a machine's firewall lets through. It is stored with its group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FirewallRule {
    pub direction: Direction,
    pub protocol: IpProtocol,
    /// The first and the last port. TCP and UDP always have them, and no other protocol has.
    pub ports: Option<(u16, u16)>,
    /// The other side of the traffic; never empty.
    pub cidrs: Vec<IpNet>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    In,
    Out,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IpProtocol {
    Tcp,
    Udp,
    Icmp,
    Esp,
    Gre,
}

impl IpProtocol {
    pub const ALL: [Self; 5] = [Self::Tcp, Self::Udp, Self::Icmp, Self::Esp, Self::Gre];

    pub fn name(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
            Self::Icmp => "icmp",
            Self::Esp => "esp",
            Self::Gre => "gre",
        }
    }

    pub fn has_ports(self) -> bool {
        matches!(self, Self::Tcp | Self::Udp)
    }
}

impl fmt::Display for IpProtocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FirewallRule {
    pub fn is_outbound(&self) -> bool {
        self.direction == Direction::Out
    }

    pub fn has_tcp_port(&self, port: u16) -> bool {
        let holds = |(first, last)| (first..=last).contains(&port);
        self.protocol == IpProtocol::Tcp && self.ports.is_some_and(holds)
    }

    /// The rules that a cloud is given for these. No inbound rule opens the TCP ports in `closed`,
    /// and machines that have outbound rules can always use DNS and NTP.
    pub fn effective(rules: &[Self], closed: &[u16]) -> Vec<Self> {
        let mut rules = rules.to_vec();
        for &port in closed {
            rules = (rules.into_iter())
                .flat_map(|rule| rule.without_inbound_port(port))
                .collect();
        }
        if rules.iter().any(Self::is_outbound) {
            let needed = [
                (IpProtocol::Udp, 53),
                (IpProtocol::Tcp, 53),
                (IpProtocol::Udp, 123),
            ];
            rules.extend(needed.map(|(protocol, port)| Self {
                direction: Direction::Out,
                protocol,
                ports: Some((port, port)),
                cidrs: vec![IpNet::default()],
            }));
        }
        rules
    }

    fn without_inbound_port(self, port: u16) -> Vec<Self> {
        let is_affected = !self.is_outbound() && self.has_tcp_port(port);
        let Some((first, last)) = self.ports.filter(|_| is_affected) else {
            return vec![self];
        };
        let below = (first < port).then(|| (first, port - 1));
        let above = (port < last).then(|| (port + 1, last));
        let part = |ports| Self {
            ports: Some(ports),
            ..self.clone()
        };
        below.into_iter().chain(above).map(part).collect()
    }
}

impl Spec {
    /// The cluster's rules and then the group's own.
    pub fn firewall_rules_of<'a>(
        &'a self,
        group: &'a Group,
    ) -> impl Iterator<Item = &'a FirewallRule> {
        self.firewall_rules.iter().chain(&group.firewall_rules)
    }
}
