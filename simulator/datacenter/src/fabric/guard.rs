//! Guards as nftables rules for a switch. Only numbers and checked addresses go into them.

use ipnet::Ipv4Net;

use super::{Guard, Permit, Port, Traffic};
use crate::parts::{Number, Parts};

const BASE: &str = include_str!("../../assets/guards.nft");
/// Zones of the connection tracker have 16 bits, and zero is the default one.
const ZONES: Number = 0xffff;

/// The commands that replace all of a switch's guards in one step.
pub(super) fn rule_set(ports: &Parts<Port>) -> String {
    let mut lines = vec![BASE.to_owned()];
    for (number, port) in ports {
        let Some(guard) = &port.guard else { continue };
        lines.extend(sources(*number, port, guard));
        lines.extend(chain(&format!("in{number}"), "saddr", &guard.inbound));
        lines.extend(chain(&format!("out{number}"), "daddr", &guard.outbound));
        let (here, zone) = (format!("iifname port{number}"), number % ZONES + 1);
        lines.extend([
            format!("add rule ip guards zones {here} ct zone set {zone}"),
            format!("add rule ip guards forward {here} meta mark 1 goto out{number}"),
            format!("add rule ip guards forward {here} goto in{number}"),
        ]);
    }
    lines.join("\n") + "\n"
}

fn sources(number: Number, port: &Port, guard: &Guard) -> Vec<String> {
    let own = port.addresses.iter().map(|address| address.addr().into());
    let allowed = set(&own.chain(guard.sources.iter().copied()).collect());
    let rule = format!("add rule bridge sources from{number}");
    vec![
        format!("add chain bridge sources from{number}"),
        format!("{rule} ether saddr != {} drop", port.mac),
        format!("{rule} ip saddr 0.0.0.0 udp sport 68 udp dport 67 accept"),
        format!("{rule} ip saddr != {allowed} drop"),
        format!("{rule} arp saddr ip != {allowed} drop"),
        format!("{rule} meta mark set 1"),
        format!("add rule bridge sources prerouting iifname wire{number} goto from{number}"),
    ]
}

fn chain(name: &str, peer: &str, permits: &[Permit]) -> Vec<String> {
    let rule = format!("add rule ip guards {name}");
    let mut lines = vec![format!("add chain ip guards {name}")];
    for permit in permits.iter().filter(|permit| !permit.peers.is_empty()) {
        let (peers, traffic) = (set(&permit.peers), traffic(&permit.traffic));
        lines.push(format!("{rule} ip {peer} {peers} {traffic} accept"));
    }
    lines.push(format!("{rule} drop"));
    lines
}

/// The ranges of a set must not overlap.
fn set(ranges: &Vec<Ipv4Net>) -> String {
    let ranges = Ipv4Net::aggregate(ranges);
    let ranges: Vec<_> = ranges.iter().map(ToString::to_string).collect();
    format!("{{ {} }}", ranges.join(", "))
}

fn traffic(traffic: &Traffic) -> String {
    match traffic {
        Traffic::Any => String::new(),
        Traffic::Protocol(protocol) => format!("meta l4proto {protocol}"),
        // Two comparisons, since some versions of nft refuse a range of one port.
        Traffic::Ports(protocol, ports) => format!(
            "meta l4proto {protocol} th dport >= {} th dport <= {}",
            ports.start(),
            ports.end()
        ),
        Traffic::Icmp(kind, None) => format!("icmp type {kind}"),
        Traffic::Icmp(kind, Some(code)) => format!("icmp type {kind} icmp code {code}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_that_overlap_are_merged() {
        let set_of = |ranges: &[&str]| set(&ranges.iter().map(|it| it.parse().unwrap()).collect());
        assert_eq!(
            set_of(&["10.0.0.5/32", "10.0.0.9/24", "10.2.0.1/32"]),
            "{ 10.0.0.0/24, 10.2.0.1/32 }"
        );
        assert_eq!(set_of(&["10.0.0.5/32", "0.0.0.0/0"]), "{ 0.0.0.0/0 }");
    }
}
