//! `custom_firewall_rules`, as the cluster's `firewallRules`.

use kedger_spec::{Field, IpProtocol};
use serde_json::{Value, json};

use super::input::{Input, NO_EQUIVALENT, texts};
use crate::sheet::Sheet;

const EVERYWHERE: &str = "0.0.0.0/0";

pub(super) fn convert(input: &Input, cluster: &mut Sheet) {
    let list = input.at("networking.allowed_networks.custom_firewall_rules");
    let (mut outbound, mut can_download) = (None, false);
    for item in list.items() {
        if let Some(rule) = rule(input, &item) {
            if rule["direction"] == "out" {
                outbound = Some(item.clone());
                can_download |= allows_https(&rule);
            }
            cluster.push("firewallRules", rule, &item);
        }
    }
    if let Some(item) = outbound.filter(|_| !can_download) {
        item.warn(
            "outbound rules drop all other traffic, so one for HTTPS is added",
            "machines download their programs and images on port 443",
        );
        let rule = json!({"name": "downloads", "direction": "out", "protocol": "tcp", "ports": "443", "cidrs": [EVERYWHERE]});
        cluster.push("firewallRules", rule, &item);
    }
}

fn allows_https(rule: &Value) -> bool {
    let ports = rule["ports"].as_str().unwrap_or_default();
    let (first, last) = ports.split_once('-').unwrap_or((ports, ports));
    let range = first.parse::<u16>().ok().zip(last.parse().ok());
    let has_port =
        ports == "any" || range.is_some_and(|(first, last)| (first..=last).contains(&443));
    let mut cidrs = rule["cidrs"].as_array().into_iter().flatten();
    rule["protocol"] == "tcp" && has_port && cidrs.any(|range| range == EVERYWHERE)
}

fn rule(input: &Input, item: &Field) -> Option<Value> {
    let word = |key, default: &str| {
        (item.get(key).text()).map_or(default.to_owned(), |it| it.to_ascii_lowercase())
    };
    let (direction, protocol) = (word("direction", "in"), word("protocol", "tcp"));
    let (sources, destinations) = (item.get("source_ips"), item.get("destination_ips"));
    let (peers, unused) = match direction.as_str() {
        "out" => (destinations, sources),
        _ => (sources, destinations),
    };
    let cidrs = Vec::from_iter(texts(&peers).into_iter().map(|(range, _)| range));
    let mut rule = json!({"direction": direction, "protocol": protocol, "cidrs": cidrs});
    if let Some(name) = item.get("description").text() {
        rule["name"] = name.split_whitespace().collect::<Vec<_>>().join(" ").into();
    }
    let (port, known) = (
        item.get("port"),
        IpProtocol::ALL.into_iter().find(|it| it.name() == protocol),
    );
    match known.is_some_and(IpProtocol::has_ports) {
        true => rule["ports"] = port.text().unwrap_or_else(|| "any".to_owned()).into(),
        false => input.pass_over(&port),
    }
    input.pass_over(&unused);
    if known.is_none() || cidrs.is_empty() || !["in", "out"].contains(&direction.as_str()) {
        let help = "a rule needs a direction, a protocol that Hetzner knows, and addresses";
        item.warn(format!("{NO_EQUIVALENT}, and is left out"), help);
        return None;
    }
    Some(rule)
}
