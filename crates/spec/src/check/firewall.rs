//! `firewallRules`, of the cluster or of a group.

use ipnet::IpNet;
use url::Url;

use super::field::Field;
use super::groups::Draft;
use super::{Context, network};
use crate::problem::quoted;
use crate::{Direction, EgressProxy, FirewallRule, IpProtocol, names};

const HTTPS: u16 = 443;

pub(super) fn read(spec: &Field, cx: &Context) -> Vec<FirewallRule> {
    if !cx.rules.firewalls {
        return Vec::new();
    }
    let items = spec.get("firewallRules").items().into_iter();
    items.filter_map(|item| rule(&item.required())).collect()
}

fn rule(item: &Field) -> Option<FirewallRule> {
    item.get("name").text_that(names::cloud_name);
    let directions = [("in", Direction::In), ("out", Direction::Out)];
    let direction = (item.get("direction")).or(Some(Direction::In), |it| it.choice(&directions));
    let protocols = IpProtocol::ALL.map(|protocol| (protocol.name(), protocol));
    let protocol = (item.get("protocol")).or(Some(IpProtocol::Tcp), |it| it.choice(&protocols));
    let (ports, cidrs) = (item.get("ports"), item.get("cidrs"));
    cidrs.required_items();
    let cidrs = network::access(&cidrs);
    // A misspelt `direction` would turn an outbound rule into an open port.
    item.refuse_unread();
    let ports = match protocol? {
        protocol if protocol.has_ports() => Some(ports.required().parse(port_range)?),
        _ if ports.is_absent() => None,
        protocol => {
            ports.refuse_with(format!("{protocol} has no ports"), "remove this field");
            return None;
        }
    };
    Some(FirewallRule {
        direction: direction?,
        protocol: protocol?,
        ports,
        cidrs,
    })
}

fn port_range(text: &str) -> Result<(u16, u16), String> {
    if text.eq_ignore_ascii_case("any") {
        return Ok((1, u16::MAX));
    }
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.trim().parse().ok().zip(last.trim().parse().ok());
    range
        .filter(|(first, last)| 0 < *first && first <= last)
        .ok_or_else(|| {
            format!(
                "{} is not a port, a range such as 8000-8099, or any",
                quoted(text)
            )
        })
}

/// A machine that has outbound rules must still be able to download its programs.
pub(super) fn check_downloads(
    spec: &Field,
    of_cluster: &[FirewallRule],
    groups: &[Draft],
    (proxy, mirror): (Option<&EgressProxy>, Option<&str>),
) {
    let own = proxy.map(|proxy| proxy.url.as_str()).or(mirror);
    let own = own.and_then(|url| Url::parse(url).ok()?.port_or_known_default());
    let port = own.unwrap_or(HTTPS);
    // The official hosts have no fixed addresses.
    let suffices = |rule: &&FirewallRule| {
        rule.has_tcp_port(port) && (own.is_some() || rule.cidrs.contains(&IpNet::default()))
    };
    for draft in groups {
        let Some(group) = &draft.group else { continue };
        let rules = of_cluster.iter().chain(&group.firewall_rules);
        let outbound = Vec::from_iter(rules.filter(|rule| rule.is_outbound()));
        if outbound.is_empty() || outbound.iter().any(suffices) {
            continue;
        }
        let message = "its outbound rules would keep machines from downloading their programs";
        let help = format!(
            "all other outbound traffic is dropped; add {{direction: out, protocol: tcp, ports: \"{port}\", cidrs: [0.0.0.0/0]}}"
        );
        match of_cluster.iter().any(FirewallRule::is_outbound) {
            true => spec.get("firewallRules").refuse_with(message, help),
            false => draft
                .root
                .at("spec.firewallRules")
                .refuse_with(message, help),
        }
    }
}
