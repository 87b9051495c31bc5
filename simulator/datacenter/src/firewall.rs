//! Firewalls as nftables rules for the internet's router. Only numbers and addresses go into them.

use crate::parts::Parts;
use crate::{Firewall, Protocol, Rule};

const BASE: &str = include_str!("../assets/firewall.nft");

/// The commands that replace all firewalls in one step.
pub(crate) fn rule_set(firewalls: &Parts<Firewall>) -> String {
    let mut lines = vec![BASE.to_owned()];
    for (port, firewall) in firewalls {
        lines.extend(chain(&format!("in{port}"), "saddr", &firewall.inbound));
        lines.push(format!(
            "add rule ip firewall forward oifname port{port} jump in{port}"
        ));
        if !firewall.outbound.is_empty() {
            lines.extend(chain(&format!("out{port}"), "daddr", &firewall.outbound));
            lines.push(format!(
                "add rule ip firewall forward iifname port{port} jump out{port}"
            ));
        }
    }
    lines.join("\n") + "\n"
}

/// What is allowed returns, since the firewall at its other end has a say too.
fn chain(name: &str, peer: &str, rules: &[Rule]) -> Vec<String> {
    let mut lines = vec![format!("add chain ip firewall {name}")];
    for rule in rules {
        let traffic = traffic(rule);
        lines.extend(rule.cidrs.iter().map(|cidr| {
            format!(
                "add rule ip firewall {name} ip {peer} {} {traffic} return",
                cidr.trunc()
            )
        }));
    }
    lines.push(format!("add rule ip firewall {name} drop"));
    lines
}

fn traffic(rule: &Rule) -> String {
    let (protocol, has_ports) = match rule.protocol {
        Protocol::Icmp => (1, false),
        Protocol::Tcp => (6, true),
        Protocol::Udp => (17, true),
        Protocol::Gre => (47, false),
        Protocol::Esp => (50, false),
    };
    match rule.ports.as_ref().filter(|_| has_ports) {
        // Two comparisons, since some versions of nft refuse a range of one port.
        Some(ports) => format!(
            "meta l4proto {protocol} th dport >= {} th dport <= {}",
            ports.start(),
            ports.end()
        ),
        None => format!("meta l4proto {protocol}"),
    }
}
